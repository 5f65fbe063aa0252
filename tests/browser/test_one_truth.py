"""The form, the stage and the panels agree, and nothing of the visitor's is lost."""

import json
import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from specviz.system.assets import BYTE_MODEL, SMALL_MODEL
from tests.browser.visitor import recording, speedup

STORY = "def history_of(city):"


def finished_run(visitor):
    visitor.set(max_new_tokens=32)
    visitor.generate(STORY)
    visitor.wait_for_finish()
    return visitor.saved_trace()


def test_switching_model_and_generating_at_once_uses_a_drafter_that_it_has(visit):
    visitor = visit(f"/?prompt=Hi&model={SMALL_MODEL}", bare=True)
    visitor.wait_until_ready()
    visitor.set(drafter="lookup")
    visitor.set(drafter="heads", max_new_tokens=4)
    visitor.allow(ready=0)
    visitor.set(model=BYTE_MODEL)
    visitor.press("Generate")
    visitor.allow()
    expect(visitor.stage).to_have_attribute("data-source", "live")
    assert visitor.saved_trace()["settings"]["drafter"] == "parallel"
    visitor.expect_form(model=BYTE_MODEL, drafter="parallel")


def test_a_link_to_a_drafter_that_its_model_lacks_says_so_and_runs(visit):
    visitor = visit(f"/?prompt=def&model={BYTE_MODEL}&drafter=heads&max_new_tokens=4", bare=True)
    expect(visitor.part("noticeText")).to_contain_text("has no “heads” drafter")
    visitor.press("Run it")
    visitor.wait_for_finish()


@pytest.mark.parametrize("name", ["loses", "sampled"])
def test_showing_a_run_fills_the_whole_form_and_the_link(visitor, name):
    trace = recording(name)
    visitor.set(model=BYTE_MODEL, drafter="lookup", seed=77, max_new_tokens=9, top_k=5, stop="x")
    visitor.show(trace)
    own = {key: trace["settings"][key] for key in ("drafter", "seed", "max_new_tokens", "rule")}
    visitor.expect_form(prompt=trace["prompt"], model=SMALL_MODEL, top_k="", stop="", auto=False, **own)
    visitor.share("Copy link")
    link = dict(parse_qsl(urlsplit(visitor.page.url).query))
    assert (link["model"], link["drafter"], link["seed"]) == (SMALL_MODEL, own["drafter"], str(own["seed"]))
    assert int(link["max_new_tokens"]) == own["max_new_tokens"]


def test_a_finished_run_survives_stop_and_a_slider_that_cannot_reach_the_server(visitor):
    trace = finished_run(visitor)
    visitor.scrub(6)
    visitor.press("Stop")
    assert (visitor.round, visitor.saved_trace()) == (6, trace)
    visitor.cut_off()
    visitor.slide(9)
    expect(visitor.page.get_by_role("alert")).to_contain_text("cannot be reached")
    assert (visitor.round, visitor.saved_trace()) == (6, trace)
    visitor.scrub_to_finish()
    expect(visitor.part("result")).to_contain_text(
        re.compile(f"{speedup(trace['rounds'])}.*plain decoding.*, whole run")
    )


def test_while_rounds_arrive_there_is_one_speedup_and_it_is_for_the_round_on_screen(visitor):
    visitor.allow(round=6)
    visitor.generate(STORY)
    expect(visitor.part("counter")).to_contain_text("of 6+")
    visitor.scrub(2)
    expect(visitor.part("scope")).to_contain_text("so far")
    shown = re.findall(r"\d\.\d\d×", visitor.page.locator("#specviz").inner_text())
    assert shown == [speedup(visitor.saved_trace()["rounds"][:2])]


@pytest.mark.parametrize("by", ["example", "trace", "lesson"])
def test_a_typed_prompt_can_be_brought_back(visitor, by):
    visitor.field("prompt").fill("My own words")
    visitor.set(temperature=0.4)
    if by == "trace":
        visitor.show(recording("loses"))
    elif by == "example":
        visitor.example("loses")
    else:
        visitor.press("Lesson")
    expect(visitor.field("prompt")).not_to_have_value("My own words")
    visitor.bring_back("My own words")
    expect(visitor.field("prompt")).to_be_visible()
    visitor.expect_form(prompt="My own words", temperature=0.4, auto=True)


def test_a_run_can_be_brought_back_after_a_move_and_after_a_reload_which_keeps_the_form(visitor):
    trace = finished_run(visitor)
    visitor.scrub(2)
    visitor.slide(9)
    visitor.bring_back("auto")
    visitor.expect_form(auto=True)
    assert visitor.saved_trace() == trace

    visitor.field("prompt").fill("half-typed")
    visitor.page.reload()
    visitor.expect_form(prompt="half-typed", max_new_tokens=32)
    visitor.bring_back("auto")
    visitor.expect_form(prompt=STORY)
    assert visitor.saved_trace() == trace
    visitor.bring_back("half-typed")
    visitor.expect_form(prompt="half-typed")


def test_ticking_tree_says_that_it_changes_the_rule(visitor):
    visitor.set(rule="rejection", tree=True)
    visitor.expect_form(rule="coupled")
    expect(visitor.part("noticeText")).to_contain_text("needs the coupled rule")


def test_the_enter_that_confirms_japanese_input_starts_nothing(visitor):
    visitor.allow()
    visitor.field("prompt").fill("こんにちは")
    visitor.field("prompt").dispatch_event("keydown", {"key": "Enter", "keyCode": 229, "bubbles": True})
    assert visitor.stage.get_attribute("data-source") == "recording"
    visitor.field("prompt").press("Enter")
    expect(visitor.part("asked")).to_have_text("こんにちは")


def test_escape_in_a_menu_hands_the_focus_to_its_button(visitor):
    visitor.set(temperature=0.5)
    expect(visitor.page.locator("summary", has_text="Settings")).to_be_focused()


def test_the_race_says_what_each_lane_is(visitor):
    diverged = recording("chain")
    diverged["rounds"][1] |= {"matches_plain": False, "divergence": {"position": 3, "margin": 0.01}}
    visitor.tab("Race")
    expect(visitor.part("raceTitle")).to_contain_text("The same text")
    for trace, why in [(recording("sampled"), "another sample"), (diverged, "differently at token 4")]:
        visitor.open_file(json.dumps(trace).encode())
        expect(visitor.part("raceOrigin")).to_contain_text(why)
        expect(visitor.part("raceTitle")).not_to_contain_text("same text")
        expect(visitor.page.locator(".lane h3").first).to_contain_text("timed on the same tokens")


def test_generating_from_the_race_races_the_new_run_as_it_arrives(visitor):
    visitor.tab("Race")
    visitor.allow(round=3)
    visitor.field("prompt").fill(STORY)
    visitor.press("Generate")
    expect(visitor.part("raceOrigin")).to_contain_text(re.compile(f"live.*{re.escape(STORY)}"))
    expect(visitor.page.locator(".lane h3").first).to_contain_text(re.compile(r"[1-9]\d* pass(es)? so far"))
    assert visitor.saved_trace()["text"].startswith(visitor.page.locator(".lane > div").last.text_content())
