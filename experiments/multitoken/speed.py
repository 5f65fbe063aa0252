"""The byte model's speedup by number of heads, on held-out prompts, counting only text before its first loop."""

from collections.abc import Sequence
from typing import Any

from experiments.multitoken import byte_model
from specviz.api import Engine
from specviz.bench import ranking
from specviz.traces.trace import Round, Trace, summarise

LOOP = 24
"""A loop begins where this many bytes repeat earlier output."""
_PROMPTS = 200


def loop_start(tokens: Sequence[int]) -> int:
    """Where the first loop begins. With none found, the last place where one could have shown."""
    seen = set()
    for start in range(len(tokens) - LOOP + 1):
        stretch = tuple(tokens[start : start + LOOP])
        if stretch in seen:
            return start
        seen.add(stretch)
    return max(len(tokens) - LOOP + 1, 0)


def before_the_loop(trace: Trace) -> list[Round]:
    """The rounds that end before the text's first loop."""
    end, written, rounds = loop_start(trace.token_ids), 1, []
    for round_ in trace.rounds:
        written += len(round_.token_ids)
        if written > end:
            break
        rounds.append(round_)
    return rounds


def speed(engine: Engine) -> dict[str, Any]:
    """With n heads a round has n - 1 drafts, since the first head is the model's own."""
    ways: dict[str, dict[str, Any]] = {str(n): {"draft_length": n - 1} for n in range(1, byte_model.HEADS + 1)}
    ways |= {"auto": {}, "tree": {"tree": True}, "lookup": {"drafter": "lookup"}}
    runs: dict[str, list[list[Round]]] = {name: [] for name in ways}
    for prompt in filter(str.strip, byte_model.prompts(_PROMPTS, seed=0)):
        for name, settings in ways.items():
            if rounds := before_the_loop(engine.generate(prompt, **settings)):
                runs[name].append(rounds)
    return {
        "hardware": engine.runner.hardware,
        "loop": LOOP,
        "ways": {name: _row(own) for name, own in runs.items()},
    }


def _row(runs: list[list[Round]]) -> dict[str, Any]:
    rounds = [round_ for run in runs for round_ in run]
    summary, tokens = summarise(rounds), sum(len(round_.token_ids) for round_ in rounds)
    times = [(each.plain_seconds or 0, each.decode_seconds) for each in map(summarise, runs)]
    return {
        "prompts": len(runs),
        "tokens": tokens,
        "tokens_per_pass": summary.tokens_per_pass,
        "speedup": summary.speedup,
        "speedup_error": ranking.standard_error(times),
        "tokens_per_second": tokens / summary.decode_seconds,
        "matches_plain": summary.matches_plain,
    }
