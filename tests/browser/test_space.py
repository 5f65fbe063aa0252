"""The page as a Space shows it: on ZeroGPU, in a sandboxed frame of another origin that is as tall as the page."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser.visitor import Visitor
from tests.conftest import FIXTURES
from tests.zerogpu_space import GPU, TOKEN, zerogpu

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="ZeroGPU is Linux")]
SANDBOX = "allow-downloads allow-forms allow-modals allow-popups allow-same-origin allow-scripts"


class Parent(BaseHTTPRequestHandler):
    """It passes its query on to the frame. At `/strict` it keeps the clipboard to itself."""

    def do_GET(self):
        url = urlsplit(self.path)
        allow = "" if url.path == "/strict" else "clipboard-write; clipboard-read"
        frame = f'src="{self.server.space}/?{url.query}" sandbox="{SANDBOX}" allow="{allow}"'
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        style = "width: 100%; height: 1600px; border: 0"
        self.wfile.write(f'<link rel="icon" href="data:,"><iframe {frame} style="{style}"></iframe>'.encode())

    def log_message(self, *_):
        pass


class Framed(Visitor):
    def __init__(self, page, address):
        self.window = page
        super().__init__(page, address)

    def open(self, address):
        self.page.goto(address)
        self.page = self.page.frames[1]

    def download(self, name):
        with self.window.expect_download() as download:
            self.share(name)
        return download.value


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    arguments = str(FIXTURES / "model"), "--heads", str(FIXTURES / "heads-1")
    with (
        zerogpu(*arguments, scratch=tmp_path_factory.mktemp("space"), CPU_CORES="1") as space,
        ThreadingHTTPServer(("127.0.0.1", 0), Parent) as parent,
    ):
        parent.space, space.parent = space.url, f"http://127.0.0.1:{parent.server_port}"
        threading.Thread(target=parent.serve_forever, daemon=True).start()
        yield space
        parent.shutdown()


@pytest.fixture
def enter(browser, space):
    for each in (space.answers, space.asked, space.turn, space.left_queue):
        each.clear()
    viewport = {"width": 1366, "height": 768}
    context = browser.new_context(viewport=viewport, extra_http_headers=TOKEN, reduced_motion="reduce")
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    visitors = []

    def enter(address=""):
        visitors.append(Framed(context.new_page(), space.parent + address))
        visitors[-1].wait_until_ready()
        return visitors[-1]

    yield enter
    context.close()
    assert [problem for visitor in visitors for problem in visitor.problems] == []


def test_generating_and_ten_moves_of_the_slider_spend_one_run(enter, space):
    visitor = enter()
    visitor.generate("abc", pace="Teaching pace")
    expect(visitor.part("hardware")).to_contain_text(GPU)
    for length in range(1, 11):  # a move made before the table has come waits for it
        visitor.slide(length)
    for _ in range(100):
        trace = visitor.saved_trace()
        if any(round_["replanned"] for round_ in trace["rounds"]):
            break
        visitor.window.wait_for_timeout(1000)
    assert (len(space.asked), trace["hardware"]) == (1, GPU)
    assert (trace["rounds"][-1]["draft_length"], trace["rounds"][-1]["replanned"]) == (10, True)


def test_quick_moves_of_the_slider_on_the_cpu_leave_no_traceback(enter, space):
    visitor = enter()
    space.answers.append("no-runs")
    visitor.generate("abc", pace="Teaching pace")
    for move in range(20):
        visitor.slide(1 + move % 16)
        visitor.window.wait_for_timeout(15 * move)
    visitor.pace("Real time")
    visitor.wait_for_finish()
    assert len(space.asked) == 1
    assert "Traceback" not in space.stderr.read_text()


def test_the_wait_for_a_gpu_shows_and_stop_leaves_the_queue(enter, space):
    visitor = enter()
    space.answers += ["queue", "queue"]
    visitor.field("prompt").fill("abc")
    visitor.press("Generate")
    expect(visitor.part("wait")).to_contain_text("Waiting for a shared GPU")
    visitor.press("Stop")
    assert space.left_queue.wait(60)
    visitor.press("Generate")
    expect(visitor.part("wait")).to_contain_text("Waiting for a shared GPU")
    space.turn.set()
    expect(visitor.part("hardware")).to_contain_text(GPU)


def test_a_spent_quota_is_told_in_sight_each_time_and_not_as_to_a_script(enter, space):
    visitor = enter()
    space.answers += ["no-runs", "no-runs"]
    for prompt in ("abc", "cab"):
        visitor.generate(prompt)
        alert = visitor.page.get_by_role("alert")
        expect(alert).to_have_text(
            "No GPU was lent (You have exceeded your ZeroGPU runs limit), so this run used the CPU."
        )
        expect(alert).to_be_in_viewport(ratio=1)
        visitor.press("Dismiss")


def test_a_sweep_on_the_cpu_is_no_advice_for_the_gpu(enter, space):
    visitor = enter("/?v=1&prompt=abc&max_new_tokens=6")
    visitor.tab("Tune")
    for origin in ("recording", "live"):
        expect(visitor.part("sweepOrigin")).to_contain_text(origin)
        expect(visitor.part("sweepVerdict")).to_contain_text("on a CPU. A GPU’s best length may differ.")
        expect(visitor.part("sweepApply")).to_be_hidden()
        visitor.press("Sweep my prompt")
    assert not space.asked


def test_downloads_the_clipboard_and_links_work_in_the_frame(enter, space):
    visitor = enter()
    visitor.generate("abc & cab")
    visitor.wait_for_finish()
    assert visitor.saved_trace()["hardware"] == GPU
    assert json.dumps(GPU) in visitor.download("Export run as HTML").path().read_text(encoding="utf-8")
    visitor.share("Copy link")
    expect(visitor.page.get_by_role("alert")).to_contain_text("Link copied")
    link = visitor.page.evaluate("navigator.clipboard.readText()")
    assert link.startswith(f"{space.url}/?v=1")
    assert visitor.page.locator("#specviz a[href]:not([target=_blank], [href^='#'])").count() == 0

    other = enter(f"/strict?{urlsplit(link).query}")
    other.expect_form(prompt="abc & cab")
    other.share("Copy link")
    expect(other.page.get_by_role("alert")).to_contain_text(f"Copy this link: {space.url}/?v=1")
    other.problems[:] = [problem for problem in other.problems if "Clipboard API has been blocked" not in problem]
    assert len(space.asked) == 1
