"""Remakes the README's animation, its picture of Inside, and the link preview from the page: `make capture`."""

from playwright.sync_api import expect

from specviz.inputs.settings import MAX_DRAFT_LENGTH
from specviz.player.film import chromium, film, stop_clock, write_gif
from specviz.player.resources import RECORDINGS, STATIC
from specviz.traces import reading
from tests.browser.visitor import Visitor
from tests.server import ROOT, serving

_PROJECTOR = {"width": 1280, "height": 720}
_MOVES_FROM = 70  # frames: by then a visitor has seen a few rounds
_FRAMES_A_MOVE = 2
_MOVE = """(slider, length) => {
    slider.value = length;
    slider.dispatchEvent(new Event("input"));
}"""


def opening():
    return reading.from_bytes((RECORDINGS / "opening.json").read_bytes(), "opening")


def mixed_rounds():
    """The numbers of the opening's rounds, after its first, that have several hits and then a miss."""
    return [number for number, r in enumerate(opening().rounds[1:], 2) if r.num_accepted > 1 and r.rejected]


def fair_round():
    """The one of those before which the speedup is nearest to the whole run's."""
    trace = opening()
    return min(mixed_rounds(), key=lambda number: abs(trace.until(number - 1).summary.speedup - trace.summary.speedup))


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


def photograph_inside(browser, url):
    """A pass from the inside, as a projector shows it."""
    page = browser.new_page(viewport=_PROJECTOR, device_scale_factor=1.5, reduced_motion="reduce")
    visitor = Visitor(page, url)
    visitor.wait_until_ready()
    visitor.tab("Inside")
    visitor.scrub(mixed_rounds()[0], beat=1)
    expect(page.locator("[data-pass-row]").last).to_be_visible()
    page.mouse.move(0, 0)
    page.screenshot(path=ROOT / "assets/inside.png")
    page.close()


def film_with_moves(visitor):
    """The opening, during which the slider goes down to 1, up to the longest, and back to the best length."""
    slider = visitor.part("length")
    start, best = int(slider.input_value()), int(visitor.part("dial").locator(".best").text_content().split()[-1])
    lengths = iter([*range(start, 1, -1), *range(1, MAX_DRAFT_LENGTH), *range(MAX_DRAFT_LENGTH, best - 1, -1)])
    for number, frame in enumerate(film(visitor.page)):
        yield frame
        if number >= _MOVES_FROM and number % _FRAMES_A_MOVE == 0 and (length := next(lengths, None)) is not None:
            slider.evaluate(_MOVE, length)


def main():
    with serving() as (url, _), chromium() as browser:
        photograph(browser, url)
        photograph_inside(browser, url)
        page = browser.new_page(viewport=_PROJECTOR)
        visitor = Visitor(page, url)
        visitor.wait_until_ready()
        visitor.scrub(0)
        visitor.part("scrub").blur()
        visitor.plot("speedupPlot", "true")  # Plotly starts by the clock, which is about to stop
        stop_clock(page)
        visitor.part("play").dispatch_event("click")
        expect(visitor.part("play")).to_have_text("Pause")
        write_gif(list(film_with_moves(visitor)), ROOT / "assets/demo.gif")


if __name__ == "__main__":
    main()
