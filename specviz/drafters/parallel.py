"""Independent heads on one hidden state make all of a round's drafts at once (Gloeckle et al., 2024; Medusa)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from specviz.backends.base import LAST, Branch
from specviz.backends.ops import Rows
from specviz.drafters.base import NUM_CANDIDATES, Guess
from specviz.drafters.trained import TrainedFactory
from specviz.heads.terms import GUESS_TEMPERATURE, HIDDEN
from specviz.inputs.settings import Settings

if TYPE_CHECKING:
    from specviz.heads.layers import Layer, LayerShape, Sublayers
    from specviz.heads.residual import Residual, ResidualHeads

_HOPELESS = 1e-4


class Parallel(TrainedFactory):
    name = "parallel"
    label = "parallel heads"
    explanation = "Independent heads each guess one fixed distance ahead, all at once, without seeing each other."
    rank = 20
    typical_cost = 0.02
    at_once = True
    stored_as = ("residual", "layers")

    def load_weights(self, head: ResidualHeads | Layer) -> None:
        from specviz.heads.layers import Layer, Sublayers, rotary_tables
        from specviz.heads.residual import Residual

        model, ops = self.model, self.model.ops
        self.new_text: Callable[[int], _ResidualText | _LayerText | _TunedLayerText]
        if isinstance(head, Layer):
            self.layer_ids, self.vocabulary = (model.middle_layer,), np.arange(len(model.lm_head))
            if model.backend == "tuned":
                from specviz.backends.tuned import layer_heads
                from specviz.heads.layers_tuned import packed

                self.new_text = partial(_TunedLayerText, layer_heads, packed(head, model), head.shape)
                return
            network = Sublayers(head, ops, *rotary_tables(head.shape, model.context, model.device))
            self.new_text = partial(_LayerText, self, network, head.shape)
        else:
            self.layer_ids, self.new_text = (LAST,), partial(_ResidualText, self, Residual(head, ops))
            self.vocabulary = head.vocabulary.numpy()
        self._lm_head = ops.matrix(model.lm_head[self.vocabulary])

    def likeliest(self, hidden_states: Rows) -> Rows:
        ops = self.model.ops
        return ops.top(ops.softmax(ops.linear(hidden_states, self._lm_head)), min(NUM_CANDIDATES, len(self.vocabulary)))

    def drafter(self, settings: Settings, first_token: int, max_length: int) -> ParallelDrafter:
        return ParallelDrafter(self, max_length)


class _ResidualText:
    """Medusa's heads read the newest hidden state alone."""

    def __init__(self, heads: Parallel, network: Residual, num_slots: int) -> None:
        self._heads, self._network, self._replay = heads, network, heads.model.ops.replay()

    def observe(self, hidden_states: Rows, start: int) -> None:
        self._newest = hidden_states[-1:, 0]

    def likeliest(self, length: int) -> Rows:
        return self._replay(self._guess, self._newest)[0]

    def _guess(self, hidden_state: Rows) -> tuple[Rows]:
        return (self._heads.likeliest(self._network(hidden_state)[:, 0]),)


class _LayerText:
    """Every token gets keys and values in every head, but only the newest goes through the rest of the layer."""

    def __init__(self, heads: Parallel, network: Sublayers, shape: LayerShape, num_slots: int) -> None:
        self._heads, self._network, self._ops, self._num_slots = heads, network, heads.model.ops, num_slots
        self._keys, self._values = self._ops.zeros(
            2, shape.count or 1, shape.attention_heads, num_slots, shape.head_size
        )
        self._bias, self._replay = self._ops.zeros(len(self._keys) * shape.attention_heads, 2), self._ops.replay()
        self._bias[:, 1] = HIDDEN

    def observe(self, hidden_states: Rows, start: int) -> None:
        positions = np.arange(start, start + len(hidden_states))
        self._newest = self._replay(self._compute_kv, self._ops.padded(hidden_states), self._ops.padded(positions))

    def likeliest(self, length: int) -> Rows:
        unfilled = np.arange(self._ops.span(length, self._num_slots))[None] >= length
        return self._replay(self._guess, *self._newest, unfilled.astype(int))[0]

    def _compute_kv(self, hidden_states: Rows, positions: Rows) -> tuple[Rows, Rows]:
        x = hidden_states[None, :, 0]
        queries, self._keys[:, :, positions], self._values[:, :, positions] = self._network.project(x, positions)
        return x[:, -1:], queries[:, :, -1].reshape(1, -1)

    def _guess(self, x: Rows, query: Rows, unfilled: Rows) -> tuple[Rows]:
        keys, values = (each.reshape(-1, *each.shape[2:]) for each in (self._keys, self._values))
        attended = self._ops.attend(query, keys, values, self._bias, unfilled).reshape(len(self._keys), 1, -1)
        return (self._heads.likeliest(self._ops.rms_norm(self._network.finish(x, attended))[:, 0] / GUESS_TEMPERATURE),)


class _TunedLayerText:
    """The same on the tuned CPU backend, where filling the KV caches and guessing are one compiled call each."""

    def __init__(self, kernels: Any, weights: Any, shape: LayerShape, num_slots: int) -> None:
        self._kernels, self._weights, self._count = kernels, weights, min(NUM_CANDIDATES, weights.vocabulary_size)
        self._kv_cache = np.empty((shape.count or 1, 2 * shape.attention_heads, num_slots, shape.head_size), np.float32)

    def observe(self, hidden_states: Rows, start: int) -> None:
        x = np.ascontiguousarray(hidden_states[:, 0])
        self._kernels.compute_kv(self._weights, self._kv_cache, x, start)
        self._newest = x[-1]

    def likeliest(self, length: int) -> Rows:
        return self._kernels.guess(self._weights, self._kv_cache, self._newest, length, self._count)


class ParallelDrafter:
    def __init__(self, heads: Parallel, max_length: int) -> None:
        self.layer_ids, self._heads, self._length = heads.layer_ids, heads, 0
        num_slots = heads.model.ops.room_for(max_length)
        self._text = heads.model.ops.borrow(self, (heads, num_slots), lambda: heads.new_text(num_slots))
        self._guesses: list[Guess] = []

    def observe(self, hidden_states: Rows, tokens: Sequence[int]) -> None:
        self._text.observe(hidden_states, self._length)
        self._length, self._guesses = self._length + len(hidden_states), []

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        """Only a branch's length matters, since a parallel head does not see the tokens drafted before its own."""
        if not self._guesses:
            top = self._heads.model.ops.fetch(self._text.likeliest(self._length))
            token_ids, chances = self._heads.candidates(top, self._heads.vocabulary)
            # A fixed length may ask for more drafts than there are heads. The last one then repeats itself.
            pairs = [*zip(token_ids, chances, strict=True), (token_ids[-1], chances[-1] * _HOPELESS)]
            self._guesses = [Guess(*pair) for pair in pairs]
        return [self._guesses[min(len(branch), len(self._guesses) - 1)] for branch in branches]
