"""How near a replanned run's speedup is to a real run's: `python -m benchmarks.replanning [MODEL]`. Needs Node.

Each prompt is run once as tunable, and the page's own code replans it. It is then really run at each length. Real runs
of one length differ from each other too, so there are several, and the lengths take turns.
"""

import argparse
import json
import subprocess
from statistics import mean, median

import specviz
from specviz.bench.plan import Workload
from specviz.player.resources import STATIC
from specviz.traces.trace import Trace

LENGTHS = (1, 2, 4, 8, 16)
EVERY = 4  # of our own prompts
_SPEEDUPS = """
import { json } from "node:stream/consumers";
import { speedups } from "./replan.js";
import { Run } from "./run.js";
console.log(JSON.stringify(speedups(new Run({ trace: await json(process.stdin), source: "recording" }))));
"""


def replanned_speedups(trace: Trace) -> list[float]:
    """What the page shows for a tunable run, by draft length."""
    command, given = ["node", "--input-type=module", "--eval", _SPEEDUPS], json.dumps(trace.to_dict())
    done = subprocess.run(command, input=given, cwd=STATIC / "model", stdout=subprocess.PIPE, text=True, check=True)
    return [each["speedup"] for each in json.loads(done.stdout)]


def report(name: str, ratios: list[float]) -> None:
    errors = [abs(ratio - 1) for ratio in ratios]
    within = f"{sum(error <= 0.1 for error in errors)} of {len(errors)} are within 10%"
    extremes = f"from {min(ratios) - 1:+.1%} to {max(ratios) - 1:+.1%}"
    print(f"{name}: off by {mean(errors):.1%} on average, {extremes}; {within}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--max-new-tokens", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3, help="real runs at each length")
    arguments = parser.parse_args()
    engine, budget = specviz.load(arguments.model), arguments.max_new_tokens
    print(f"{engine}\nReplanned / median real speedup at lengths {LENGTHS}:")
    results: list[tuple[float, list[float]]] = []
    for entry in Workload.of(None).entries[::EVERY]:
        estimates = replanned_speedups(engine.generate(entry.text, tunable=True, max_new_tokens=budget))
        real: dict[int, list[float]] = {length: [] for length in LENGTHS}
        for length in LENGTHS * arguments.repeats:
            trace = engine.generate(entry.text, draft_length=length, max_new_tokens=budget)
            real[length].append(trace.summary.speedup or 1.0)
        results += [(estimates[length], real[length]) for length in LENGTHS]
        cells = (f"{estimates[length]:.2f} / {median(real[length]):.2f}" for length in LENGTHS)
        print(f"{entry.group:12}", *cells, sep="   ", flush=True)
    report("Replanned against the median real run", [estimate / median(runs) for estimate, runs in results])
    report("Replanned against each real run", [estimate / run for estimate, runs in results for run in runs])
    if arguments.repeats > 1:
        report("One real run against another", [runs[0] / run for _, runs in results for run in runs[1:]])


if __name__ == "__main__":
    main()
