"""Where the text has been here before: the signal that both copying drafters go by."""

from collections.abc import Sequence

import numpy as np

from specviz.backends.base import Branch
from specviz.backends.ops import Array
from specviz.heads.terms import MAX_MATCH


class SuffixMatches:
    """For each earlier position, how long an ending it shares with the present text, up to MAX_MATCH.

    In `a b c a b`, position 1 scores 2, since `a b` ends there too. So its follower, `c`, is worth a guess.
    """

    def __init__(self, first_token: int) -> None:
        self.tokens = np.array([first_token])
        self._lengths: dict[Branch, Array] = {(): np.zeros(0, np.int64)}

    @property
    def followers(self) -> Array:
        return self.tokens[1:]

    def extend(self, tokens: Sequence[int]) -> None:
        self.tokens = np.concatenate([self.tokens, np.array(tokens, np.int64)])
        lengths, known = np.zeros(len(self.tokens) - 1, np.int64), self._lengths[()]
        lengths[: len(known)] = known
        for token in tokens[-MAX_MATCH:]:  # after that many, nothing older counts
            lengths = self._after(lengths, token)
        self._lengths = {(): lengths}

    def lengths(self, branch: Branch) -> Array:
        """[positions that have a follower], for the text continued by `branch`."""
        if branch not in self._lengths:
            self._lengths[branch] = self._after(self.lengths(branch[:-1]), branch[-1])
        return self._lengths[branch]

    def _after(self, lengths: Array, token: int) -> Array:
        longer = np.ones_like(lengths)
        longer[1:] += lengths[:-1]
        return np.minimum(longer, MAX_MATCH) * (self.tokens[:-1] == token)
