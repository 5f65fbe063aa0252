"""The compact player, in a frame and on film."""

import io
import json
import re

import numpy as np
import pytest
from PIL import Image, ImageSequence
from playwright.sync_api import expect

from specviz.cli import main
from specviz.player import compact, excerpt, film
from specviz.player.resources import RECORDINGS
from specviz.traces import reading
from tests.browser.test_sharing import MARKUP, with_markup_everywhere
from tests.browser.visitor import recording
from tests.conftest import FIXTURES

OUT_OF_FRAME = """() => [...document.querySelectorAll("#specviz, .result *, .tuner > *, .stage > *, .transport > *")]
    .filter((node) => {
        const { left, top, right, bottom } = node.getBoundingClientRect();
        return left < 0 || top < 0 || right > innerWidth + 0.5 || bottom > innerHeight + 0.5;
    })
    .map((node) => node.outerHTML.slice(0, 60))"""


@pytest.mark.parametrize("trace", [RECORDINGS / "ordinary.json", FIXTURES / "trace-1.json"])
def test_the_compact_player_shows_what_the_page_does_and_fits_its_frame(export, trace):
    def seen(visitor):
        parts = ["speedup", "claim", "oursLane", "plainLane", "caption", "asked", "words", "bench", "origin"]
        return [visitor.part(name).text_content() for name in parts], visitor.stage.locator(".copied").count()

    whole, small = export(trace), export(trace, "--compact", width=700, height=450)
    for place in [(1, 0), (2, 1), (3, 2)]:
        for visitor in (whole, small):
            visitor.scrub(*place)
        assert seen(small) == seen(whole)
        assert small.page.evaluate(OUT_OF_FRAME) == []
    for visitor in (whole, small):
        visitor.scrub_to_finish()
    assert seen(small) == seen(whole)
    assert "Click" not in small.part("gloss").text_content()  # it has no inspector
    for width in (700, 360):
        small.page.set_viewport_size({"width": width, "height": 450})
        assert small.page.evaluate(OUT_OF_FRAME) == []
        assert small.part("written").bounding_box()["height"] > 100


@pytest.mark.parametrize("name", ["ordinary", "vote"])
def test_a_run_with_a_system_prompt_plays_with_masks_and_the_same_figures(export, name):
    def figures(visitor):
        parts = ["speedup", "claim", "oursLane", "plainLane", "counter", "knob"]
        states = visitor.stage.locator("[data-token-state]").evaluate_all("all => all.map(a => a.dataset.tokenState)")
        return [visitor.part(part).text_content() for part in parts], states, visitor.text

    trace = recording(name)
    private = trace | {"settings": trace["settings"] | {"system": "A secret."}}
    open_, masked = (export(each, "--compact", width=700, height=450) for each in (trace, private))
    expect(open_.part("maskNote")).to_have_count(0)
    for length in (None, 8):
        for visitor in (open_, masked):
            visitor.scrub(0)
            if length:
                visitor.slide(length)
        dropped = []
        for round_ in range(1, 5):
            for visitor in (open_, masked):
                visitor.scrub(round_, 2)
            assert figures(masked) == figures(open_)
            dropped += masked.stage.locator(
                "[data-token-state=rejected], [data-token-state=discarded]"
            ).all_text_contents()
        assert set(dropped) == {excerpt.MASK}
    for width in (700, 360):
        masked.page.set_viewport_size({"width": width, "height": 450})
        expect(masked.part("maskNote")).to_be_in_viewport(ratio=1)
        assert masked.page.evaluate(OUT_OF_FRAME) == []


def test_a_film_of_an_estimate_says_so(export):
    trace = recording("sampled")
    trace["rounds"][1]["replanned"] = True
    visitor = export(trace, "--compact", width=1050, height=675)
    visitor.page.add_style_tag(content=film._NO_CONTROLS)
    visitor.part("scrub").evaluate("node => { node.value = node.max; node.dispatchEvent(new Event('input')) }")
    expect(visitor.page.locator(".headline")).to_have_text(
        re.compile(r"^about \d\.\d×\s.*estimated"), use_inner_text=True
    )
    expect(visitor.part("about")).to_be_hidden()


def test_share_gives_the_compact_player_and_the_line_that_shows_it(visit, tmp_path):
    visitor = visit(bare=True)
    visitor.open_file((FIXTURES / "trace-1-chat.json").read_bytes())
    expect(visitor.part("origin")).to_contain_text("drafts by bigram")
    download = visitor.download("Export compact player")
    download.save_as(tmp_path / download.suggested_filename)
    line = re.search("<iframe.*</iframe>", visitor.part("noticeText").inner_text())[0]
    (tmp_path / "post.html").write_text(f'<div style="height: 2000px"></div>{line}')

    visitor.page.goto((tmp_path / "post.html").as_uri())
    frame = visitor.page.frame_locator("iframe")
    expect(frame.locator("[data-ref=origin]")).to_contain_text("drafts by bigram")
    expect(frame.locator("[data-ref=play]")).to_have_text("Play")
    visitor.page.locator("iframe").scroll_into_view_if_needed()
    expect(frame.locator("[data-source]")).not_to_have_attribute("data-round", "0")


def test_markup_stays_text_in_a_notebooks_player(browser):
    stored = with_markup_everywhere()
    stored["prompt"] += '"></iframe><img src=x>&lt;'
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.set_content(reading.from_dict(stored, "trace")._repr_html_())
        frame = page.frame_locator("iframe")
        expect(frame.locator("[data-ref=asked]")).to_have_text(stored["prompt"])
        frame.locator("[data-ref=scrub]").fill("2")
        expect(frame.locator(".word").last).to_have_text(MARKUP)
        assert (frame.locator("img").count(), page.locator("body > *").count()) == (0, 1)


@pytest.mark.parametrize(("num_rounds", "fewest_frames"), [(0, 1), (1, 8)])
@pytest.mark.slow
def test_a_gif_films_the_player_to_its_finish(browser, tmp_path, num_rounds, fewest_frames):
    trace = reading.from_bytes((RECORDINGS / "ordinary.json").read_bytes(), "trace").until(num_rounds)
    (tmp_path / "run.json").write_text(json.dumps(trace.to_dict()))
    main(["export", str(tmp_path / "run.json"), "-o", str(tmp_path / "run.gif")])
    with Image.open(tmp_path / "run.gif") as gif:
        assert (gif.format, gif.info["loop"], gif.n_frames >= fewest_frames) == ("GIF", 0, True)
        last = [np.asarray(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(gif)][-1]

    with browser.new_context(viewport={"width": gif.width, "height": gif.height}, reduced_motion="reduce") as context:
        page = context.new_page()
        page.set_content(compact.page(trace.to_dict()))
        page.get_by_role("button", name="Replay").wait_for()
        page.add_style_tag(content=film._NO_CONTROLS)
        finish = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)
    assert (abs(last - finish) > 48).mean() < 1e-4
    assert (last == finish).mean() > 0.9  # flat areas keep their exact colours
