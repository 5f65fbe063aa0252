"""Self-speculation: the model's own chained head drafts, from the states that the last pass left."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from specviz.backends.base import Branch
from specviz.backends.ops import Array, Rows, unpack_top
from specviz.drafters.base import NUM_CANDIDATES, Guess
from specviz.drafters.matching import SuffixMatches
from specviz.drafters.trained import TrainedFactory
from specviz.heads.terms import UNSEEN
from specviz.inputs.settings import MAX_DRAFT_LENGTH, Settings

if TYPE_CHECKING:
    from specviz.heads.chained import Head


class Heads(TrainedFactory):
    name = "heads"
    label = "the model’s heads"
    explanation = (
        "A small extra layer on the model guesses each next token from the one before, and can copy from the text."
    )
    rank = 10
    typical_cost = 0.06
    stored_as = ("chained",)

    def lay_out(self, head: Head) -> None:
        from specviz.heads.chained import Chained

        model = self.model
        ops = model.ops.quantized() if head.shape.size else model.ops  # heads of format 1 draft as they always did
        self.layer_ids, self.network = (
            head.layer_ids(model.middle_layer),
            Chained(head, ops, model.context + MAX_DRAFT_LENGTH),
        )
        self.embed = ops.lookup(model.embedding)
        self.lm_head = ops.matrix(head.lm_head(model.lm_head, head.vocabulary))
        self.vocabulary = head.vocabulary.numpy()
        self.column_of = np.full(len(model.embedding), -1)
        self.column_of[self.vocabulary] = np.arange(len(self.vocabulary))

    def drafter(self, settings: Settings, first_token: int, max_length: int) -> HeadsDrafter:
        return HeadsDrafter(self, first_token, max_length)


class _Memory:
    """The device's side of one text. Each method is one replay."""

    def __init__(self, heads: Heads, room: int) -> None:
        self._heads, self._entries, self.replay = heads, heads.network.new_kv_cache(room), heads.model.ops.replay()

    def compute_kv(self, hidden_states: Rows, pairs: Rows) -> tuple[Rows]:
        """Add real pairs, each a next token and a position. Return the input for the first draft after them."""
        tokens, positions = pairs
        x = self._heads.network.from_target(hidden_states, self._heads.embed(tokens))
        self._entries[:, positions] = self._heads.network.compute_kv(x, positions)
        return (x[-1:],)

    def step(self, x: Rows, pairs: Rows, matches: Rows, columns: Rows, first: bool) -> tuple[Rows, Rows, Rows]:
        """Return the outputs, the likeliest columns, and the probability that comes from copying each position.

        `x` is what `compute_kv` returned for a `first` draft, and the parents' outputs for any other.
        """
        heads, ops, (tokens, positions) = self._heads, self._heads.network.ops, pairs
        x = x if first else heads.network.from_guess(x, heads.embed(tokens))
        x, hidden_states, (copied,) = heads.network.step(x, positions, [(self._entries, matches)])
        # A column that stands for no token stays below 0, and so is never a candidate.
        weights = ops.join([ops.softmax(ops.linear(hidden_states, heads.lm_head)), copied * 0 - 1e-30])
        ops.add_at(weights, columns, copied)
        total = 1 + copied.sum(1)[:, None]
        best = ops.top(weights, min(NUM_CANDIDATES, len(heads.vocabulary)))
        best[1] /= total
        return x, best, copied / total


class HeadsDrafter:
    """A *column* stands for a token that can be guessed: the head's vocabulary, then one for each position.

    A token that is outside the vocabulary has the column of the first position that it follows.
    """

    def __init__(self, heads: Heads, first_token: int, max_length: int) -> None:
        self.layer_ids, self._heads, self._ops = heads.layer_ids, heads, heads.model.ops
        room = self._ops.room_for(max_length)
        self._kv_cache = self._ops.borrow(self, (heads, room), lambda: _Memory(heads, room))
        self._matches = SuffixMatches(first_token)
        self._token_of, self._column_of = (
            np.concatenate([heads.vocabulary, np.zeros(room, int)]),
            heads.column_of.copy(),
        )
        self._columns, self._length = np.zeros(room, int), 0
        self._inputs: dict[Branch, Rows] = {}
        """What the children of each branch start from. The empty branch's own input is kept apart."""

    def observe(self, hidden_states: Rows, tokens: Sequence[int]) -> None:
        positions = range(self._length, self._length + len(tokens))
        for position, token in zip(positions, tokens, strict=True):
            if self._column_of[token] < 0:
                self._column_of[token] = column = len(self._heads.vocabulary) + position
                self._token_of[column] = token
            self._columns[position] = self._column_of[token]
        pairs = np.array([self._ops.padded(np.array(tokens)), self._ops.padded(np.array(positions))])
        (self._first_input,) = self._kv_cache.replay(self._kv_cache.compute_kv, self._ops.padded(hidden_states), pairs)
        self._matches.extend(tokens)
        self._length, self._inputs = positions.stop, {}

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        ops, depth, span = self._ops, len(branches[0]), self._ops.span(self._length, len(self._columns))
        x = ops.join([self._inputs[branch[:-1]] for branch in branches], 0) if depth else self._first_input
        pairs = np.array([[branch[-1] if depth else 0 for branch in branches], [self._length - 1 + depth] * len(x)])
        matches = np.full((len(x), span), UNSEEN)
        matches[:, : self._length] = [self._matches.lengths(branch) for branch in branches]
        outputs, best, copied = self._kv_cache.replay(
            self._kv_cache.step, x, pairs, matches, self._columns[:span], not depth
        )
        self._inputs.update({branch: outputs[row : row + 1] for row, branch in enumerate(branches)})

        columns, probs = unpack_top(ops.fetch(best))
        token_ids, chances = self._token_of[columns], self._heads.calibration.apply(probs)
        return [
            Guess(token_ids[row], chances[row], partial(self._source, token_ids[row], probs[row], copied, row))
            for row in range(len(branches))
        ]

    def _source(self, token_ids: Array, probs: Array, copied: Rows, row: int, token: int) -> int | None:
        """A token counts as copied if most of its probability came from the pointer."""
        weights = self._ops.fetch(copied[row])
        shares = weights * (self._columns[: len(weights)] == self._column_of[token])
        return int(shares.argmax()) + 1 if 2 * shares.sum() > probs[token_ids == token].sum() else None
