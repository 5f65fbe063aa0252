"""Self-speculation: the model's own chained head drafts, from the hidden states that the last pass left."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from specviz.backends.base import Branch
from specviz.backends.ops import Array, Ops, Rows
from specviz.drafters.base import NUM_CANDIDATES, Guess
from specviz.drafters.trained import TrainedFactory
from specviz.heads.matching import SuffixMatches
from specviz.heads.terms import UNSEEN
from specviz.inputs.settings import Settings

if TYPE_CHECKING:
    from specviz.heads.chained import Head
    from specviz.heads.chained_torch import TorchHead


class Heads(TrainedFactory):
    name = "heads"
    label = "the model’s heads"
    explanation = (
        "A small extra layer on the model guesses each next token from the one before, and can copy from the text."
    )
    rank = 10
    typical_cost = 0.06
    stored_as = ("chained",)

    def load_weights(self, head: Head) -> None:
        model = self.model
        self.layer_ids, self.vocabulary = head.layer_ids(model.middle_layer), head.vocabulary.numpy()
        self.num_candidates = min(NUM_CANDIDATES, len(self.vocabulary))
        self.column_of = np.full(len(model.embedding), -1)
        """By token: its place in the head's vocabulary, or -1."""
        self.column_of[self.vocabulary] = np.arange(len(self.vocabulary))
        if model.backend == "tuned":
            from specviz.backends.tuned import chained_head
            from specviz.heads.chained_tuned import packed

            self.kernels, self.weights = chained_head, packed(head, model)
            self.embed = model.ops.lookup(model.embedding)
        else:
            from specviz.heads.chained_torch import TorchHead

            self.network = TorchHead(head, model)

    def drafter(self, settings: Settings, first_token: int, max_length: int) -> HeadsDrafter:
        return (_OnTuned if self.model.backend == "tuned" else _OnTorch)(self, first_token, max_length)

    def guesses(self, top: Array, token_of: Array, copied: Rows, followers: Array) -> list[Guess]:
        """Make a guess from each row of what `Ops.top` gave. `copied` is [rows, slots], and `followers` [slots]."""
        (token_ids, chances), probs = self.candidates(top, token_of), top[1]

        def source_of(row: int, token: int) -> int | None:
            """A token counts as copied if most of its probability came from the pointer."""
            shares = self.model.ops.fetch(copied[row])[: len(followers)] * (followers == token)
            return int(shares.argmax()) + 1 if 2 * shares.sum() > probs[row, token_ids[row] == token].sum() else None

        # Where fewer tokens than that have any probability, the rest are columns that stand for nothing.
        counts = [max(len(own) - own.count(0), 1) for own in probs.tolist()]
        return [Guess(token_ids[row, :n], chances[row, :n], partial(source_of, row)) for row, n in enumerate(counts)]


class HeadsDrafter(ABC):
    """A *column* stands for a token that can be guessed: the head's vocabulary, then one for each slot of the text.

    Slot i holds hidden state i and token i + 1. A token outside the vocabulary has the column of its first slot.
    """

    def __init__(self, heads: Heads, first_token: int, max_length: int) -> None:
        self.layer_ids, self._heads, self._ops = heads.layer_ids, heads, heads.model.ops
        num_slots = self._ops.room_for(max_length)
        self._text, self._length = np.full(num_slots + 1, first_token), 0
        """The tokens, and how many slots are filled."""
        self._token_of = np.concatenate([heads.vocabulary, np.zeros(num_slots, int)])
        self._column_of, self._columns = heads.column_of.copy(), np.zeros(num_slots, int)
        self._carried: dict[Branch, Rows] = {}
        """What the step after each branch left for its children."""

    def observe(self, hidden_states: Rows, tokens: Sequence[int]) -> None:
        for slot, token in enumerate(tokens, self._length):
            if self._column_of[token] < 0:
                self._column_of[token] = len(self._heads.vocabulary) + slot
                self._token_of[self._column_of[token]] = token
            self._text[slot + 1], self._columns[slot] = token, self._column_of[token]
        self._first_input = self._compute_kv(hidden_states, np.array(tokens))
        self._length, self._carried = self._length + len(tokens), {}

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        x = self._ops.join([self._carried[branch[:-1]] for branch in branches], 0) if branches[0] else self._first_input
        carried, best, copied = self._step(x, branches)
        self._carried.update({branch: carried[row : row + 1] for row, branch in enumerate(branches)})
        return [*self._heads.guesses(self._ops.fetch(best), self._token_of, copied, self._text[1 : self._length + 1])]

    @abstractmethod
    def _compute_kv(self, hidden_states: Rows, tokens: Array) -> Rows:
        """Fill the next slots. Return the input for the first draft after them."""

    @abstractmethod
    def _step(self, x: Rows, branches: Sequence[Branch]) -> tuple[Rows, Rows, Rows]:
        """Return what to carry over, `Ops.top` of the columns, and the probability from copying each slot."""


class _OnTuned(HeadsDrafter):
    """The head on the tuned CPU backend, where filling its KV cache and drafting are one compiled call each."""

    def __init__(self, heads: Heads, first_token: int, max_length: int) -> None:
        super().__init__(heads, first_token, max_length)
        weights = heads.weights
        self._kv_cache = self._ops.zeros(2 * len(weights.match_bias) + 1, max_length, 2 * weights.cos.shape[1])

    def _compute_kv(self, hidden_states: Rows, tokens: Array) -> Rows:
        heads, hidden_states = self._heads, np.ascontiguousarray(hidden_states)
        return heads.kernels.compute_kv(heads.weights, self._kv_cache, hidden_states, heads.embed(tokens), self._length)

    def _step(self, x: Rows, branches: Sequence[Branch]) -> tuple[Rows, Rows, Rows]:
        heads, tokens = self._heads, np.array(branches, np.int64)
        embeddings = heads.embed(tokens[:, -1]) if branches[0] else x
        text, count = self._text[: self._length + 1], heads.num_candidates
        return heads.kernels.step(heads.weights, self._kv_cache, x, embeddings, tokens, text, self._columns, count)


class _Device:
    """One text's KV cache, and the work on it. On a GPU, each method is replayed as one CUDA graph."""

    def __init__(self, network: TorchHead, ops: Ops, num_slots: int) -> None:
        self._network, self._ops = network, ops
        self.kv_cache, self.replay = network.new_kv_cache(num_slots), ops.replay()

    def compute_kv(self, hidden_states: Rows, pairs: Rows) -> tuple[Rows]:
        tokens, positions = pairs
        return (self._network.compute_kv(self.kv_cache, hidden_states, tokens, positions)[-1:],)

    def step(self, x: Rows, pairs: Rows, matches: Rows, columns: Rows, count: int, first: bool) -> tuple[Rows, ...]:
        network, (tokens, positions) = self._network, pairs
        x = x if first else network.next_input(x, tokens)
        kv_cache, rotation = self.kv_cache[:, : len(columns)], network.rotations(positions[:1])[0]
        carried, probs, copied = network.step(kv_cache, x, rotation, matches, columns)
        return carried, self._ops.top(probs, count), copied


class _OnTorch(HeadsDrafter):
    def __init__(self, heads: Heads, first_token: int, max_length: int) -> None:
        super().__init__(heads, first_token, max_length)
        ops, num_slots = self._ops, len(self._columns)
        self._matches = SuffixMatches(first_token)
        self._device = ops.borrow(self, (heads, num_slots), lambda: _Device(heads.network, ops, num_slots))
        self._device.kv_cache.zero_()  # a mask hides any number that another text left, but not a NaN

    def _compute_kv(self, hidden_states: Rows, tokens: Array) -> Rows:
        self._matches.extend(tokens.tolist())
        ops, positions = self._ops, self._length + np.arange(len(tokens))
        pairs = np.array([ops.padded(tokens), ops.padded(positions)])
        return self._device.replay(self._device.compute_kv, ops.padded(hidden_states), pairs)[0]

    def _step(self, x: Rows, branches: Sequence[Branch]) -> tuple[Rows, Rows, Rows]:
        depth, span = len(branches[0]), self._ops.span(self._length, len(self._columns))
        pairs = np.array([[branch[-1] if depth else 0, self._length - 1 + depth] for branch in branches]).T
        matches = np.full((len(x), span), UNSEEN)
        matches[:, : self._length] = [self._matches.lengths(branch) for branch in branches]
        carried, best, copied = self._device.replay(
            self._device.step, x, pairs, matches, self._columns[:span], self._heads.num_candidates, not depth
        )
        return carried, best, copied
