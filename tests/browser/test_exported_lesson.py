"""The lesson and the recorded panels, in the exported file, which needs no server."""

import re

import pytest
from playwright.sync_api import expect

from specviz.player import export, resources
from tests.browser.cards import go_to_card, next_card
from tests.browser.visitor import recording

EXAMPLE = {"edges": [[5, 1], [2, 3], [1, 4], [5, 2]], "centre": 5, "goal": 3, "path": [5, 2, 3]}


@pytest.fixture
def lesson_file(tmp_path, plotly):
    path = tmp_path / "lesson.html"
    path.write_text(export.lesson_page(), encoding="utf-8")
    return path


@pytest.fixture
def visitor(visit, lesson_file):
    return visit(lesson_file.as_uri())


@pytest.fixture
def lesson(visit, tmp_path):
    """Opens the exported lesson, with some fields of its recordings replaced."""

    def open_page(**changes):
        changed = {name: export.pack(recording(name) | fields) for name, fields in changes.items()}
        packed = export._recordings() | changed
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(export, "_recordings", lambda: packed)
            (tmp_path / "lesson.html").write_text(export.lesson_page(), encoding="utf-8")
        return visit((tmp_path / "lesson.html").as_uri())

    return open_page


def test_a_card_has_a_link_that_outlives_a_reload(visit, lesson_file):
    visitor = visit(f"{lesson_file.as_uri()}#card=5", permissions=["clipboard-read", "clipboard-write"])
    title = visitor.part("lessonTitle")
    expect(title).to_have_text("The bonus token")
    next_card(visitor)
    visitor.part("lessonLink").click()
    expect(visitor.part("lessonLink")).to_have_text("Link copied")
    assert visitor.page.evaluate("navigator.clipboard.readText()") == f"{lesson_file.as_uri()}#card=vote"
    visitor.page.reload()
    expect(title).to_have_text("Be the drafter")
    visitor.open(f"{lesson_file.as_uri()}#card=nonsense")
    expect(visitor.part("noticeText")).to_contain_text("no such card")
    expect(visitor.part("lessonCount")).to_have_text(re.compile("^1 of"))


def test_the_cards_use_the_fields_words(visitor):
    for card, words in [
        ("plain", "prefill.*KV cache"),
        ("drafting", "target model.*hidden state"),
        ("bonus-token", "bonus token"),
    ]:
        go_to_card(visitor, card)
        expect(visitor.part("lessonText")).to_contain_text(re.compile(words))


def test_links_by_number_open_the_cards_that_they_always_did_and_page_down_ends_the_lesson(visitor):
    ids = "plain checking drafting accepting bonus-token vote verdict same-text sampling length slower misses"
    for number, card in enumerate([*ids.split(), "any-model", "drafters", "training", "trees"], 1):
        visitor.page.evaluate("number => { location.hash = `card=${number}`; }", number)
        expect(visitor.part("lessonLink")).to_have_attribute("href", re.compile(f"#card={card}$"))
        assert not re.search("(?i)replanned|seed|float32|undefined|NaN", visitor.part("lesson").text_content())
        if number <= 5:
            expect(visitor.part("machine")).to_be_visible()
            expect(visitor.part("dial")).to_be_hidden()
    expect(visitor.page.locator("[data-pass-row]").nth(2)).to_be_visible()
    visitor.page.keyboard.press("PageDown")
    expect(visitor.part("lesson")).to_be_hidden()


def test_a_draft_is_inspected_without_its_verdict_until_the_pass(visitor):
    go_to_card(visitor, "drafting")
    expect(visitor.stage).to_have_attribute("data-beat", "draft")
    visitor.page.locator("[data-pass-row='1']").click()
    inspector = visitor.part("inspector")
    expect(inspector).to_contain_text("The model has not checked it yet.")
    expect(inspector).not_to_contain_text(re.compile("accepted|rejected"))
    expect(inspector.locator("thead th")).to_have_text(["token", "drafter’s confidence"])
    visitor.part("beats").get_by_role("button").nth(1).click()
    expect(inspector.locator("h3")).to_contain_text(re.compile("accepted|rejected"))


def test_the_card_on_a_loss_gives_the_headlines_figure_with_auto_and_without(visitor):
    go_to_card(visitor, "slower")
    for words in ("it runs {} as fast", "runs at {}."):
        expect(visitor.part("lessonText")).to_contain_text(words.format(visitor.part("speedup").text_content()))
        visitor.part("auto").check()


def test_the_slider_works_on_a_cards_run_and_the_card_says_that_it_has_changed(visitor):
    go_to_card(visitor, "verdict")
    expect(visitor.stage).to_have_attribute("data-beat", "keep")
    drafts, stale = visitor.part("bench").locator(".chip:not([data-token-state=model])"), visitor.part("lessonStale")
    recorded = drafts.all_text_contents()
    expect(stale).to_be_hidden()
    visitor.slide(9)
    expect(stale).to_be_visible()
    visitor.scrub_to_finish()
    assert visitor.text == recording("vote")["text"]
    visitor.press("Show the card’s run")
    expect(drafts).to_have_text(recorded)
    expect(stale).to_be_hidden()


def test_a_replanned_rounds_tokens_are_explained_from_what_the_table_knows(visitor):
    go_to_card(visitor, "verdict")
    inspector = visitor.part("inspector")
    visitor.scrub_to_finish()
    visitor.slide(16)
    visitor.scrub(1)
    visitor.part("bench").locator("[data-token-state=discarded]").last.click()
    expect(inspector).to_contain_text("It is not judged.")
    expect(inspector.locator("table")).to_have_count(0)
    visitor.scrub_to_finish()
    visitor.slide(1)
    visitor.tab("Watch")
    visitor.part("words").locator("[data-token-state=accepted] + [data-token-state=model]").first.click()
    expect(inspector).to_contain_text("A bonus token")
    expect(inspector.locator("thead th")).to_have_text(["token", "model’s probability"])
    visitor.tab("Race")
    expect(visitor.part("raceOrigin")).to_contain_text("was not timed")


@pytest.mark.plots
def test_on_a_phone_a_cards_subject_is_in_sight_with_it(visit, lesson_file):
    visitor = visit(lesson_file.as_uri(), width=390, height=664, is_mobile=True, has_touch=True)
    for card, subject in [("drafting", "machine"), ("same-text", "raceLanes"), ("sampling", "inspector")]:
        go_to_card(visitor, card)
        for part in ("lessonText", subject):
            expect(visitor.part(part)).to_be_in_viewport(ratio=0.99)
    visitor.tab("Tune")
    visitor.part("sweepPlot").evaluate("node => node.scrollIntoView()")
    for part in ("sweepPlot", "knobs"):
        expect(visitor.part(part)).to_be_in_viewport(ratio=0.99)


def test_a_stopped_sweep_lends_the_what_ifs_no_costs(lesson):
    visitor = lesson(sweep={"done": 5})
    visitor.tab("Tune")
    expect(visitor.part("sweepVerdict")).to_contain_text("Stopped after 5 of 33 runs.")
    for part in ("theoryResult", "busyResult"):
        expect(visitor.part(part)).to_contain_text("needs a sweep")
    visitor.press("Large model, GPU")
    visitor.page.locator(".knobs input[type=number]").first.fill("0.8")
    expect(visitor.part("theoryResult")).to_contain_text("2.46× at length 6. Costs measured on one H200")


def test_both_what_ifs_use_one_machines_measured_costs(lesson):
    visitor = lesson(sweep={"alpha": 0.8, "hardware": "a laptop"})
    visitor.tab("Tune")
    visitor.press("Large model, GPU")
    for part in ("theoryResult", "busyResult"):  # (1 - 0.8^7) / 0.2 tokens for 1 + 6 * (0.09 + 0.011) passes
        expect(visitor.part(part)).to_contain_text("2.46× at length 6")
    for preset, machine in [("Large model, GPU", "H200"), ("Poor drafter", "a laptop"), ("As measured", "a laptop")]:
        visitor.press(preset)
        for part in ("theoryResult", "busyBasis"):
            expect(visitor.part(part)).to_contain_text(machine)


def test_the_race_runs_on_the_measured_clock(visitor):
    trace = recording("opening")
    visitor.tab("Race")
    plain, ours = visitor.page.locator(".lane > div").all()
    visitor.part("raceScrub").fill("500")
    assert len(ours.text_content()) > len(plain.text_content()) > 0
    visitor.part("raceScrub").fill("1000")
    assert ours.text_content() == plain.text_content() == trace["text"]
    expect(visitor.page.locator(".lane h3").last).to_contain_text(f"{trace['summary']['decode_seconds']:.2f} s")
    expect(visitor.part("raceTitle")).to_contain_text(f"{trace['summary']['speedup']:.2f}× as fast")
    expect(visitor.page.locator(".timeline rect.verifying")).to_have_count(len(trace["rounds"]))


@pytest.mark.plots
def test_the_curves_can_be_read_by_name_from_the_keyboard(visitor):
    sweep = recording("sweep")
    visitor.tab("Tune")
    visitor.press("Large model, GPU")
    visitor.page.get_by_label("Read the curves at").focus()
    for key in ("Home", "ArrowRight"):
        visitor.page.keyboard.press(key)
    measured, what_if = sweep["points"][1]["speedup"], (1 + sweep["alpha"]) / 1.101
    pattern = rf"Length 1: measured {measured:.2f}× predicted \d\.\d\d× what if {what_if:.2f}×"
    expect(visitor.part("reading")).to_have_text(re.compile(pattern))


@pytest.mark.plots
def test_what_if_starts_at_the_measured_values_and_follows_the_formula(visitor):
    visitor.tab("Tune")
    alpha, draft, verify = visitor.page.locator(".knobs input[type=number]").all()
    expect(alpha).to_have_value(f"{recording('sweep')['alpha']:.3f}".rstrip("0"))
    for field, value in ((alpha, "0.8"), (draft, "0.05"), (verify, "0")):
        field.fill(value)
    expect(visitor.part("theoryResult")).to_have_text("In theory: 3.09× at length 8. Costs as you set them.")
    assert visitor.plot("sweepPlot", "plot.data[2].y[8] > 3 && plot.data[2].y[4]") == pytest.approx(
        (1 - 0.8**5) / 0.2 / 1.2
    )
    draft.fill("0.9")
    expect(visitor.part("theoryResult")).to_contain_text("loses at every length")


@pytest.mark.plots
def test_pinned_runs_share_the_plot(visitor):
    visitor.press("Pin run")
    visitor.example("loses")
    visitor.press("Pin run")
    expect(visitor.part("pins").locator("li")).to_have_text(
        [re.compile("× · auto · heads · greedy"), re.compile("length 16")]
    )
    ends = visitor.plot("speedupPlot", "plot.data.length === 4 && plot.data.slice(0, 2).map(line => line.y.at(-1))")
    assert ends == pytest.approx([recording(name)["summary"]["speedup"] for name in ("opening", "loses")])


def test_a_token_explains_itself_by_click_and_by_keyboard(visitor):
    visitor.example("great")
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


def test_the_visitor_drafts_and_is_scored_beside_the_heads(visitor):
    go_to_card(visitor, "vote")
    text, box = visitor.part("gameText"), visitor.page.get_by_label("Your draft")
    yours, theirs = visitor.page.locator(".game-lane").all()
    start = text.text_content()
    right = " ".join(recording("vote")["text"].removeprefix(start).split()[:2])
    expect(theirs.locator("[data-token-state]")).to_have_count(0)
    box.press_sequentially(f"{right} <i>")
    box.press("Enter")
    assert "".join(text.locator("mark").all_text_contents()) == right
    expect(yours.locator("[data-token-state=rejected]")).to_have_text("<")
    for lane in (yours, theirs):
        expect(lane.locator("b")).to_have_text(f"{lane.locator('[data-token-state=accepted]').count() + 1}.00")

    next_card(visitor)
    for _ in range(2):  # closing the lesson keeps the place
        visitor.press("Lesson")
    expect(visitor.part("lessonTitle")).to_have_text("The model’s verdict")
    visitor.press("Previous")
    expect(box).to_be_visible()
    expect(text).to_contain_text(f"{start} {right}")
    while box.is_visible():
        box.press("Enter")
    assert text.text_content() == recording("vote")["text"]
    visitor.press("Play again")
    expect(text).to_have_text(start)


def test_a_card_sets_three_drafters_side_by_side_and_takes_its_picture_with_it(visitor):
    go_to_card(visitor, "drafters")
    picture = visitor.part("picture")
    expect(picture.locator("h3")).to_have_text(["Independent heads", "Chained heads", "A block at once"])
    expect(picture).to_contain_text(resources.drafters()["dflash"]["explanation"])
    assert len({each.bounding_box()["y"] for each in picture.get_by_role("img").all()}) == 1
    visitor.press("Lesson")
    expect(picture).to_be_hidden()
    expect(visitor.stage).to_be_visible()


@pytest.mark.plots
def test_the_training_card_draws_each_written_path_over_the_learning_curves(lesson):
    visitor = lesson(planning={"heads": [1, 3], "example": EXAMPLE | {"written": [[5, 1, 9], [5, 2, 3]]}})
    go_to_card(visitor, "training")
    graph = visitor.part("starGraph")
    expect(graph.locator(".swatches span")).to_have_text(["1 head: 5 → 1 → 9, wrong", "3 heads: 5 → 2 → 3, right"])
    expect(graph.locator("circle")).to_have_count(5)
    goal = graph.locator(".goal")
    end = f"{goal.get_attribute('cx')} {goal.get_attribute('cy')}"
    assert [route.get_attribute("d").endswith(end) for route in graph.locator(".route").all()] == [False, True]
    curves = [curve for seeds in recording("planning")["curves"] for curve in seeds]
    assert visitor.plot("learningPlot", "plot.data.map(line => line.y)") == curves
    for part in ("starGraph", "learningPlot", "starPlot", "lossPlot"):
        expect(visitor.part(part)).to_be_in_viewport(ratio=0.99)


@pytest.mark.plots
def test_the_best_length_falls_with_more_requests_at_once(lesson):
    visitor = lesson(sweep={"alpha": 0.5, "draft_cost": 0, "verify_cost": 0.1})
    visitor.tab("Tune")
    slider, number = visitor.page.get_by_label("Requests at once").all()
    number.fill("4")  # 1.5 tokens for a pass over 8, which costs 1.7 against 1.3
    expect(visitor.part("busyResult")).to_have_text(
        "In theory: for 1 request, 1.46× at length 2; for 4 requests, 1.15× at length 1."
    )
    expect(visitor.part("busyBasis")).to_contain_text("over 20 tokens (2.90 plain passes), against plain decoding’s")
    visitor.part("busyReadAt").press("ArrowRight")
    expect(visitor.part("busyReading")).to_have_text("Length 5: 1 request 1.31× 4 requests 0.78×")
    drawn = visitor.plot("busyPlot", "plot.data[1].name === '4 requests' && plot.data[1].y[1]")
    assert drawn == pytest.approx(1.5 * 1.3 / 1.7)
    slider.press("End")
    expect(number).to_have_value("64")
    expect(visitor.part("busyResult")).to_contain_text("for 64 requests, no length beats plain decoding")
    number.fill("0")
    expect(visitor.part("busyResult")).to_contain_text("a whole number from 1 to 64")


@pytest.mark.plots
def test_an_export_says_what_it_cannot_work_out(lesson):
    visitor = lesson(sweep={"passes": [{"tokens": 1, "seconds": 0.01}]}, planning={"example": None})
    visitor.tab("Tune")
    expect(visitor.part("busyResult")).to_contain_text("needs a sweep")
    expect(visitor.part("toAdvice")).to_be_hidden()
    expect(visitor.part("advice")).to_be_hidden()
    visitor.tab("Training")
    expect(visitor.part("starGraph")).to_contain_text("the same path")
