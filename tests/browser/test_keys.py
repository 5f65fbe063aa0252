import re

import pytest
from playwright.sync_api import expect

from tests.browser.offline import lesson_address
from tests.browser.visitor import recording


@pytest.fixture
def reader(visit, tmp_path):
    """A visitor who makes no run, and so needs no server."""
    return visit(lesson_address(tmp_path, prompt_box=True))


def playhead(visitor):
    return visitor.round, visitor.stage.get_attribute("data-beat")


def test_tab_passes_through_the_text_without_changing_the_view_and_enter_inspects(reader):
    reader.scrub(3, beat=2)
    for _ in range(2):
        reader.page.keyboard.press("Tab")
    expect(reader.part("play")).to_be_focused()
    expect(reader.page.locator("#specviz")).to_have_attribute("data-view", "watch")
    for key in ("Shift+Tab", "End", "Enter"):
        reader.page.keyboard.press(key)
    expect(reader.part("inspector")).to_contain_text("round 3")
    expect(reader.part("inspector")).to_be_visible()


def test_space_after_a_click_pauses_and_does_not_click_again(visitor):
    play = visitor.part("play")
    visitor.allow(round=2)
    visitor.generate("Why is the sky blue?", pace="Teaching pace")
    visitor.page.keyboard.press("Space")
    expect(play).to_have_text("Play")
    assert [request["kind"] for request in visitor.requests].count("run") == 1

    visitor.part("scrub").click()
    visitor.page.keyboard.press("Space")
    expect(play).to_have_text("Pause")

    visitor.press("Lesson")
    expect(visitor.part("lessonCount")).to_have_text(re.compile("^1 of"))
    visitor.page.keyboard.press("Space")
    expect(play).to_have_text("Play")
    expect(visitor.part("lesson")).to_be_visible()


def test_a_control_reached_by_tab_keeps_its_keys(reader):
    reader.scrub(3)
    reader.part("play").focus()
    for key in ("Tab", "Space"):
        reader.page.keyboard.press(key)
    assert reader.round == 2  # Back
    reader.page.get_by_role("tab", name="Watch").focus()
    reader.page.keyboard.press("ArrowRight")
    expect(reader.page.get_by_role("tab", name="Inside")).to_have_attribute("aria-selected", "true")


def test_shift_right_after_clicking_a_tab_moves_one_beat(reader):
    reader.scrub(3)
    reader.tab("Inside")
    reader.page.keyboard.press("Shift+ArrowRight")
    assert playhead(reader) == (4, "draft")
    expect(reader.page.locator("#specviz")).to_have_attribute("data-view", "inside")


def test_step_plays_the_rest_of_a_paused_round(reader):
    reader.scrub(3, beat=0)
    reader.press("Step")
    expect(reader.stage).to_have_attribute("data-beat", "keep")
    expect(reader.part("play")).to_have_text("Play")
    assert reader.round == 3


def test_step_scrub_and_the_keyboard_move_the_playhead(reader):
    opening = recording("opening")
    reader.scrub(5)
    assert reader.text == opening["first_text"] + "".join(t for r in opening["rounds"][:5] for t in r["texts"])
    reader.press("Step")
    assert reader.round == 6
    expect(reader.part("play")).to_have_text("Play")
    reader.part("asked").click()
    for key, round_ in [("ArrowLeft", 5), ("ArrowLeft", 4), ("ArrowRight", 5)]:
        reader.page.keyboard.press(key)
        assert reader.round == round_
    expect(reader.part("play")).to_have_text("Play")
    reader.page.keyboard.press("Space")
    expect(reader.part("play")).to_have_text("Pause")
