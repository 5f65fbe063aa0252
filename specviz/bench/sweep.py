"""Run one prompt at every draft length, and gather what explains the peak."""

import time
from collections.abc import Callable, Iterator, Mapping
from statistics import median
from typing import Any

import numpy as np

from specviz.bench import ranking
from specviz.decoding.run import Run
from specviz.errors import SpecvizError
from specviz.inputs.settings import Settings
from specviz.traces.trace import Trace, summarise

LENGTHS = (0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16)
REPEATS = 3
MAX_NEW_TOKENS = 64
_CLEAR_LEAD = 1.03  # a smaller lead is within the drift of the clocks, however well the repeats agree


def sweep(new_run: Callable[[Settings], Run], settings: Settings) -> Iterator[dict[str, Any] | None]:
    """Yield None after each step, and the results so far after each run.

    All lengths run once before any runs again: the curve appears early, and slow spells hit all alike.
    """
    base = settings.changed(
        tree=False, baseline=True, tunable=False, max_new_tokens=min(settings.max_new_tokens, MAX_NEW_TOKENS)
    )
    traces: dict[int, list[Trace]] = {}
    plan, started = LENGTHS * REPEATS, time.monotonic()
    for done, length in enumerate(plan, 1):
        run = new_run(base.changed(draft_length=length))
        for _ in run.steps():
            yield None
        trace = run.trace()
        if not trace.rounds:
            raise SpecvizError("The answer is a single token, so there is nothing to draft; try another prompt.")
        traces.setdefault(length, []).append(trace)
        seconds_left = (time.monotonic() - started) / done * (len(plan) - done)
        yield {**results(traces), "done": done, "total": len(plan), "seconds_left": seconds_left}


def results(traces: Mapping[int, list[Trace]]) -> dict[str, Any]:
    times = {length: [_times(trace) for trace in runs] for length, runs in traces.items()}
    # Where no draft was accepted no pass was saved, so any lead over plain decoding is the clocks' noise.
    contenders = [length for length, runs in traces.items() if length == 0 or runs[0].summary.acceptance_rate]
    best, tied = best_and_ties({length: times[length] for length in contenders})
    rounds = [round_ for runs in traces.values() for trace in runs for round_ in trace.rounds]
    sizes = sorted({len(round_.draft_ids) for round_ in rounds} & set(LENGTHS))
    passes = [median(r.verify_seconds for r in rounds if len(r.draft_ids) == size) for size in sizes]
    plain = median(seconds for round_ in rounds for seconds in round_.plain_token_seconds or [])
    drafted = sum(len(round_.draft_ids) for round_ in rounds)
    # The textbook formula's two costs, in plain passes. The slope is a least-squares line through (0, 1).
    slope = np.dot(sizes, np.array(passes) / plain - 1) / np.dot(sizes, sizes) if drafted else 0.0
    longest = traces[max(traces)][0]
    return {
        **{name: getattr(longest, name) for name in ("model", "hardware", "prompt", "settings")},
        "points": [
            {
                "draft_length": length,
                "speedup": ranking.speedup(own),
                "repeats": [ranking.speedup([pair]) for pair in own],
                "tokens_per_pass": traces[length][0].summary.tokens_per_pass,
            }
            for length, own in times.items()
        ],
        "best": best,
        "tied": tied,
        "acceptance_by_position": longest.summary.acceptance_by_position,
        "passes": [{"tokens": size + 1, "seconds": seconds} for size, seconds in zip(sizes, passes, strict=True)],
        "plain_pass_seconds": plain,
        "alpha": summarise(rounds).alpha or 0.0,
        "draft_cost": sum(round_.draft_seconds for round_ in rounds) / drafted / plain if drafted else 0.0,
        "verify_cost": max(float(slope), 0.0),
    }


def best_and_ties(times: Mapping[int, ranking.Times]) -> tuple[int, list[int]]:
    """The fastest length, and the others that the plot does not show to be slower.

    The plot has a bar over each length's repeats, and a length is beaten by one whose bar lies wholly above its own.
    A length ties if none beats it, or if it is faster than one that ties.
    """
    speedups = {length: ranking.speedup(own) for length, own in times.items()}
    bars = {length: [ranking.speedup([pair]) for pair in own] for length, own in times.items()}

    def beats(one: int, other: int) -> bool:
        return min(bars[one]) > max(bars[other]) and speedups[one] > _CLEAR_LEAD * speedups[other]

    unbeaten = [length for length in times if not any(beats(other, length) for other in times)]
    if 0 not in unbeaten:  # plain decoding is beaten, so nothing as slow ties, however wide its bar
        unbeaten = [length for length in unbeaten if speedups[length] > 1]
    best, slowest = max(speedups, key=speedups.__getitem__), min(speedups[length] for length in unbeaten)
    return best, [length for length in times if length != best and speedups[length] >= slowest]


def _times(trace: Trace) -> tuple[float, float]:
    """Plain and speculative seconds. Length 0 is plain decoding itself, so its speedup is exactly 1."""
    summary = trace.summary
    plain_seconds = summary.plain_seconds if trace.settings["draft_length"] else summary.decode_seconds
    return plain_seconds or 0.0, summary.decode_seconds
