"""The tuned model with 8-bit weights, for work that need not be exact: drafting, and writing training data.

On SmolLM2-135M it is within 0.01 nats of the exact model.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from specviz.models.base import Cache, Logits, Pass, Taps
from specviz.models.ops import Array
from specviz.models.tuned import llama
from specviz.models.tuned.eight_bits import Bytes, linear, roughen
from specviz.models.tuned.logits import HostLogits
from specviz.models.tuned.tile import PANEL

COMMON_TOKENS = 12288
"""A drafter scores the first so many ids, which a BPE tokenizer gives to its commonest tokens, and the text's own."""


class RoughLlama(llama.Llama):
    linear = staticmethod(linear)  # type: ignore[assignment]

    def __init__(self, exact: llama.Llama, drafting: bool) -> None:
        vars(self).update(vars(exact))
        matrices = "qkv", "attention_out", "gate_up", "down"
        rough: list[Any] = [{name: roughen(getattr(layer, name)) for name in matrices} for layer in exact.layers]
        self.layers = [replace(layer, **own) for layer, own in zip(exact.layers, rough, strict=True)]
        self.output, self._drafting = roughen(exact.output), drafting

    def new_cache(self, capacity: int) -> Cache:
        return _DraftingCache(self, capacity) if self._drafting else super().new_cache(capacity)


class _DraftingCache(llama.LlamaCache):
    """Its logits cover a cut vocabulary, and are good for `top` alone."""

    def __init__(self, model: RoughLlama, capacity: int) -> None:
        super().__init__(model, capacity)
        self._output: Bytes = model.output
        self._scored = np.arange(len(self._output.panels)) < COMMON_TOKENS // PANEL

    def _forward(self, tokens: Sequence[int], visible: Array, taps: Taps, num_logits: int) -> Pass:
        self._scored[np.array(tokens) // PANEL] = True
        return self._model.run(tokens, self.attention(visible), taps, num_logits, self._unembed)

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
