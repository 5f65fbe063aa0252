"""The lesson and the panels, where they need a server. test_exported_lesson.py and test_panels.py have the rest."""

import re

import pytest
from playwright.sync_api import expect

from specviz.player.resources import drafters
from specviz.system.assets import SMALL_MODEL
from tests.browser.cards import go_to_card, next_card
from tests.browser.visitor import recording, speedup
from tests.server import ROOT

AXE = ROOT / ".ci/node_modules/axe-core/axe.min.js"
NUM_CARDS = 16


def test_under_rejection_the_inspector_shows_p_q_the_draw_and_the_residual(visitor):
    trace = recording("sampled")
    visitor.show(trace)
    number, round_ = next((n, r) for n, r in enumerate(trace["rounds"], 1) if not r["accepted"])
    visitor.scrub(number)
    expect(visitor.part("match")).to_have_text("Same distribution, different sample.")
    visitor.part("bench").locator("[data-token-state=rejected]").click()
    expect(visitor.part("inspector")).to_contain_text("The random draw was")
    draw = re.search(r"The random draw was (\d\.\d{3,})", visitor.part("inspector").text_content())[1]
    assert float(draw) == pytest.approx(round_["positions"][0]["draw"], abs=0.0005)
    expect(visitor.part("inspector").locator("thead th")).to_have_text(["token", "drafter, q", "model, p", "residual"])


@pytest.mark.slow
def test_a_rejected_draft_has_the_q_that_it_was_drawn_from_under_top_p(visitor):
    visitor.set(model=SMALL_MODEL, temperature=1, top_p=0.5, seed=3, max_new_tokens=12)
    visitor.generate("Tell me about cats.")
    visitor.wait_for_finish()
    misses = visitor.part("words").locator("[data-token-state=rejected]")
    assert misses.count() > 0
    for miss in misses.all():
        miss.dispatch_event("click")
        expect(visitor.part("inspector").locator(".this .draft")).to_have_text(re.compile("[1-9]"))


@pytest.mark.plots
def test_a_sweeps_advice_names_its_conditions_and_applies_only_under_them(visitor):
    sweep, origin = recording("sweep"), visitor.part("sweepOrigin")
    visitor.wait_until_ready()
    visitor.tab("Tune")
    assert visitor.plot("sweepPlot", "plot.data[0].y") == [point["speedup"] for point in sweep["points"]]
    heads = drafters()["heads"]["label"]
    expect(origin).to_contain_text(re.compile(f"SmolLM2-135M on .*, drafts by {heads}, greedy"))
    expect(origin).to_contain_text("Your settings differ (specviz-bytes")
    visitor.set(model=SMALL_MODEL, max_new_tokens=4)
    expect(visitor.part("sweepApply")).to_be_visible()
    visitor.set(drafter="lookup", temperature=0.5)
    expect(origin).to_contain_text(f"differ (drafts by {drafters()['lookup']['label']}, temperature 0.5): sweep again.")
    expect(visitor.part("sweepApply")).to_be_hidden()
    visitor.set(drafter="heads", temperature="")
    expect(visitor.part("sweepVerdict")).to_contain_text(sweep["prompt"])
    expect(visitor.part("sweepApply")).to_have_text(f"Try length {sweep['best']} on my prompt")
    visitor.field("prompt").fill(sweep["prompt"])
    visitor.press(f"Use length {sweep['best']}")
    expect(visitor.page.get_by_label("Draft length", exact=True)).to_have_value(str(sweep["best"]))
    expect(visitor.stage).to_have_attribute("data-source", "live")


@pytest.mark.slow
@pytest.mark.plots
def test_a_sweep_starts_once_advises_only_when_it_can_and_starts_again_from_zero(visitor):
    verdict = visitor.part("sweepVerdict")
    visitor.set(max_new_tokens=8)
    visitor.tab("Tune")
    visitor.allow(result=1)
    visitor.part("sweepStart").dblclick()
    expect(verdict).to_have_text(re.compile(r"run 1 of \d+, about \d+ s left"))
    assert [request["kind"] for request in visitor.requests].count("sweep") == 1
    visitor.press("Stop sweep")
    expect(verdict).to_have_text(re.compile(r"Stopped after 1 of \d+ runs. That is too few to recommend a length."))
    expect(visitor.part("sweepApply")).to_be_hidden()
    expect(visitor.part("sweepOrigin")).to_contain_text("live")
    assert visitor.plot("sweepPlot", "plot.data[0].x.length === 1 && plot.data[0].x") == [0]

    visitor.allow(result=0)
    visitor.press("Sweep my prompt")
    expect(verdict).to_have_text("Sweeping…")
    expect(visitor.part("sweepPlot").locator("svg")).to_have_count(0)
    visitor.allow(result=2)
    expect(verdict).to_contain_text("run 2 of")


def test_the_card_on_length_takes_nothing_over_from_the_card_before_it(visitor):
    visitor.wait_until_ready()
    go_to_card(visitor, "sampling")
    next_card(visitor)
    visitor.expect_form(prompt=recording("sweep")["prompt"], temperature=0, rule="coupled")
    expect(visitor.part("sweepOrigin")).not_to_contain_text("differ")
    expect(visitor.part("keptMenu")).to_be_hidden()


def test_a_sweep_can_be_brought_back_after_the_lesson(visitor):
    visitor.set(max_new_tokens=8)
    visitor.field("prompt").fill("Name a colour, and say why.")
    visitor.tab("Tune")
    visitor.allow(result=2)
    visitor.press("Sweep my prompt")
    expect(visitor.part("sweepVerdict")).to_contain_text("run 2 of")
    go_to_card(visitor, "length")
    expect(visitor.part("sweepOrigin")).to_contain_text("recording")
    visitor.bring_back("sweep ·")
    expect(visitor.part("sweepOrigin")).to_contain_text("Name a colour")
    expect(visitor.part("sweepVerdict")).to_contain_text("Stopped after 2 of")


@pytest.mark.slow
def test_pins_never_share_a_colour_and_none_is_dropped_unasked(visitor):
    pins = visitor.part("pins").locator("li")
    for name in ("chain", "great", "sampled", "loses", "plain"):
        visitor.show(recording(name))
        visitor.press("Pin run")
    expect(visitor.part("noticeText")).to_contain_text("remove one")
    expect(pins.first).to_contain_text("length 4")
    pins.nth(1).get_by_role("button").click()
    expect(visitor.part("notice")).to_be_hidden()
    visitor.press("Pin run")
    assert len(set(pins.evaluate_all("nodes => nodes.map(node => getComputedStyle(node).borderLeftColor)"))) == 4


def test_a_stopped_run_is_not_pinned_as_a_whole_one(visitor):
    visitor.allow(round=3)
    visitor.generate("def add(a, b):")
    expect(visitor.part("counter")).to_contain_text("of 3")
    visitor.press("Stop")
    for _ in range(2):
        visitor.press("Pin run")
    expect(visitor.part("pins").locator("li")).to_contain_text(["Until it was stopped:"])
    expect(visitor.part("noticeText")).to_have_text("This run is pinned already.")
    visitor.example("loses")
    expect(visitor.part("noticeText")).not_to_contain_text("pinned")


def test_the_lossless_check_passes_the_engine_and_not_the_wrong_rule(visitor):
    visitor.set(model=SMALL_MODEL, seed=7)
    visitor.tab("Lossless?")
    expect(visitor.part("losslessVerdict")).to_contain_text("Yes. With drafts, each token comes out as often")
    visitor.press("Sample my prompt")
    expect(visitor.part("losslessOrigin")).to_contain_text("live")
    expect(visitor.part("losslessVerdict")).to_contain_text(re.compile("Yes.*After 4,000 samples,"))
    visitor.page.get_by_label("Wrong rule").check()
    expect(visitor.part("losslessVerdict")).to_contain_text("Not with this rule")


@pytest.mark.slow
@pytest.mark.plots
def test_sampling_again_on_the_sampling_card_gives_a_fresh_sample(visit):
    visitor, samples = visit("/#card=sampling", bare=True), []
    expect(visitor.part("lessonTitle")).to_have_text("Sampling is unchanged too")
    visitor.tab("Lossless?")
    for _ in range(2):
        visitor.allow(result=1)
        visitor.press("Sample my prompt")
        expect(visitor.part("losslessVerdict")).to_contain_text("After 250 samples")
        visitor.press("Stop sampling")
        shares = "plot.data[1].y"
        samples.append(visitor.plot("losslessPlot", f"{shares}.join() !== {samples[-1:]}[0] && {shares}.join()"))
    seeds = [request["settings"]["seed"] for request in visitor.requests if request["kind"] == "lossless"]
    assert len(set(seeds)) == len(set(samples)) == 2


@pytest.mark.parametrize("leave", ["Finish", "Lesson"])
def test_the_visitors_own_run_and_form_come_back_after_the_lesson(visitor, leave):
    visitor.set(max_new_tokens=12, temperature=0.4)
    visitor.generate("def add(a, b):")
    visitor.wait_for_finish()
    text = visitor.text
    visitor.field("prompt").fill("half-typed")
    go_to_card(visitor, "sampling")
    visitor.expect_form(rule="rejection", seed=recording("sampled")["settings"]["seed"])
    go_to_card(visitor, "trees")
    visitor.press(leave)
    visitor.expect_form(prompt="half-typed", seed="", rule="coupled", temperature=0.4, max_new_tokens=12, auto=True)
    expect(visitor.stage).to_be_visible()
    assert visitor.text == text
    assert "card=" not in visitor.page.url


@pytest.mark.plots
def test_the_training_tab_plots_every_seed_and_runs_the_byte_model(visitor):
    experiment = recording("experiment")
    visitor.tab("Training")
    for plot, scores in (("lossPlot", "text_loss"), ("starPlot", "star_accuracy")):
        assert visitor.plot(plot, "plot.data[0].y") == [score for seeds in experiment[scores] for score in seeds]
    assert visitor.plot("starPlot", "plot.data[2].y") == [
        s for seeds in recording("planning")["accuracy"] for s in seeds
    ]
    assert visitor.plot("bytePlot", "plot.data[1].y[7]") == recording("byte-speed")["ways"]["8"]["speedup"]
    assert visitor.plot("ablationPlot", "plot.data[0].x") == list(recording("ablation")["tokens_per_pass"].values())
    visitor.press("Run the eight-head byte model")
    expect(visitor.stage).to_have_attribute("data-source", "live")
    expect(visitor.part("origin")).to_contain_text("specviz-bytes")
    expect(visitor.part("settingsSummary")).to_contain_text("parallel")


def walk_through_the_lesson(visitor):
    visitor.press("Lesson")
    views = []
    for number in range(1, NUM_CARDS + 1):
        expect(visitor.part("lessonCount")).to_have_text(f"{number} of {NUM_CARDS}")
        assert not re.search("\u2013|undefined|NaN|“”", visitor.part("lessonText").text_content())
        views.append(visitor.page.locator("#specviz").get_attribute("data-view"))
        visitor.page.keyboard.press("PageDown")
    expect(visitor.part("lesson")).to_be_hidden()
    return views


def test_a_card_quotes_the_figures_beside_it_and_fills_the_form(visitor):
    for card, name, parts in [
        ("slower", "loses", ["speedup", "acceptanceRate"]),
        ("any-model", "gpt2", ["speedup", "tokensPerPass"]),
    ]:
        go_to_card(visitor, card)
        expect(visitor.part("speedup")).to_have_text(speedup(recording(name)["rounds"][: visitor.round]))
        visitor.expect_form(prompt=recording(name)["prompt"])
        for part in parts:
            expect(visitor.part("lessonText")).to_contain_text(visitor.part(part).text_content())


@pytest.mark.slow
@pytest.mark.plots
def test_the_lesson_drives_the_page_and_works_exported_with_no_network(visitor, visit, tmp_path):
    views = walk_through_the_lesson(visitor)
    assert " ".join(views) == "inside " * 5 + "game watch race inside tune watch why watch picture training inside"
    visitor.download("Export lesson as HTML").save_as(tmp_path / "lesson.html")
    assert walk_through_the_lesson(visit((tmp_path / "lesson.html").as_uri(), offline=True)) == views


@pytest.mark.skipif(not AXE.exists(), reason="axe-core is installed by npm")
@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.slow
def test_axe_finds_nothing_serious(visit, scheme):
    visitor = visit(color_scheme=scheme)
    visitor.page.add_script_tag(path=AXE)
    script = """axe.run("#specviz", { resultTypes: ["violations"] }).then(({ violations }) => violations
        .filter(({ impact }) => ["serious", "critical"].includes(impact))
        .flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)))"""
    visitor.scrub(3)
    visitor.part("bench").locator("[data-token-state]").first.click()
    for name in ("Inside", "Why drafts fail", "Race", "Tune", "Lossless?", "Training", "Watch"):
        visitor.tab(name)
        assert visitor.page.evaluate(script) == []
    for card in ("accepting", "vote"):
        go_to_card(visitor, card)
        assert visitor.page.evaluate(script) == []
    visitor.press("Lesson")
    visitor.page.locator("summary", has_text="Settings").click()
    assert visitor.page.evaluate(script) == []
