"""What trained heads and the drafters that run them agree on. Stored heads depend on these values. Imports no torch."""

import math
from dataclasses import dataclass

import numpy as np

from specviz.backends.ops import Array, Rows, unpack_top

GUESS_TEMPERATURE = 0.6
"""A guess reads like the model's own distribution at this temperature."""
MAX_MATCH = 8
"""The longest repeat of the text's ending that is told apart from a shorter one."""
UNSEEN = MAX_MATCH + 1
"""In place of a match length: a position that this row may not see."""
HIDDEN = -1e4
"""The score of such a position."""
_ROTARY_BASE = 2000.0
FINITE_ODDS = 1e-9, 1 - 1e-4
"""Probabilities are clipped to this range."""


@dataclass(frozen=True)
class Calibration:
    """Bends a head's odds to match how often it is right: odds**slope * e**shift."""

    slope: float = 1.0
    shift: float = 0.0

    def bend(self, probs: Rows) -> Rows:
        """Each probability's true chance, in NumPy or in torch."""
        clipped = probs.clip(*FINITE_ODDS)
        odds = (clipped / (1 - clipped)) ** self.slope
        return odds / (odds + math.exp(-self.shift))

    def apply(self, probs: Array) -> Array:
        """The chances of [..., candidates] that exclude each other, and so add up to 1 at most."""
        chances = self.bend(probs.astype(np.float64))
        return chances / np.maximum(chances.sum(-1, keepdims=True), 1)

    def candidates(self, top: Array, token_of: Array) -> tuple[Array, Array]:
        """The token ids and chances of what `Ops.top` gave, [rows, candidates] each. `token_of` is by column."""
        columns, probs = unpack_top(top)
        return token_of[columns], self.apply(probs)


def rotary_frequencies(head_size: int) -> Array:
    """A chained head's rotary frequencies, [head_size / 2]. Half are 0, so that they match content at any distance."""
    steps = np.arange(head_size // 2, dtype=np.float32)
    return np.where(steps < head_size // 4, _ROTARY_BASE ** (-steps / (head_size // 4)), 0).astype(np.float32)
