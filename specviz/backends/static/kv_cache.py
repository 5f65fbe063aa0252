"""A KV cache that is allocated whole and never moves, so that CUDA graphs can hold its address."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from specviz.backends.base import KVCache, LayerIds, Model, Pass
from specviz.backends.ops import Array
from specviz.backends.static.ops import StaticOps
from specviz.backends.torch_logits import TorchLogits

Forward = Callable[..., tuple[Tensor, ...]]
"""The model's forward pass, which takes the keys and values first."""


class Slots:
    """Keys and values, with the graphs that hold their address. Runs borrow these from a pool."""

    def __init__(self, model: Model, ops: StaticOps, forward: Forward, num_slots: int) -> None:
        shape = (model.num_layers, 2 * model.num_key_heads, num_slots, model.head_size)
        self.tensor = torch.empty(shape, dtype=model.dtype, device=model.device)
        self.replay, self._forward = ops.replay(), forward
        self.companions: dict[Hashable, Any] = {}
        """Whatever else has graphs that hold this address, and so must be pooled with it."""

    def forward(self, *inputs: Any) -> tuple[Tensor, ...]:
        return self._forward(self.tensor, *inputs)


class StaticKVCache(KVCache):
    """A KV cache of fixed size. A rejected draft needs no cleaning up, since the next pass overwrites its slot."""

    def __init__(self, model: Model, ops: StaticOps, forward: Forward, capacity: int) -> None:
        super().__init__()
        self._model, self._ops, self._num_slots = model, ops, ops.room_for(capacity)
        key = model.num_layers, self._num_slots
        self.slots = ops.borrow(self, key, lambda: Slots(model, ops, forward, self._num_slots))
        self.slots.tensor.zero_()  # a mask hides any number, but not a NaN

    def copy(self, capacity: int) -> KVCache:
        other: Any = self._model.new_kv_cache(capacity)
        other.length = self.length
        other.slots.tensor[:, :, : self.length] = self.slots.tensor[:, :, : self.length]
        return other

    def _forward(self, tokens: Sequence[int], attention_mask: Array, layer_ids: LayerIds, num_logits: int) -> Pass:
        ops, end = self._ops, self.length + attention_mask.shape[1]
        slots, positions = np.arange(end - len(tokens), end), self.length + attention_mask.sum(1) - 1
        if end > self._num_slots or positions.max() >= self._model.context:
            raise IndexError("the KV cache is full")  # on a GPU, a bad index would end the process's use of it
        mask = np.zeros((len(tokens), self._num_slots), np.bool_)
        mask[:, : self.length], mask[:, self.length : end] = True, attention_mask
        places = np.stack([np.asarray(tokens), positions, slots], 1)
        logits, *hidden_states = self.slots.replay(
            self.slots.forward, ops.padded(places), ops.padded(mask), layer_ids, num_logits == len(tokens)
        )
        return Pass(TorchLogits(logits[:num_logits], ops), hidden_states[0][: len(tokens)] if layer_ids else None)

    def _keep(self, rows: Sequence[int], num_pending: int) -> None:
        if list(rows) != list(range(len(rows))):  # only in a tree
            tensor, sources = self.slots.tensor, self._ops.upload(np.asarray(rows) + self.length)
            tensor[:, :, self.length : self.length + len(rows)] = tensor.index_select(2, sources)
