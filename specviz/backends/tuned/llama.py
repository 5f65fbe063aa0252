"""A Llama-family model on our own CPU kernels, with float32 arithmetic."""

from __future__ import annotations

import copy
import gc
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import torch

from specviz.backends import family
from specviz.backends.base import LAST, PROMPT_CHUNK, Batch, KVCache, LayerIds, Logits, Model, Pass, shared_length
from specviz.backends.ops import Array
from specviz.backends.tuned import kernels
from specviz.backends.tuned.eight_bits import GROUP
from specviz.backends.tuned.logits import HostLogits
from specviz.backends.tuned.ops import TunedOps
from specviz.backends.tuned.tile import HAS_BYTE_DOT, PANEL, aligned_zeros, pack

_MAPPED_BYTES = 200e6
_WORTH_QUANTIZING = 30e6  # weights; a smaller model's pass is mostly overhead, which 8 bits would add to


@dataclass(frozen=True)
class _Layer:
    attention_norm: Array
    qkv_bias: Array | None
    qk_norm: Array | None
    mlp_norm: Array
    qkv: Array
    attention_out: Array
    gate_up: Array
    down: Array


def _floats(tensor: torch.Tensor) -> Array:
    return tensor.detach().float().numpy().copy()


def _blocks(source: Any, read_again: Callable[[], Any] | None) -> Iterator[Any]:
    """The layers. Their weights are mapped from the checkpoint, and stay in memory until their model is dropped.

    So a large one is read a few layers at a time, each from a mapping of its own.
    """
    mapped = math.inf
    for index in range(len(source.model.layers)):
        if read_again and mapped > _MAPPED_BYTES:
            source, mapped = read_again(), 0
            gc.collect()  # a model refers to itself
        yield source.model.layers[index]
        mapped += sum(weight.nbytes for weight in source.model.layers[index].parameters())


class _Arena:
    """Matrices side by side in one allocation: a large one gets huge pages, which stream faster."""

    def __init__(self, num_words: int) -> None:
        self._free = aligned_zeros((num_words,), np.uint32)  # pages that are never written take no memory

    def take(self, shape: tuple[int, ...], dtype: Any) -> Array:
        if math.prod(shape) > len(self._free):
            return aligned_zeros(shape, dtype)
        taken, self._free = np.split(self._free, [math.prod(shape)])
        return taken.view(dtype).reshape(shape)


def _pack_layer(block: Any, arena: _Arena) -> _Layer:
    groups = family.linears(block)
    bias = None if groups[0][0].bias is None else torch.cat([part.bias for part in groups[0]])
    vectors = block.input_layernorm.weight, bias, family.qk_norm(block), block.post_attention_layernorm.weight
    floats: list[Any] = [None if vector is None else _floats(vector) for vector in vectors]
    return _Layer(*floats, *(pack(torch.cat([part.weight for part in group]), arena.take) for group in groups))


class TunedLlama(Model):
    """Repacks the weights of a transformers model, which can then be dropped."""

    backend = "tuned"
    ops = TunedOps()
    supports_trees = True
    linear = staticmethod(kernels.linear)

    def __init__(self, source: Any, read_again: Callable[[], Any] | None = None) -> None:
        config, body = source.config, source.model
        super().__init__(config, itemsize=4)
        self.device, self.dtype = torch.device("cpu"), torch.float32
        self.embedding = body.embed_tokens.weight.detach().clone()
        tied = source.lm_head.weight is body.embed_tokens.weight
        self.lm_head = self.embedding if tied else source.lm_head.weight.detach().clone()
        self._embed = self.ops.lookup(self.embedding)
        self._num_weights = sum(weight.numel() for weight in body.layers.parameters())
        arena = _Arena(self._num_weights * source.dtype.itemsize // 4)
        large = self._num_weights * source.dtype.itemsize > 5 * _MAPPED_BYTES
        self.layers = [_pack_layer(block, arena) for block in _blocks(source, read_again if large else None)]
        self.num_heads = config.num_attention_heads
        self._mlp_size, self._epsilon = config.intermediate_size, config.rms_norm_eps
        self._final_norm = _floats(body.norm.weight)
        self.output: Any = pack(self.lm_head)
        self.cos, self.sin = map(_floats, family.rotary_tables(source, self.context))

    def new_kv_cache(self, capacity: int) -> KVCache:
        return TunedKVCache(self, capacity)

    def new_batch(self, prompts: Sequence[Sequence[int]], max_new_tokens: int, layer_ids: LayerIds) -> Batch:
        return _Batch(self, prompts, max_new_tokens, layer_ids)

    def first_layers(self, count: int) -> Model:
        shallow = copy.copy(self)
        shallow.layers, shallow.num_layers = self.layers[:count], min(count, self.num_layers)
        return shallow

    def quantized(self, *, drafting: bool) -> Model:
        from specviz.backends.tuned.quantized import QuantizedLlama

        widths = self.embedding.shape[1], self._mlp_size, self.num_heads * self.head_size
        fits = self._num_weights > _WORTH_QUANTIZING and not any(width % GROUP for width in widths)
        # A batch waits for arithmetic and not for memory, so it gains only where bytes are multiplied as bytes.
        return QuantizedLlama(self, drafting) if fits and (drafting or HAS_BYTE_DOT) else self

    def run(
        self, tokens: Sequence[int], attend: Callable[[int, Array], Array], layer_ids: LayerIds, num_logits: int,
        unembed: Callable[[Array], Logits] | None = None,
    ) -> Pass:  # fmt: skip
        """One pass. `attend(layer, qkv)` owns the cache."""
        linear = self.linear
        x, by_layer = self._embed(np.array(tokens)), {}
        for index, layer in enumerate(self.layers):
            if index in layer_ids:
                by_layer[index] = x.copy()
            qkv = linear(kernels.rms_norm(x, layer.attention_norm, self._epsilon), layer.qkv)
            if layer.qkv_bias is not None:
                qkv[:, : len(layer.qkv_bias)] += layer.qkv_bias
            if layer.qk_norm is not None:
                kernels.norm_heads(qkv, layer.qk_norm, self._epsilon)
            kernels.add_to(x, linear(attend(index, qkv), layer.attention_out))
            gate_up = linear(kernels.rms_norm(x, layer.mlp_norm, self._epsilon), layer.gate_up)
            kernels.add_to(x, linear(kernels.silu_gate(gate_up, self._mlp_size), layer.down))
        by_layer[LAST] = by_layer[self.num_layers] = x = kernels.rms_norm(x, self._final_norm, self._epsilon)
        hidden_states = (
            np.concatenate([by_layer[layer_id][:, None] for layer_id in layer_ids], 1) if layer_ids else None
        )
        return Pass((unembed or self._unembed)(x[len(x) - num_logits :]), hidden_states)

    def _unembed(self, x: Array) -> Logits:
        return HostLogits(self.linear(x, self.output)[:, : len(self.lm_head)])


def use_torch_threads() -> int:
    """Give the calling thread as many Numba threads as torch has. Numba keeps a count per thread."""
    wanted = torch.get_num_threads()
    threads = min(wanted, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(threads)
    if torch.get_num_threads() != wanted:  # starting Numba's pool resets the OpenMP count they share
        torch.set_num_threads(wanted)
    return int(threads)


class TunedKVCache(KVCache):
    """Written by position, so a rejected draft needs no cleaning up: the next pass overwrites it."""

    def __init__(self, model: TunedLlama, capacity: int) -> None:
        super().__init__()
        self._model, self._capacity = model, capacity
        shape = (len(model.layers), model.num_key_heads, model.head_size, capacity)
        self._keys, self._values = kernels.new_keys(*shape), kernels.new_values(*shape)

    def copy(self, capacity: int) -> TunedKVCache:
        other = TunedKVCache(self._model, capacity)
        other.length, blocks = self.length, -(-self.length // PANEL)
        other._keys[:, :, :blocks] = self._keys[:, :, :blocks]
        other._values[:, :, :, : self.length] = self._values[:, :, :, : self.length]
        return other

    def attention(self, attention_mask: Array) -> Callable[[int, Array], Array]:
        model, threads = self._model, use_torch_threads()
        deepest = self.length + attention_mask.sum(axis=1).max()
        if self.length + attention_mask.shape[1] > self._capacity or deepest > model.context:
            raise IndexError("the cache is full")  # the kernels do not check bounds
        return lambda layer, qkv: kernels.attend(
            qkv, model.num_heads, self._keys[layer], self._values[layer], self.length, attention_mask,
            model.cos, model.sin, threads,
        )  # fmt: skip

    def _forward(self, tokens: Sequence[int], attention_mask: Array, layer_ids: LayerIds, num_logits: int) -> Pass:
        return self._model.run(tokens, self.attention(attention_mask), layer_ids, num_logits)

    def _keep(self, rows: Sequence[int], num_pending: int) -> None:
        for target, source in enumerate(rows):
            if source != target:  # only in a tree
                kernels.move_slot(self._keys, self._values, self.length + source, self.length + target)


class _Batch:
    """The rows share each read of the weights, and each attends in its own cache."""

    def __init__(
        self, model: TunedLlama, prompts: Sequence[Sequence[int]], max_new_tokens: int, layer_ids: LayerIds
    ) -> None:
        self._model, self._layer_ids = model, layer_ids
        shared = prompts[0][: shared_length(*(prompt[:-1] for prompt in prompts))]
        start = TunedKVCache(model, len(shared))
        shared_states = self._read(start, shared)
        self._caches = [start.copy(len(prompt) + max_new_tokens) for prompt in prompts]
        nothing = np.empty((0, len(layer_ids), model.embedding.shape[1]), np.float32)
        self.prompt_hidden_states = [
            np.concatenate([nothing, *shared_states, *self._read(kv_cache, prompt[len(shared) : -1])])
            for kv_cache, prompt in zip(self._caches, prompts, strict=True)
        ]

    def _read(self, kv_cache: KVCache, tokens: Sequence[int]) -> list[Array]:
        starts = range(0, len(tokens), PROMPT_CHUNK)
        return [
            kv_cache.prefill(tokens[start : start + PROMPT_CHUNK], self._layer_ids).hidden_states for start in starts
        ]

    def step(self, rows: Sequence[int], tokens: Sequence[int]) -> Pass:
        itself = np.ones((1, 1), np.bool_)
        attentions = [self._caches[row].attention(itself) for row in rows]

        def attend(layer: int, qkv: Array) -> Array:
            return np.concatenate([own(layer, qkv[i : i + 1]) for i, own in enumerate(attentions)])

        result = self._model.run(tokens, attend, self._layer_ids, len(tokens))
        for row in rows:
            self._caches[row].keep([0])
        return result
