"""Suffix matches: where the text has been here before, which is the signal that both copying drafters go by.

A position's *match length* is how long an ending the text up to there shares with the whole text, up to MAX_MATCH.
In `a b c a b`, position 1 has length 2, since `a b` ends there too. So its follower, `c`, is worth a guess.

Drafting and training both use this module. Two places cannot call it, and a test holds them to it: the compiled step in
`backends/tuned/chained_head.py`, and `decoding/graph/matching.py`, where every op is a kernel launch.
"""

from collections.abc import Sequence

import numpy as np

from specviz.backends.base import Branch
from specviz.backends.ops import Array, Rows
from specviz.heads.terms import MAX_MATCH


def extend_matches(lengths: Rows, tokens: Rows, token: Rows) -> Rows:
    """The match lengths of [..., positions] `tokens` once the text has gone on with `token`, in NumPy or in torch.

    A position that holds that token has a match one longer than the position before it had. Any other has none.
    """
    before = lengths * 0
    before[..., 1:] = lengths[..., :-1]
    return (before + (before < MAX_MATCH)) * (tokens == token)


class SuffixMatches:
    """The match lengths of one growing text, and of the drafts that may follow it."""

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
            lengths = extend_matches(lengths, self.tokens[:-1], token)
        self._lengths = {(): lengths}

    def lengths(self, branch: Branch) -> Array:
        """[positions that have a follower], for the text continued by `branch`."""
        if branch not in self._lengths:
            self._lengths[branch] = extend_matches(self.lengths(branch[:-1]), self.tokens[:-1], branch[-1])
        return self._lengths[branch]
