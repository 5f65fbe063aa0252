import re

import pytest
from playwright.sync_api import expect

from tests.browser.visitor import recording, speedup
from tests.server import ROOT

AXE = ROOT / ".ci/node_modules/axe-core/axe.min.js"
NUM_CARDS = 14


def test_a_token_explains_itself_by_click_and_by_keyboard(visitor):
    visitor.press("Great: editing code")
    expect(visitor.part("asked")).to_have_text(recording("great")["prompt"])
    visitor.scrub_to_finish()
    inspector = visitor.part("inspector")
    visitor.part("written").locator(".copied[data-token-state=accepted]").last.click()
    expect(inspector).to_contain_text("would write the same token")
    expect(inspector).to_contain_text("copied from")
    expect(inspector.locator("thead th")).to_have_text(["token", "drafter’s confidence", "model’s probability"])
    visitor.part("written").locator("[data-token-state=rejected]").first.click()
    expect(inspector).to_contain_text("so the draft goes")
    visitor.page.keyboard.press("ArrowRight")
    expect(inspector).to_contain_text("It corrects")


def test_under_rejection_the_inspector_shows_p_q_the_draw_and_the_residual(visitor):
    trace = recording("sampled")
    visitor.show(trace)
    number, round_ = next((n, r) for n, r in enumerate(trace["rounds"], 1) if not r["accepted"])
    visitor.scrub(number)
    expect(visitor.part("match")).to_have_text("Same distribution, different sample.")
    visitor.part("bench").locator("[data-token-state=rejected]").click()
    expect(visitor.part("inspector")).to_contain_text(f"The random draw was {round_['positions'][0]['draw']:.3f}")
    expect(visitor.part("inspector").locator("thead th")).to_have_text(["token", "drafter, q", "model, p", "residual"])


def test_the_diagram_lights_up_with_the_beat(visitor):
    visitor.tab("Inside")
    visitor.scrub(1)
    for beat, lit in zip(visitor.part("beats").get_by_role("button").all(), ["head", "trunk", "keep"], strict=True):
        beat.click()
        expect(visitor.page.locator(".diagram .lit").first).to_contain_text(lit)


def test_the_race_runs_on_the_measured_clock(visitor):
    trace = recording("opening")
    visitor.tab("Race")
    plain, ours = visitor.page.locator(".lane > div").all()
    visitor.part("raceScrub").fill("500")
    assert len(ours.text_content()) > len(plain.text_content()) > 0
    visitor.part("raceScrub").fill("1000")
    assert ours.text_content() == plain.text_content() == trace["text"]
    expect(visitor.page.locator(".lane h3").last).to_contain_text(f"{trace['summary']['decode_seconds']:.2f} s")
    expect(visitor.page.locator(".timeline rect.verifying")).to_have_count(len(trace["rounds"]))


def test_the_recorded_sweep_is_there_and_its_best_length_applies(visitor):
    sweep = recording("sweep")
    visitor.tab("Tune")
    assert visitor.plot("sweepPlot", "plot.data[0].y") == [point["speedup"] for point in sweep["points"]]
    visitor.press(f"Use length {sweep['best']}")
    expect(visitor.page.get_by_label("Draft length", exact=True)).to_have_value(str(sweep["best"]))
    expect(visitor.stage).to_have_attribute("data-source", "live")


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


def test_a_sweep_can_be_brought_back_after_the_lesson(visitor):
    visitor.set(max_new_tokens=8)
    visitor.field("prompt").fill("Name a colour, and say why.")
    visitor.tab("Tune")
    visitor.allow(result=2)
    visitor.press("Sweep my prompt")
    expect(visitor.part("sweepVerdict")).to_contain_text("run 2 of")
    visitor.press("Lesson")
    go_to_card(visitor, "Longer is not always better")
    expect(visitor.part("sweepOrigin")).to_contain_text("recording")
    visitor.bring_back("sweep ·")
    expect(visitor.part("sweepOrigin")).to_contain_text("Name a colour")
    expect(visitor.part("sweepVerdict")).to_contain_text("Stopped after 2 of")


def test_the_curves_can_be_read_by_name_from_the_keyboard(visitor):
    sweep = recording("sweep")
    visitor.tab("Tune")
    visitor.press("Large model, GPU")
    visitor.page.get_by_label("Read the curves at").focus()
    for key in ("Home", "ArrowRight"):
        visitor.page.keyboard.press(key)
    measured, what_if = sweep["points"][1]["speedup"], 1.8 / 1.05
    pattern = rf"Length 1: measured {measured:.2f}× predicted \d\.\d\d× what if {what_if:.2f}×"
    expect(visitor.part("reading")).to_have_text(re.compile(pattern))


def test_on_a_phone_the_what_if_sliders_are_in_sight_with_their_curve(visit):
    visitor = visit(width=390, height=664, is_mobile=True, has_touch=True)
    visitor.tab("Tune")
    visitor.part("sweepPlot").evaluate("node => node.scrollIntoView()")
    for part in ("sweepPlot", "knobs"):
        expect(visitor.part(part)).to_be_in_viewport(ratio=0.99)


def test_what_if_starts_at_the_measured_values_and_follows_the_formula(visitor):
    visitor.tab("Tune")
    alpha, draft, verify = visitor.page.locator(".knobs input[type=number]").all()
    expect(alpha).to_have_value(f"{recording('sweep')['alpha']:.3f}".rstrip("0"))
    for field, value in ((alpha, "0.8"), (draft, "0.05"), (verify, "0")):
        field.fill(value)
    expect(visitor.part("theoryResult")).to_have_text("In theory: 3.09× at length 8.")
    assert visitor.plot("sweepPlot", "plot.data[2].y[8] > 3 && plot.data[2].y[4]") == pytest.approx(
        (1 - 0.8**5) / 0.2 / 1.2
    )
    draft.fill("0.9")
    expect(visitor.part("theoryResult")).to_contain_text("loses at every length")


def test_pinned_runs_share_the_plot(visitor):
    visitor.press("Pin run")
    visitor.press("Loses: wild guesses")
    expect(visitor.part("asked")).to_have_text(recording("loses")["prompt"])
    visitor.press("Pin run")
    expect(visitor.part("pins").locator("li")).to_have_text(
        [re.compile("auto · heads · greedy"), re.compile("length 16")]
    )
    ends = visitor.plot("speedupPlot", "plot.data.length === 4 && plot.data.slice(0, 2).map(line => line.y.at(-1))")
    assert ends == pytest.approx([recording(name)["summary"]["speedup"] for name in ("opening", "loses")])


def test_pins_never_share_a_colour_and_none_is_dropped_unasked(visitor):
    pins = visitor.part("pins").locator("li")
    for name in ("chain", "great", "sampled", "loses", "plain"):
        visitor.show(recording(name))
        visitor.press("Pin run")
    expect(visitor.part("noticeText")).to_contain_text("remove one")
    expect(pins.first).to_contain_text("length 4")
    pins.nth(1).get_by_role("button").click()
    visitor.press("Pin run")
    assert len(set(pins.evaluate_all("nodes => nodes.map(node => getComputedStyle(node).borderLeftColor)"))) == 4


def test_the_lossless_check_passes_the_engine_and_not_the_wrong_rule(visitor):
    visitor.set(seed=1)
    visitor.tab("Lossless?")
    expect(visitor.part("losslessVerdict")).to_contain_text("Yes. With drafts, each token comes out as often")
    visitor.press("Sample my prompt")
    expect(visitor.part("losslessOrigin")).to_contain_text("live")
    expect(visitor.part("losslessVerdict")).to_contain_text(re.compile("Yes.*After 4,000 samples,"))
    visitor.page.get_by_label("Wrong rule").check()
    expect(visitor.part("losslessVerdict")).to_contain_text("Not with this rule")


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


def next_card(visitor):
    count = visitor.part("lessonCount").text_content()
    visitor.page.keyboard.press("PageDown")
    expect(visitor.part("lessonCount")).not_to_have_text(count)


def go_to_card(visitor, title):
    expect(visitor.part("lessonCount")).not_to_be_empty()
    while visitor.part("lessonTitle").text_content() != title:
        next_card(visitor)


def walk_through_the_lesson(visitor):
    views = []
    for number in range(1, NUM_CARDS + 1):
        expect(visitor.part("lessonCount")).to_have_text(f"{number} of {NUM_CARDS}")
        assert not re.search("\u2013|undefined|NaN|“”", visitor.part("lessonText").text_content())
        views.append(visitor.page.locator("#specviz").get_attribute("data-view"))
        visitor.page.keyboard.press("PageDown")
    expect(visitor.part("lessonCount")).to_be_visible()  # a click too many loses nothing
    expect(visitor.part("lessonCount")).to_have_text(f"{NUM_CARDS} of {NUM_CARDS}")
    visitor.press("Finish")
    expect(visitor.part("lesson")).to_be_hidden()
    return views


def test_a_card_quotes_the_figures_beside_it_and_fills_the_form(visitor):
    visitor.press("Lesson")
    for title, name, parts in [
        ("The bonus token", "chain", ["tokensPerPass"]),
        ("When it is slower", "loses", ["speedup", "acceptanceRate"]),
        ("Any model can be sped up", "gpt2", ["speedup", "tokensPerPass"]),
    ]:
        go_to_card(visitor, title)
        expect(visitor.stage).to_have_attribute("data-beat", "keep")
        expect(visitor.part("speedup")).to_have_text(speedup(recording(name)["rounds"][: visitor.round]))
        visitor.expect_form(prompt=recording(name)["prompt"])
        for part in parts:
            expect(visitor.part("lessonText")).to_contain_text(visitor.part(part).text_content())


def test_the_class_votes_on_an_unseen_round_that_is_held_on_draft(visitor):
    visitor.press("Lesson")
    expect(visitor.part("lessonCount")).not_to_be_empty()
    seen = set()
    while visitor.part("lessonTitle").text_content() != "Your turn":
        seen.add(visitor.part("asked").text_content())
        next_card(visitor)
    assert visitor.part("asked").text_content() not in seen
    expect(visitor.stage).to_have_attribute("data-beat", "draft")
    expect(visitor.part("play")).to_have_text("Play")
    expect(visitor.part("bench").locator(".under:visible")).to_have_count(0)
    voted_on = visitor.round
    next_card(visitor)
    expect(visitor.stage).to_have_attribute("data-beat", "keep")
    assert visitor.round == voted_on
    for _ in range(2):  # closing the lesson keeps the place
        visitor.press("Lesson")
    expect(visitor.part("lessonTitle")).to_have_text("The model’s verdict")


def test_the_lesson_drives_the_page_and_works_exported_with_no_network(visit, tmp_path):
    visitor = visit()
    visitor.press("Lesson")
    views = walk_through_the_lesson(visitor)
    assert " ".join(views) == "watch watch inside watch watch watch watch race inside tune watch watch picture training"
    visitor.download("Export lesson as HTML").save_as(tmp_path / "lesson.html")
    assert walk_through_the_lesson(visit((tmp_path / "lesson.html").as_uri(), offline=True)) == views


@pytest.mark.skipif(not AXE.exists(), reason="axe-core is installed by npm")
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_nothing_serious(visit, scheme):
    visitor = visit(color_scheme=scheme, reduced_motion="reduce")
    visitor.page.add_script_tag(path=AXE)
    script = """axe.run("#specviz").then(({ violations }) => violations
        .filter(({ impact }) => ["serious", "critical"].includes(impact))
        .map(({ id, nodes }) => `${id}: ${nodes[0].html}`))"""
    visitor.scrub(20)
    visitor.part("bench").locator("[data-token-state]").first.click()
    for name in ("Inside", "Race", "Tune", "Lossless?", "Training", "Watch"):
        visitor.tab(name)
        assert visitor.page.evaluate(script) == []
    visitor.page.locator("summary", has_text="Settings").click()
    assert visitor.page.evaluate(script) == []
