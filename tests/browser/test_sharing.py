import json
import re
from urllib.parse import parse_qs, urlsplit
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from specviz.cli import main
from tests.browser.visitor import recording
from tests.conftest import FIXTURES, holds

STORED = (FIXTURES / "trace-1.json").read_bytes()
MARKUP = "</script><!--<img src=x onerror=alert(1)><b>${alert(2)}{{7*7}}%{x}"


def with_markup_everywhere():
    trace = json.loads(STORED)
    trace |= dict.fromkeys(["prompt", "model", "hardware", "dtype", "first_text"], MARKUP)
    for round_ in trace["rounds"]:
        round_["texts"] = [MARKUP] * len(round_["texts"])
        round_["draft_texts"] = [MARKUP] * len(round_["draft_texts"])
        for candidate in (each for position in filter(None, round_["positions"]) for each in position["candidates"]):
            candidate["text"] = MARKUP
    return trace


def check_markup_stays_text(visitor, trace):
    expect(visitor.part("asked")).to_have_text(MARKUP)
    visitor.scrub(len(trace["rounds"]))
    assert visitor.text == MARKUP * len(trace["token_ids"])
    visitor.press("Pin run")
    visitor.plot("speedupPlot", "plot.data.length === 3")
    visitor.part("bench").locator("[data-token-state]").last.click()
    expect(visitor.part("inspector")).to_contain_text("onerror")
    visitor.tab("Race")
    expect(visitor.page.locator("#specviz img")).to_have_count(0)


@pytest.mark.slow
@pytest.mark.plots
def test_markup_in_a_trace_stays_text_on_the_page_and_in_its_export(visit, tmp_path):
    trace, visitor = with_markup_everywhere(), visit(bare=True)
    visitor.open_file(json.dumps(trace).encode())
    check_markup_stays_text(visitor, trace)
    visitor.download("Export run as HTML").save_as(tmp_path / "run.html")
    check_markup_stays_text(visit((tmp_path / "run.html").as_uri(), offline=True), trace)


@pytest.mark.plots
def test_markup_in_a_token_stays_text_in_a_plot_label(visitor):
    def relabel(route):
        result = route.fetch().json()
        result["labels"][0] = "<b>${x}&amp;"
        route.fulfill(json=result)

    visitor.page.route("**/lossless.json", relabel)
    visitor.tab("Lossless?")
    expect(visitor.part("losslessPlot").locator(".xtick").first).to_have_text("<b>${x}&amp;")


def test_the_command_exports_a_page_that_plays_offline(visit, tmp_path):
    main(["export", str(FIXTURES / "trace-1.json"), "-o", str(tmp_path / "run.html")])
    visitor = visit((tmp_path / "run.html").as_uri(), offline=True, reduced_motion="no-preference")
    visitor.pace("Real time")
    visitor.wait_for_finish()
    assert visitor.round == len(json.loads(STORED)["rounds"])
    expect(visitor.page.get_by_role("button", name="Generate")).to_be_hidden()


def test_an_export_that_can_have_no_slider_says_so(visitor):
    visitor.show(json.loads(STORED))
    visitor.download("Export run as HTML")
    expect(visitor.part("noticeText")).to_contain_text("no working slider")


def test_a_trace_that_is_opened_and_saved_again_is_whole(visitor):
    visitor.show(json.loads(STORED))
    assert holds(visitor.saved_trace(), json.loads(STORED))


@pytest.mark.slow
def test_a_bad_trace_says_which_kind_of_bad(visitor):
    for data, message in [
        (STORED[:900], "cut short"),
        (STORED.replace(b'"format": 1', b'"format": 7'), "newer trace format"),
        (b"a,b\n1,2\n", "not a specviz trace"),
        (b" " * 10_000_001, "up to 10 MB"),
    ]:
        visitor.open_file(data)
        expect(visitor.page.get_by_role("alert")).to_contain_text(message)


@pytest.mark.parametrize("run_it", [False, True])
def test_a_reload_keeps_a_prompt_that_is_newer_than_the_link(visit, run_it):
    visitor = visit("/?v=1&prompt=older&max_new_tokens=4", bare=True)
    visitor.field("prompt").fill("newer")
    if run_it:
        visitor.generate("newer")
    visitor.page.reload()
    visitor.expect_form(prompt="newer")
    visitor.open(visitor.page.url.replace("older", "another"))
    visitor.expect_form(prompt="another")


def test_a_link_carries_the_prompt_and_settings(visit):
    first, prompt = visit(bare=True), f"{MARKUP} & 🦙\n#2"
    first.page.get_by_label("Prompt").fill(prompt)
    first.set(temperature=0.7, tree=True, drafter="lookup", stop="a\\nb\nEND", baseline=False, system="Be brief.")
    first.share("Copy link")
    assert parse_qs(urlsplit(first.page.url).query)["stop"] == ["a\nb", "END"]
    second = visit(first.page.url, bare=True)
    second.expect_form(prompt=prompt, stop="a\\nb\nEND", baseline=False, system="Be brief.", raw=False)
    expect(second.part("settingsSummary")).to_contain_text("lookup · tree · temperature 0.7")
    expect(second.part("notice")).to_be_hidden()


def test_a_format_1_link_opens_whole(visit):
    page = visit((FIXTURES / "link-1.txt").read_text().strip()).page
    expected = {
        "prompt": "Why 🦙?",
        "length": "6",
        "drafter": "early-exit",
        "rule": "rejection",
        "temperature": "0.7",
        "top_k": "40",
        "top_p": "0.9",
        "repetition_penalty": "1.1",
        "seed": "5",
        "max_new_tokens": "20",
        "exit_layer": "9",
    }
    for name, value in expected.items():
        expect(page.locator(f"[name={name}]")).to_have_value(value)
    expect(page.get_by_label("Auto")).not_to_be_checked()
    expect(page.locator("[data-ref=notice]")).to_be_hidden()


def test_a_link_puts_its_prompt_on_the_stage_one_click_from_running(visit):
    visitor = visit("/?v=1&prompt=Say+hello.&max_new_tokens=5&draft_length=2&raw=true", bare=True)
    expect(visitor.part("asked")).to_have_text("Say hello.")
    assert (visitor.stage.get_attribute("data-source"), visitor.text) == ("waiting", "")
    visitor.press("Run it")
    visitor.wait_for_finish()
    trace = visitor.saved_trace()
    assert (trace["prompt"], trace["settings"]["draft_length"], trace["settings"]["raw"]) == ("Say hello.", 2, True)


def test_a_link_says_what_the_form_could_not_take(visit):
    visitor = visit(
        "/?prompt=Hi&model=nope&draft_length=99&top_p=7&seed=abc&rule=rejection&tree=true&temp=2&top_k=3", bare=True
    )
    for words in ("Model “nope”", "Draft length “99”", "Top-p “7”", "Seed “abc”", "Tree is off", "“temp”"):
        expect(visitor.part("noticeText")).to_contain_text(words)
    visitor.expect_form(auto=True, top_p="", seed="", tree=False, rule="rejection", top_k=3)


def test_a_link_to_the_page_unfolds_into_its_own_card(url):
    page = urlopen(url).read().decode()
    tags = re.findall(r'<meta\s+(?:property|name)="((?:og|twitter):\w+)"\s+content="([^"]*)"', page)
    assert len(tags) == len(dict(tags))
    assert "speculative decoding" in dict(tags)["og:title"]
    assert not any("gradio" in content.lower() for _, content in tags)
    assert urlopen(dict(tags)["og:image"]).read().startswith(b"\x89PNG")


def test_a_chat_plays_and_the_page_says_that_the_form_holds_only_its_last_turn(visitor):
    trace = json.loads((FIXTURES / "trace-1-chat.json").read_bytes())
    visitor.show(trace)
    assert holds(visitor.saved_trace(), trace)
    expect(visitor.part("origin")).to_contain_text(f"a chat of {len(trace['messages'])} messages")
    expect(visitor.part("noticeText")).to_contain_text("only its last turn")


def test_a_drafter_that_the_page_has_never_heard_of_plays_under_its_name(visitor):
    trace = recording("loses")
    trace["settings"]["drafter"] = "<i>bigram</i>"
    visitor.show(trace)
    expect(visitor.part("origin")).to_contain_text("drafts by <i>bigram</i>")
    expect(visitor.part("noticeText")).to_contain_text("Drafter “<i>bigram</i>”")
    visitor.scrub(2, beat=0)
    expect(visitor.part("caption")).to_contain_text("guessed by <i>bigram</i>")
    visitor.part("bench").locator("[data-token-state]").first.click()
    expect(visitor.part("inspector")).to_contain_text("Proposed by <i>bigram</i>")
