"""Fitting what a round costs at each draft length, from a few noisy timings of each.

The true curve rises in straight stretches, with a step wherever a pass needs one more tile of rows. So the fit is the
curve with the least absolute error and the least bending, known as trend filtering (Kim et al., 2009). Absolute errors
ignore a stalled round, and absolute bends allow a few sharp steps.

That curve runs through the median round. A run's time is a sum, though, and on a shared machine many long rounds are
somewhat slow, so medians would promise too much. So the first curve only finds the stalls, and a second is fitted
to the mean of the other rounds.
"""

from collections.abc import Sequence

import numpy as np

from specviz.backends.ops import Array
from specviz.inputs.settings import MAX_DRAFT_LENGTH

NUM_SIZES = MAX_DRAFT_LENGTH + 1
TIMINGS_PER_SIZE = 5
_STIFFNESS = 0.3 * TIMINGS_PER_SIZE
"""The price of a bend, in timings. Above 0.25 of a size's, one odd size is ignored, and below 0.5 a step is kept."""
_FLATNESS = 1e-3  # the price of a slope, which only settles a curve that a single size was timed for
_ITERATIONS = 100
_STALL = 1.5  # a timing that is this many times off the curve was interrupted, and is left out of the mean


def fit(sizes: Sequence[int], seconds: Sequence[float] | Array) -> Array:
    """The seconds for 0 to 16 drafts, which never fall. Timing i took `seconds[i]` for `sizes[i]` drafts."""
    unit, at = max(float(np.mean(seconds)), 1e-12), np.array(sizes)
    timings = np.divide(seconds, unit)
    curve = _trend(at, timings)
    usual = (timings <= curve[at] * _STALL) & (timings >= curve[at] / _STALL)
    totals, counts = np.bincount(at, timings * usual)[at], np.bincount(at, usual)[at]
    curve = _trend(at, np.divide(totals, counts, out=curve[at], where=counts > 0))  # each as the mean of its size
    # Any dip that is left is levelled, halfway between the highest cost before it and the lowest after it.
    rising = (np.maximum.accumulate(curve) + np.minimum.accumulate(curve[::-1])[::-1]) / 2
    return np.maximum(rising * unit, min(seconds))


def _trend(sizes: Array, timings: Array) -> Array:
    """[NUM_SIZES]: the curve with the least absolute error and the least bending."""
    curve_at = np.eye(NUM_SIZES)
    # Each row of `terms`, times the curve, should come near its target: a timing, no bend, or no slope.
    bends, slopes = np.diff(curve_at, 2, axis=0), np.diff(curve_at, axis=0)
    terms = np.concatenate([curve_at[sizes], _STIFFNESS * bends, _FLATNESS * slopes])  # [terms, NUM_SIZES]
    targets = np.concatenate([timings, np.zeros(len(bends) + len(slopes))])
    weights = np.ones(len(terms))
    for _ in range(_ITERATIONS):  # a squared error that is divided by its last size becomes an absolute error
        curve = np.linalg.solve((terms.T * weights) @ terms, (terms.T * weights) @ targets)
        weights = 1 / np.maximum(np.abs(terms @ curve - targets), 1e-4)
    return curve


def fit_round(sizes: Sequence[int], seconds: Array) -> tuple[list[float], list[float], list[float]]:
    """Fit a whole round, its drafting and its verifying, from [timings, 3] seconds. The whole holds both parts."""
    whole, drafting, verifying = (fit(sizes, column) for column in seconds.T)
    return np.maximum(whole, drafting + verifying).tolist(), drafting.tolist(), verifying.tolist()
