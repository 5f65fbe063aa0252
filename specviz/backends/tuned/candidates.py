"""A head's likeliest tokens and their chances, as one compiled call. In NumPy it would take a dozen slow ones."""

import numpy as np

from specviz.backends.ops import Array
from specviz.backends.tuned.compiling import compiled


@compiled()
def candidates(
    top: Array, token_of: Array, slope: float, shift: float, lowest: float, highest: float
) -> tuple[Array, Array]:
    """`Calibration.candidates`, for probabilities clipped to between `lowest` and `highest`."""
    _, num_rows, count = top.shape
    token_ids, chances = np.empty((num_rows, count), np.int64), np.empty((num_rows, count))
    for row in range(num_rows):
        total = 0.0
        for place in range(count):
            prob = min(max(np.float64(top[1, row, place]), lowest), highest)
            odds = (prob / (1 - prob)) ** slope
            token_ids[row, place] = token_of[int(top[0, row, place])]
            chances[row, place] = odds / (odds + np.exp(-shift))
            total += chances[row, place]
        for place in range(count):
            chances[row, place] /= max(total, 1)
    return token_ids, chances
