"""A site, from `specviz export --site` to a saved trace. Its model is tiny, and its libraries are the real ones."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from glob import glob
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

import specviz
from specviz.cli import main
from specviz.player import film
from specviz.site.server import ISOLATION, server_for
from specviz.traces import reading
from tests import tiny
from tests.browser.visitor import Visitor
from tests.conftest import FIXTURES

pytestmark = pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")

PROMPT = "Why is 東京  so\tbig? 👩‍🔬"
TEMPLATE = "{% for turn in messages %}{{ turn.role }}: {{ turn.content }}\n{% endfor %}bot:"
SWIFTSHADER = ["--enable-unsafe-webgpu", "--enable-features=Vulkan", "--use-webgpu-adapter=swiftshader"]
AS_A_REAL_GPU = "Object.defineProperty(GPUAdapterInfo.prototype, 'isFallbackAdapter', { get: () => false })"
# Calls `window.atRound`, once, when the page has taken a round from the worker. No other round can come in between.
AFTER_A_ROUND = """() => {
    const push = Array.prototype.push;
    Array.prototype.push = function (...items) {
        if (items.length === 1 && items[0]?.draft_ids && window.atRound) [window.atRound] = [null, atRound()];
        return push.apply(this, items);
    };
    window.hide = (hidden) => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    };
}"""


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    path = shutil.copytree(FIXTURES / "model", tmp_path_factory.mktemp("model") / "tiny")
    (path / "chat_template.jinja").write_text(TEMPLATE)
    return path


@pytest.fixture(scope="module")
def python(chat_model, heads):
    return specviz.load(chat_model, device="cpu", heads=heads, backend="static")


@pytest.fixture(scope="module")
def site(tmp_path_factory, chat_model, heads):
    path = tmp_path_factory.mktemp("host") / "under a path"
    main(["export", "--site", str(path), "--model", str(chat_model), "--heads", str(heads)])
    return path


@contextmanager
def serving(site, headers=None):
    """Yield the site's address, and the list of what is asked of its server."""
    with server_for(site.parent, headers or {}) as server:
        asked = []
        server.RequestHandlerClass.func.log_request = lambda handler, *_: asked.append(
            unquote(getattr(handler, "path", ""))
        )
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{site.name}/", asked
        server.shutdown()


@pytest.fixture
def host(site):
    with serving(site) as started:
        yield started


@pytest.fixture
def enter(visit, host):
    """Opens the site, with a script that runs before the page's own."""

    def open_site(script=""):
        visitor = visit(host[0], reduced_motion="reduce")
        if script:
            visitor.page.add_init_script(script)
            visitor.page.reload()
        expect(visitor.part("download")).to_contain_text("MB download")
        return visitor

    return open_site


def shards(asked):
    return [path for path in asked if path.endswith(".bin")]


def ask(visitor, prompt=PROMPT):
    visitor.page.get_by_label("Prompt").fill(prompt)
    visitor.press("Generate")


def finished(visitor):
    """The saved trace, as Python opens it."""
    expect(visitor.stage).to_have_attribute("data-source", "live")
    expect(visitor.stage).to_have_attribute("data-streaming", "false")
    return reading.from_dict(visitor.saved_trace(), "the saved trace")


def run(visitor, prompt=PROMPT):
    ask(visitor, prompt)
    return finished(visitor)


def expect_trouble(visitor, words, prompt=PROMPT):
    """One sentence says why, the prompt is kept, and the recording plays on."""
    expect(visitor.part("noticeText")).to_contain_text(words)
    expect(visitor.page.get_by_label("Prompt")).to_have_value(prompt)
    expect(visitor.stage).to_have_attribute("data-source", "recording")
    expect(visitor.page.get_by_role("button", name="Play", exact=True)).to_have_count(0)


def test_the_folder_is_a_static_space_that_tells_nothing_of_this_machine(site):
    readme = (site / "README.md").read_text()
    assert all(line in readme for line in ["sdk: static", *(f"  {name}: {value}" for name, value in ISOLATION.items())])
    assert (site / "index.html").stat().st_size < 10e6
    paths = [path for path in site.rglob("*") if path.is_file()]
    assert max(path.stat().st_size for path in paths) < 10e6
    assert not [path for path in paths if os.path.dirname(specviz.__file__).encode() in path.read_bytes()]


def test_a_visitor_runs_samples_retunes_and_comes_back(enter, host, python):
    visitor, asked = enter(), host[1]
    assert not shards(asked)
    assert visitor.field("rule").count() == visitor.field("tree").count() == 0
    visitor.set(max_new_tokens=40, system="Be brief.")
    visitor.slide(3)
    trace, expected = run(visitor), python.generate(PROMPT, max_new_tokens=40, system="Be brief.", draft_length=3)
    assert (trace.prompt_token_ids, trace.token_ids) == (expected.prompt_token_ids, expected.token_ids)
    assert (trace.text, trace.spelled(), trace.model_shape) == (expected.text, expected.spelled(), expected.model_shape)
    for field in ("draft_ids", "draft_texts", "draft_sources"):
        assert [getattr(each, field) for each in trace.rounds] == [getattr(each, field) for each in expected.rounds]
    for ours, theirs in zip(*(each.rounds[0].positions[0].candidates for each in (trace, expected)), strict=True):
        assert (ours.id, ours.model, ours.draft) == pytest.approx((theirs.id, theirs.model, theirs.draft), abs=1e-3)
    assert (trace.compute_path, trace.device, trace.summary.matches_plain) == ("browser", "wasm", True)
    expect(visitor.stage).to_contain_text("the prompt never left this device")

    visitor.set(temperature=1, top_k=20, top_p=0.9, seed=5)
    sampled = run(visitor)
    assert sampled.token_ids != trace.token_ids
    visitor.scrub(2)
    visitor.slide(1)
    retuned = finished(visitor)
    assert retuned.token_ids == sampled.token_ids
    assert [each.draft_length for each in retuned.rounds[:3]] == [3, 3, 1]

    # A hidden tab makes no rounds, and goes on when it is seen again.
    visitor.page.evaluate(AFTER_A_ROUND)
    visitor.page.evaluate("() => { window.atRound = () => hide(true); }")
    ask(visitor)
    visitor.page.wait_for_function("document.hidden")
    visitor.page.wait_for_timeout(500)
    assert visitor.num_rounds == 1
    visitor.page.evaluate("hide(false)")
    interrupted = finished(visitor)
    assert interrupted.token_ids == sampled.token_ids
    assert sum(bool(each.drafter_prefill_seconds) for each in interrupted.rounds) == 1

    ask(visitor, "Too long. " * 30)
    expect(visitor.part("noticeText")).to_contain_text("160-token context")
    assert len(shards(asked)) == len(set(shards(asked)))
    visitor.page.reload()
    removal = visitor.page.get_by_role("button", name="Remove the stored model")
    expect(removal).to_be_visible()
    expect(visitor.part("download")).to_be_hidden()
    removal.click()
    expect(visitor.part("download")).to_contain_text("MB download")
    assert visitor.page.evaluate("caches.open('specviz ' + location.pathname).then((cache) => cache.keys())") == []


def test_a_download_is_cancelled_or_damaged_and_goes_on(enter, host):
    visitor, asked = enter(), host[1]
    page, visitor.network_may_fail = visitor.page, True
    page.evaluate("caches.open('specviz ' + location.pathname).then((cache) => cache.put('old', new Response()))")
    files = json.loads(page.locator("#specviz-data").text_content())["manifest"]["files"]
    last, whole = f"**/{files['runtime-wasm.wasm'][-1]['path']}", visitor.part("download").text_content()
    page.route(last, lambda route: None)
    ask(visitor)
    expect(visitor.part("wait")).to_have_text(re.compile(r"Downloading tiny: 1\d of 1\d MB"))
    visitor.press("Stop")
    expect(visitor.part("download")).to_have_text(re.compile(r"is a \d MB download"))
    assert whole != visitor.part("download").text_content()
    assert not page.evaluate("caches.match('old').then(Boolean)")

    page.route(last, lambda route: route.fulfill(body="damaged"))
    visitor.press("Play")
    ask(visitor)
    expect_trouble(visitor, "missing or damaged")
    visitor.problems[:] = [problem for problem in visitor.problems if "integrity" not in problem]
    assert len(shards(asked)) == len(set(shards(asked)))


def test_a_file_a_small_device_and_a_crash_are_explained(visit, enter, site, host):
    visitor = visit((site / "index.html").as_uri(), reduced_motion="reduce")
    expect(visitor.part("noticeText")).to_contain_text("opened as a file")
    ask(visitor)
    expect_trouble(visitor, "opened as a file")

    visitor = enter("Object.defineProperty(navigator, 'deviceMemory', { value: 0.1 })")
    ask(visitor)
    expect_trouble(visitor, "too little memory")
    assert not shards(host[1])

    # A page that is closed for its memory gets no `pagehide`, and this worker never finishes loading.
    silenced = "addEventListener('pagehide', (event) => event.stopImmediatePropagation());"
    visitor = enter(silenced + "window.Worker = class { postMessage() {} };")
    ask(visitor)
    expect(visitor.part("wait")).to_contain_text("Loading")
    visitor.page.reload()
    expect_trouble(visitor, "probably has too little memory")
    expect(visitor.part("status")).to_contain_text("is not loaded")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["CacheStorage.prototype.open", "Cache.prototype.put"], ids=["denied", "full"])
def test_it_runs_without_a_cache(enter, method):
    visitor = enter(f"{method} = () => Promise.reject(new DOMException('no'))")
    assert run(visitor).summary.matches_plain
    expect(visitor.part("noticeText")).to_contain_text("would not store the model")


@pytest.mark.slow
def test_memory_that_is_refused_is_explained_and_a_damaged_cache_is_mended(enter, host):
    visitor = enter()
    page, refuse = (
        visitor.page,
        "WebAssembly.Memory = function () { throw new RangeError('could not allocate memory') };",
    )
    page.context.route(
        "**/worker.js", lambda route: route.fulfill(response=(real := route.fetch()), body=real.text() + refuse)
    )
    ask(visitor)
    expect_trouble(visitor, "too little memory")

    page.context.unroute("**/worker.js")
    first, *_ = before = shards(host[1])
    page.evaluate("path => caches.open('specviz ' + location.pathname).then((c) => c.put(path, new Response()))", first)
    assert run(visitor).summary.matches_plain
    assert shards(host[1]) == [*before, first]


@pytest.mark.slow
def test_an_isolated_page_uses_threads(visit, site, python):
    with serving(site, ISOLATION) as (address, _):
        trace = run(visit(address, reduced_motion="reduce"))
    assert trace.token_ids == python.generate(PROMPT).token_ids
    assert "threads" in trace.hardware or os.cpu_count() == 1


@pytest.fixture
def on_gpu(browser, host):
    """A visitor whose GPU is SwiftShader, which a site would pass over if it were not disguised."""
    found = next(filter(None, map(shutil.which, film._BROWSERS)), None)
    flags = [flag for flag in film._QUIET if flag != "--disable-gpu"] + SWIFTSHADER
    with closing(browser.browser_type.launch(executable_path=found, args=flags)) as started:
        page = started.new_page(reduced_motion="reduce")
        page.add_init_script(AS_A_REAL_GPU)
        visitor = Visitor(page, host[0])
        visitor.set(max_new_tokens=12)
        visitor.slide(2)
        yield visitor


def test_webgpu_writes_pythons_text_and_drafts(on_gpu, python):
    trace, expected = run(on_gpu), python.generate(PROMPT, max_new_tokens=12, draft_length=2)
    assert (trace.device, trace.token_ids, trace.notes, on_gpu.problems) == ("webgpu", expected.token_ids, [], [])
    assert [each.draft_ids for each in trace.rounds] == [each.draft_ids for each in expected.rounds]


@pytest.mark.slow
def test_a_lost_gpu_hands_its_run_to_the_cpu(on_gpu, python):
    on_gpu.set(max_new_tokens=100)
    ask(on_gpu)
    expect(on_gpu.stage).to_have_attribute("data-source", "live")
    on_gpu.page.wait_for_function("document.querySelector('[data-source]').dataset.rounds > 0")
    on_gpu.page.workers[0].evaluate(
        "import('./runtime-webgpu.js').then(async (ort) => (await ort.env.webgpu.device).destroy())"
    )
    trace = finished(on_gpu)
    assert trace.token_ids == python.generate(PROMPT, max_new_tokens=100).token_ids
    assert (trace.rounds[0].device, trace.rounds[-1].device, trace.summary.speedup) == ("webgpu", "wasm", None)
    expect(on_gpu.part("noticeText")).to_contain_text("so the model runs on the CPU")


@pytest.mark.slow
def test_a_gpu_that_writes_another_text_is_not_trusted(on_gpu, site, host):
    recorded = re.sub(r'("probe":.*?"token_ids":\[\d+,)\d+', r"\g<1>1", (site / "index.html").read_text(), count=1)
    on_gpu.page.route("**/", lambda route: route.fulfill(body=recorded, content_type="text/html"))
    on_gpu.page.reload()
    assert run(on_gpu).device == "wasm"
    expect(on_gpu.part("noticeText")).to_contain_text("wrote the wrong text")


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["qwen2", "qwen3", "mistral"])
def test_a_users_own_model_heads_and_prompts(visit, tmp_path, architecture):
    import torch

    from specviz.heads import chained, store
    from specviz.loading.checkpoint import load_model

    name = tiny.save_model(tmp_path / "model", architecture, stored=torch.float32, tie_word_embeddings=True)
    (heads := tmp_path / "heads").mkdir()
    head = chained.Head(chained.Shape(width=48, vocabulary_size=100, attention_heads=2, mlp_size=64, size=32))
    store.save(store.Stored(head), heads, load_model(name, "cpu", backend="transformers"), {}, {})
    (prompts := tmp_path / "prompts.txt").write_text("My own example\n")
    flags = ["--model", name, "--heads", str(heads), "--prompts", str(prompts), "--backend", "transformers"]
    main(["export", "--site", str(tmp_path / "site"), *flags])
    with serving(tmp_path / "site") as (address, _):
        visitor = visit(address, reduced_motion="reduce")
        expect(visitor.part("asked")).to_have_text("My own example")
        visitor.slide(3)
        trace = run(visitor)
    assert trace.token_ids == tiny.naive_greedy(tiny.reference(name), trace.prompt_token_ids, 128)


@pytest.mark.slow
def test_smollm2_writes_the_servers_text(visit, tmp_path, smol):
    main(["export", "--site", str(tmp_path / "site")])
    with serving(tmp_path / "site") as (address, _):
        visitor = visit(address, reduced_motion="reduce")
        assert int(re.search(r"(\d+) MB", visitor.part("download").filter(has_text="MB").text_content())[1]) < 340
        visitor.set(max_new_tokens=24)
        for prompt in ["Why is the sky blue?", f"{PROMPT} x² ٣4\x85 \ufeff \u00a0\u3000\n\n  \x04"]:
            trace, expected = run(visitor, prompt), smol.generate(prompt, max_new_tokens=24)
            assert (trace.prompt_token_ids, trace.token_ids) == (expected.prompt_token_ids, expected.token_ids)
            assert trace.summary.matches_plain
            assert trace.summary.tokens_per_pass > 1


# Playwright drives only its own builds of these browsers. So this page works the site in a frame, and tells the server.
DRIVER = """<!doctype html><meta charset="utf-8"><iframe src="{site}/" width="1200" height="800"></iframe>
<script type="module">
const find = (selector) => frames[0].document.querySelector(selector);
const until = async (test) => {{ while (!test()) await new Promise((resolve) => setTimeout(resolve, 100)); }};
await until(() => find("[data-ref=generate]")?.disabled === false);
find("[data-ref=prompt]").value = {prompt};
find("[data-ref=generate]").click();
await until(() => find("[data-kind=error]") || find("[data-source=live][data-streaming=false]"));
const failure = find("[data-kind=error]")?.textContent;
frames[0].HTMLAnchorElement.prototype.click = async function () {{
  const {{ token_ids, compute_path, summary }} = await (await fetch(this.href)).json();
  fetch("result?" + encodeURIComponent(JSON.stringify(failure ?? [token_ids, compute_path, summary.matches_plain])));
}};
find("[data-ref=saveTrace]").click();
</script>"""


def firefox(home, port):
    """Whatever Firefox would ask of its makers goes to the test's own server, as a proxy that refuses it."""
    proxy = {"type": 1, "http": "127.0.0.1", "http_port": port, "ssl": "127.0.0.1", "ssl_port": port}
    preferences = {f"network.proxy.{name}": value for name, value in proxy.items()}
    preferences |= {"network.proxy.allow_bypass": False, "network.proxy.failover_direct": False}
    preferences |= {"network.connectivity-service.enabled": False, "network.dns.disabled": True}
    (home / "user.js").write_text("".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in preferences.items()))
    found = shutil.which("firefox-esr") or shutil.which("firefox")
    return found and [found, "--headless", "--no-remote", "--profile", str(home)]


def webkit(home, port):
    found = glob("/usr/lib/*/webkit2gtk-*/MiniBrowser")
    return found and shutil.which("xvfb-run") and ["xvfb-run", "--auto-servernum", found[0]]


@pytest.mark.slow
@pytest.mark.parametrize("command_for", [firefox, webkit])
def test_another_browser_runs_it_in_a_frame(site, python, tmp_path, command_for):
    (site.parent / "driver.html").write_text(DRIVER.format(site=site.name, prompt=json.dumps(PROMPT)))
    with serving(site) as (address, asked):
        origin = address.removesuffix(f"/{site.name}/")
        if not (command := command_for(tmp_path, int(origin.rpartition(":")[2]))):
            pytest.skip(f"needs {command_for.__name__}, which .ci/run installs")
        options = {"env": os.environ | {"HOME": str(tmp_path)}, "start_new_session": True}
        with subprocess.Popen([*command, f"{origin}/driver.html"], **options) as process:
            deadline = time.monotonic() + 240
            while (
                process.poll() is None and time.monotonic() < deadline and not any("/result?" in each for each in asked)
            ):
                time.sleep(0.2)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
    results = [json.loads(path.partition("?")[2]) for path in asked if "/result?" in path]
    assert results == [[python.generate(PROMPT).token_ids, "browser", True]]
