"""What a verifying pass of each size costs now, from the timings at load and the rounds since.

A small pass waits for memory, and a large one for arithmetic. On a shared machine the speed of memory moves by a third
from one moment to the next, and the size at which arithmetic takes over moves with it. A long text makes each further
token dearer, and a busy machine slows everything. A Kalman filter tells these apart: it knows how the sizes tend to
move together, so one round's time corrects them all.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from specviz.backends.ops import Array

CHEAPEST_TOKEN = 0.01
"""Of a pass. Noise may say that a further token is free, and `auto` would then draft on any hope."""
_NOISE = 0.06  # the standard deviation of one round's time, as a share of it
_STALL = 2  # standard deviations; a round that is further off was probably interrupted, and counts as no further
_CARRIED = 0.7  # of what a run has found, into the next; not all, since its text may be much longer or shorter
_KNEE = 4  # a pass takes about (memory's seconds ** 4 + arithmetic's seconds ** 4) ** (1 / 4), as measured on CPUs


def rising(costs: Array) -> Array:
    """The costs of passes over 1, 2, ... tokens, raised where needed so that each token adds CHEAPEST_TOKEN."""
    floor = CHEAPEST_TOKEN * costs[0] * np.arange(len(costs))
    return np.maximum.accumulate(costs - floor) + floor


class PassCurve:
    """The filter's state is the logarithm of the seconds for 0, 1, ... drafts, so a change of 0.1 is about 10%."""

    def __init__(self, at_load: Sequence[float], before: PassCurve | None = None) -> None:
        """Start from the seconds at load, moved towards what the run `before` has found, if there was one."""
        costs, sizes = np.divide(at_load, at_load[0]), np.arange(len(at_load))
        self._logs = np.log(at_load)
        if before:
            self._logs += _CARRIED * (before._logs - self._logs)
        # Each row is one way that the curve can move, by one standard deviation.
        everything, memory = np.full(len(costs), 0.15), 0.15 * costs**-_KNEE
        beyond = (sizes - sizes[:, None]).clip(min=0) / costs  # row n: a dearer token, from n drafts on
        moves = np.vstack([everything, memory, 0.015 * beyond[0], 0.002 * beyond, 0.003 * (beyond > 0)])
        self._covariance = np.einsum("mi,mj->ij", moves, moves)
        self._drift = self._covariance / 100  # every round adds so much doubt

    def add(self, num_drafts: int, seconds: float) -> None:
        together = self._covariance[num_drafts]
        variance = float(together[num_drafts]) + _NOISE**2
        limit, error = _STALL * math.sqrt(variance), math.log(max(seconds, 1e-9)) - float(self._logs[num_drafts])
        gain, believed = together / variance, min(max(error, -limit), limit)
        self._logs += gain * believed
        self._covariance += self._drift - gain[:, None] * together
        if believed != error:  # if the next round is as far off, then everything has changed speed
            self._covariance += (error - believed) ** 2 / 4

    def seconds(self) -> list[float]:
        """The time of the pass that verifies 0, 1, ... drafts."""
        return list(rising(np.exp(self._logs)).tolist())
