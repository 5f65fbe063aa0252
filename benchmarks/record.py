"""Remakes the recordings that the page opens on and the lesson plays: all of them, or those that are named.

Run it on a quiet machine with 6 GB to spare. Each recording is one run, kept as it came, and tunable where its rule
allows. The opening is the one of `SUMS` that breaks the fewest of the rules in `faults`, and then the most typical.
The other examples are chosen for what they teach, and for an answer that is right.
"""

import argparse
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from statistics import median
from typing import Any

from experiments.multitoken.speed import speed
from specviz.api import Engine, load
from specviz.bench.lossless import lossless
from specviz.bench.sweep import sweep
from specviz.decoding.run import Run
from specviz.player.resources import RECORDINGS
from specviz.system import files
from specviz.system.assets import BYTE_MODEL, LARGEST_MODEL, SMALL_MODEL
from specviz.traces.trace import Trace

EXAMPLES = {
    "opening": {"title": "A sum"},
    "ordinary": {
        "title": "A question",
        "teaches": "Free prose can go many ways, so few guesses are right, and short drafts do best.",
    },
    "great": {
        "title": "Editing code",
        "teaches": "Auto guesses far ahead where the answer repeats the prompt, and holds back in the new docstring.",
    },
    "loses": {
        "title": "Too many guesses",
        "teaches": "Every guess costs time, and sixteen wrong ones are slower than none. Drag the draft length down.",
    },
    "function": {
        "title": "Writing code",
        "teaches": "Common code is so predictable that long guesses are right even with nothing to copy from.",
    },
    "notice": {
        "title": "Proofreading",
        "teaches": "No network drafts here: the guesses are copied from the prompt, and miss at each correction.",
    },
    "story": {
        "title": "Sampling",
        "teaches": "This text is drawn at random, yet it is the very one that plain decoding would have drawn.",
    },
    "problem": {
        "title": "A tree",
        "teaches": "Where the drafter is unsure it offers several branches, and one pass checks them all.",
    },
}
"""What the page says of each recording that it offers, in order. Links hold these names, so none may go."""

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
_NOTICE = """Rewrite this text with correct grammar:

The library are closed on Monday for repairs. Books can be return in the box by the main entrance, and no fines will \
be charge until we opens again."""
_HALL = "A hall has 8 rows of 15 seats, and 23 seats are empty. How many people are seated?"
_SWEPT = "How do vaccines work?"


@dataclass(frozen=True)
class Recipe:
    """One run. `ending` is how its answer ended when it was read and found right; another answer is not saved."""

    prompt: str
    settings: dict[str, Any] = field(default_factory=dict)
    ending: str = ""
    model: str = SMALL_MODEL


RUNS = {
    "problem": Recipe(_HALL, {"tree": True, "max_new_tokens": 200}, "97 people seated in the hall.", LARGEST_MODEL),
    "ordinary": Recipe("Why do we need sleep? Answer in a few sentences.", ending="impaired cognitive performance."),
    "great": Recipe(_EDIT, {"max_new_tokens": 200}, "the dictionary with the count of each word."),
    "loses": Recipe(
        "Write a strange poem about a lighthouse.", {"temperature": 1.2, "draft_length": 16, "max_new_tokens": 64}
    ),
    "function": Recipe(
        "Write a Python function that checks whether a string is a palindrome.",
        {"max_new_tokens": 200},
        'print(is_palindrome("hello"))  # False\n```',
    ),
    "notice": Recipe(_NOTICE, {"drafter": "lookup"}, "no fines will be charged until we open again."),
    "story": Recipe(
        "Write the first line of a story about a cat who finds a key.", {"temperature": 0.7}, "barely above a whisper."
    ),
    "plain": Recipe(_QUESTION, {"draft_length": 0}),
    "chain": Recipe(_QUESTION, {"draft_length": 4}),
    "tree": Recipe(_QUESTION, {"tree": True, "max_new_tokens": 64, "tunable": False}),
    "vote": Recipe("Why do bees visit flowers?", {"draft_length": 4, "max_new_tokens": 48}),
    "sampled": Recipe(
        _QUESTION, {"draft_length": 3, "temperature": 1.0, "rule": "rejection", "max_new_tokens": 64, "tunable": False}
    ),
    "gpt2": Recipe("The best way to learn a new language is", model="openai-community/gpt2"),
}

engine_for: Callable[[str], Engine] = lru_cache(maxsize=1)(load)


def save(name: str, result: Any) -> None:
    if isinstance(result, Trace):
        print(f"{name}: {result.summary.speedup:.2f}x, {len(result.token_ids)} tokens\n{result.text}\n", flush=True)
        result = result.to_dict()
    files.write_text(RECORDINGS / f"{name}.json", json.dumps(result, separators=(",", ":")) + "\n")


def list_example(name: str) -> None:
    """An example's words change with its recording, and the others' stay as they are."""
    listed = {each["name"]: each for each in json.loads((RECORDINGS / "examples.json").read_bytes())}
    listed[name] = {"name": name, **EXAMPLES[name]}
    save("examples", [listed[each] for each in EXAMPLES if each in listed])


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


def record_opening() -> Trace:
    """Plain decoding is most of the work, so the sums are tried without it, and only the best two are timed."""
    engine = engine_for(LARGEST_MODEL)
    answer = partial(engine.generate, seed=1, tree=False, max_new_tokens=_SUM_TOKENS)
    tries = [answer(prompt, baseline=False) for prompt in SUMS]
    usual = median(map(gain, tries))
    tries.sort(key=lambda trace: (not is_right(trace), len(faults(trace, usual)), distance(trace, usual)))
    for trace in tries:
        print(f"{gain(trace):.2f} tokens a pass, breaks {faults(trace, usual)}: {trace.prompt}")
    timed = [answer(trace.prompt) for trace in tries[:2] if trace.prompt != _HALL]  # the hall is another example
    opening = min(timed, key=lambda trace: (not is_right(trace), len(faults(trace, usual))))
    print(f"The opening breaks {faults(opening, usual) or 'no rule'}.")
    return engine.generate(opening.prompt, resume=opening, tunable=True, tree=False)


def record_run(recipe: Recipe) -> Trace:
    """Each example teaches one thing, so it is a chain unless it is about trees."""
    settings = {"seed": 1, "tunable": True, "tree": False, **recipe.settings}
    trace = engine_for(recipe.model).generate(recipe.prompt, **settings)
    if not trace.text.endswith(recipe.ending):
        raise SystemExit(f"This answer is new. Read it, and if it is right, change its recipe's ending:\n{trace.text}")
    return trace


def record_sweep() -> Any:
    engine = engine_for(SMALL_MODEL)
    run = engine.run(_SWEPT, {"seed": 1})
    return [*filter(None, sweep(partial(Run, engine.runner, run.prompt), run.settings))][-1]


def record_lossless() -> Any:
    return [*filter(None, lossless(engine_for(SMALL_MODEL).run(_QUESTION, {"seed": 1, "rule": "rejection"})))][-1]


RECORDERS: dict[str, Callable[[], Any]] = {
    "opening": record_opening,
    **{name: partial(record_run, recipe) for name, recipe in RUNS.items()},
    "sweep": record_sweep,
    "lossless": record_lossless,
    "byte-speed": lambda: speed(engine_for(BYTE_MODEL)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=RECORDERS, default=RECORDERS, help="remake only these recordings")
    wanted = parser.parse_args().only
    for name, record in RECORDERS.items():  # in this order, a model is seldom loaded twice
        if name not in wanted:
            continue
        save(name, record())
        if name in EXAMPLES:
            list_example(name)


if __name__ == "__main__":
    main()
