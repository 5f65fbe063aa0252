"""A site's targets, in Chromium on WebAssembly: `python -m benchmarks.browser [--site DIR] [--prompts FILE ...]`.

Use a quiet machine. It works the page as a visitor does, so the stage is playing while the runs are timed. One thread
is a plain file server, and two is one with cross-origin isolation.
"""

import argparse
import json
import shutil
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from statistics import mean, median
from typing import Any, cast

import psutil
import torch
from playwright.sync_api import Page, Playwright, sync_playwright

import specviz
from benchmarks import fused_graph
from specviz import cli
from specviz.inputs import prompt_files
from specviz.loading.checkpoint import read_weights
from specviz.player import film
from specviz.site.server import ISOLATION, server_for
from specviz.system.assets import ASSETS, SMALL_MODEL

Groups = dict[str, list[str]]
"""Prompts, by their kind."""
TokenIds = dict[str, list[int]]
"""By prompt."""

PARTS = "prompts", "ids", "memory", "stop", "plain"
GROUPS = {"gsm8k": "sums", "arithmetic": "sums", "facts": "short questions", "humaneval": "code", "mbpp": "code"}
SPEEDUPS = {"short questions": 1.3, "sums": 1.6, "code": 1.8}
NUM_OTHERS, NUM_RUNS = 6, 20
SHORT = ["Why is the sea salty?", "Name three rivers.", "What is a prime number?", "How do bees make honey?"]
AWKWARD = [
    "👩‍🔬🧑🏽‍🚀 🇯🇵!",
    "東京は日本の首都です。한국어 中文",
    "a \t b\u00a0\u00a0c\u3000\u2003d \x85 e \ufeff f\n\n  \n g  ",
    "x² + ٣4 = ½, 12345 it's I'LL \x04",
]
WATCH = """
Object.defineProperty(navigator, "gpu", { value: undefined });
window.blocked = [];
const note = (list) => blocked.push(...list.getEntries().map((task) => task.duration));
new PerformanceObserver(note).observe({ type: "longtask" });
window.Worker = class extends Worker {
  constructor(...given) { super(...given); window.downloadEnded = performance.now(); }
};
window.whenStage = (name, value) => new Promise((resolve) => {
  const stage = document.querySelector("[data-source]");
  const check = () => stage.dataset[name] === value && (observer.disconnect(), resolve(performance.now()));
  const observer = new MutationObserver(check);
  observer.observe(stage, { attributes: true });
  check();
});
"""
GENERATE = """async () => {
  const asked = performance.now();
  document.querySelector("[data-ref=generate]").click();
  const begun = await Promise.race([whenStage("source", "live"), whenStage("streaming", "false")]);
  return (begun - Math.max(asked, window.downloadEnded)) / 1000;
}"""
STOP = """async () => {
  const asked = performance.now();
  document.querySelector("[data-ref=stop]").click();
  return (await whenStage("streaming", "false")) - asked;
}"""
# The site's own plain step and the fused graph take turns in one runtime, with the same number of tokens cached.
PLAIN_STEPS = """async ([{ code, files, ...manifest }, numThreads, lengths]) => {
  const source = async ({ data: [root, code, files, manifest, numThreads, lengths] }) => {
    const [ort, { KVCache, Model }, { largest }] = await Promise.all(
      ["runtime-wasm", "model", "sampling"].map((name) => import(`${root}${code}/${name}.js`)));
    const blobs = {};
    for (const [name, shards] of Object.entries(files)) {
      blobs[name] = new Blob(await Promise.all(shards.map(async ({ path }) => (await fetch(root + path)).blob())));
    }
    Object.assign(ort.env.wasm, { numThreads, wasmBinary: await blobs["runtime-wasm.wasm"].arrayBuffer() });
    const model = await Model.load(ort, "wasm", manifest, blobs);
    const externalData = [{ path: "fused.onnx.weights", data: `${root}../fused.onnx.weights` }];
    const fused = await ort.InferenceSession.create(`${root}../fused.onnx`, { externalData });
    const [[numArrays, numHeads, headSize], rows] = [manifest.kv_cache, []];
    for (const length of lengths) {
      const [kvCache, ours, theirs] = [new KVCache(manifest.kv_cache), [], []];
      kvCache.append(new Float32Array(numArrays * numHeads * length * headSize).fill(0.01), length);
      const int = (value, shape) => new ort.Tensor("int32", [value], shape);
      const feeds = { token: int(99, [1, 1]), cached: int(length, [1]), total: int(length + 1, []) };
      for (let index = 0; index < numArrays; index++) {
        const past = new Float32Array(numHeads * length * headSize).fill(0.01);
        feeds[`past_${index}`] = new ort.Tensor(past, [1, numHeads, length, headSize]);
      }
      for (let turn = 0; turn < 21; turn++) {
        const started = performance.now();
        const { logits, entries } = await model.forward(kvCache, [99]);
        largest(logits[0], 1);
        kvCache.append(entries, 1);
        kvCache.length -= 1;
        const between = performance.now();
        await fused.run(feeds);
        theirs.push(performance.now() - between);
        ours.push(between - started);
      }
      rows.push([length, ours, theirs]);
    }
    postMessage(rows);
  };
  const script = `onmessage = (event) => (${source})(event).catch(reportError)`;
  const worker = new Worker(URL.createObjectURL(new Blob([script], { type: "text/javascript" })), { type: "module" });
  worker.postMessage([new URL(".", location.href).href, code, files, manifest, numThreads, lengths]);
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = ({ message }) => reject(new Error(message));
  }).finally(() => worker.terminate());
}"""


def report(name: str, measured: str, target: object = "", is_met: bool | None = None) -> None:
    verdict = {None: "", True: "met", False: "MISSED"}[is_met]
    print(f"| {name} | {measured} | {target} | {verdict} |", flush=True)


def grouped(paths: Sequence[str | Path], limit: int | None) -> Groups:
    """Each group's prompts. A file with no categories is short questions, and of other rows a few, evenly spread."""
    groups: Groups = defaultdict(list)
    for entry in (entry for path in paths for entry in prompt_files.read(path).prompts):
        group = "short questions" if entry.group == prompt_files.UNGROUPED else GROUPS.get(entry.group, entry.group)
        groups[group if group in SPEEDUPS else "other rows"].append(cast(str, entry.text))
    if others := groups.get("other rows"):
        groups["other rows"] = others[:: max(len(others) // NUM_OTHERS, 1)][:NUM_OTHERS]
    return {name: prompts[:limit] for name, prompts in groups.items()}


class Tab:
    """The page, with a watch on what it downloads, how long it is blocked and the memory of its process."""

    def __init__(self, page: Page, address: str, sent: list[Path]) -> None:
        self.page, self.sent, self.peak, self.is_open = page, sent, 0.0, True
        page.set_default_timeout(600_000)
        page.add_init_script(WATCH)
        page.goto(address)
        page.locator("[data-ref=download]").wait_for()
        children = psutil.Process().children(recursive=True)
        self._renderers = [child for child in children if "--type=renderer" in " ".join(child.cmdline())]
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        with suppress(psutil.NoSuchProcess):
            while self.is_open:
                self.peak = max(self.peak, self.memory())
                time.sleep(0.1)

    def memory(self) -> float:
        return max(process.memory_info().rss for process in self._renderers if process.is_running()) / 1e9

    def ask(self, prompt: str, max_new_tokens: int) -> float:
        """Return the seconds to the first token, from the click or from the end of the download."""
        for name, value in {"prompt": prompt, "max_new_tokens": max_new_tokens}.items():
            self.page.locator(f"#specviz [name={name}]").evaluate("(field, value) => { field.value = value; }", value)
        seconds = self.page.evaluate(GENERATE)
        if (failure := self.page.locator("[data-kind=error]")).is_visible():
            raise SystemExit(failure.text_content())
        return seconds

    def trace(self) -> dict[str, Any]:
        self.page.evaluate("whenStage('streaming', 'false')")
        with self.page.expect_download() as download:
            self.page.locator("[data-ref=saveTrace]").dispatch_event("click")
        return json.loads(download.value.path().read_bytes())

    def run(self, prompt: str, max_new_tokens: int) -> tuple[float, dict[str, Any]]:
        return self.ask(prompt, max_new_tokens), self.trace()


@contextmanager
def new_visitor(driver: Playwright, root: Path, num_threads: int) -> Iterator[Tab]:
    with server_for(root, ISOLATION if num_threads > 1 else {}) as server, tempfile.TemporaryDirectory() as profile:
        sent, handler = list[Path](), cast(Any, server.RequestHandlerClass).func
        handler.log_request = lambda asked, *_: sent.append(Path(asked.translate_path(asked.path)))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        found = next(filter(None, map(shutil.which, film._BROWSERS)), None)
        with closing(
            driver.chromium.launch_persistent_context(profile, executable_path=found, args=film._QUIET)
        ) as context:
            tab = Tab(context.pages[0], f"http://127.0.0.1:{server.server_port}/site/", sent)
            yield tab
            tab.is_open = False
        server.shutdown()


def megabytes(tab: Tab) -> float:
    """What the server has sent since the last call."""
    paths, tab.sent[:] = [path / "index.html" if path.is_dir() else path for path in tab.sent], []
    return sum(path.stat().st_size for path in paths if path.exists()) / 1e6


def arrive(tab: Tab) -> None:
    tab.page.locator(".js-plotly-plot").first.wait_for()
    size, opening = megabytes(tab), max(tab.page.evaluate("blocked.splice(0)"), default=0)
    report("download before a run", f"{size:.1f} MB", "under 10", size < 10)
    report("longest block as the page and Plotly start", f"{opening:.0f} ms", "100 at most", opening <= 100)
    (seconds, trace), size = tab.run(SHORT[0], 8), megabytes(tab)
    report("hardware", trace["hardware"])
    report("download for the first run", f"{size:.0f} MB", "under 340", size < 340)
    report("end of the download to the first token", f"{seconds:.1f} s", "under 12", seconds < 12)
    seconds = max(tab.run(prompt, 2)[0] for prompt in SHORT[1:])
    report("first token of a later short prompt", f"{seconds:.2f} s at most", "under 2", seconds < 2)


def run_prompts(tab: Tab, groups: Groups, expected: TokenIds, max_new_tokens: int) -> None:
    for name, prompts in groups.items():
        waits, traces = zip(*(tab.run(prompt, max_new_tokens) for prompt in prompts), strict=True)
        same = sum(trace["token_ids"] == expected[trace["prompt"]] for trace in traces)
        report(f"{name}: greedy text is Python's", f"{same} of {len(prompts)}", "all", same == len(prompts))
        rounds = [round_ for trace in traces for round_ in trace["rounds"]]
        plain, ours = (sum(round_[field] for round_ in rounds) for field in ("plain_seconds", "seconds"))
        tokens, drafts = (mean(len(round_[field]) for round_ in rounds) for field in ("token_ids", "draft_ids"))
        details = f"{plain / tokens / len(rounds) * 1e3:.0f} ms a step, {drafts:.1f} drafts, {tokens:.2f} tokens a pass"
        target = SPEEDUPS.get(name)
        is_met = plain / ours >= target if target else None
        report(f"{name}: speedup", f"{plain / ours:.2f}x ({details})", target or "", is_met)
        longest = max(len(trace["prompt_token_ids"]) for trace in traces)
        report(f"{name}: first token", f"{median(waits):.1f} s, and {max(waits):.1f} at most (up to {longest} tokens)")


def compare_ids(tab: Tab, expected: TokenIds) -> None:
    same = sum(tab.run(prompt, 1)[1]["prompt_token_ids"] == expected[prompt] for prompt in AWKWARD)
    report("prompt ids for emoji, CJK and odd white space", f"{same} of {len(AWKWARD)}", "all", same == len(AWKWARD))


def repeat_runs(tab: Tab) -> None:
    sizes = []
    for number in range(NUM_RUNS):
        tab.run(SHORT[number % len(SHORT)], 32)
        sizes.append(tab.memory())
    # Garbage comes and goes, so a leak shows in the lowest sizes.
    early, late = min(sizes[: NUM_RUNS // 2]), min(sizes[NUM_RUNS // 2 :])
    measured = f"at least {early:.2f} GB in the first half and {late:.2f} in the second, and {max(sizes):.2f} at most"
    report(f"memory over {NUM_RUNS} runs", measured, "flat, within 5%", late < 1.05 * early)


def stop(tab: Tab) -> None:
    """The worker answers a script only between rounds, so the wait for that is the wait for it to hear of a Stop."""
    tab.ask("Tell me a long story.", 500)
    tab.page.wait_for_function("document.querySelector('[data-source]').dataset.rounds > 8")
    page, started = tab.page.evaluate(STOP), time.perf_counter()
    tab.page.workers[0].evaluate("0")
    worker = (time.perf_counter() - started) * 1e3
    longest = max(round_["seconds"] + round_["plain_seconds"] for round_ in tab.trace()["rounds"]) * 1e3
    measured = f"{page:.0f} ms for the page, and {worker:.0f} more for the worker"
    report("Stop", measured, f"a round with its plain steps, here up to {longest:.0f}", page + worker <= longest)


def come_back(tab: Tab) -> None:
    report("memory of the tab at its peak", f"{tab.peak:.2f} GB", "under 1.6", tab.peak < 1.6)
    blocked = tab.page.evaluate("blocked")
    longest, count = max(blocked, default=0), sum(each > 100 for each in blocked)
    report("longest block after that", f"{longest:.0f} ms ({count} over 100)", "100 at most", longest <= 100)
    tab.sent.clear()
    tab.page.reload()
    tab.page.get_by_role("button", name="Remove the stored model").wait_for()
    started = time.perf_counter()
    tab.ask(SHORT[0], 1)
    seconds, again = time.perf_counter() - started, sum(path.suffix == ".bin" for path in tab.sent)
    report("a second visit", f"{again} shards downloaded, and {seconds:.1f} s to the first token", "none", not again)


def compare_plain_steps(tab: Tab, num_threads: int) -> None:
    tab.page.reload()
    tab.page.get_by_role("button", name="Pause").click()
    manifest = json.loads(tab.page.locator("#specviz-data").text_content() or "")["manifest"]
    for length, *times in tab.page.evaluate(PLAIN_STEPS, [manifest, num_threads, [100, 300, 1000]]):
        ours, fused = map(median, times)
        measured = f"{ours:.1f} ms, and {fused:.1f} for a fused graph"
        report(f"a plain step after {length} tokens", measured, "within 20%", ours <= 1.2 * fused)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--site", type=Path, help="an export of SmolLM2-135M (default: make one)")
    parser.add_argument("--prompts", nargs="+", default=[ASSETS / "prompts.jsonl"], metavar="FILE")
    parser.add_argument("--limit", type=int, help="prompts of each group")
    parser.add_argument("--max-new-tokens", type=int, default=128)
    parser.add_argument("--threads", nargs="+", type=int, choices=[1, 2], default=[1, 2])
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS, help="besides the download and the load")
    arguments = parser.parse_args()
    parts, budget = arguments.parts, arguments.max_new_tokens
    groups = grouped(arguments.prompts, arguments.limit) if "prompts" in parts else {}
    if {"prompts", "ids"} & set(parts):
        engine = specviz.load(SMALL_MODEL, device="cpu")
        prompts = [prompt for own in groups.values() for prompt in own]
        texts = {prompt: engine.generate(prompt, max_new_tokens=budget, baseline=False).token_ids for prompt in prompts}
        ids = {prompt: engine.generate(prompt, max_new_tokens=1).prompt_token_ids for prompt in AWKWARD}

    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as driver:
        root = Path(temporary)
        if arguments.site:
            (root / "site").symlink_to(arguments.site.resolve())
        else:
            cli.main(["export", "--site", str(root / "site")])
        if "plain" in parts:
            fused_graph.save(read_weights(SMALL_MODEL, torch.device("cpu"), torch.float32), root / "fused.onnx")
        for num_threads in arguments.threads:
            print(f"\n| {'one thread' if num_threads == 1 else 'threads'} | measured | target | |\n|---|---|---|---|")
            with new_visitor(driver, root, num_threads) as tab:
                arrive(tab)
                if "ids" in parts:
                    compare_ids(tab, ids)
                if "memory" in parts:
                    repeat_runs(tab)
                if "prompts" in parts:
                    run_prompts(tab, groups, texts, budget)
                if "stop" in parts:
                    stop(tab)
                come_back(tab)
                if "plain" in parts:
                    compare_plain_steps(tab, num_threads)


if __name__ == "__main__":
    main()
