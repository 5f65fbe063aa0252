"""The one picture: where a round is drawn, what it says, and that it fits every screen."""

import json
import re
from itertools import accumulate

import pytest
from playwright.sync_api import expect

from specviz.player.resources import drafters
from tests.browser.visitor import recording, speedup
from tests.conftest import FIXTURES

CHAIN = recording("chain")
PARTS = ["\u2039E7 8C\u203a", "\u2039AB\u203a"]  # of one character, as the tokenizer labels them


def made_up(*rounds, finish_reason="length"):
    """A greedy trace. Each round is its drafts as (text, parent), the accepted indices, and the model's own token."""
    trace = json.loads((FIXTURES / "trace-1.json").read_bytes())
    trace["settings"] |= {"temperature": 0, "rule": "coupled", "draft_length": "auto"}
    ids, made = {}, []

    def position(text):
        token = ids.setdefault(text, len(ids))
        return {"choice": token, "candidates": [{"id": token, "text": text, "model": 1.0, "draft": 0.0}]}

    for drafts, accepted, own in rounds:
        texts = [drafts[index][0] for index in accepted] + [own] * bool(own)
        chosen = dict(zip([-1, *accepted], texts, strict=False))
        made.append(
            {
                "draft_length": "auto",
                "draft_ids": [position(text)["choice"] for text, _ in drafts],
                "draft_texts": [text for text, _ in drafts],
                "draft_parents": [parent for _, parent in drafts],
                "draft_sources": [None] * len(drafts),
                "accepted": accepted,
                "num_accepted": len(accepted),
                "texts": texts,
                "token_ids": [position(text)["choice"] for text in texts],
                "positions": [position(chosen.get(index, " so")) for index in range(-1, len(drafts))],
                "seconds": 0.012,
                "draft_seconds": 0.001,
                "verify_seconds": 0.01,
                "matches_plain": True,
                "plain_seconds": 0.01 * len(texts),
                "plain_token_seconds": [0.01] * len(texts),
            }
        )
    token_ids = [0, *(token for round_ in made for token in round_["token_ids"])]
    return trace | {"first_text": "The", "rounds": made, "token_ids": token_ids, "finish_reason": finish_reason}


def chained(*texts):
    return [(text, index - 1) for index, text in enumerate(texts)]


def middle(locator):
    box = locator.bounding_box()
    return box["y"] + box["height"] / 2


def test_drafts_appear_at_the_end_of_the_text_and_the_kept_ones_join_it_there(export):
    visitor = export(made_up((chained(" cat", " sat", " in", " a"), [0, 1], " on")), "--compact")
    first = visitor.part("words").locator(".word").first
    token = {
        state: visitor.part("bench").locator(f"[data-token-state={state}]").first
        for state in ("accepted", "rejected", "discarded", "model")
    }
    visitor.scrub(1, beat=0)
    line, word = middle(first), first.bounding_box()
    assert 0 <= token["accepted"].bounding_box()["x"] - word["x"] - word["width"] < 20
    assert middle(token["accepted"]) == pytest.approx(line, abs=3)
    expect(token["model"]).to_be_hidden()
    expect(visitor.part("gloss")).to_have_text(drafters()["heads"]["explanation"])

    visitor.scrub(1, beat=1)
    assert middle(token["model"]) > line + 20
    assert token["model"].bounding_box()["x"] == pytest.approx(token["rejected"].bounding_box()["x"], abs=1)
    expect(visitor.part("gloss")).to_contain_text("A pass is")
    assert visitor.text == "The"

    visitor.scrub(1, beat=2)
    assert [middle(token[state]) for state in ("accepted", "model")] == pytest.approx([line, line], abs=3)
    assert min(middle(token[state]) for state in ("rejected", "discarded")) > line + 20
    assert visitor.text == "The cat sat on"


def test_a_tree_branches_from_the_end_of_the_text_and_its_kept_branch_moves_into_the_line(export):
    visitor = export(made_up(([(" dog", -1), (" cat", -1), (" ran", 0), (" sat", 1)], [1, 3], " on")), "--compact")
    first, chips = visitor.part("words").locator(".word").first, visitor.part("bench").locator(".chip:visible")

    def in_line():
        return [chip.text_content() for chip in chips.all() if abs(middle(chip) - middle(first)) < 4]

    visitor.scrub(1, beat=0)
    assert (chips.count(), in_line()) == (4, ["dog", "ran"])
    visitor.scrub(1, beat=2)
    assert (chips.count(), in_line()) == (5, ["cat", "sat", "on"])
    expect(visitor.page.locator(".tree path.accepted")).to_have_count(2)


def test_a_rejection_is_a_mark_that_opens_on_hover_on_focus_and_by_the_switch(export):
    visitor = export(made_up((chained(" dog"), [], " cat"), (chained(" ran"), [], " sat")), "--compact")
    visitor.scrub_to_finish()
    marks, open_ones = (visitor.part("words").locator(f"[data-token-state=rejected]{s}") for s in ("", " s:visible"))
    expect(open_ones).to_have_count(0)
    marks.first.hover()
    expect(open_ones).to_have_text(["dog"])
    visitor.page.mouse.move(0, 0)
    marks.last.focus()
    expect(open_ones).to_have_text(["ran"])
    visitor.page.get_by_label("Playback options").click()
    visitor.page.get_by_label("Show rejections").check()
    expect(open_ones).to_have_text(["dog", "ran"])


def test_the_stage_shows_where_plain_decoding_is_at_the_same_moment_and_needs_no_plotly(export, plotly):
    plotly.write_text("")
    visitor = export(made_up((chained(" cat", " sat"), [0, 1], " on"), (chained(" the", " red"), [0, 1], " mat")))
    visitor.scrub(2)
    expect(visitor.part("oursLane")).to_contain_text("6 tokens in 2 passes")
    expect(visitor.part("plainLane")).to_contain_text("2 tokens in 2 passes")
    expect(visitor.page.locator("[data-token-state]:has(.flag)")).to_have_text("sat")
    expect(visitor.part("speedup")).to_have_text("2.50×")
    expect(visitor.page.locator(".plot.unavailable")).to_be_visible()


def test_the_lanes_follow_a_recordings_clock(export):
    visitor = export(CHAIN, "--compact")
    visitor.scrub(10)
    elapsed = sum(round_["seconds"] for round_ in CHAIN["rounds"][:10])
    ends = accumulate(time for round_ in CHAIN["rounds"] for time in round_["plain_token_seconds"])
    expect(visitor.part("plainLane")).to_contain_text(f"{sum(end <= elapsed for end in ends)} tokens")
    expect(visitor.part("speedup")).to_have_text(speedup(CHAIN["rounds"][:10]))


def test_length_0_is_called_plain_decoding(export):
    visitor = export(recording("plain"), "--compact")
    for move in (lambda: visitor.scrub(5), visitor.scrub_to_finish):
        move()
        expect(visitor.part("speedup")).to_have_text("Plain decoding")
        assert "×" not in visitor.part("result").inner_text()


def test_a_run_that_moved_to_another_device_claims_no_speedup_across_them(export):
    trace = made_up((chained(" cat"), [0], " sat"), (chained(" on"), [0], " it"))
    for round_, device in zip(trace["rounds"], ("cuda:0", "cpu"), strict=True):
        round_["device"] = device
    visitor = export(trace, "--compact")
    visitor.scrub(1)
    expect(visitor.part("speedup")).to_have_text(speedup(trace["rounds"][:1]))
    visitor.scrub(2)
    expect(visitor.part("claim")).to_have_text("the run moved to another device")


def test_the_inspector_gives_the_true_reason(export):
    branches = [(" cat", -1), (" dog", -1), (" ran", 1)]
    forks = [(" in", -1), (" at", -1)]
    trace = made_up((branches, [0], " sat"), (forks, [], " on"), (chained("<end>", " it", " was"), [0], None))
    visitor = export(trace | {"finish_reason": "eos"})
    for number, state, reason in [
        (1, "model", "other branches were rejected"),
        (1, "discarded", "follows a draft that did not stand"),
        (2, "model", "It corrects “in”, “at”"),
        (3, "discarded", "The text had already ended, at “<end>”"),
    ]:
        visitor.scrub(number)
        visitor.part("bench").locator(f"[data-token-state={state}]").last.click()
        expect(visitor.part("inspector")).to_contain_text(reason)


def test_the_drafters_pass_over_the_prompt_is_shown_apart(export):
    trace = made_up((chained(" cat"), [0], " sat"))
    trace["rounds"][0] |= {"seconds": 0.052, "drafter_prefill_seconds": 0.04}
    visitor = export(trace)
    visitor.scrub(1, beat=0)
    expect(visitor.part("caption")).to_contain_text("in 1.0 ms, after 40 ms on the prompt")
    visitor.tab("Race")
    widths = visitor.page.locator(".timeline rect:not(.plain)").evaluate_all(
        "nodes => nodes.map(node => [node.classList[0], parseFloat(node.getAttribute('width')) * 0.52])"
    )
    assert dict(widths) == pytest.approx({"reading": 40, "drafting": 1, "verifying": 10, "keeping": 1})


def test_a_large_tree_shows_its_kept_branch_and_the_likeliest_others_and_counts_the_rest(export):
    drafts = [(f" w{index}", -1) for index in range(45)] + [(" deep", 44), (" deeper", 45)]
    trace = made_up((drafts, [44, 45, 46], " on"))
    (round_,) = trace["rounds"]
    round_["positions"][0]["candidates"] += [
        {"id": round_["draft_ids"][index], "text": f" w{index}", "model": 0.0, "draft": 0.2} for index in (7, 20, 31)
    ]
    for flags in ([], ["--compact"]):
        visitor = export(trace, *flags)
        visitor.scrub(1, beat=2)
        expect(visitor.part("bench").locator(".chip")).to_have_text(["w7", "w20", "w31", "w44", "deep", "deeper", "on"])
        expect(visitor.part("bench")).to_contain_text("and 41 more drafts")


def test_drafts_that_fit_one_line_are_never_split_over_two(export):
    drafts = chained(" pollen", " and", " nectar", " from")
    visitor = export(made_up(*[(drafts, [0], " too")] * 8), width=1024, height=768)
    for number in range(1, 9):
        for beat in (0, 1):
            visitor.scrub(number, beat)
            tops = visitor.part("bench").locator(".place").evaluate_all("all => all.map(node => node.offsetTop)")
            assert max(tops) - min(tops) < 5


def test_an_early_token_stays_in_sight_when_it_is_clicked(export):
    visitor = export(made_up(*[(chained(" a", " long"), [0, 1], " line\n")] * 40))
    visitor.scrub_to_finish()
    token = visitor.part("words").locator(".word").nth(4)
    token.click()
    expect(visitor.part("inspector")).to_be_visible()
    visitor.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    expect(token).to_be_in_viewport(ratio=1)


def test_part_of_a_character_shows_its_bytes_and_only_the_end_token_is_marked_as_the_end(export):
    trace = made_up((chained(*PARTS), [0, 1], "<end>"), finish_reason="eos")
    trace["rounds"][0]["texts"] = ["", "猫", ""]
    visitor = export(trace, "--compact")
    visitor.scrub(1, beat=0)
    expect(visitor.part("bench").locator("[data-token-state=accepted]")).to_have_text(PARTS)
    visitor.scrub_to_finish()
    expect(visitor.part("words").locator(".word:has(.end)")).to_have_attribute("data-token-state", "model")


def test_the_runs_line_names_every_setting_that_shaped_it(export):
    trace = made_up((chained(" cat"), [0], " sat"))
    trace["settings"] |= {"temperature": 0.7, "top_k": 5, "top_p": 0.9, "repetition_penalty": 1.2, "tree": True}
    trace["settings"] |= {"system": "Be brief.", "raw": False}
    line = export(trace, "--compact").part("origin")
    for words in ("as a tree", "top-k 5", "top-p 0.9", "coupled rule", "repetition penalty 1.2", "a system prompt"):
        expect(line).to_contain_text(words)


@pytest.mark.parametrize("flags", [[], ["--compact"]])
def test_a_figure_is_called_an_estimate_from_the_first_round_that_was_not_timed(export, flags):
    visitor = export(CHAIN, *flags)
    visitor.scrub(3)
    measured = visitor.part("claim").text_content()
    assert measured in ("faster than plain decoding", "as fast as plain decoding (slower)")
    visitor.slide(9)
    expect(visitor.part("speedup")).to_have_text(speedup(CHAIN["rounds"][:3]))
    expect(visitor.part("claim")).to_have_text(measured)
    visitor.scrub(4, beat=1)
    expect(visitor.part("caption")).to_contain_text("checks all 9 in about ")
    visitor.scrub_to_finish()
    expect(visitor.part("speedup")).to_have_text(re.compile(r"^about \d\.\d×$"))
    expect(visitor.part("claim")).to_contain_text("estimated")
    expect(visitor.part("oursLane")).to_contain_text("in about ")
    visitor.slide(CHAIN["settings"]["draft_length"])
    expect(visitor.part("speedup")).to_have_text(speedup(CHAIN["rounds"]))
    assert not re.search("about|estimated", visitor.part("result").text_content())


def test_translation_leaves_tokens_alone_and_an_invisible_one_is_labelled(export):
    visitor = export(made_up((chained("\u00a0", "\u200b", " dog"), [0, 1], " cat")), "--compact")
    visitor.scrub(1, beat=2)
    expect(visitor.part("bench").locator(".chip")).to_have_text(["\u2039nbsp\u203a", "\u2039zwsp\u203a", "dog", "cat"])
    expect(visitor.part("caption").locator("[translate=no]")).to_have_text(["“cat”", "“dog”"])
    assert not visitor.stage.locator("[data-at], .choice, .asked").evaluate_all("all => all.some(a => a.translate)")
    visitor.scrub_to_finish()
    assert visitor.text == "The\u00a0\u200b cat"
    assert min(word.bounding_box()["width"] for word in visitor.part("words").locator(".word").all()) > 15


def test_a_million_characters_in_a_traces_prompt_or_token_are_cut_short(export):
    word = "x" * 1_000_000
    visitor = export(made_up((chained(word, word + "y"), [0], " cat")) | {"prompt": word})
    for move in (lambda: visitor.scrub(1, beat=2), visitor.scrub_to_finish):
        move()
        assert len(visitor.stage.inner_text()) < 6000
    for tab in ("Inside", "Race", "Why drafts fail"):
        visitor.tab(tab)
        assert len(visitor.page.locator("#specviz").inner_text()) < 20_000


# Text that is cut off, a chip that is small or out of reach, or a page wider than its screen.
FAULTS = """() => {
    const frame = document.querySelector("[data-ref=written]").getBoundingClientRect();
    const chips = [...document.querySelectorAll(".bench :is(.chip, .choice)")].filter((node) => node.offsetWidth);
    const isLost = (node) => {
        const box = node.getBoundingClientRect();
        return box.left < frame.left || box.right > frame.right || parseFloat(getComputedStyle(node).fontSize) < 13;
    };
    const lines = [...document.querySelectorAll(".narration p, .track, .transport, .masthead, .headline, .tuner")];
    return [
        ...chips.filter(isLost),
        ...lines.filter((node) => node.scrollWidth > node.clientWidth + 1),
        ...(document.documentElement.scrollWidth > innerWidth ? [document.body] : []),
    ].map((node) => node.outerHTML.slice(0, 120));
}"""


@pytest.mark.parametrize(("width", "height"), [(390, 664), (844, 340), (800, 600), (1024, 768), (1920, 1080)])
def test_every_beat_fits(export, width, height):
    long = chained(*[" extraordinary"] * 16)
    short = chained(" cat", " sat", " in", " a")
    trace = made_up((short, [0, 1], " on"), (long, [0, 1], " cat"), ([*long, (" other", -1)], [0, 1], " cat"))
    visitor = export(trace, width=width, height=height)
    visitor.scrub(1, beat=1)
    expect(visitor.part("bench").locator("[data-token-state=model]")).to_be_in_viewport(ratio=1)
    expect(visitor.part("play")).to_be_in_viewport(ratio=1)
    for number in (1, 2, 3):
        for beat in range(3):
            visitor.scrub(number, beat)
            assert visitor.page.evaluate(FAULTS) == []
