"""What a visitor with thirty seconds sees, with a prompt box and without."""

import re

import pytest
from playwright.sync_api import expect

from specviz.player import about
from tests.browser.offline import lesson_address
from tests.browser.visitor import SOURCE, recording

LAPTOP, PROJECTOR, PHONE, SIDEWAYS = (1366, 700), (1280, 720), (390, 664), (844, 340)
LINKED = ["opening", "ordinary", "great", "loses", "problem", "function", "story", "notice"]  # released names
PLOTLYS_START = """Object.defineProperty(window, "Plotly", { configurable: true, set(value) {
    window.plotlyStartedAt = { ...document.querySelector("[data-source]").dataset };
    Object.defineProperty(window, "Plotly", { value });
} })"""

either_page = pytest.mark.parametrize("prompt_box", [True, False])


def plot_height(visitor):
    """Of the area that the curve is drawn in, without its labels, once the plot has caught up with its box."""
    caught_up = "plot.layout.height === plot.clientHeight && plot.layout.width === plot.clientWidth"
    return visitor.plot("speedupPlot", f"{caught_up} && plot.querySelector('.nsewdrag').getBoundingClientRect().height")


def check_every_size(visitor, prompt_box):
    way_in = visitor.part("prompt") if prompt_box else visitor.page.locator("[data-example=opening]")
    chips = visitor.part("bench").locator(".chip")
    visitor.scrub(2, beat=1)
    for (width, height), least_plot in [(LAPTOP, 150), (PROJECTOR, 150), (PHONE, 80), (SIDEWAYS, 80)]:
        visitor.page.set_viewport_size({"width": width, "height": height})
        visitor.page.evaluate("scrollTo(0, 0)")
        assert plot_height(visitor) >= least_plot
        for part in [way_in, *map(visitor.part, ["speedup", "match", "speedupPlot", "tuner", "play"]), *chips.all()]:
            expect(part).to_be_in_viewport(ratio=0.99, timeout=5000)
        if (width, height) == PHONE:
            assert visitor.part("words").locator(".word").first.bounding_box()["y"] < height / 2
        assert visitor.page.evaluate("document.documentElement.scrollWidth") <= width
        if width > 1000:
            assert visitor.page.evaluate("document.documentElement.scrollHeight") <= height


@pytest.mark.plots
@either_page
def test_the_tokens_the_plot_and_the_slider_are_on_every_first_screen(visit, tmp_path, prompt_box):
    check_every_size(visit(lesson_address(tmp_path, prompt_box)), prompt_box)


@pytest.mark.slow
def test_so_they_are_inside_gradio(visit):
    check_every_size(visit(), prompt_box=True)


@pytest.mark.plots
def test_a_plot_with_no_room_waits_for_some(visit, tmp_path):
    visitor = visit(lesson_address(tmp_path))
    visitor.scrub(2)
    before = plot_height(visitor)
    plot = visitor.part("speedupPlot")
    plot.evaluate("node => { node.style.cssText = 'flex: none; min-height: 0; height: 0' }")
    visitor.scrub(3)
    visitor.page.wait_for_timeout(300)  # a redraw would be due, and Plotly would log its errors
    plot.evaluate("node => { node.style.cssText = '' }")
    visitor.plot("speedupPlot", "plot.data[0].y.length === 3")
    assert plot_height(visitor) == before


@either_page
def test_a_first_visit_has_the_race_at_hand_and_no_words_for_experts(visit, tmp_path, prompt_box):
    visitor = visit(lesson_address(tmp_path, prompt_box))
    page = visitor.page.locator("#specviz")
    expect(visitor.page.get_by_role("tab")).to_have_text(["Watch", "Inside", "Race"])
    visitor.scrub(2)
    visitor.slide(9)
    visitor.scrub_to_finish()
    for tab in ("Watch", "Race"):
        visitor.page.get_by_role("tab", name=tab).click()
        assert re.findall(r"(?i)replan|seed|float32", page.inner_text()) == []


def test_a_static_page_shows_no_control_that_cannot_work(visit, export, tmp_path):
    lesson = visit(lesson_address(tmp_path))
    lesson.scrub(2)
    for tab in ("Watch", "Why drafts fail", "Tune", "Lossless?", "Training"):
        lesson.tab(tab)
        expect(lesson.page.locator("#specviz :is(:disabled, form):visible")).to_have_count(0)
        expect(lesson.part("advice")).to_be_hidden()
    untunable = export(recording("sampled"))
    expect(untunable.part("length")).to_be_hidden()
    expect(untunable.part("tunerNote")).to_contain_text("cannot be tuned", use_inner_text=True)


def test_every_released_example_is_offered_and_says_what_it_teaches(visit, tmp_path):
    examples = recording("examples")
    assert {each["name"] for each in examples} >= set(LINKED)
    points = [each["teaches"] for each in examples if "teaches" in each]
    assert len(set(points)) == len(points)

    visitor = visit(f"{lesson_address(tmp_path)}?example=loses")
    expect(visitor.part("asked")).to_have_text(recording("loses")["prompt"])
    expect(visitor.page.locator("[data-example][aria-pressed=true]")).to_have_text("Too many guesses")
    expect(visitor.part("pitch")).to_contain_text("slower than none")
    visitor.example("opening")
    expect(visitor.part("pitch")).to_contain_text("checks them all in one pass")


@pytest.mark.parametrize("host", ["file", "server"])
def test_the_first_round_plays_before_plotly_starts(visit, tmp_path, host):
    address = lesson_address(tmp_path) if host == "file" else ""
    visitor = visit(address, bare=host == "server", reduced_motion="no-preference")
    visitor.page.add_init_script(PLOTLYS_START)
    visitor.page.reload()
    then = visitor.page.wait_for_function("window.plotlyStartedAt").json_value()
    assert int(then["round"]) > 1 or then["beat"] == "keep"


@pytest.mark.parametrize("flags", [[], ["--compact"]])
def test_an_export_says_what_it_is_and_where_to_go_on(export, monkeypatch, flags):
    monkeypatch.delenv("SPACE_ID", raising=False)
    for source in (SOURCE, ""):
        monkeypatch.setenv("SPECVIZ_SOURCE_URL", source)
        page = export(recording("sampled"), *flags).page
        expect(page).to_have_title(about.TITLE)
        for tag in ("name=description", "property='og:description'", "name='twitter:description'"):
            expect(page.locator(f"meta[{tag}]")).to_have_attribute("content", about.DESCRIPTION)
        expect(page.locator("link[rel=icon]")).to_have_attribute("href", re.compile(r"^data:image/svg\+xml;base64,.+"))
        if flags:
            page.locator("summary", has_text="specviz").click()
        expect(page.get_by_text("Run it yourself")).to_be_in_viewport(ratio=1)
        links = page.get_by_role("link", name="Source").all()
        assert [link.get_attribute("href") for link in links] == ([source] if source else [])


def test_a_million_characters_with_no_space_are_never_broken_into_lines(visit, tmp_path):
    """Finding the breaks is what would freeze the tab."""
    word = "x" * 1_000_000
    visitor = visit(f"{lesson_address(tmp_path, prompt_box=True)}?prompt={word}")
    for enter in (lambda: None, lambda: visitor.part("prompt").fill("日" * len(word))):
        enter()
        size, lines = visitor.part("prompt").evaluate("box => [box.value.length, box.scrollHeight / box.offsetHeight]")
        assert (size >= len(word), lines < 2) == (True, True)
        assert len(visitor.part("asked").text_content()) < 3000
