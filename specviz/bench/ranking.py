"""Which draft length is fastest, and which others cannot be told apart from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

Key = TypeVar("Key")
Times = Sequence[tuple[float, float]]
"""(plain seconds, speculative seconds) for each sample: a prompt, or a repeat."""


def speedup(times: Times) -> float:
    return sum(plain for plain, _ in times) / sum(seconds for _, seconds in times)


def standard_error(times: Times, less: Times | None = None) -> float | None:
    """Of the speedup, or of its lead over another on the same samples, by leaving out one sample at a time."""
    if len(times) < 2:
        return None
    estimates = _leave_one_out(times) - (0 if less is None else _leave_one_out(less))
    return float(np.sqrt((len(times) - 1) * estimates.var()))


def _leave_one_out(times: Times) -> np.ndarray:
    plain, seconds = np.array(times).T
    return (plain.sum() - plain) / (seconds.sum() - seconds)


def best_and_ties(samples: Mapping[Key, Times]) -> tuple[Key, list[Key]]:
    """The fastest, and the others that are within two standard errors of it."""
    best = max(samples, key=lambda key: speedup(samples[key]))

    def ties(times: Times) -> bool:
        shared = min(len(times), len(samples[best]))
        error = standard_error(samples[best][:shared], times[:shared])
        return error is not None and speedup(samples[best]) - speedup(times) <= 2 * error

    return best, [key for key, times in samples.items() if key != best and ties(times)]
