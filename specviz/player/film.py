"""Filming the player as a GIF, in a headless browser. Needs the `gif` extra.

The page's clock is stopped and then moved on a frame at a time, so a slow machine makes the same film as a fast one.
"""

import io
import shutil
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from specviz.errors import SpecvizError, first_line
from specviz.player import compact
from specviz.system import files

try:
    from PIL import Image
    from playwright.sync_api import Browser, Page, ViewportSize, sync_playwright
    from playwright.sync_api import Error as BrowserError
except ImportError as error:
    raise SpecvizError('A GIF needs the gif extra; install it with `pip install ".[gif]"`.') from error

_FRAME_MS, _HOLD_MS = 100, 4000
_SIZE: ViewportSize = {"width": compact.WIDTH * 3 // 2, "height": compact.HEIGHT * 3 // 2}
_LONGEST_SECONDS = 90  # of decoding; the player never shows a round faster than it ran
_BROWSERS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]  # the first is the quickest
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_NO_CONTROLS = """#specviz .transport { display: none }
#specviz .hurried .narration small { visibility: hidden }"""
_ADVANCE = """(ms) => {  // CSS keeps its own time, so its animations are moved by hand
  const animations = document.getAnimations();
  for (const animation of animations) {
    const time = animation.playState === "paused" ? animation.currentTime + ms : ms / 2;
    animation.pause();
    animation.currentTime = time;
    if (time >= animation.effect.getComputedTiming().endTime) animation.finish();
  }
  const [before, now] = [window.filmed, document.body.innerHTML];
  window.filmed = now;
  return animations.length > 0 || now !== before;
}"""


def save_gif(trace: dict[str, Any], path: Path) -> None:
    if trace["summary"]["decode_seconds"] > _LONGEST_SECONDS:
        raise SpecvizError(f"A run of over {_LONGEST_SECONDS} seconds is too long for a GIF; export it as HTML.")
    # In a thread, because Playwright refuses to run inside a notebook's event loop.
    with files.replacing(path) as temporary, ThreadPoolExecutor(1) as thread:
        stop = threading.Event()
        try:
            frames = thread.submit(_film_compact, trace, stop).result()
        finally:
            stop.set()  # Ctrl-C reaches only this thread, which then waits for the other to close its browser
        write_gif(frames, temporary)


def _film_compact(trace: dict[str, Any], stop: threading.Event) -> list[bytes]:
    try:
        with chromium() as browser:
            page = browser.new_page(viewport=_SIZE, offline=True)
            stop_clock(page)
            page.set_content(compact.page({**trace, "draft_table": None}))  # a film has no use for a slider
            page.add_style_tag(content=_NO_CONTROLS)
            page.get_by_text("Pause", exact=True).wait_for(state="attached")
            return list(takewhile(lambda _: not stop.is_set(), film(page)))
    except BrowserError as error:
        raise SpecvizError(
            f"The browser cannot film the run ({first_line(error)}); run `playwright install --with-deps chromium`."
        ) from error


@contextmanager
def chromium() -> Iterator[Browser]:
    """Start the system's Chromium, or else Playwright's own. Closing it is left to us, even after Ctrl-C."""
    found = next(filter(None, map(shutil.which, _BROWSERS)), None)
    with (
        sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=found, args=_QUIET, handle_sigint=False)) as browser,
    ):
        yield browser


def stop_clock(page: Page) -> None:
    page.clock.install(time=0)
    page.clock.pause_at(3600)


def film(page: Page) -> Iterator[bytes]:
    """PNG frames of a page whose clock is stopped and whose stage is playing, until that has finished."""
    frame, finished = b"", False
    while not finished:
        page.clock.run_for(_FRAME_MS)
        finished = page.locator("[data-beat=finish]").count() > 0
        if page.evaluate(_ADVANCE, 2 * _HOLD_MS if finished else _FRAME_MS) or not frame:
            frame = page.screenshot()
        yield frame


def write_gif(frames: Sequence[bytes], path: Path) -> None:
    """Write a looping GIF that rests on its last frame. Frames share a palette, so that only changes are stored."""
    stills, durations = zip(*((frame, _FRAME_MS * len(list(same))) for frame, same in groupby(frames)), strict=True)
    palette = _palette([_image(still) for still in stills[:: -(len(stills) // 12 + 1)]])
    images = (_in_palette(_image(still), palette) for still in stills)
    next(images).save(path, "GIF", save_all=True, append_images=images, duration=[*durations[:-1], _HOLD_MS], loop=0)


def _image(png: bytes) -> Image.Image:
    return Image.open(io.BytesIO(png)).convert("RGB")


def _palette(samples: Sequence[Image.Image]) -> list[int]:
    """The commonest colours exactly, since they are the flat areas, and a spread of others for the edges of letters."""
    strip = Image.fromarray(np.vstack([np.asarray(sample) for sample in samples]))
    colours, counts = np.unique(np.asarray(strip.convert("RGBX")).view(np.uint32), return_counts=True)
    commonest = colours[np.argsort(-counts)[:63]].view(np.uint8).reshape(-1, 4)[:, :3]
    others = strip.quantize(192, Image.Quantize.FASTOCTREE).getpalette() or []
    return [*commonest.ravel().tolist(), *others[: 3 * 192]]


def _in_palette(image: Image.Image, palette: list[int]) -> Image.Image:
    """Pillow rounds a pixel down to a multiple of 4 before it seeks the nearest colour, which would turn white grey."""
    rounded = Image.new("P", (1, 1))
    rounded.putpalette([level & ~3 for level in palette])
    indexed = image.quantize(palette=rounded, dither=Image.Dither.NONE)
    indexed.putpalette(palette)
    return indexed
