"""Moving about the lesson."""

import re

from playwright.sync_api import expect


def go_to_card(visitor, card):
    """Follow the link of the card that has this id. That opens the lesson too."""
    visitor.page.evaluate("card => { location.hash = `card=${card}`; }", card)
    expect(visitor.part("lessonLink")).to_have_attribute("href", re.compile(f"#card={card}$"))


def next_card(visitor):
    count = visitor.part("lessonCount").text_content()
    visitor.page.keyboard.press("PageDown")
    expect(visitor.part("lessonCount")).not_to_have_text(count)
