"""Tokens a second, beside another checkout's: `python -m benchmarks.against OTHER_CHECKOUT`. Use a quiet machine.

Each checkout keeps its model loaded in a process of its own, and they take turns, prompt by prompt, so that a slow
spell hits both. A ratio's ± is its standard error over prompts.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent.parent
SERVER = """
import json, os, sys, tempfile, time
if sys.argv[2] == "True":
    time.perf_counter, own = time.process_time, tempfile.TemporaryDirectory()
    os.environ["HF_ASSETS_CACHE"] = own.name  # the timings that other loads keep are by another clock
import specviz
engine = specviz.load(sys.argv[1], device="cpu")
assert not engine.runner.notes, engine.runner.notes
print("null", flush=True)
for line in sys.stdin:
    trace = engine.generate(**json.loads(line))
    drafts, summary = sum(len(each.draft_ids) for each in trace.rounds), trace.summary
    counts = len(trace.token_ids) - 1, len(trace.rounds), drafts, summary.decode_seconds, summary.plain_seconds or 0
    print(json.dumps([trace.token_ids, counts]), flush=True)
"""


class Checkout:
    def __init__(self, folder: Path, model: str, cpu_time: bool) -> None:
        command, environment = [sys.executable, "-c", SERVER, model, str(cpu_time)], {"PYTHONPATH": str(folder)}
        self._process: Any = subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._answer()  # the next one must not load, and time its passes, beside this one

    def generate(self, **arguments: Any) -> Any:
        """The token ids, and the run's tokens, rounds, drafts, seconds and plain seconds."""
        print(json.dumps(arguments), file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self) -> Any:
        return json.loads(self._process.stdout.readline() or sys.exit("A checkout failed."))

    def close(self) -> None:
        self._process.communicate()


def memory_speed() -> str:
    """How fast the cores together read an array that no cache holds."""
    import torch

    from specviz.loading import devices

    devices.limit_threads()
    array, timings = torch.ones(2**28), []
    for _ in range(7):
        started = time.perf_counter()
        array.sum()
        timings.append(time.perf_counter() - started)
    return f"{devices.describe(array.device)}, reading memory at {array.nbytes / np.median(timings) / 1e9:.1f} GB/s"


def gain(ours: Any, theirs: Any) -> tuple[float, float]:
    """How much faster ours is, from each prompt's seconds, and the standard error of that."""
    ratio = theirs.sum() / ours.sum()
    return ratio, (theirs - ratio * ours).std(ddof=1) / ours.mean() / len(ours) ** 0.5


def compare(sides: dict[str, tuple[Checkout, dict[str, Any]]], prompts: list[Any]) -> bool:
    """Print a row for each side, held against the first. Return whether all wrote its text, with no slower baseline."""
    runs: dict[str, list[Any]] = {name: [] for name in sides}
    for turn, prompt in enumerate(prompts):
        for name in np.roll(list(sides), turn):
            checkout, settings = sides[name]
            runs[name].append(checkout.generate(prompt=prompt, **settings))
    print("| | tokens/s | gain | plain tokens/s | gain | speedup | tokens a pass | drafts a round | same text |")
    print("|---" * 9 + "|")
    sound, (first, *_) = True, runs.values()
    *_, first_seconds, first_plain = np.array([counts for _, counts in first]).T
    for name, own in runs.items():
        tokens, rounds, drafts, seconds, plain = np.array([counts for _, counts in own]).T
        same = sum(ours[0] == theirs[0] for ours, theirs in zip(own, first, strict=True))
        (faster, error), (plain_faster, plain_error) = gain(seconds, first_seconds), gain(plain, first_plain)
        speedup, speedup_error = gain(seconds, plain)
        sound &= same == len(prompts) and plain_faster + 2 * plain_error >= 1
        print(
            f"| {name} | {tokens.sum() / seconds.sum():.1f} | {faster:.3f} ±{error:.3f} "
            f"| {tokens.sum() / plain.sum():.1f} | {plain_faster:.3f} ±{plain_error:.3f} "
            f"| {speedup:.2f}x ±{speedup_error:.2f} | {tokens.sum() / rounds.sum():.2f} "
            f"| {drafts.sum() / rounds.sum():.2f} | {same} of {len(prompts)} |",
            flush=True,
        )
    return sound


def main() -> None:
    from specviz.inputs import prompt_files
    from specviz.system.assets import ASSETS, SMALL_MODEL

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--prompts", nargs="+", type=Path, default=[ASSETS / "prompts.jsonl"])
    parser.add_argument("--every", type=int, default=1, help="take every so-manyth prompt")
    parser.add_argument("--settings", type=json.loads, default={}, help="JSON, for both checkouts")
    parser.add_argument("--also", type=json.loads, nargs="+", default=[], help="JSON settings: further rows of ours")
    parser.add_argument("--loads", type=int, default=1, help="how often to load both afresh")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; set CPU_CORES=1 too")
    options = parser.parse_args()

    print(memory_speed())
    sound, settings = True, {"seed": 0, **options.settings}
    for _ in range(options.loads):
        theirs, ours = (Checkout(each.resolve(), options.model, options.cpu_time) for each in (options.other, HERE))
        sides = {str(options.other): (theirs, settings), "this checkout": (ours, settings)}
        sides |= {json.dumps(more): (ours, settings | more) for more in options.also}
        for path in options.prompts:
            print(f"\n{options.model}, {path.name}\n")
            sound &= compare(sides, [prompt.text for prompt in prompt_files.read(path).prompts[:: options.every]])
        theirs.close()
        ours.close()
    print(f"\n{memory_speed()}")
    if not sound:
        sys.exit("A text differs, or plain decoding is slower by over twice its standard error.")


if __name__ == "__main__":
    main()
