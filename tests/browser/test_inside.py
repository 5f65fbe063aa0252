"""The picture of one pass, in exported files. tests/js/pass.test.js has its facts and its geometry."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.test_stage import chained, made_up
from tests.browser.visitor import recording

SHAPE = {
    "num_layers": 6,
    "width": 576,
    "vocab_size": 1000,
    "layer_bytes": 7_000_000,
    "lm_head_bytes": 8_000_000,
    "kv_bytes_per_token": 46_000,
}
MISS = (chained(" bit", " anxious", " about", " your"), [0, 1], " before")
FIRSTS = [(f" a{index}", -1) for index in range(8)]
CROWD = ([*FIRSTS, (" under", 0), (" kept", 5), *((f" c{index}", 9) for index in range(37))], [5, 9], " own")


@pytest.fixture
def inside(export):
    def open_page(trace, **options):
        visitor = export(trace, **options)
        visitor.tab("Inside")
        visitor.rows = visitor.page.locator("[data-pass-row]")
        return visitor

    return open_page


def test_the_picture_follows_the_beats_with_the_runs_own_tokens_sizes_and_times(inside):
    trace = made_up(MISS, ([], [], " a")) | {"model_shape": SHAPE}
    visitor, cached = inside(trace), len(trace["prompt_token_ids"])
    picture, clocks, cache = map(visitor.part, ["pass", "clocks", "cacheNote"])
    visitor.scrub(1, beat=0)
    expect(visitor.rows).to_have_text([re.compile(f"^{text}") for text in ["The", "bit", "anxious", "about", "your"]])
    assert [row.locator("[data-sees]").count() for row in visitor.rows.all()] == [1, 2, 3, 4, 5]
    assert "before" not in picture.inner_html()
    expect(cache).to_have_text(f"holds {cached} tokens, 46 kB each")
    expect(picture).to_contain_text(re.compile(r"50\sMB, read once.*6 layers of 7.0\sMB.*Times are measured", re.S))
    expect(picture.locator(".slab")).to_have_count(7)

    visitor.scrub(1, beat=1)
    expect(visitor.rows.nth(2)).to_contain_text("before≠about")
    expect(clocks).to_have_text("This pass 5 rows10 msPlain pass 1 row10 ms")
    visitor.scrub(1, beat=2)
    expect(cache).to_have_text(f"keeps 3 rows and drops 2: {cached + 3} tokens")
    expect(picture).to_contain_text("of “anxious”, 576 numbers")
    expect(clocks).to_have_text("This round 3 tokens, 1 pass12 msPlain decoding 3 passes30 ms")
    visitor.press("Step")
    expect(visitor.rows).to_have_text([re.compile("^before")])
    visitor.scrub(0)
    expect(visitor.rows).to_have_count(0)


def test_a_row_says_what_it_sees_by_pointer_and_by_keyboard_and_opens_the_inspector(inside):
    visitor = inside(made_up(([(" bit", -1), (" <b>", 0), (" nervous", 0)], [0, 2], " today")))
    story, inspector = visitor.part("rowStory"), visitor.part("inspector")
    visitor.scrub(1, beat=1)
    visitor.rows.nth(3).hover()
    expect(story).to_contain_text("“The”, “bit” and itself. It chooses “today”, the bonus token.")
    expect(visitor.part("cacheStrip").locator(".seen")).to_have_text(["The", "bit", "nervous"])
    visitor.page.mouse.move(0, 0)
    expect(story).to_be_hidden()

    visitor.part("beats").get_by_role("button").last.focus()
    for key in ("Tab", "ArrowDown", "ArrowDown", "Shift+ArrowRight"):
        visitor.page.keyboard.press(key)
    expect(visitor.rows.nth(2)).to_be_focused()  # through a change of beat
    expect(story).to_contain_text("“<b>” sees")
    visitor.page.keyboard.press("Enter")
    expect(inspector.locator("h3")).to_contain_text("<b>rejected")
    visitor.rows.nth(3).locator(".row-choice").click()
    expect(inspector).to_contain_text("A bonus token")
    visitor.page.keyboard.press("Escape")
    expect(inspector).to_be_hidden()


def test_what_a_trace_does_not_hold_is_not_made_up(inside):
    trace = made_up(MISS)
    trace["rounds"][0] |= {"plain_seconds": None, "plain_token_seconds": None, "matches_plain": None}
    visitor = inside(trace)
    visitor.scrub(1)
    expect(visitor.part("pass")).to_contain_text(re.compile("not to scale.*not timed.*no sizes", re.S))
    expect(visitor.part("pass")).not_to_contain_text(re.compile(r"MB|NaN|undefined|\d layers"))


def test_the_slider_changes_the_rows_and_their_times_become_estimates(inside):
    visitor = inside(recording("chain"))
    visitor.scrub(2, beat=1)
    expect(visitor.part("provenance")).to_contain_text("measured")
    visitor.slide(9)
    expect(visitor.rows).to_have_count(10)
    expect(visitor.part("provenance")).to_contain_text("estimates")
    expect(visitor.part("clocks")).to_contain_text(re.compile("about.*about"))


def test_a_crowded_tree_names_its_main_line_and_fits_every_screen(inside):
    visitor = inside(made_up(CROWD))
    named = visitor.page.locator("[data-pass-row]:not(.thin) .row-token")
    visitor.scrub(1, beat=0)
    expect(visitor.rows).to_have_count(48)
    expect(named).to_have_text(["The", "a0", "under"])
    visitor.scrub(1, beat=2)
    for width, height in [(390, 664), (844, 340), (1280, 720)]:
        visitor.page.set_viewport_size({"width": width, "height": height})
        visitor.page.wait_for_function("document.documentElement.scrollWidth <= innerWidth")
        expect(named).to_have_text(["The", "a5", "kept", "c0"])
    expect(visitor.part("pass")).to_be_in_viewport(ratio=1)
    visitor.rows.nth(10).locator(".row-choice").click()
    expect(visitor.part("inspector")).to_contain_text("It corrects “c0”, “c1”, “c2” and 34 others.")


@pytest.mark.parametrize(
    ("drafter", "words"),
    [("parallel", "hidden state: no guess knows the others"), ("<b>mine", "<b>mine.*the text: all at once")],
)
def test_each_kind_of_drafter_is_wired_as_it_works(inside, drafter, words):
    trace = made_up(MISS)
    trace["settings"]["drafter"] = drafter
    visitor = inside(trace)
    visitor.scrub(1, beat=0)
    expect(visitor.part("machine")).to_contain_text(re.compile(words))
