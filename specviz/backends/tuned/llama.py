"""A Llama-family model on our own CPU kernels, with float32 arithmetic."""

from __future__ import annotations

import copy
import gc
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
import torch

from specviz.backends import family, positions
from specviz.backends.base import PROMPT_CHUNK, Batch, KVCache, LayerIds, Logits, Model, Pass, shared_length
from specviz.backends.ops import Array
from specviz.backends.tuned import eight_bits, forward, kernels
from specviz.backends.tuned.forward import Weights
from specviz.backends.tuned.logits import CutLogits, HostLogits
from specviz.backends.tuned.ops import TunedOps
from specviz.backends.tuned.tile import HAS_BYTE_DOT, PANEL, aligned_zeros, pack

_MAPPED_BYTES = 200e6
_WORTH_QUANTIZING = 30e6  # weights; a smaller model's pass is mostly overhead, which 8 bits would add to
_MATRICES = ("qkv", "attention_out", "gate_up", "down")
_VECTORS = ("attention_norm", "qkv_bias", "qk_norm", "mlp_norm")
COMMON_TOKENS = 12288
"""A draft model scores the first so many ids, which a BPE tokenizer gives to its commonest tokens, and the text's."""


def floats(tensor: torch.Tensor) -> Array:
    return tensor.detach().float().contiguous().numpy().copy()


def _num_bytes(packed: Array | eight_bits.Bytes) -> int:
    return sum(part.nbytes for part in packed) if isinstance(packed, eight_bits.Bytes) else packed.nbytes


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


def _packed(source: Any, read_again: Callable[[], Any] | None) -> Weights:
    """Pack the layers' weights. Each kind of matrix is one large array, which gets huge pages and so streams faster."""
    config, body = source.config, source.model
    halves = source.dtype == torch.bfloat16 or all(
        torch.equal(weight.bfloat16().to(weight.dtype), weight) for weight in body.layers.parameters()
    )
    stacks: list[Array] = []
    vectors = []
    for index, block in enumerate(_blocks(source, read_again)):
        groups = family.linears(block)
        for which, group in enumerate(groups):
            panels = pack(torch.cat([part.weight for part in group]), halves)
            if index == 0:
                stacks.append(aligned_zeros((len(body.layers), *panels.shape), panels.dtype))
            stacks[which][index] = panels
        bias = torch.cat([part.bias for part in groups[0] if part.bias is not None] or [torch.zeros(0)])
        qk_norm = family.qk_norm(block)
        own = block.input_layernorm.weight, bias, torch.zeros(0, 0) if qk_norm is None else qk_norm
        vectors.append([floats(vector) for vector in (*own, block.post_attention_layernorm.weight)])
    attention_norm, qkv_bias, qk_norm_gains, mlp_norm = map(np.stack, zip(*vectors, strict=True))
    cos, sin = map(floats, family.rotary_tables(source, positions.context(config)))
    return Weights(
        **dict(zip(_MATRICES, stacks, strict=True)),
        attention_norm=attention_norm,
        qkv_bias=qkv_bias,
        qk_norm=qk_norm_gains,
        mlp_norm=mlp_norm,
        final_norm=floats(body.norm.weight),
        cos=cos,
        sin=sin,
        num_heads=config.num_attention_heads,
        mlp_size=config.intermediate_size,
        epsilon=float(config.rms_norm_eps),
    )


class TunedLlama(Model):
    """Repacks the weights of a transformers model, which can then be dropped."""

    backend = "tuned"
    ops = TunedOps()
    supports_trees = True

    def __init__(self, source: Any, read_again: Callable[[], Any] | None = None) -> None:
        body = source.model
        super().__init__(source.config, itemsize=4)
        self.device, self.dtype, self.num_layers = torch.device("cpu"), torch.float32, len(body.layers)
        self.embedding = body.embed_tokens.weight.detach().clone()
        tied = source.lm_head.weight is body.embed_tokens.weight
        self.lm_head = self.embedding if tied else source.lm_head.weight.detach().clone()
        self.embed = self.ops.lookup(self.embedding)
        self._num_weights = sum(weight.numel() for weight in body.layers.parameters())
        large = self._num_weights * source.dtype.itemsize > 5 * _MAPPED_BYTES
        self.weights = _packed(source, read_again if large else None)
        self.packed_lm_head: Any = pack(self.lm_head)
        self._cuts_vocabulary = False

    @property
    def layer_bytes(self) -> int:
        stacks = [getattr(self.weights, name) for name in (*_MATRICES, *_VECTORS)]
        return sum(map(_num_bytes, stacks)) // len(self.weights.mlp_norm)

    @property
    def lm_head_bytes(self) -> int:
        return _num_bytes(self.packed_lm_head)

    def new_kv_cache(self, capacity: int) -> KVCache:
        return (_DraftingKVCache if self._cuts_vocabulary else TunedKVCache)(self, capacity)

    def new_batch(self, prompts: Sequence[Sequence[int]], max_new_tokens: int, layer_ids: LayerIds) -> Batch:
        return _Batch(self, prompts, max_new_tokens, layer_ids)

    def first_layers(self, count: int) -> Model:
        shallow = copy.copy(self)
        shallow.num_layers = min(count, self.num_layers)
        return shallow

    def quantized(self, *, drafting: bool) -> Model:
        """A copy with 8-bit weights, if that pays. On SmolLM2-135M it is within 0.01 nats of the exact model."""
        widths = self.embedding.shape[1], self.weights.mlp_size, self.weights.num_heads * self.head_size
        fits = self._num_weights > _WORTH_QUANTIZING and not any(width % eight_bits.GROUP for width in widths)
        # A batch waits for arithmetic and not for memory, so it gains only where bytes are multiplied as bytes.
        if not (fits and (drafting or HAS_BYTE_DOT)):
            return self
        other = copy.copy(self)
        matrices: dict[str, Any] = {name: eight_bits.quantize(getattr(self.weights, name)) for name in _MATRICES}
        other.weights, other.packed_lm_head = (
            self.weights._replace(**matrices),
            eight_bits.quantize(self.packed_lm_head),
        )
        other._cuts_vocabulary = drafting
        return other

    def logits(self, x: Array) -> Logits:
        return HostLogits(eight_bits.product(x, self.packed_lm_head)[:, : len(self.lm_head)])


def use_torch_threads() -> int:
    """Give the calling thread as many Numba threads as torch has. Numba keeps a count per thread."""
    wanted = torch.get_num_threads()
    threads = min(wanted, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(threads)
    if torch.get_num_threads() != wanted:  # starting Numba's pool resets the OpenMP count they share
        torch.set_num_threads(wanted)
    return int(threads)


class TunedKVCache(KVCache):
    """A KV cache of fixed size. A rejected draft needs no cleaning up, since the next pass overwrites its slot."""

    def __init__(self, model: TunedLlama, capacity: int) -> None:
        super().__init__()
        self._model, self._capacity = model, capacity
        shape = (model.num_layers, model.num_key_heads, model.head_size, capacity)
        self.keys, self.values = kernels.new_keys(*shape), kernels.new_values(*shape)

    def copy(self, capacity: int) -> TunedKVCache:
        other = TunedKVCache(self._model, capacity)
        other.length, blocks = self.length, -(-self.length // PANEL)
        other.keys[:, :, :blocks] = self.keys[:, :, :blocks]
        other.values[:, :, :, : self.length] = self.values[:, :, :, : self.length]
        return other

    def require_room(self, attention_mask: Array) -> None:
        """Raise if these tokens do not fit, since the kernels do not check bounds."""
        deepest = self.length + attention_mask.sum(axis=1).max()
        if self.length + attention_mask.shape[1] > self._capacity or deepest > self._model.context:
            raise IndexError("the KV cache is full")

    def _forward(self, tokens: Sequence[int], attention_mask: Array, layer_ids: LayerIds, num_logits: int) -> Pass:
        self.require_room(attention_mask)
        model, threads = self._model, use_torch_threads()
        x, layers = model.embed(np.array(tokens)), np.array(layer_ids, np.int64)
        x, hidden_states = forward.run(
            model.weights, x, self.keys, self.values, self.length, attention_mask, layers, threads
        )
        return Pass(self._logits(x[len(x) - num_logits :]), hidden_states if layer_ids else None)

    def _logits(self, x: Array) -> Logits:
        return self._model.logits(x)

    def _keep(self, rows: Sequence[int], num_pending: int) -> None:
        for target, source in enumerate(rows):
            if source != target:  # only in a tree
                kernels.move_slot(self.keys, self.values, self.length + source, self.length + target)


class _DraftingKVCache(TunedKVCache):
    """A draft model's KV cache. Its passes score only part of the vocabulary, so their logits serve only `top`."""

    def __init__(self, model: TunedLlama, capacity: int) -> None:
        super().__init__(model, capacity)
        self._scored = np.arange(len(model.packed_lm_head.panels)) < COMMON_TOKENS // PANEL

    def _forward(self, tokens: Sequence[int], attention_mask: Array, layer_ids: LayerIds, num_logits: int) -> Pass:
        self._scored[np.array(tokens) // PANEL] = True
        return super()._forward(tokens, attention_mask, layer_ids, num_logits)

    def _logits(self, x: Array) -> Logits:
        panels = np.flatnonzero(self._scored)
        return CutLogits(eight_bits.linear(x, self._model.packed_lm_head, panels), panels)


class _Batch:
    """Many texts at once. They share each read of the weights, and each attends in a KV cache of its own."""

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
        model, weights, threads = self._model, self._model.weights, use_torch_threads()
        kv_caches, itself = [self._caches[row] for row in rows], np.ones((1, 1), np.bool_)
        for kv_cache in kv_caches:
            kv_cache.require_room(itself)
        x, by_layer = model.embed(np.array(tokens)), []
        for layer in range(model.num_layers):
            by_layer.append(x.copy())
            mixed = [
                forward.attend(weights, qkv[None], own.keys[layer], own.values[layer], own.length, itself, threads)
                for qkv, own in zip(forward.before_attention(weights, layer, x), kv_caches, strict=True)
            ]
            forward.after_attention(weights, layer, x, np.concatenate(mixed))
        by_layer += [x, kernels.rms_norm(x, weights.final_norm, weights.epsilon)]
        for kv_cache in kv_caches:
            kv_cache.keep([0])
        return Pass(model.logits(by_layer[-1]), np.stack([by_layer[layer_id] for layer_id in self._layer_ids], 1))
