"""Published EAGLE-3 heads draft a token at a time, each from the one before, and attend to their own drafts."""

from collections.abc import Sequence

import numpy as np

from specviz.backends.base import Branch
from specviz.backends.ops import Array, Rows
from specviz.drafters.base import Drafter, Guess
from specviz.drafters.published import PublishedFactory, guesses, likeliest
from specviz.inputs.settings import MAX_DRAFT_LENGTH, Settings

_MAX_PENDING = 4 * MAX_DRAFT_LENGTH  # the most branches that one round asks about


class Eagle3(PublishedFactory):
    name = "eagle3"
    label = "EAGLE-3 heads"
    explanation = "One extra layer reads a few of the model’s layers, and guesses each next token from the one before."
    rank = 33
    typical_cost = 0.08

    def drafter(self, settings: Settings, first_token: int, max_length: int) -> Drafter:
        return Eagle3Drafter(self, max_length)


class _Device:
    """One text's KV cache, and the work on it. On a GPU, each method is replayed as one CUDA graph."""

    def __init__(self, factory: Eagle3, num_slots: int) -> None:
        self._head, self._ops = factory.head, factory.model.ops
        self.kv_cache, self.replay = factory.head.layout.new_kv_cache(self._ops, num_slots), self._ops.replay()

    def compute_kv(self, hidden_states: Rows, pairs: Rows, span: int) -> tuple[Rows]:
        tokens, positions = pairs
        return (self._head.compute_kv(self.kv_cache, hidden_states, tokens, positions, span)[-1:],)

    def step(self, hidden_states: Rows, places: Rows, distances: Rows) -> tuple[Rows, Rows]:
        hidden_states, logits = self._head.step(self.kv_cache, hidden_states, places, distances)
        return hidden_states, likeliest(self._ops, logits)


class Eagle3Drafter:
    """Slot i holds the pair of hidden state i and token i + 1. Drafts borrow the slots after the text's."""

    def __init__(self, factory: Eagle3, max_length: int) -> None:
        self.layer_ids, self._vocabulary, self._ops = factory.head.layer_ids, factory.head.vocabulary, factory.model.ops
        self._num_slots = num_slots = self._ops.room_for(max_length + _MAX_PENDING)
        self._device = self._ops.borrow(self, (factory.head, num_slots), lambda: _Device(factory, num_slots))
        self._device.kv_cache.clear()
        self._length = 0
        self._slots: dict[Branch, int] = {}
        self._outputs: dict[Branch, Rows] = {}

    def observe(self, hidden_states: Rows, tokens: Sequence[int]) -> None:
        ops, positions = self._ops, np.arange(self._length, self._length + len(tokens))
        self._length += len(tokens)
        pairs = np.array([ops.padded(np.array(tokens)), ops.padded(positions)])
        (self._hidden_state,) = self._device.replay(
            self._device.compute_kv, ops.padded(hidden_states), pairs, ops.span(self._length, self._num_slots)
        )
        self._token, self._slots, self._outputs = tokens[-1], {(): self._length - 1}, {}

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        """The first guess comes from the text's last pair, and any other from its parent's output."""
        depth = len(branches[0])
        parents = [self._outputs[branch[:-1]] for branch in branches if branch]
        hidden_states = self._ops.join(parents, 0) if depth else self._hidden_state
        tokens = [branch[-1] if depth else self._token for branch in branches]
        slots = [self._slots.setdefault(branch, self._length - 1 + len(self._slots)) for branch in branches]
        places = np.array([tokens, [self._length - 1 + depth] * len(branches), slots])
        outputs, best = self._device.replay(self._device.step, hidden_states, places, self._distances(branches))
        self._outputs.update({branch: outputs[row : row + 1] for row, branch in enumerate(branches)})
        return guesses(self._ops, best, self._vocabulary)

    def _distances(self, branches: Sequence[Branch]) -> Array:
        """A branch sees the text, its ancestors and itself."""
        depth, span = len(branches[0]), self._ops.span(self._length - 1 + len(self._slots), self._num_slots)
        distances = np.full((len(branches), span), -1, np.int32)  # what lies ahead is hidden
        distances[:, : self._length] = np.arange(depth, self._length + depth)[::-1]
        for row, branch in enumerate(branches):
            distances[row, [self._slots[branch[: depth - back]] for back in range(depth)]] = range(depth)
        return distances
