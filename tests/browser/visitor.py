import json
import re

from playwright.sync_api import expect

from specviz.player.resources import RECORDINGS

SOURCE = "https://example.org/specviz"
# Wraps the page's one door to the server: it notes each request, and holds back messages past an allowance.
TAP = """async () => {
    const { Server } = await import("/specviz/static/sources/server.js");
    const work = Server.prototype.work;
    window.tap = { requests: [], allowance: {}, settings: {} };
    Server.prototype.work = async function* (request, signal) {
        tap.requests.push(request);
        if (request.settings) request = { ...request, settings: { ...request.settings, ...tap.settings } };
        for await (const message of work.call(this, request, signal)) {
            while (tap.allowance[message.type] <= 0) {
                await new Promise((resolve) => setTimeout(resolve, 20));
                signal?.throwIfAborted();
            }
            tap.allowance[message.type] -= 1;
            yield message;
        }
    };
}"""


def recording(name):
    return json.loads((RECORDINGS / f"{name}.json").read_bytes())


def speedup(rounds):
    return f"{sum(r['plain_seconds'] for r in rounds) / sum(r['seconds'] for r in rounds):.2f}×"


class Visitor:
    """The page, in the words that a person would use."""

    def __init__(self, page, address):
        self.page, self.problems = page, []
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.network_may_fail = False
        page.on("console", self._hear)
        page.on("dialog", lambda dialog: (self.problems.append("a script ran"), dialog.dismiss()))
        ours = ("http://127.0.0.1:", "data:", "blob:", "file:")
        page.on("request", lambda request: request.url.startswith(ours) or self.problems.append(request.url))
        page.set_default_timeout(90_000)
        self.open(address)
        self.stage = self.page.locator("[data-source]")
        self.stage.wait_for(state="attached")

    def open(self, address):
        self.page.goto(address)

    def _hear(self, message):
        if message.type == "error" and not (self.network_may_fail and "Failed to load resource" in message.text):
            self.problems.append(message.text)

    def allow(self, **counts):
        """Let only so many more messages of each type through. With no counts, let all through."""
        if not self.page.evaluate("Boolean(window.tap)"):
            self.page.evaluate(TAP)
        self.page.evaluate("counts => { tap.allowance = counts; }", counts)

    @property
    def requests(self):
        """Those made since the first call of `allow`."""
        return self.page.evaluate("tap.requests")

    def take_the_clock(self):
        """Reload with a clock that `page.clock.fast_forward` can move, so that no test waits out a timer."""
        self.page.clock.install()
        self.page.reload()
        self.wait_until_ready()

    def cut_off(self):
        self.network_may_fail = True
        self.page.route("**/*", lambda route: route.abort())

    def field(self, name):
        return self.page.locator(f"#specviz [name={name}]")

    def expect_form(self, **values):
        for name, value in values.items():
            if isinstance(value, bool):
                expect(self.field(name)).to_be_checked(checked=value)
            else:
                expect(self.field(name)).to_have_value(str(value))

    def wait_until_ready(self):
        expect(self.part("status")).to_contain_text("is ready", timeout=180_000)

    def bring_back(self, words):
        self.page.locator("summary", has_text="Bring back").click()
        self.part("kept").get_by_role("button", name=words).first.click()

    def show(self, trace):
        self.stage.wait_for(state="attached")
        self.part("asked").evaluate("node => node.replaceChildren()")  # the last run may have had the same prompt
        self.open_file(json.dumps(trace).encode())
        expect(self.part("asked")).to_have_text(trace["prompt"])

    def part(self, name):
        return self.page.locator(f"[data-ref={name}]")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def tab(self, name):
        tab = self.page.get_by_role("tab", name=name)
        if not tab.is_visible():
            self.part("moreTabs").click()
        tab.click()

    def example(self, name):
        """Choose the example whose recording has this name."""
        button = self.page.locator(f"[data-example={name}]")
        button.wait_for(state="attached")
        if not button.is_visible():
            self.part("moreExamples").click()
        button.click()
        expect(self.part("asked")).to_have_text(recording(name)["prompt"])

    def pace(self, label):
        self.part("pace").select_option(label=label, force=True)  # it is in a menu

    def slide(self, length):
        self.page.get_by_label("Draft length").fill(str(length))

    def set(self, **settings):
        self.page.locator("summary", has_text="Settings").click()
        for name, value in settings.items():
            field = self.field(name)
            if isinstance(value, bool):
                field.set_checked(value)
            elif name in ("rule", "drafter", "model"):
                field.select_option(value)
            else:
                field.fill(str(value))
        self.page.keyboard.press("Escape")

    def generate(self, prompt, pace="Real time"):
        self.pace(pace)
        self.page.get_by_label("Prompt").fill(prompt)
        self.press("Generate")
        expect(self.part("asked")).to_have_text(prompt)
        expect(self.stage).to_have_attribute("data-source", "live")

    def wait_for_finish(self):
        expect(self.stage).to_have_attribute("data-beat", "finish")

    def scrub(self, round_, beat=None):
        """Go to the end of a round, or to its beat 0, 1 or 2."""
        self.part("scrub").fill(str(round_))
        if beat is not None:
            self.part("beats").get_by_role("button").nth(beat).click()

    def scrub_to_finish(self):
        self.scrub(self.part("scrub").get_attribute("max"))

    @property
    def round(self):
        return int(self.stage.get_attribute("data-round"))

    @property
    def num_rounds(self):
        return int(self.stage.get_attribute("data-rounds"))

    def wait_for_every_round(self):
        expect(self.part("counter")).to_have_text(re.compile(r"of \d+$"))

    @property
    def text(self):
        return "".join(self.part("words").locator(".word").all_text_contents())

    def share(self, name):
        self.page.locator("summary", has_text="Share").click()
        self.press(name)

    def download(self, name):
        with self.page.expect_download() as download:
            self.share(name)
        return download.value

    def saved_trace(self):
        return json.loads(self.download("Save trace").path().read_bytes())

    def open_file(self, data):
        self.part("traceFile").set_input_files({"name": "trace.json", "mimeType": "application/json", "buffer": data})

    def plot(self, name, expression):
        """Wait until the expression is truthy, with `plot` standing for the Plotly element, and return it."""
        script = (
            f"() => {{ const plot = document.querySelector('[data-ref={name}]'); return plot.data && ({expression}); }}"
        )
        return self.page.wait_for_function(script).json_value()
