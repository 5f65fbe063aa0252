"""The panels on made-up runs, in exported files, which need no server."""

import json
import re
from itertools import combinations

import pytest
from playwright.sync_api import expect

from specviz.player import export
from tests.browser.offline import lesson_address
from tests.browser.test_stage import chained, made_up


@pytest.fixture
def shown(visit, tmp_path):
    """Opens a trace's export, at its finish."""

    def open_page(trace, **options):
        (tmp_path / "run.html").write_text(export.trace_page(trace), encoding="utf-8")
        visitor = visit((tmp_path / "run.html").as_uri(), **options)
        visitor.scrub_to_finish()
        return visitor

    return open_page


def with_table(pieces, reaches, copied=()):
    """A plain run of these tokens. From each but the last, its table has so many right drafts, and then " no"."""
    trace = made_up(*[([], [], piece or "…") for piece in pieces[1:]]) | {"first_text": pieces[0]}
    for round_, piece in zip(trace["rounds"], pieces[1:], strict=True):
        round_["texts"] = [piece]  # part of a character has no text
    chains = []
    for index, reach in enumerate(reaches):
        ahead = pieces[index + 1 :]
        round_ = made_up((chained(*ahead[:reach], " no"), list(range(reach)), [*ahead, "!"][reach]))["rounds"][0]
        if index in copied:
            round_["draft_sources"][0] = {"position": 0, "before": "", "origin": "prompt"}
        chains.append(round_ | {"auto_length": 1})
    times = dict.fromkeys(["seconds", "draft_seconds", "verify_seconds"], [0.01] * 17)
    return trace | {"draft_table": {"chains": chains, **times, "plain_seconds": 0.01, "drafter_prefill_seconds": 0}}


def kinds(visitor):
    rows = visitor.part("why").locator("tr").all()
    return {row.locator("th").text_content(): row.locator("td").last.text_content() for row in rows}


def shades(visitor):
    return visitor.page.locator(".shaded span").evaluate_all("nodes => nodes.map(node => node.dataset.shade ?? null)")


def test_the_text_is_shaded_by_how_far_the_drafter_saw_from_each_token(shown):
    pieces = ["The", " ze", "bra", "'s", " ", "4", "2", " <b>", "", "猫", "."]
    visitor = shown(with_table(pieces, [0, 3, 2, 1, 0, 1, 0, 0, 2, 1], copied=[1, 4]))
    visitor.tab("Why drafts fail")
    tokens = visitor.page.locator(".shaded span")
    assert visitor.page.locator(".shaded").text_content() == "".join(pieces)
    assert shades(visitor) == [*"0321010021", None]
    assert visitor.page.locator(".shaded .missed").all_text_contents() == ["ze", "4", "<b>", ""]
    assert kinds(visitor) == {
        "start of a word": "0 of 3",
        "rest of a word": "3 of 3",
        "punctuation": "2 of 2",
        "number": "1 of 2",
        "copied": "1 of 2",
    }
    tokens.first.focus()
    told = visitor.page.locator(".told")
    expect(told).to_have_text("After “The” the drafter guessed “no” where the model wrote “ze”.")
    visitor.page.keyboard.press("ArrowRight")
    expect(told).to_contain_text("got 3 tokens right: “bra's”. Then it guessed “no” where the model wrote “4”.")
    assert visitor.page.locator(".shaded .marked").all_text_contents() == pieces[2:5]


def test_with_no_table_only_the_drafts_that_were_checked_count(shown):
    right, wrong = (chained(" cat", "s"), [0, 1], ","), (chained(" and", " a"), [], " or")
    visitor = shown(made_up(*[right, wrong] * 5, ([], [], " so")))
    visitor.tab("Why drafts fail")
    assert shades(visitor) == ["2", "1", None, "0"] * 5 + [None, None]
    assert list(kinds(visitor).values()) == ["5 of 10", "5 of 5", "0 of 0", "0 of 0", "0 of 0"]
    expect(visitor.part("why")).to_contain_text("“start of a word” is hardest, with 50% of drafts right, against 100%")
    expect(visitor.part("why")).to_contain_text("not tunable")


def test_the_end_token_is_named_in_why_drafts_fail(shown):
    visitor = shown(made_up((chained(" cat", " and"), [0], "."), (chained(""), [0], ""), finish_reason="eos"))
    visitor.tab("Why drafts fail")
    end = visitor.part("why").get_by_role("button", name="the end token")
    assert end.bounding_box()["width"] > 10
    end.focus()
    expect(visitor.page.locator(".told")).to_contain_text("This is the end token")


def test_the_race_leaves_out_a_stop_string_and_words_an_estimate_as_one(shown):
    trace = made_up((chained(" cat", " ST"), [0, 1], "OP"), finish_reason="stop") | {"text": "The cat "}
    trace["rounds"][0]["replanned"] = True
    visitor = shown(trace)
    visitor.tab("Race")
    assert visitor.page.locator(".lane > div").all_text_contents() == ["The cat "] * 2
    expect(visitor.part("raceTitle")).to_have_text("The same text, on an estimated clock: about 2.5× as fast")


def test_pins_outlive_a_reload_and_bringing_back_old_ones_loses_none(shown):
    trace = made_up((chained(" cat"), [0], " sat"))
    visitor = shown(trace)
    old = {"label": "An old pin", "curve": {"x": [1, 2], "y": [1, 2], "mode": "lines"}, "tone": "ink", "dash": "dot"}
    kept = [{"kind": "pins", "title": "1 pinned run", "detail": old["label"], "key": "[[1,2]]", "data": [old]}]
    pins, own = visitor.part("pins").locator("li"), [re.compile(f"{re.escape(trace['prompt'][:20])}.*1.67×")]
    store = f"sessionStorage.setItem('specviz-kept-1', {json.dumps(json.dumps(kept))})"
    visitor.page.add_init_script(f"if (!window.name) {store}; window.name = 'has old pins';")
    visitor.page.reload()
    visitor.press("Pin run")
    visitor.page.reload()
    expect(pins).to_contain_text(own)
    visitor.bring_back("An old pin")
    visitor.page.reload()
    expect(pins).to_contain_text(["An old pin"])
    visitor.bring_back("1.67×")
    expect(pins).to_contain_text(own)
    expect(visitor.part("kept").locator("button")).to_contain_text(["An old pin"])


@pytest.mark.plots
def test_a_pin_of_one_round_is_drawn_and_its_prompt_can_be_read(shown):
    visitor = shown(made_up((chained(" cat"), [0], " sat")), width=390, height=664)
    visitor.press("Pin run")
    visitor.plot("speedupPlot", "plot.data.length > 2")
    colour = visitor.part("pins").locator("li").evaluate("node => getComputedStyle(node).borderLeftColor")
    expect(visitor.part("speedupPlot").locator(".point").first).to_have_css("fill", colour)
    prompt = visitor.part("pins").locator("bdi")
    prompt.scroll_into_view_if_needed()
    expect(prompt).to_be_in_viewport(ratio=0.99)
    assert prompt.bounding_box()["width"] > 250


def test_a_source_that_only_runs_is_offered_no_sweep_test_or_advice(visit, plotly, tmp_path):
    visitor = visit(lesson_address(tmp_path, prompt_box=True))
    visitor.set(temperature=0.5)
    for tab, verdict in [("Tune", "sweepVerdict"), ("Lossless?", "losslessVerdict"), ("Training", "trainingVerdict")]:
        visitor.tab(tab)
        expect(visitor.part(verdict)).to_contain_text("×" if tab == "Tune" else ".")
        buttons = visitor.page.locator(".whole button:visible").all_text_contents()
        assert buttons == (["As measured", "Large model, GPU", "Poor drafter"] if tab == "Tune" else [])
    expect(visitor.part("sweepOrigin")).not_to_contain_text("sweep again")


def overlap(a, b):
    return all(a[at] < b[at] + b[size] and b[at] < a[at] + a[size] for at, size in [("x", "width"), ("y", "height")])


@pytest.mark.slow
@pytest.mark.parametrize(("width", "height"), [(1024, 768), (390, 664)])
@pytest.mark.plots
def test_five_changes_late_in_a_run_are_each_readable_and_point_at_their_own_stretch(shown, width, height):
    trace, lengths = made_up(*[(chained(" cat"), [0], " sat")] * 60), [15, 1, 12, 2, 9]
    for round_, length in zip(trace["rounds"][-5:], lengths, strict=True):
        round_ |= {"draft_length": length, "seconds": 0.01 * length}
    visitor = shown(trace, width=width, height=height)
    labels = visitor.part("stretches").locator("li")
    expect(labels).to_have_text(["auto: 1.67×", *(f"length {length}: {2 / length:.2f}×" for length in lengths)])
    middles = visitor.plot(
        "speedupPlot", "plot.layout.annotations?.length === 6 && plot.layout.annotations.map(a => a.x)"
    )
    assert middles == [55, 111, 113, 115, 117, 119]
    numbers = visitor.part("speedupPlot").locator(".annotation-text")
    expect(numbers).to_have_text(list("123456"))
    boxes = [node.bounding_box() for node in [*labels.all(), *numbers.all()]]
    assert not any(overlap(a, b) for a, b in combinations(boxes, 2))
    assert all(0 <= box["x"] <= width - box["width"] for box in boxes)


def test_the_inspector_tells_the_chat_template_from_the_prompt(shown):
    trace = made_up((chained(" a", " b", " c", " d"), [0, 1, 2, 3], " e"))
    origins = [{"origin": "template"}, {"origin": "prompt"}, {"origin": "answer"}, {}]
    trace["rounds"][0]["draft_sources"] = [{"position": 0, "before": ""} | origin for origin in origins]
    visitor = shown(trace)
    places = ["the chat template’s own words", "the prompt", "earlier in the answer", "the prompt or its chat template"]
    for token, place in zip(visitor.part("words").locator(".copied").all(), places, strict=True):
        token.click()
        expect(visitor.part("inspector")).to_contain_text(f"copied from {place}:")


def test_the_picture_shows_what_a_drafter_reads_and_how_it_drafts(shown):
    designs = {"mtp": ("chained", 1), "eagle3": ("chained", 3), "dflash": ("block", 5), "<b>mine": ("block", 1)}
    trace = made_up(*[(chained(" cat"), [0], " sat")] * len(designs))
    for round_, drafter in zip(trace["rounds"], designs, strict=True):
        round_["drafter"] = drafter
    visitor = shown(trace)
    visitor.tab("Inside")
    picture = visitor.part("machine")
    for number, (wiring, taps) in enumerate(designs.values(), 1):
        visitor.scrub(number, beat=2)
        expect(picture.locator(".drafter")).to_have_attribute("data-wiring", wiring)
        expect(picture.locator(".tap")).to_have_count(taps)
    expect(picture).to_contain_text("<b>mine")
    expect(picture).to_contain_text("the new text starts the next draft")
