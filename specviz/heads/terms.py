"""What trained heads and the drafters that run them agree on. Stored heads depend on these values. Imports no torch."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from specviz.backends.ops import Array

GUESS_TEMPERATURE = 0.6
"""A guess reads like the model's own distribution at this temperature."""
MAX_MATCH = 8
"""The longest repeat of the text's ending that is told apart from a shorter one."""
UNSEEN = MAX_MATCH + 1
"""In place of a match length: a position that this row may not see."""
HIDDEN = -1e4
"""The score of such a position."""
_ROTARY_BASE = 2000.0


@dataclass(frozen=True)
class Calibration:
    """Bends a head's odds to match how often it is right: odds**slope * e**shift."""

    LIMITS: ClassVar = 1e-9, 1 - 1e-4
    """Probabilities are clipped to this range, so that their odds are finite."""
    slope: float = 1.0
    shift: float = 0.0

    def apply(self, probs: Array) -> Array:
        clipped = np.minimum(np.maximum(probs, self.LIMITS[0], dtype=np.float64), self.LIMITS[1])
        odds = (clipped / (1 - clipped)) ** self.slope * np.exp(self.shift)
        chances = odds / (1 + odds)
        return chances / np.maximum(chances.sum(-1, keepdims=True), 1)


def rotary_frequencies(head_size: int) -> Array:
    """A chained head's rotary frequencies, [head_size / 2]. Half are 0, so that they match content at any distance."""
    steps = np.arange(head_size // 2, dtype=np.float32)
    return np.where(steps < head_size // 4, _ROTARY_BASE ** (-steps / (head_size // 4)), 0).astype(np.float32)
