"""The page where people put it: behind a proxy, and inside a course's own page."""

import re
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.test_space import Framed
from tests.server import serving

ROOT_PATH = "/lab/demo"
# Gradio's own script takes the margin off any page's body, whichever app it embeds.
COURSE = """<!doctype html><html lang="en"><link rel="icon" href="data:,"><title>Week 3</title>
<style>body { margin: 0; background: rgb(1, 2, 3); color: white; font-family: serif }</style>
<article><h1>Week 3</h1><p>Read <a href="#">this</a>.</p><button>Hand in</button><input>
<ul><li>First</li></ul></article>"""
STYLES = """() => [...document.querySelectorAll("html, body, article, article *")]
    .map((node) => {
        const style = getComputedStyle(node);
        const names = [...style].filter((name) => !/^--|height|width|-size$|origin/.test(name) || name === "font-size");
        return Object.fromEntries(names.map((name) => [name, style.getPropertyValue(name)]));
    })"""


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    request_queue_size = 128  # a page asks for many files at once


@contextmanager
def site(handler):
    with Site(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def stripping_proxy(port):
    """A handler that does what Gradio's guide to nginx sets up: it strips the root path, and buffers nothing."""

    class Proxy(Quiet):
        def do_GET(self):
            if not self.path.startswith(f"{ROOT_PATH}/"):
                return self.send_error(404)
            headers = {name.lower(): value for name, value in self.headers.items()}
            headers |= {"x-forwarded-host": headers["host"], "x-forwarded-proto": "http"}
            lines = [f"{self.command} {self.path.removeprefix(ROOT_PATH)} HTTP/1.1"]
            lines += [f"{name}: {value}" for name, value in {**headers, "connection": "close"}.items()]
            body = self.rfile.read(int(headers.get("content-length", 0)))
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as upstream:
                upstream.sendall("\r\n".join([*lines, "", ""]).encode() + body)
                while chunk := upstream.recv(2**16):
                    self.wfile.write(chunk)

        do_POST = do_HEAD = do_GET

    return Proxy


@pytest.mark.slow
def test_the_page_works_behind_a_proxy_that_strips_its_root_path(folder, visit):
    with (
        serving("--model", folder, "--device", "cpu", GRADIO_ROOT_PATH=ROOT_PATH, CPU_CORES="1") as (url, _),
        site(stripping_proxy(urlsplit(url).port)) as proxy,
    ):
        visitor = visit(f"{proxy}{ROOT_PATH}/", permissions=["clipboard-read"])
        visitor.example("ordinary")
        visitor.wait_until_ready()
        visitor.generate("abc")
        visitor.wait_for_finish()
        expect(visitor.page.locator(".js-plotly-plot").first).to_be_visible()
        assert visitor.download("Export compact player").path().read_bytes().startswith(b"<!doctype html>")
        visitor.share("Copy link")
        expect(visitor.part("noticeText")).to_contain_text(re.compile("Link copied|Copy this link"))
        link = visitor.page.evaluate("navigator.clipboard.readText()") + visitor.part("noticeText").inner_text()
        assert f"{proxy}{ROOT_PATH}/?v=1" in link
        visitor.page.close()


class Student(Framed):
    def open(self, address):
        """Open the course's page, and only then give it Gradio's script, so that its own styles are known."""
        self.page.goto(address)
        self.styles = self.page.evaluate(STYLES)
        self.page.evaluate("document.body.append(document.querySelector('template').content)")
        self.page = self.page.wait_for_selector("gradio-app iframe").content_frame()


@pytest.mark.slow
def test_a_gradio_app_element_works_and_leaves_its_page_alone(browser, url):
    script = re.search(r'type="module" crossorigin src="\./(.*?)"', httpx.get(url).text)[1]
    embed = f'<gradio-app src="{url}" theme_mode="dark"></gradio-app>'
    embed += f'<script type="module" src="{url}/{script}"></script>'

    class Course(Quiet):
        def do_GET(self):
            self.send_response(200 if self.path == "/week/3" else 404)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f"{COURSE}<template>{embed}</template>".encode())

    options = {"viewport": {"width": 1200, "height": 1100}, "reduced_motion": "reduce"}
    with site(Course) as course, browser.new_context(**options) as context:
        student = Student(context.new_page(), f"{course}/week/3")
        expect(student.page.locator("body")).to_contain_class("dark")
        student.generate("def ")
        assert student.window.evaluate(STYLES) == student.styles
        assert (student.window.title(), student.window.url) == ("Week 3", f"{course}/week/3")
        assert student.problems == []
