"""Pictures and what-ifs, in exported files, which need no server. Each test gives the figures that it depends on."""

import json

import pytest
from playwright.sync_api import expect

from specviz.player import export, resources
from tests.browser.test_teaching import go_to_card
from tests.browser.visitor import Visitor, recording

EXAMPLE = {"edges": [[5, 1], [2, 3], [1, 4], [5, 2]], "centre": 5, "goal": 3, "path": [5, 2, 3]}


@pytest.fixture
def lesson(browser, tmp_path):
    """Opens the exported lesson, with some fields of its recordings replaced."""
    page, visitors = browser.new_page(viewport={"width": 1366, "height": 768}), []

    def open_page(**changes):
        names = [path.stem for path in resources.RECORDINGS.glob("*.json")]
        folder = tmp_path / "recordings"
        folder.mkdir()
        for name in names:
            (folder / f"{name}.json").write_text(json.dumps(recording(name) | changes.get(name, {})))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(resources, "RECORDINGS", folder)
            (tmp_path / "lesson.html").write_text(export.lesson_page(), encoding="utf-8")
        visitors.append(Visitor(page, (tmp_path / "lesson.html").as_uri()))
        expect(visitors[0].part("lessonCount")).not_to_be_empty()
        return visitors[0]

    yield open_page
    page.close()
    assert visitors[0].problems == []


@pytest.mark.parametrize(
    ("drafter", "name", "parts", "layer_ids"),
    [
        ("mtp", "own layer", 3, 1),
        ("eagle3", "extra layer", 3, 3),
        ("dflash", "block", 1, 5),
        ("<b>mine", "<b>mine", 1, 0),
    ],
)
def test_the_diagram_shows_what_a_drafter_reads_and_how_it_drafts(lesson, drafter, name, parts, layer_ids):
    visitor = lesson(plain={"settings": recording("plain")["settings"] | {"drafter": drafter}})
    visitor.tab("Inside")
    diagram = visitor.part("diagram")
    expect(diagram.locator("text", has_text=name)).to_have_count(parts)
    expect(diagram.locator(".tapped")).to_have_count(layer_ids)
    sentence = resources.drafters().get(drafter, {"explanation": ""})["explanation"]
    assert diagram.get_by_role("img").get_attribute("aria-label").endswith(f"trunk. {sentence}")


def test_a_card_sets_three_drafters_side_by_side_and_takes_its_picture_with_it(lesson):
    visitor = lesson()
    go_to_card(visitor, "How drafters differ")
    picture = visitor.part("picture")
    expect(picture.locator("h3")).to_have_text(["Independent heads", "Chained heads", "A block at once"])
    expect(picture).to_contain_text(resources.drafters()["dflash"]["explanation"])
    assert len({each.bounding_box()["y"] for each in picture.get_by_role("img").all()}) == 1
    visitor.press("Lesson")
    expect(picture).to_be_hidden()
    expect(visitor.part("diagram")).to_be_visible()


def test_the_training_card_draws_each_written_path_over_the_learning_curves(lesson):
    visitor = lesson(planning={"heads": [1, 3], "example": EXAMPLE | {"written": [[5, 1, 9], [5, 2, 3]]}})
    go_to_card(visitor, "What multi-token training does to quality")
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


def test_the_best_length_falls_with_more_requests_at_once(lesson):
    passes = [{"tokens": tokens, "seconds": seconds} for tokens, seconds in [(1, 0.01), (5, 0.01), (9, 0.014)]]
    visitor = lesson(sweep={"passes": passes, "alpha": 0.5, "draft_cost": 0})
    visitor.tab("Tune")
    slider, number = visitor.page.get_by_label("Requests at once").all()
    number.fill("4")  # 1.5 tokens for a pass over 8, which takes 13 ms against 10
    expect(visitor.part("busyResult")).to_have_text(
        "In theory: for 1 request, 1.94× at length 4; for 4 requests, 1.15× at length 1."
    )
    expect(visitor.part("busyBasis")).to_contain_text("over 20 tokens (25 ms), against plain decoding’s over 4 tokens")
    visitor.part("busyReadAt").press("ArrowLeft")
    expect(visitor.part("busyReading")).to_have_text("Length 3: 1 request 1.88× 4 requests 0.89×")
    assert visitor.plot("busyPlot", "plot.data[1].name === '4 requests' && plot.data[1].y[1]") == pytest.approx(15 / 13)
    slider.press("End")
    expect(number).to_have_value("64")
    expect(visitor.part("busyResult")).to_contain_text("for 64 requests, no length beats plain decoding")
    number.fill("0")
    expect(visitor.part("busyResult")).to_contain_text("a whole number from 1 to 64")


def test_an_export_says_what_it_cannot_work_out(lesson):
    visitor = lesson(sweep={"passes": [{"tokens": 1, "seconds": 0.01}]}, planning={"example": None})
    visitor.tab("Tune")
    expect(visitor.part("busyResult")).to_contain_text("needs a sweep")
    visitor.press("Use its log instead")
    expect(visitor.part("adviceOffline")).to_be_in_viewport()
    expect(visitor.part("adviceForm")).to_be_hidden()
    visitor.tab("Training")
    expect(visitor.part("starGraph")).to_contain_text("the same path")
