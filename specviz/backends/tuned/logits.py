"""Choosing tokens on the host, a row at a time: the rows past a rejection are never looked at."""

from collections.abc import Callable, Sequence

import numpy as np

from specviz.backends.base import Branch, Logits
from specviz.backends.ops import Array, unpack_top
from specviz.backends.sampling import Offer, Sampler, pick, softmax
from specviz.backends.tuned import kernels
from specviz.backends.tuned.tile import PANEL


class HostLogits(Logits):
    def __init__(self, values: Array) -> None:
        self._values = values

    def choose(self, sampler: Sampler, text: Sequence[int], branches: Sequence[Branch]) -> Callable[[int], int]:
        def token(row: int) -> int:
            scores = sampler.process(self._values[row], text, branches[row])
            if not sampler.greedy:
                scores = sampler.probs(scores) / sampler.noise(len(text) + len(branches[row]))
            return int(scores.argmax())

        return token

    def rejection_sample(
        self, sampler: Sampler, text: Sequence[int], branches: Sequence[Branch], offers: Sequence[Offer]
    ) -> Callable[[int], int]:
        def token(row: int) -> int:
            offer, model_probs = offers[row], sampler.probs(sampler.process(self._values[row], text, branches[row]))
            draft_probs = np.zeros_like(model_probs)
            draft_probs[offer.token_ids] = offer.draft_probs
            residual, drafted = np.maximum(model_probs - draft_probs, 0), draft_probs[offer.token]
            if drafted and (offer.draw < model_probs[offer.token] / drafted or not residual.any()):
                return offer.token
            return pick(residual, offer.redraw)

        return token

    def chances(
        self, sampler: Sampler, text: Sequence[int], branches: Sequence[Branch], wanted: Sequence[list[int]], count: int
    ) -> list[dict[int, float]]:
        def of(row: int) -> dict[int, float]:
            logits = sampler.process(self._values[row], text, branches[row])
            probs = softmax(logits) if sampler.greedy else sampler.probs(logits)
            (best,), _ = unpack_top(kernels.top(probs[None], min(count, len(probs))))
            return {token: float(probs[token]) for token in [*best.tolist(), *wanted[row]]}

        return [of(row) if wanted[row] else {} for row in range(len(branches))]

    def top(self, count: int, temperature: float = 1.0) -> tuple[Array, Array]:
        probs = kernels.softmax(self._values / np.float32(temperature))
        return unpack_top(kernels.top(probs, min(count, probs.shape[1])))

    def on_host(self) -> Array:
        return self._values


class CutLogits(HostLogits):
    """Logits for part of the vocabulary: the tokens in some panels of the lm_head."""

    def __init__(self, values: Array, panels: Array) -> None:
        super().__init__(values)
        self._panels = panels

    def top(self, count: int, temperature: float = 1.0) -> tuple[Array, Array]:
        columns, probs = super().top(count, temperature)
        return self._panels[columns // PANEL] * PANEL + columns % PANEL, probs
