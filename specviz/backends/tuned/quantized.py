"""The tuned model with 8-bit weights, for work that need not be exact: drafting, and writing training data.

On SmolLM2-135M it is within 0.01 nats of the exact model.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from specviz.backends.base import KVCache, LayerIds, Logits, Pass
from specviz.backends.ops import Array
from specviz.backends.tuned import llama
from specviz.backends.tuned.eight_bits import Bytes, linear, quantize
from specviz.backends.tuned.logits import HostLogits
from specviz.backends.tuned.tile import PANEL

COMMON_TOKENS = 12288
"""A drafter scores the first so many ids, which a BPE tokenizer gives to its commonest tokens, and the text's own."""


class QuantizedLlama(llama.TunedLlama):
    linear = staticmethod(linear)  # type: ignore[assignment]

    def __init__(self, exact: llama.TunedLlama, drafting: bool) -> None:
        vars(self).update(vars(exact))
        matrices = "qkv", "attention_out", "gate_up", "down"
        quantized: list[Any] = [{name: quantize(getattr(layer, name)) for name in matrices} for layer in exact.layers]
        self.layers = [replace(layer, **own) for layer, own in zip(exact.layers, quantized, strict=True)]
        self.output, self._drafting = quantize(exact.output), drafting

    def new_kv_cache(self, capacity: int) -> KVCache:
        return _DraftingKVCache(self, capacity) if self._drafting else super().new_kv_cache(capacity)


class _DraftingKVCache(llama.TunedKVCache):
    """Its logits cover a cut vocabulary, and are good for `top` alone."""

    def __init__(self, model: QuantizedLlama, capacity: int) -> None:
        super().__init__(model, capacity)
        self._output: Bytes = model.output
        self._scored = np.arange(len(self._output.panels)) < COMMON_TOKENS // PANEL

    def _forward(self, tokens: Sequence[int], attention_mask: Array, layer_ids: LayerIds, num_logits: int) -> Pass:
        self._scored[np.array(tokens) // PANEL] = True
        return self._model.run(tokens, self.attention(attention_mask), layer_ids, num_logits, self._unembed)

    def _unembed(self, x: Array) -> Logits:
        chosen = np.flatnonzero(self._scored)
        return _CutLogits(linear(x, self._output, chosen), chosen)


class _CutLogits(HostLogits):
    def __init__(self, values: Array, chosen: Array) -> None:
        super().__init__(values)
        self._chosen = chosen

    def top(self, count: int, temperature: float = 1.0) -> tuple[Array, Array]:
        columns, probs = super().top(count, temperature)
        return self._chosen[columns // PANEL] * PANEL + columns % PANEL, probs
