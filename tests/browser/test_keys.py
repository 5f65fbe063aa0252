import re

from playwright.sync_api import expect


def playhead(visitor):
    return visitor.round, visitor.stage.get_attribute("data-beat")


def test_tab_passes_through_the_text_without_changing_the_view_and_enter_inspects(visitor):
    visitor.scrub(3, beat=2)
    for _ in range(2):
        visitor.page.keyboard.press("Tab")
    expect(visitor.part("play")).to_be_focused()
    expect(visitor.page.locator("#specviz")).to_have_attribute("data-view", "watch")
    for key in ("Shift+Tab", "End", "Enter"):
        visitor.page.keyboard.press(key)
    expect(visitor.part("inspector")).to_contain_text("round 3")
    expect(visitor.part("inspector")).to_be_visible()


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


def test_a_control_reached_by_tab_keeps_its_keys(visitor):
    visitor.scrub(3)
    visitor.part("play").focus()
    for key in ("Tab", "Space"):
        visitor.page.keyboard.press(key)
    assert visitor.round == 2  # Back
    visitor.page.get_by_role("tab", name="Watch").focus()
    visitor.page.keyboard.press("ArrowRight")
    expect(visitor.page.get_by_role("tab", name="Inside")).to_have_attribute("aria-selected", "true")


def test_shift_right_after_clicking_a_tab_moves_one_beat(visitor):
    visitor.scrub(3)
    visitor.tab("Inside")
    visitor.page.keyboard.press("Shift+ArrowRight")
    assert playhead(visitor) == (4, "draft")
    expect(visitor.page.locator("#specviz")).to_have_attribute("data-view", "inside")


def test_step_plays_the_rest_of_a_paused_round(visitor):
    visitor.scrub(3, beat=0)
    visitor.press("Step")
    expect(visitor.stage).to_have_attribute("data-beat", "keep")
    expect(visitor.part("play")).to_have_text("Play")
    assert visitor.round == 3
