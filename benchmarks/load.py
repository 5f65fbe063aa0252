"""A class at once, against a server that this script starts on localhost: `python -m benchmarks.load`.

It makes about 280 runs and then stops by itself. Run it on a quiet machine; docs/deploy.md has its figures.
"""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psutil

from specviz.system.assets import LARGER_MODEL
from specviz.traces.trace import ratio
from tests.server import messages, serving

TOPICS = ["rain", "volcanoes", "bees", "bread", "chess", "glaciers", "magnets", "owls", "rivers", "bridges"]
PROMPTS = [shape.format(topic) for shape in ("Tell me about {}.", "Give three facts about {}.") for topic in TOPICS]


def run(url, prompt, resume=None, **settings):
    """One run, by a visitor whose tab is named after the prompt."""
    started, first, rounds = time.monotonic(), None, []
    request = {"kind": "run", "prompt": prompt, "settings": settings, "resume": resume, "visitor": prompt[:64]}
    for message in messages(url, request):
        assert message["type"] != "error", message
        if message["type"] == "round":
            first = first or time.monotonic() - started
            rounds.append(message["round"])
    speedup = ratio(sum(round_["plain_seconds"] for round_ in rounds), sum(round_["seconds"] for round_ in rounds))
    return {"first": first, "speedup": speedup, "tokens": [t for round_ in rounds for t in round_["token_ids"]]}


def main():
    with serving("--device", "cpu") as (url, process), ThreadPoolExecutor(len(PROMPTS) + 2) as pool:
        server = psutil.Process(process.pid)

        def gigabytes(field="VmRSS"):
            """Of all the server's processes. VmHWM is each one's peak."""
            statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in (server, *server.children(True)))
            kilobytes = sum(int(size) for text in statuses for size in re.findall(rf"{field}:\s*(\d+)", text))
            return f"{kilobytes * 1024 / 1e9:.2f} GB"

        def together(**settings):
            results = list(pool.map(lambda prompt: run(url, prompt, **settings), PROMPTS))
            same = sum(a["tokens"][: len(b["tokens"])] == b["tokens"] for a, b in zip(alone, results, strict=True))
            return (
                f"slowest first round {max(result['first'] for result in results):.1f} s, "
                f"median speedup {median(result['speedup'] for result in results):.2f}, same text {same}/{len(results)}"
            )

        run(url, "Hello")
        alone = [run(url, prompt) for prompt in PROMPTS]
        print(f"alone: median speedup {median(result['speedup'] for result in alone):.2f}, peak {gigabytes('VmHWM')}")
        retuned = run(url, PROMPTS[-1], resume=alone[-1]["tokens"][:-1], draft_length=8)
        print(f"after a move of the slider near the end: first round in {retuned['first']:.1f} s")
        print(f"together: {together()}, peak {gigabytes('VmHWM')}")

        sweep = messages(url, {"kind": "sweep", "prompt": PROMPTS[0]})
        next(message for message in sweep if message["type"] == "result")
        long = pool.submit(run, url, "one two " * 1000 + "Now tell me about owls.", max_new_tokens=16)
        print(f"beside a sweep and a 2,000-token prompt: {together(max_new_tokens=32)}, peak {gigabytes('VmHWM')}")
        long.result()
        sweep.close()  # as a closed tab does
        time.sleep(1.5)
        busy = max(child.cpu_percent(1) for child in server.children())
        print(f"worker's CPU use 1.5 s after the sweep's tab closed: {busy:.0f}%")

        for batch in range(10):
            list(pool.map(lambda prompt, batch=batch: run(url, f"{prompt} ({batch})", max_new_tokens=12), PROMPTS))
            if batch % 2:
                print(f"memory after {20 * (batch + 1)} more runs: {gigabytes()}")

        loading = pool.submit(list, messages(url, {"kind": "prepare", "model": LARGER_MODEL}))
        print(f"while 360M loads: {together()}, peak {gigabytes('VmHWM')}")
        assert loading.result()[-1]["type"] == "ready"


if __name__ == "__main__":
    main()
