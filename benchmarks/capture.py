"""Remakes the README's animation and the link preview's picture from the page: `make capture`."""

from playwright.sync_api import expect

from specviz.player.film import chromium, film, stop_clock, write_gif
from specviz.player.resources import RECORDINGS, STATIC
from specviz.traces import reading
from tests.browser.visitor import Visitor
from tests.server import ROOT, serving


def fair_round():
    """The number of a round with a hit and a miss, before which the speedup is nearest to the whole run's."""
    trace = reading.from_bytes((RECORDINGS / "opening.json").read_bytes(), "opening")
    mixed = [i for i, r in enumerate(trace.rounds) if i and 0 < r.num_accepted < len(r.draft_ids)]
    return min(mixed, key=lambda i: abs(trace.until(i).summary.speedup - trace.summary.speedup)) + 1


def photograph(browser, url):
    """The first screen, at the size that link previews take, on a Verify beat."""
    page = browser.new_page(viewport={"width": 1200, "height": 630}, reduced_motion="reduce")
    visitor = Visitor(page, url)
    visitor.wait_until_ready()
    number = fair_round()
    visitor.scrub(number, beat=1)
    visitor.plot("speedupPlot", f"plot.data[0].y.length === {number - 1}")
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
