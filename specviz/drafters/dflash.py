"""Published DFlash heads make a whole block of drafts in one pass, in which the positions see each other."""

from collections.abc import Sequence

import numpy as np

from specviz.backends.base import Branch
from specviz.backends.ops import Rows
from specviz.drafters.base import Drafter, Guess
from specviz.drafters.published import PublishedFactory, guesses, likeliest
from specviz.inputs.settings import Settings


class DFlash(PublishedFactory):
    name = "dflash"
    label = "DFlash heads"
    explanation = "A few extra layers read the model’s hidden states, and fill in a block of masked tokens in one pass."
    rank = 36
    typical_cost = 0.25
    at_once = True

    def drafter(self, settings: Settings, first_token: int, max_length: int) -> Drafter:
        return DFlashDrafter(self, max_length)


class _Device:
    """One text's KV cache, and the work on it. On a GPU, each method is replayed as one CUDA graph."""

    def __init__(self, factory: DFlash, num_slots: int) -> None:
        self._head, self._ops = factory.head, factory.model.ops
        self.kv_cache, self.replay = factory.head.layout.new_kv_cache(self._ops, num_slots), self._ops.replay()

    def compute_kv(self, hidden_states: Rows, positions: Rows) -> tuple[()]:
        self._head.compute_kv(self.kv_cache, hidden_states, positions)
        return ()

    def fill(self, block: Rows, span: int) -> tuple[Rows]:
        tokens, positions = block
        return (likeliest(self._ops, self._head.fill(self.kv_cache, tokens, positions, span)),)


class DFlashDrafter:
    """Slot i holds the target model's hidden state i. The block borrows the slots after the text's."""

    def __init__(self, factory: DFlash, max_length: int) -> None:
        self.layer_ids, self._head, self._ops = factory.head.layer_ids, factory.head, factory.model.ops
        self._num_slots = num_slots = self._ops.room_for(max_length + factory.head.block_size)
        self._device = self._ops.borrow(self, (factory.head, num_slots), lambda: _Device(factory, num_slots))
        self._device.kv_cache.clear()
        self._length = 0
        self._guesses: list[Guess | None] = []

    def observe(self, hidden_states: Rows, tokens: Sequence[int]) -> None:
        positions = np.arange(self._length, self._length + len(tokens))
        self._device.replay(self._device.compute_kv, self._ops.padded(hidden_states), self._ops.padded(positions))
        self._length, self._token, self._guesses = self._length + len(tokens), tokens[-1], []

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        """Only a branch's length matters, and past the block there is no guess."""
        if not self._guesses:
            head, end = self._head, self._length + self._head.block_size
            block = np.array([[self._token, *[head.mask_token] * (head.block_size - 1)], range(self._length, end)])
            (best,) = self._device.replay(self._device.fill, block, self._ops.span(end, self._num_slots))
            self._guesses = guesses(self._ops, best, head.vocabulary)
        return [self._guesses[len(branch)] if len(branch) < len(self._guesses) else None for branch in branches]
