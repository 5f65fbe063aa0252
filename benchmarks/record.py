"""Remakes the recordings that the page opens on and the lesson plays: `make recordings`.

Run it on a quiet machine with 6 GB to spare. Each recording is one run, kept as it came, and tunable where its rule
allows. The opening is the one of `SUMS` that breaks the fewest of the rules in `faults`, and then the most typical.
"""

import argparse
import json
import re
from functools import partial
from statistics import median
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

EXAMPLES = {
    "opening": "A sum",
    "ordinary": "A question",
    "great": "Editing code",
    "loses": "A loss",
    "problem": "Another sum",
    "function": "Writing code",
    "story": "A story",
    "notice": "Rewriting",
}
"""The title of each recording that the page offers, in order."""

SUMS = {
    "Solve 3x + 7 = 25, step by step.": 6,
    "Solve 5x - 4 = 31, step by step.": 7,
    "What is 15% of 240? Show the steps.": 36,
    "A baker makes 48 rolls and packs them in bags of 6. She sells each bag for 3 euros. How much does she earn?": 24,
    "A cyclist rides 18 km in 45 minutes. What is her speed in kilometres per hour?": 24,
    "A garden is 12 m long and 7 m wide. How long is the fence around it?": 38,
    "Mia has 50 euros and buys 4 books at 9 euros each. How much has she left?": 14,
    "A hall has 8 rows of 15 seats, and 23 seats are empty. How many people are seated?": 97,
    "Three friends scored 12, 17 and 19 points. What is their average score?": 16,
}
_SUM_TOKENS = 200
_FEWEST_TOKENS = 50  # a shorter answer is over before a visitor finds the slider
_TYPICAL = 0.2  # the most that the opening's tokens a pass may differ from the median's, as a share of it
_ROUNDS_IN_TEN_SECONDS = 3  # at the page's first pace, with time for the page to load
_LAST_LINE = 60  # characters

_QUESTION = "I have a job interview tomorrow and I am nervous. What should I do this evening?"
_EDIT = """Add a docstring to this function:

def count_words(text):
    counts = {}
    for word in text.split():
        counts[word] = counts.get(word, 0) + 1
    return counts"""
_NOTICE = """Rewrite this notice so that it is friendlier:

Bicycles must not be left in the stairwell. Any found there after the end of the month will be removed."""
_POEM = "Write a strange poem about a lighthouse."
_START = "The best way to learn a new language is"

RUNS: dict[str, tuple[str, dict[str, Any]]] = {
    "great": (_EDIT, {}),
    "loses": (_POEM, {"temperature": 1.2, "draft_length": 16, "max_new_tokens": 64}),
    "function": ("Write a Python function that checks whether a string is a palindrome.", {"max_new_tokens": 96}),
    "story": ("Tell a short story about a robot that is afraid of the rain.", {"max_new_tokens": 96}),
    "notice": (_NOTICE, {"max_new_tokens": 96}),
    "plain": (_QUESTION, {"draft_length": 0}),
    "chain": (_QUESTION, {"draft_length": 4}),
    "vote": ("Why do bees visit flowers?", {"draft_length": 4, "max_new_tokens": 48}),
}
_SAMPLED: dict[str, Any] = {"draft_length": 3, "temperature": 1.0, "rule": "rejection", "max_new_tokens": 64}


def save(name: str, result: Any) -> None:
    if isinstance(result, Trace):
        print(f"{name}: {result.summary.speedup:.2f}x, {len(result.token_ids)} tokens", flush=True)
        result = result.to_dict()
    files.write_text(RECORDINGS / f"{name}.json", json.dumps(result, separators=(",", ":")) + "\n")


def tunable(engine: Engine, trace: Trace) -> Trace:
    return engine.generate(trace.prompt, resume=trace, tunable=True)


def gain(trace: Trace) -> float:
    """The speedup, or for a run that was not timed, the tokens a pass."""
    return trace.summary.speedup or trace.summary.tokens_per_pass or 0.0


def is_right(trace: Trace) -> bool:
    """Whether the model ended its answer, with the right number last or in its closing words."""
    last_numbers = re.findall(r"\d+(?:\.\d+)?", trace.text[-_LAST_LINE:])
    return trace.finish_reason == "eos" and SUMS[trace.prompt] in map(float, last_numbers)


def distance(trace: Trace, usual: float) -> float:
    """How far its tokens a pass are from the usual, as a share of that."""
    return abs((trace.summary.tokens_per_pass or 0.0) / usual - 1)


def faults(trace: Trace, usual: float) -> list[str]:
    """The rules for an opening that this run breaks."""
    peak = max(gain(trace.until(count)) for count in range(1, len(trace.rounds) + 1))
    rules = {
        "finishes a right answer": is_right(trace),
        "is typical of the sums": distance(trace, usual) <= _TYPICAL,
        "shows a rejection early": any(round_.rejected for round_ in trace.rounds[:_ROUNDS_IN_TEN_SECONDS]),
        "stays under twice its final speedup": peak < 2 * gain(trace),
        "is long enough to tune": len(trace.token_ids) >= _FEWEST_TOKENS,
    }
    return [rule for rule, holds in rules.items() if not holds]


def record_sums(engine: Engine) -> None:
    """Plain decoding is most of the work, so the sums are tried without it, and only the two chosen are timed."""
    answer = partial(engine.generate, seed=1, max_new_tokens=_SUM_TOKENS)
    tries = [answer(prompt, baseline=False) for prompt in SUMS]
    usual = median(map(gain, tries))
    tries.sort(key=lambda trace: (not is_right(trace), len(faults(trace, usual)), distance(trace, usual)))
    for trace in tries:
        print(f"{gain(trace):.2f} tokens a pass, breaks {faults(trace, usual)}: {trace.prompt}")
    timed = [answer(trace.prompt) for trace in tries[:2]]
    opening, problem = sorted(timed, key=lambda trace: (not is_right(trace), len(faults(trace, usual))))
    print(f"The opening breaks {faults(opening, usual) or 'no rule'}. It ends: {opening.text[-_LAST_LINE:]!r}")
    save("opening", tunable(engine, opening))
    save("problem", tunable(engine, problem))


def record_runs(engine: Engine) -> None:
    """The ordinary run has the median speedup among our own questions."""
    prompts = [entry.text for entry in Workload.of(None).entries if entry.group in ("chat", "facts")]
    traces = sorted((engine.generate(prompt, seed=1) for prompt in prompts), key=gain)
    save("ordinary", tunable(engine, traces[(len(traces) - 1) // 2]))
    for name, (prompt, settings) in RUNS.items():
        save(name, engine.generate(prompt, seed=1, tunable=True, **settings))
    save("sampled", engine.generate(_QUESTION, seed=1, **_SAMPLED))
    save("gpt2", load("openai-community/gpt2").generate(_START, seed=1, tunable=True))
    save("examples", [{"name": name, "title": title} for name, title in EXAMPLES.items()])


def record_experiments(engine: Engine) -> None:
    ordinary = engine.run(json.loads((RECORDINGS / "ordinary.json").read_bytes())["prompt"], {"seed": 1})
    *_, swept = filter(None, sweep(partial(Run, engine.runner, ordinary.prompt), ordinary.settings))
    save("sweep", swept)
    *_, sampled = filter(None, lossless(engine.run(_QUESTION, {"seed": 1, "rule": "rejection"})))
    save("lossless", sampled)
    save("byte-speed", speed(load(BYTE_MODEL)))


def main() -> None:
    parts = ["sums", "runs", "experiments"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="remake only these recordings")
    parser.add_argument("--small", action="store_true", help="let the 135M model do the sums, in place of the 1.7B")
    arguments = parser.parse_args()
    if "sums" in arguments.only:
        record_sums(load(SMALL_MODEL if arguments.small else LARGEST_MODEL))
    engine = load(SMALL_MODEL)
    if "runs" in arguments.only:
        record_runs(engine)
    if "experiments" in arguments.only:
        record_experiments(engine)


if __name__ == "__main__":
    main()
