"""A Llama-family model in a few torch ops a layer, none of whose shapes depends on the text."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from specviz.backends import family
from specviz.backends.base import LAST, KVCache, LayerIds, Model
from specviz.backends.static.graphs import Graphs
from specviz.backends.static.kv_cache import StaticKVCache
from specviz.backends.static.ops import StaticOps
from specviz.backends.transformers.model import TransformersModel


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias, for [rows, inputs]. A float32 row goes through bfloat16 weights as a *split product*.

    The row is written as the sum of two bfloat16 rows, which keep 16 of its bits where one would keep 8. Both share
    one read of the weights, and their sums come back in float32.
    """
    if x.dtype == weight.dtype:
        return functional.linear(x, weight, bias)
    high = x.to(weight.dtype)
    halves = torch.cat([high, (x - high).to(weight.dtype)])  # [2 * rows, inputs]
    both = torch.mm(halves, weight.T, out_dtype=torch.float32) if x.is_cuda else halves.float() @ weight.float().T
    product = both[: x.shape[0]] + both[x.shape[0] :]
    return product if bias is None else product + bias


@dataclass(frozen=True)
class _Layer:
    attention_norm: Tensor
    qk_norm: Tensor | None
    mlp_norm: Tensor
    qkv: tuple[Tensor, Tensor | None]
    """A weight and a bias, like the three below."""
    attention_out: tuple[Tensor, Tensor | None]
    gate_up: tuple[Tensor, Tensor | None]
    down: tuple[Tensor, Tensor | None]


def _fused(group: Sequence[Any]) -> tuple[Tensor, Tensor | None]:
    """Several products as one. Their own weights become views of it, so transformers' model costs no more memory."""
    weight = torch.cat([part.weight.detach() for part in group]) if len(group) > 1 else group[0].weight.detach()
    for part, view in zip(group, weight.split([len(part.weight) for part in group]), strict=True):
        part.weight = torch.nn.Parameter(view, requires_grad=False)
    return weight, None if group[0].bias is None else torch.cat([part.bias.detach() for part in group])


class StaticLlama(TransformersModel):
    """A Llama-family model whose passes can be captured as CUDA graphs. Training's batches go through transformers."""

    backend = "static"
    ops: StaticOps

    def __init__(self, source: Any, dtype: torch.dtype | None = None) -> None:
        """`dtype` is that of the activations and the KV cache. The weights stay as they are in `source`."""
        super().__init__(source)
        config, body = source.config, source.model
        self.dtype = dtype or source.dtype
        self.bytes_per_token = self.bytes_per_token * self.dtype.itemsize // source.dtype.itemsize
        self.ops, self.supports_trees, self._window = StaticOps(self.device), True, family.window(config)
        self._num_heads, self._epsilon = config.num_attention_heads, config.rms_norm_eps
        self._final_norm = body.norm.weight.detach().to(self.dtype)
        self._layers = [self._layer(block) for block in body.layers]
        cos, sin = family.rotary_tables(source, self.context)
        self._rotary = torch.stack([torch.cat([cos, cos], 1), torch.cat([-sin, sin], 1)], 1).to(self.dtype)

    def _layer(self, block: Any) -> _Layer:
        attention_norm = block.input_layernorm.weight.detach().to(self.dtype)
        mlp_norm = block.post_attention_layernorm.weight.detach().to(self.dtype)
        return _Layer(attention_norm, family.qk_norm(block), mlp_norm, *map(_fused, family.linears(block)))

    def new_kv_cache(self, capacity: int) -> KVCache:
        return StaticKVCache(self, self.ops, self.forward, capacity)

    def first_layers(self, count: int) -> Model:
        shallow = copy.copy(self)
        shallow._layers, shallow.num_layers = self._layers[:count], min(count, self.num_layers)
        return shallow

    def now(self) -> float:
        return super().now() - Graphs.capture_seconds

    def forward(
        self, kv_cache: Tensor, places: Tensor, attention_mask: Tensor, layer_ids: LayerIds, all_logits: bool
    ) -> tuple[Tensor, ...]:
        """The logits, and the [rows, layers, width] hidden states if any layers are asked for.

        `kv_cache` is [layers, key heads then value heads, slots, head size]. `places` is [rows, 3]: each row's token,
        position and slot. `attention_mask` is [rows, slots] booleans.
        """
        tokens, positions, slots = places.unbind(1)
        cos, sin = self._rotary[positions, :, None].unbind(1)  # [rows, 1, head size]
        if self._window:  # a row sees its text in slot order, so the last so many slots that it sees are its window
            attention_mask = attention_mask & (attention_mask.cumsum(1) > positions[:, None] + 1 - self._window)
        # The query heads that share a key head become extra rows, so keys are never repeated.
        bias = torch.where(attention_mask, 0, -torch.inf).to(self.dtype)
        bias = bias.repeat(self._num_heads // self.num_key_heads, 1)
        x, by_layer = functional.embedding(tokens, self.embedding).to(self.dtype), {}
        for index, (layer, own) in enumerate(zip(self._layers, kv_cache, strict=True)):
            by_layer[index] = x
            qkv = linear(self._norm(x, layer.attention_norm), *layer.qkv).unflatten(1, (-1, self.head_size))
            qk = turning = qkv[:, : -self.num_key_heads]
            if layer.qk_norm is not None:
                turning = self._norm(qk, None) * layer.qk_norm
            torch.addcmul(turning * cos, turning.roll(self.head_size // 2, 2), sin, out=qk)
            own.index_copy_(1, slots, qkv[:, self._num_heads :].transpose(0, 1))
            x = x + linear(self._attend(qkv[:, : self._num_heads], own, bias), *layer.attention_out)
            gate_up = linear(self._norm(x, layer.mlp_norm), *layer.gate_up)
            x = x + linear(self.ops.silu_gate(gate_up), *layer.down)
        by_layer[self.num_layers] = x
        by_layer[LAST] = x = self._norm(x, self._final_norm)
        logits = linear(x if all_logits else x[-1:], self.lm_head)
        return (logits, torch.stack([by_layer[layer_id] for layer_id in layer_ids], 1)) if layer_ids else (logits,)

    def _norm(self, x: Tensor, gain: Tensor | None) -> Tensor:
        return functional.rms_norm(x, x.shape[-1:], gain, self._epsilon)

    def _attend(self, queries: Tensor, kv_cache: Tensor, bias: Tensor) -> Tensor:
        """[rows, heads, head size] to [rows, heads * head size]. Fused attention wins only in half precision."""
        grouped = queries.transpose(0, 1).reshape(self.num_key_heads, -1, self.head_size)
        keys, values = kv_cache.chunk(2)
        if self.dtype == torch.float32:
            mixed = torch.baddbmm(bias, grouped, keys.mT, alpha=self.head_size**-0.5).softmax(2) @ values
        else:
            mixed = functional.scaled_dot_product_attention(grouped[None], keys[None], values[None], bias)[0]
        return mixed.unflatten(1, (-1, queries.shape[0])).permute(2, 0, 1, 3).flatten(1)
