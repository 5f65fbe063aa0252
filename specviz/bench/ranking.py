"""Which draft length is fastest, and which others cannot be told apart from it."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

Key = TypeVar("Key")
Times = Sequence[tuple[float, float]]
"""(plain seconds, speculative seconds) for each sample: a prompt, or a repeat."""

# How many standard errors make a lead clear, by the number of samples: Student's t at 95%. Ten or more need about two.
_CLEAR_LEAD = {2: 12.7, 3: 4.3, 4: 3.2, 5: 2.8, 6: 2.6, 7: 2.4, 8: 2.4, 9: 2.3}


def speedup(times: Times) -> float:
    return sum(plain for plain, _ in times) / sum(seconds for _, seconds in times)


def standard_error(times: Times, less: Times | None = None) -> float | None:
    """The jackknife error of the speedup, or of its lead over `less` on the same samples. One sample has none."""
    if len(times) < 2:
        return None
    estimates = _leave_one_out(times) - (0 if less is None else _leave_one_out(less))
    return float(np.sqrt((len(times) - 1) * estimates.var()))


def _leave_one_out(times: Times) -> np.ndarray:
    plain, seconds = np.array(times).T  # each [samples]
    return (plain.sum() - plain) / (seconds.sum() - seconds)


def best_and_ties(samples: Mapping[Key, Times]) -> tuple[Key, list[Key]]:
    """The fastest, and the others over which it has no clear lead. One sample shows no lead at all."""
    best = max(samples, key=lambda key: speedup(samples[key]))

    def ties(times: Times) -> bool:
        shared = min(len(times), len(samples[best]))
        error = standard_error(samples[best][:shared], times[:shared])
        return error is None or speedup(samples[best]) - speedup(times) <= _CLEAR_LEAD.get(shared, 2) * error

    return best, [key for key, times in samples.items() if key != best and ties(times)]
