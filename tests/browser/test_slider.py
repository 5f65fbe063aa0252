"""The slider changes the draft length of the run on the stage, and nothing else."""

import json
import re

import pytest
from playwright.sync_api import expect

from specviz.cli import main
from specviz.system.assets import BYTE_MODEL
from tests.browser.visitor import recording, speedup
from tests.conftest import FIXTURES

PROMPT = "def history_of(city):"
EXAMPLES = [example["name"] for example in recording("examples")]


def lengths(trace):
    return [round_["draft_length"] for round_ in trace["rounds"]]


def retuned(visitor, length):
    """The run on the stage, once it ends at this length."""
    expect(visitor.part("scope")).to_contain_text("so far")
    visitor.wait_for_every_round()
    trace = visitor.saved_trace()
    assert lengths(trace)[-1] == length
    return trace


def finish(visitor, prompt=PROMPT, **settings):
    visitor.set(max_new_tokens=24, **settings)
    visitor.generate(prompt)
    visitor.wait_for_finish()
    visitor.pace("Teaching pace")
    return visitor.saved_trace()


def test_the_opening_is_replanned_from_the_round_on_screen_with_no_server(visitor):
    opening = recording("opening")
    visitor.wait_until_ready()
    visitor.cut_off()
    visitor.scrub(3)
    visitor.slide(1)
    assert (visitor.round, visitor.stage.get_attribute("data-source")) == (4, "recording")
    expect(visitor.part("tunerNote")).to_contain_text(f"times measured on {opening['hardware']}")
    trace = visitor.saved_trace()
    assert trace["rounds"][:3] == opening["rounds"][:3]
    assert (set(lengths(trace)[3:]), len(trace["rounds"])) == ({1}, visitor.num_rounds)
    assert (trace["model"], trace["text"]) == (opening["model"], opening["text"])
    visitor.page.get_by_label("Auto").check()
    assert visitor.saved_trace()["rounds"] == opening["rounds"]


def test_the_curve_gives_the_speedup_that_each_length_then_has(export):
    visitor = export(recording("vote"), "--compact")
    visitor.scrub_to_finish()
    text, shown = visitor.text, {0: 1.0}
    for length in range(1, 17):
        visitor.slide(length)
        figure = visitor.part("knob").text_content()
        shown[length] = float(figure.removeprefix("about ").rstrip("×"))
        assert (visitor.part("speedup").text_content(), visitor.text) == (figure, text)
    best = int(visitor.part("dial").locator(".best").text_content().removeprefix("best: "))
    assert max(shown.values()) - shown[best] < 0.051  # an estimate has one decimal, and the measured length two


def test_with_auto_on_a_click_on_the_thumb_or_a_key_at_the_end_chooses_that_length(export):
    visitor = export(recording("ordinary"))
    visitor.scrub(0)
    knob = visitor.part("knob").bounding_box()
    visitor.page.mouse.click(knob["x"] + knob["width"] / 2, knob["y"] + knob["height"] / 2)
    assert set(lengths(visitor.saved_trace())) == {4}
    visitor.slide(16)
    visitor.page.get_by_label("Auto").check()
    visitor.part("length").press("End")
    assert set(lengths(visitor.saved_trace())) == {16}


def test_under_auto_the_thumb_leaves_the_last_runs_length(visitor):
    visitor.example("loses")
    expect(visitor.part("length")).to_have_value("16")
    visitor.example("opening")
    visitor.expect_form(auto=True)
    expect(visitor.part("length")).to_have_value("4")


def test_after_the_lesson_it_moves_to_16(visitor):
    visitor.press("Lesson")
    for _ in range(30):  # more than there are cards
        visitor.page.keyboard.press("PageDown")
    visitor.tab("Watch")
    visitor.part("length").press("End")
    assert lengths(visitor.saved_trace())[-1] == 16


@pytest.mark.slow
def test_a_sampled_run_keeps_its_text_whatever_is_in_the_form(visitor):
    before = finish(visitor, temperature=1.5)
    visitor.field("prompt").fill("half typ")
    visitor.set(temperature=0.2, drafter="lookup")
    visitor.slide(2)
    after = retuned(visitor, 2)
    assert (after["prompt"], after["text"], set(lengths(after))) == (PROMPT, before["text"], {2})
    assert after["settings"] == before["settings"] | {"draft_length": 2}
    visitor.expect_form(prompt="half typ", temperature=0.2, seed="")


def test_an_opened_chat_is_run_again_with_its_own_turns_and_template_arguments(visitor):
    chat = json.loads((FIXTURES / "trace-1-chat.json").read_bytes())
    chat["settings"] |= {"drafter": "lookup", "chat_template_kwargs": {"enable_thinking": False}}
    visitor.show(chat | {"model": BYTE_MODEL})
    visitor.allow(ready=0, error=0)
    visitor.slide(9)
    asked = visitor.requests[-1]
    assert (asked["model"], asked["prompt"]) == (BYTE_MODEL, chat["messages"])
    assert asked["settings"].items() >= (chat["settings"] | {"draft_length": 9, "tree": None}).items()


def test_tree_is_left_to_the_server_until_it_is_touched(visitor):
    visitor.allow()
    finish(visitor)
    assert visitor.requests[-1]["settings"]["tree"] is None


@pytest.mark.slow
@pytest.mark.parametrize("how", ["finished", "stopped", "rejection"])
def test_a_live_runs_export_is_tunable_where_its_rule_allows(visit, tmp_path, how):
    visitor = visit(bare=True)
    if how == "stopped":
        visitor.allow(round=3)
        visitor.generate(PROMPT)
        expect(visitor.part("counter")).to_have_text("round 3 of 3+")
        visitor.press("Stop")
        visitor.allow()
    else:
        finish(visitor, **({"rule": "rejection", "temperature": 1} if how == "rejection" else {}))
    trace = visitor.saved_trace()
    visitor.download("Export compact player").save_as(tmp_path / "run.html")
    exported = visit((tmp_path / "run.html").as_uri(), offline=True)
    exported.scrub_to_finish()
    expect(exported.part("speedup")).to_have_text(speedup(trace["rounds"]))
    expect(exported.part("tuner")).to_be_visible(visible=how != "rejection")
    if how != "rejection":
        exported.slide(0)
        assert (exported.num_rounds, exported.text) == (len(trace["token_ids"]) - 1, trace["text"])


@pytest.mark.slow
def test_the_static_page_opens_like_the_live_one_and_its_examples_have_links(visit, tmp_path):
    main(["export", "--lesson", "-o", str(tmp_path / "index.html")])
    address = (tmp_path / "index.html").as_uri()
    visitor = visit(address, offline=True)
    expect(visitor.part("asked")).to_have_text(recording("opening")["prompt"])
    expect(visitor.part("lesson")).to_be_hidden()
    expect(visitor.page.locator("[data-example]:visible")).to_have_count(len(EXAMPLES))
    for name in reversed(EXAMPLES):
        visitor.example(name)
        assert visitor.page.url == f"{address}?example={name}"
        expect(visitor.part("tunerNote")).to_contain_text("Estimated")
    visitor.example("loses")
    visitor.slide(2)
    visitor.share("Copy link")
    visitor.page.reload()
    trace = visitor.saved_trace()
    assert (trace["text"], set(lengths(trace))) == (recording("loses")["text"], {2})
    visitor.open(f"{address}?example=nope")
    expect(visitor.part("notice")).to_contain_text("no example “nope”")


def test_the_live_page_fetches_an_example_only_when_it_is_chosen(visitor):
    fetched = "performance.getEntriesByType('resource').map(({ name }) => name).join()"
    visitor.wait_until_ready()
    assert set(re.findall(r"recordings/(\w+)", visitor.page.evaluate(fetched))) == {"examples", "opening"}
    visitor.example(EXAMPLES[-1])
    visitor.expect_form(model=BYTE_MODEL)  # and the example's own model is not loaded for it
    expect(visitor.part("notice")).to_be_hidden()
    visitor.page.reload()
    expect(visitor.part("asked")).to_have_text(recording(EXAMPLES[-1])["prompt"])


def test_a_teachers_prompts_come_first_among_the_examples_and_are_tunable(visit, tmp_path):
    rows = [json.dumps({"prompt": prompt, "max_new_tokens": 16}) for prompt in ("import <b>", "def main():")]
    (tmp_path / "mine.jsonl").write_text("\n".join(rows))
    flags = ["--prompts", str(tmp_path / "mine.jsonl"), "--model", BYTE_MODEL, "--device", "cpu"]
    main(["export", "--lesson", *flags, "-o", str(tmp_path / "index.html")])
    visitor = visit((tmp_path / "index.html").as_uri(), offline=True)
    titles = ["import <b>", "def main():", *(example["title"] for example in recording("examples"))]
    expect(visitor.page.locator("[data-example]")).to_have_text(titles)
    visitor.scrub(0)
    visitor.slide(3)
    trace = visitor.saved_trace()
    assert (trace["prompt"], trace["model"], set(lengths(trace))) == ("import <b>", BYTE_MODEL, {3})
