"""Remakes the README's animation and the link preview's picture from the page: `make capture`."""

from playwright.sync_api import expect

from specviz.ui.film import chromium, film, stop_clock, write_gif
from specviz.ui.resources import STATIC
from tests.browser.visitor import Visitor
from tests.server import ROOT, serving


def photograph(browser, url):
    """The first screen, at the size that link previews take, on the Verify beat of an early round."""
    page = browser.new_page(viewport={"width": 1200, "height": 630}, reduced_motion="reduce")
    visitor = Visitor(page, url)
    visitor.wait_until_ready()
    visitor.scrub(3, beat=1)
    visitor.plot("speedupPlot", "plot.data[0].y.length === 2")
    page.screenshot(path=STATIC / "preview.png")
    page.close()


def main():
    with serving() as (url, _), chromium() as browser:
        photograph(browser, url)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        visitor = Visitor(page, url)
        visitor.wait_until_ready()
        visitor.scrub(0)
        visitor.part("scrub").blur()
        stop_clock(page)
        visitor.part("play").dispatch_event("click")
        expect(visitor.part("play")).to_have_text("Pause")
        write_gif(film(page), ROOT / "assets/demo.gif")


if __name__ == "__main__":
    main()
