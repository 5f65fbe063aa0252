"""Remakes the README's animation and the link preview's picture from the page: `make capture`. Needs ffmpeg."""

import base64
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from specviz.ui.resources import STATIC
from tests.browser.visitor import Visitor
from tests.server import ROOT, chromium, serving

FILTERS = "fps=8,scale=1100:-1:flags=lanczos,split[a][b];[a]palettegen=96[colours];[b][colours]paletteuse=dither=none"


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
    frames = []
    with serving() as (url, _), chromium() as browser:
        photograph(browser, url)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        visitor, camera = Visitor(page, url), page.context.new_cdp_session(page)
        visitor.wait_until_ready()

        def keep(frame):
            frames.append((frame["metadata"]["timestamp"], base64.b64decode(frame["data"])))
            camera.send("Page.screencastFrameAck", {"sessionId": frame["sessionId"]})

        camera.on("Page.screencastFrame", keep)
        page.locator("[data-example=ordinary]").dispatch_event("click")
        page.wait_for_timeout(100)
        camera.send("Page.startScreencast", {"format": "png", "everyNthFrame": 3})
        expect(visitor.stage).to_have_attribute("data-beat", "finish", timeout=60_000)
        page.wait_for_timeout(2500)
        camera.send("Page.stopScreencast")
        frames.append((frames[-1][0] + 0.1, page.screenshot()))

    with tempfile.TemporaryDirectory() as folder:
        ends, script = [*(stamp for stamp, _ in frames[1:]), frames[-1][0] + 4], ""
        for index, ((start, image), end) in enumerate(zip(frames, ends, strict=True)):
            Path(folder, f"{index}.png").write_bytes(image)
            script += f"file {index}.png\nduration {max(end - start, 0.001):.3f}\n"
        Path(folder, "frames.txt").write_text(f"{script}file {len(frames) - 1}.png\n")
        command = ["ffmpeg", "-y", "-v", "error", "-f", "concat", "-i", "frames.txt", "-vf", FILTERS]
        subprocess.run([*command, ROOT / "assets/demo.gif"], cwd=folder, check=True)


if __name__ == "__main__":
    main()
