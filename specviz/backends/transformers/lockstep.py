"""Thousands of texts in one pass on a GPU, for training.

All texts are at the same position, so there is no padding and no attention mask, and flash attention can run.
"""

from collections.abc import Sequence
from typing import Any, TypeGuard

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from specviz.backends.base import LayerIds, Model, Pass
from specviz.backends.transformers.model import TransformersModel

DEVICES = ("cuda",)
_ACTIVATIONS = 16  # about how many vectors of the model's width a token takes inside a layer
# cuDNN's attention is left out: it makes a plan for each new shape, and here every pass has one.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def supports(model: Model) -> TypeGuard[TransformersModel]:
    """Whether the model is on a GPU, with an ordinary KV cache in every layer."""
    if model.device.type not in DEVICES or type(model) is not TransformersModel:
        return False
    return all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in model.empty_cache().layers)


def token_budget(model: Model) -> int:
    """How many tokens a batch may hold: as many as fit in half of the GPU's free memory."""
    torch.cuda.empty_cache()
    free_bytes, _ = torch.cuda.mem_get_info(model.device)
    return free_bytes // 2 // (model.bytes_per_token + _ACTIVATIONS * model.embedding[0].nbytes)


def forward(model: TransformersModel, tokens: Any, kv_cache: Any, layer_ids: LayerIds, num_logits: int) -> Pass:
    """Run [texts, tokens]. The pass has the logits of each text's last `num_logits` tokens."""
    with sdpa_kernel(_KERNELS):
        return model.run(tokens, kv_cache, layer_ids, num_logits)


class LockstepBatch:
    """Texts of one length that grow a token at a time, up to `capacity`. It gives no hidden states."""

    def __init__(self, model: TransformersModel, starts: Sequence[Sequence[int]], capacity: int) -> None:
        """Prefill all but the last token of each start."""
        self._model, self._kv_cache, self._rows = model, model.empty_cache(), list(range(len(starts)))
        self._kv_cache.layers = [
            _PreallocatedLayer(capacity) if type(layer) is DynamicLayer else layer for layer in self._kv_cache.layers
        ]
        if len(starts[0]) > 1:
            forward(model, [start[:-1] for start in starts], self._kv_cache, (), 0)

    def step(self, rows: Sequence[int], tokens: Sequence[int]) -> Pass:
        """Feed one token to each of `rows`. Leaving a row out drops it for good, and copies the KV cache."""
        if len(rows) < len(self._rows):
            place_of = {row: place for place, row in enumerate(self._rows)}
            self._kv_cache.reorder_cache(self._model.ops.upload([place_of[row] for row in rows]))
            self._rows = list(rows)
        return forward(self._model, [[token] for token in tokens], self._kv_cache, (), 1)


class _PreallocatedLayer(DynamicLayer):
    """One layer's KV cache, written in place. transformers' own is copied whole for every token."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self._capacity, self._buffers = capacity, list[Tensor]()

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        """Append [texts, key heads, tokens, head size] each, and return all so far."""
        both, start = (key_states, value_states), self.get_seq_length()
        end = start + key_states.shape[2]
        if not self.is_initialized:
            self.lazy_initialization(*both)
            self._buffers = [new.new_empty(*new.shape[:2], self._capacity, new.shape[3]) for new in both]
        for buffer, new in zip(self._buffers, both, strict=True):
            buffer[:, :, start:end] = new
        self.keys, self.values = (buffer[:, :, :end] for buffer in self._buffers)
        return self.keys, self.values

    def reorder_cache(self, beam_idx: Tensor) -> None:
        if length := self.get_seq_length():
            self._buffers = [buffer[beam_idx] for buffer in self._buffers]
            self.keys, self.values = (buffer[:, :, :length] for buffer in self._buffers)
