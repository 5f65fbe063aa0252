"""A Llama-family model in a few torch ops a layer, none of whose shapes depends on the text."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from specviz.backends import family
from specviz.backends.base import LAST, KVCache, LayerIds, Model, Pass
from specviz.backends.ops import Array
from specviz.backends.static.graphs import Graphs
from specviz.backends.static.ops import StaticOps
from specviz.backends.torch_logits import TorchLogits
from specviz.backends.transformers.model import TransformersModel

Linear = tuple[Tensor, Tensor | None]
"""A weight and a bias."""


@dataclass(frozen=True)
class _Layer:
    attention_norm: Tensor
    qk_norm: Tensor | None
    mlp_norm: Tensor
    qkv: Linear
    attention_out: Linear
    gate_up: Linear
    down: Linear


def _fused(group: Sequence[Any]) -> Linear:
    """Several products as one. Their own weights become views of it, so transformers' model costs no more memory."""
    weight = torch.cat([part.weight.detach() for part in group]) if len(group) > 1 else group[0].weight.detach()
    for part, view in zip(group, weight.split([len(part.weight) for part in group]), strict=True):
        part.weight = torch.nn.Parameter(view, requires_grad=False)
    return weight, None if group[0].bias is None else torch.cat([part.bias.detach() for part in group])


class StaticLlama(TransformersModel):
    """Training's batches still go through transformers, on the same weights."""

    backend = "static"

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        config, body = source.config, source.model
        self.ops, self.supports_trees, self.window = StaticOps(self.device), True, family.window(config)
        self._num_heads, self._epsilon = config.num_attention_heads, config.rms_norm_eps
        self._final_norm = body.norm.weight.detach()
        self._layers = [
            _Layer(
                block.input_layernorm.weight.detach(), family.qk_norm(block),
                block.post_attention_layernorm.weight.detach(), *map(_fused, family.linears(block)),
            )
            for block in body.layers
        ]  # fmt: skip
        cos, sin = family.rotary_tables(source, self.context)
        self._rotary = torch.stack([torch.cat([cos, cos], 1), torch.cat([-sin, sin], 1)], 1).to(self.dtype)

    def new_kv_cache(self, capacity: int) -> KVCache:
        return _KVCache(self, capacity)

    def first_layers(self, count: int) -> Model:
        shallow = copy.copy(self)
        shallow._layers, shallow.num_layers = self._layers[:count], min(count, self.num_layers)
        return shallow

    def now(self) -> float:
        return super().now() - Graphs.capture_seconds

    def forward(
        self, kv_cache: Tensor, places: Tensor, attention_mask: Tensor, layer_ids: LayerIds, all_logits: bool
    ) -> tuple[Tensor, ...]:
        """The logits, and the states if any are tapped.

        `kv_cache` is [layers, keys and values, slots, head size], `places` each row's token, position and
        slot, and `attention_mask` [rows, slots].
        """
        tokens, positions, slots = places.unbind(1)
        cos, sin = self._rotary[positions, :, None].unbind(1)
        # The query heads that share a key head become extra rows, so keys are never repeated.
        mask = (
            torch.where(attention_mask, 0, -torch.inf).to(self.dtype).repeat(self._num_heads // self.num_key_heads, 1)
        )
        x, by_layer = functional.embedding(tokens, self.embedding), {}
        for index, (layer, own) in enumerate(zip(self._layers, kv_cache, strict=True)):
            by_layer[index] = x
            qkv = functional.linear(self._norm(x, layer.attention_norm), *layer.qkv).unflatten(1, (-1, self.head_size))
            qk = turning = qkv[:, : -self.num_key_heads]
            if layer.qk_norm is not None:
                turning = self._norm(qk, None) * layer.qk_norm
            torch.addcmul(turning * cos, turning.roll(self.head_size // 2, 2), sin, out=qk)
            own.index_copy_(1, slots, qkv[:, self._num_heads :].transpose(0, 1))
            x = _add(x, self._attend(qkv[:, : self._num_heads], own, mask), layer.attention_out)
            gate_up = functional.linear(self._norm(x, layer.mlp_norm), *layer.gate_up)
            x = _add(x, self.ops.silu_gate(gate_up), layer.down)
        by_layer[LAST] = by_layer[self.num_layers] = x = self._norm(x, self._final_norm)
        logits = functional.linear(x if all_logits else x[-1:], self.lm_head)
        return (logits, torch.stack([by_layer[layer_id] for layer_id in layer_ids], 1)) if layer_ids else (logits,)

    def _norm(self, x: Tensor, gain: Tensor | None) -> Tensor:
        return functional.rms_norm(x, x.shape[-1:], gain, self._epsilon)

    def _attend(self, queries: Tensor, kv_cache: Tensor, mask: Tensor) -> Tensor:
        grouped = queries.transpose(0, 1).reshape(1, self.num_key_heads, -1, self.head_size)
        keys, values = kv_cache[None].chunk(2, 1)
        mixed = functional.scaled_dot_product_attention(grouped, keys, values, attn_mask=mask)
        return mixed[0].unflatten(1, (-1, len(queries))).permute(2, 0, 1, 3).flatten(1)


def _add(x: Tensor, inputs: Tensor, linear: Linear) -> Tensor:
    weight, bias = linear
    return torch.addmm(x if bias is None else x + bias, inputs, weight.T)


class _Slots:
    """Keys and values, with the graphs that hold their address."""

    def __init__(self, model: StaticLlama, room: int) -> None:
        shape = (model.num_layers, 2 * model.num_key_heads, room, model.head_size)
        self.kv_cache = torch.empty(shape, dtype=model.dtype, device=model.device)
        self.replay, self._forward = model.ops.replay(), model.forward

    def forward(self, *inputs: Any) -> tuple[Tensor, ...]:
        return self._forward(self.kv_cache, *inputs)


class _KVCache(KVCache):
    """Written by position, so a rejected draft needs no cleaning up: the next pass overwrites it."""

    def __init__(self, model: StaticLlama, capacity: int) -> None:
        super().__init__()
        self._model, self._room = model, model.ops.room_for(capacity)
        self._slots = model.ops.borrow(self, (model.num_layers, self._room), lambda: _Slots(model, self._room))
        self._slots.kv_cache.zero_()  # a mask hides any number, but not a NaN
        self._positions = np.arange(self._room)
        """Each slot's place in the text. Only a pending token in a tree is not at its own index."""

    def copy(self, capacity: int) -> KVCache:
        other = _KVCache(self._model, capacity)
        other.length = self.length
        other._slots.kv_cache[:, :, : self.length] = self._slots.kv_cache[:, :, : self.length]
        return other

    def _forward(self, tokens: Sequence[int], attention_mask: Array, layer_ids: LayerIds, num_logits: int) -> Pass:
        model, end = self._model, self.length + attention_mask.shape[1]
        slots, positions = np.arange(end - len(tokens), end), self.length + attention_mask.sum(1) - 1
        if end > self._room or positions.max() >= model.context:
            raise IndexError("the cache is full")  # on a GPU, a bad index would end the process's use of it
        mask = np.zeros((len(tokens), self._room), np.bool_)
        mask[:, : self.length], mask[:, self.length : end] = True, attention_mask
        if model.window:
            self._positions[slots] = positions
            mask &= self._positions > positions[:, None] - model.window
        places = np.stack([np.asarray(tokens), positions, slots], 1)
        logits, *hidden_states = self._slots.replay(
            self._slots.forward, model.ops.padded(places), model.ops.padded(mask), layer_ids, num_logits == len(tokens)
        )
        return Pass(TorchLogits(logits[:num_logits], model.ops), hidden_states[0][: len(tokens)] if layer_ids else None)

    def _keep(self, rows: Sequence[int], num_pending: int) -> None:
        if list(rows) != list(range(len(rows))):  # only in a tree
            kv_cache, sources = self._slots.kv_cache, self._model.ops.upload(np.asarray(rows) + self.length)
            kv_cache[:, :, self.length : self.length + len(rows)] = kv_cache.index_select(2, sources)
            self._positions = np.arange(self._room)
