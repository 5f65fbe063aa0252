"""Remakes the recordings that the page opens on and the lesson plays: `make recordings`.

Run it on a quiet machine with 6 GB to spare. Each recording is one run, kept as it came.
"""

from __future__ import annotations

import json
from functools import partial
from typing import Any

from experiments.multitoken.speed import speed
from specviz.api import Engine, load
from specviz.bench.lossless import lossless
from specviz.bench.plan import Workload
from specviz.bench.sweep import sweep
from specviz.decoding.run import Run
from specviz.player.resources import RECORDINGS
from specviz.system import files
from specviz.system.assets import BYTE_MODEL, LARGEST_MODEL, SMALL_MODEL
from specviz.traces.trace import Trace

_QUESTION = "I have a job interview tomorrow and I am nervous. What should I do this evening?"
_EDIT = """Add a docstring to this function:

def count_words(text):
    counts = {}
    for word in text.split():
        counts[word] = counts.get(word, 0) + 1
    return counts"""
_POEM = "Write a strange poem about a lighthouse."
_START = "The best way to learn a new language is"

RUNS: dict[str, tuple[str, dict[str, Any]]] = {
    "great": (_EDIT, {}),
    "loses": (_POEM, {"temperature": 1.2, "draft_length": 16, "max_new_tokens": 64}),
    "plain": (_QUESTION, {"draft_length": 0}),
    "chain": (_QUESTION, {"draft_length": 4}),
    "vote": ("Why do bees visit flowers?", {"draft_length": 4, "max_new_tokens": 48}),
    "sampled": (_QUESTION, {"draft_length": 3, "temperature": 1.0, "rule": "rejection", "max_new_tokens": 64}),
}


def typical(engine: Engine, *groups: str) -> Trace:
    """The run with the median speedup, among our own prompts of those groups."""
    prompts = [entry.text for entry in Workload.of(None).entries if entry.group in groups]
    traces = sorted((engine.generate(prompt, seed=1) for prompt in prompts), key=lambda t: t.summary.speedup or 0)
    print(*groups, *(f"{trace.summary.speedup:.2f}x" for trace in traces))
    return traces[(len(traces) - 1) // 2]


def main() -> None:
    results: dict[str, Any] = {"opening": typical(load(LARGEST_MODEL), "arithmetic").to_dict()}
    engine = load(SMALL_MODEL)
    results["ordinary"] = typical(engine, "chat", "facts").to_dict()
    for name, (prompt, settings) in RUNS.items():
        results[name] = engine.generate(prompt, seed=1, **settings).to_dict()
        print(f"{name}: {results[name]['summary']['speedup']:.2f}x")
    ordinary = engine.run(results["ordinary"]["prompt"], {"seed": 1})
    *_, results["sweep"] = filter(None, sweep(partial(Run, engine.runner, ordinary.prompt), ordinary.settings))
    *_, results["lossless"] = filter(None, lossless(engine.run(_QUESTION, {"seed": 1, "rule": "rejection"})))
    results["gpt2"] = load("openai-community/gpt2").generate(_START, seed=1).to_dict()
    results["byte-speed"] = speed(load(BYTE_MODEL))
    for name, result in results.items():
        files.write_text(RECORDINGS / f"{name}.json", json.dumps(result, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
