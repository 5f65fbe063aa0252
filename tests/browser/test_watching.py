import re

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

from specviz.system.assets import SMALL_MODEL
from specviz.traces import reading
from tests.browser.visitor import SOURCE, recording, speedup
from tests.server import messages

OPENING = recording("opening")
STORY = "def history_of(city):"


def plain_trace(url, prompt, max_new_tokens, model=None):
    settings = {"draft_length": 0, "max_new_tokens": max_new_tokens, "baseline": False}
    *_, last = messages(url, {"kind": "generate", "model": model, "prompt": prompt, "settings": settings})
    return last["result"]


@pytest.mark.plots
def test_it_opens_on_a_labelled_recording_that_ends_on_the_two_times(visitor):
    expect(visitor.stage).to_have_attribute("data-source", "recording")
    expect(visitor.part("hardware")).to_contain_text(OPENING["hardware"])
    expect(visitor.part("origin")).to_have_text(re.compile("SmolLM2.* · drafts by the model’s heads · greedy$"))
    expect(visitor.page.get_by_role("heading", level=1)).to_have_text("Speculative decoding")
    expect(visitor.page.get_by_role("link", name="Source")).to_have_attribute("href", SOURCE)
    expect(visitor.page.get_by_role("link", name="Leviathan")).to_be_visible()
    visitor.pace("Real time")
    visitor.wait_for_finish()
    summary = OPENING["summary"]
    assert visitor.text == OPENING["text"]
    expect(visitor.part("oursLane")).to_contain_text(f"{summary['decode_seconds']:.2f} s")
    expect(visitor.part("plainLane")).to_contain_text(f"{summary['plain_seconds']:.2f} s")
    expect(visitor.part("scope")).to_contain_text("whole run")
    expect(visitor.part("speedup")).to_have_text(f"{summary['speedup']:.2f}×")
    expect(visitor.part("tokensPerPass")).to_have_text(f"{summary['tokens_per_pass']:.2f}")
    assert visitor.plot(
        "speedupPlot", f"plot.data[0].y.length === {len(OPENING['rounds'])} && plot.data[0].y.at(-1)"
    ) == pytest.approx(summary["speedup"])


def test_while_a_recording_plays_no_other_model_is_named_beside_its_speedup(visitor):
    visitor.wait_until_ready()
    expect(visitor.part("speedup")).to_have_attribute("data-model", re.compile("on SmolLM2"))
    expect(visitor.part("settingsSummary")).to_be_hidden()
    status, result = visitor.part("status").bounding_box(), visitor.part("result").bounding_box()
    assert status["x"] + status["width"] < result["x"]
    visitor.generate(STORY)
    expect(visitor.part("settingsSummary")).to_contain_text("specviz-bytes", use_inner_text=True)


@pytest.mark.slow
def test_on_a_phone_generate_returns_to_the_stage_and_stop_shows_while_it_can_stop_something(visit):
    visitor = visit(width=390, height=664, bare=True, has_touch=True, reduced_motion="no-preference")
    expect(visitor.part("stop")).to_be_hidden()
    visitor.page.locator(".colophon").scroll_into_view_if_needed()
    visitor.allow(round=2)
    visitor.generate("Say hello.")
    expect(visitor.stage).to_be_in_viewport(ratio=0.99)
    visitor.press("Stop")
    expect(visitor.part("stop")).to_be_hidden()


def test_a_live_run_writes_the_engines_text(visitor, url):
    visitor.set(model=SMALL_MODEL, max_new_tokens=24)
    visitor.generate("Repeat: 🦙日本語 שלום")
    visitor.wait_for_finish()
    assert visitor.text == plain_trace(url, "Repeat: 🦙日本語 שלום", 24, SMALL_MODEL)["text"].rstrip("\ufffd")
    expect(visitor.part("status")).to_have_text(re.compile("is ready on .*CPU core"))
    expect(visitor.part("match")).to_contain_text("Same text")


@pytest.mark.plots
def test_moving_the_slider_mid_run_keeps_the_text_and_marks_the_plot(visitor, url):
    slider = visitor.page.get_by_label("Draft length")
    visitor.set(max_new_tokens=48)
    visitor.generate(STORY, pace="Teaching pace")
    visitor.wait_for_every_round()
    visitor.scrub(5)
    before = visitor.text
    visitor.allow(header=0)
    for length in ("9", "1", "7"):  # dragged about: only the last counts
        slider.fill(length)
    assert visitor.text == before
    assert visitor.requests[-1].items() >= {"prefill_charged": True, "prompt": STORY}.items()
    visitor.allow()
    expect(visitor.stage).to_have_attribute("data-round", "6")
    expect(visitor.part("bench").locator(".chip:not([data-token-state=model])")).to_have_count(7)
    visitor.pace("Real time")
    visitor.press("Play")  # a move leaves a paused run paused
    visitor.wait_for_finish()

    trace = visitor.saved_trace()
    assert [round_["draft_length"] for round_ in trace["rounds"]] == ["auto"] * 5 + [7] * (len(trace["rounds"]) - 5)
    assert visitor.text == trace["text"] == plain_trace(url, STORY, 48)["text"]
    labels = [f"auto: {speedup(trace['rounds'][:5])}", f"length 7: {speedup(trace['rounds'][5:])}"]
    expect(visitor.part("stretches").locator("li")).to_have_text(labels)


@pytest.mark.slow
@pytest.mark.plots
def test_a_late_change_to_tree_gets_a_whole_label_and_pays_for_a_drafter_that_had_not_run(visitor):
    visitor.set(max_new_tokens=12)
    visitor.slide(0)
    visitor.generate(STORY, pace="Teaching pace")
    expect(visitor.part("counter")).to_have_text(re.compile(r"of 11$"))
    visitor.scrub(8)
    visitor.allow()
    visitor.page.get_by_label("Auto").check()
    expect(visitor.stage).to_have_attribute("data-round", "9")
    visitor.wait_for_every_round()
    assert visitor.requests[-1]["prefill_charged"] is False
    visitor.scrub(7)
    visitor.pace("Real time")
    visitor.set(tree=True)
    expect(visitor.stage).to_have_attribute("data-round", "8")
    visitor.press("Play")
    visitor.wait_for_finish()
    labels = visitor.part("stretches").locator("li")
    expect(labels).to_have_text(["plain decoding", re.compile(r"tree: \d")])
    label, plot = labels.last.bounding_box(), visitor.part("speedupPlot").bounding_box()
    assert label["x"] + label["width"] <= plot["x"] + plot["width"]


def test_stop_keeps_what_was_written_and_the_next_run_is_whole(visitor):
    visitor.allow(round=3)
    visitor.generate(STORY)
    expect(visitor.part("counter")).to_have_text("round 3 of 3+")
    visitor.press("Stop")
    visitor.wait_for_finish()
    expect(visitor.part("scope")).to_contain_text("until it was stopped")
    visitor.allow()
    trace = reading.from_dict(visitor.saved_trace(), "trace")
    assert (trace.finish_reason, trace.text) == ("cancelled", visitor.text)
    visitor.set(max_new_tokens=6)
    visitor.generate("What is rain?")
    visitor.wait_for_finish()
    saved = visitor.saved_trace()
    assert len(saved["token_ids"]) == 6
    summary = reading.from_dict(saved, "trace").to_dict()["summary"]
    assert saved["summary"] == {name: pytest.approx(value) for name, value in summary.items()}


@pytest.mark.slow
def test_bad_input_gets_a_message_and_stays_in_its_box(visitor):
    for prompt, settings, message in [
        (" ", {}, "prompt is empty"),
        ("word " * 3000, {"model": SMALL_MODEL}, "2,048 tokens"),
        ("Hi", {"top_p": 3}, "Top-p must be"),
        ("Hi", {"temperature": -1}, "Temperature must be"),
        ("Hi", {"max_new_tokens": 9999}, "New tokens"),
    ]:
        visitor.set(**{"top_p": "", "temperature": "", **settings})
        visitor.page.get_by_label("Prompt", exact=True).fill(prompt)
        visitor.press("Generate")
        expect(visitor.page.get_by_role("alert")).to_contain_text(message)
        visitor.expect_form(prompt=prompt)
        expect(visitor.part("asked")).to_have_text(OPENING["prompt"])


def test_a_number_that_cannot_be_read_is_refused_by_its_label(visitor):
    visitor.page.locator("summary", has_text="Settings").click()
    visitor.field("top_k").press_sequentially("1e")
    visitor.press("Generate")
    expect(visitor.page.get_by_role("alert")).to_have_text("Top-k must be a number; retype it, or clear it.")
    visitor.wait_until_ready()  # which may come after the refusal, and must leave its mark
    expect(visitor.field("top_k")).to_have_attribute("aria-invalid", "true")
    visitor.set(top_k=5)
    expect(visitor.field("top_k")).not_to_have_attribute("aria-invalid", "true")
    expect(visitor.part("notice")).to_be_hidden()


def test_the_generate_route_returns_a_trace_or_the_cause(url):
    client = Client(url, verbose=False, analytics_enabled=False)
    trace = client.predict(prompt=STORY, draft_length=3, max_new_tokens=12, api_name="/generate")
    assert reading.from_dict(trace, "trace").token_ids == plain_trace(url, STORY, 12)["token_ids"]
    assert client.predict(STORY, "auto", 2, api_name="/generate")["settings"]["draft_length"] == "auto"
    with pytest.raises(AppError, match="draft_length must be"):
        client.predict(STORY, 99, 12, api_name="/generate")
