"""Choosing tokens on the device: every row at once, and one small transfer back."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from specviz.backends.base import Branch, Logits
from specviz.backends.ops import Array, unpack_top
from specviz.backends.sampling import COLDEST, Offer, Sampler, penalised
from specviz.backends.torch_ops import TorchOps
from specviz.inputs.settings import Settings


def penalise(logits: Tensor, seen: Tensor, penalty: float) -> Tensor:
    """Apply the repetition penalty to [rows, vocabulary] logits. `seen` is each row's text, as [rows, tokens]."""
    return logits.scatter(1, seen, penalised(logits.gather(1, seen), penalty))


def sampling_probs(logits: Tensor, settings: Settings) -> Tensor:
    """Temperature, then top-k, then top-p, on float32 [rows, vocabulary]. Nothing crosses to the host."""
    if settings.top_k and settings.top_k < logits.shape[1]:
        logits = logits.masked_fill(logits < logits.topk(settings.top_k).values[:, -1:], -torch.inf)
    probs = ((logits - logits.amax(1, keepdim=True)) / max(settings.temperature, COLDEST)).softmax(1)
    if settings.top_p and settings.top_p < 1:
        rising, order = probs.sort(dim=1, stable=True)
        cut = rising[:, :-1].cumsum(1) <= 1 - settings.top_p  # the likeliest always stays
        probs = probs.scatter(1, order[:, :-1], rising[:, :-1].masked_fill(cut, 0))
        probs = probs / probs.sum(1, keepdim=True)
    return probs


class TorchLogits(Logits):
    def __init__(self, values: Tensor, ops: TorchOps) -> None:
        self._values, self._ops = values, ops

    def choose(self, sampler: Sampler, text: Sequence[int], branches: Sequence[Branch]) -> Callable[[int], int]:
        if sampler.greedy:
            scores = self._processed(sampler, text, branches)
        else:
            noise = torch.stack([sampler.noise(len(text) + len(branch), self._ops.upload) for branch in branches])
            scores = self._probs(sampler, text, branches) / noise
        return self._by_row(scores.argmax(1))

    def rejection_sample(
        self, sampler: Sampler, text: Sequence[int], branches: Sequence[Branch], offers: Sequence[Offer]
    ) -> Callable[[int], int]:
        model_probs = self._probs(sampler, text, branches)
        token_ids = self._table([offer.token_ids for offer in offers], 0)
        weights = self._table([offer.draft_probs for offer in offers], 0.0)
        draft_probs = torch.zeros_like(model_probs).scatter_add_(1, token_ids, weights.float())
        draft = self._ops.upload([[offer.token] for offer in offers])
        draw, redraw = self._ops.upload([[offer.draw, offer.redraw] for offer in offers]).chunk(2, 1)

        residual = (model_probs - draft_probs).clamp(min=0).cumsum(1, dtype=draw.dtype)
        total, drafted = residual[:, -1:], draft_probs.gather(1, draft)
        stands = (drafted > 0) & ((draw * drafted < model_probs.gather(1, draft)) | (total == 0))
        replacement = (residual <= redraw * total).sum(1, keepdim=True).clamp(max=residual.shape[1] - 1)
        return self._by_row(torch.where(stands, draft, replacement)[:, 0])

    def chances(
        self, sampler: Sampler, text: Sequence[int], branches: Sequence[Branch], wanted: Sequence[list[int]], count: int
    ) -> list[dict[int, float]]:
        probs = self._probs(sampler, text, branches)
        best = probs.topk(min(count, probs.shape[1])).indices
        tokens = torch.cat([best, self._table(wanted, 0)], 1)
        tokens_by_row, probs_by_row = unpack_top(
            self._ops.fetch(torch.stack([tokens.float(), probs.gather(1, tokens)]))
        )
        return [
            dict(zip(own_tokens[: best.shape[1] + len(own_wanted)].tolist(), own_probs.tolist(), strict=False))
            for own_tokens, own_probs, own_wanted in zip(tokens_by_row, probs_by_row, wanted, strict=True)
        ]

    def top(self, count: int, temperature: float = 1.0) -> tuple[Array, Array]:
        probs = (self._values.float() / temperature).softmax(1)
        return unpack_top(self._ops.fetch(self._ops.top(probs, min(count, probs.shape[1]))))

    def on_host(self) -> Array:
        return self._ops.fetch(self._values.float())

    def _by_row(self, tokens: Tensor) -> Callable[[int], int]:
        return self._ops.fetch(tokens).item

    def _table(self, rows: Sequence[Any], filler: float) -> Tensor:
        width = max(1, *map(len, rows))
        return self._ops.upload([[*row, *[filler] * (width - len(row))] for row in rows])

    def _processed(self, sampler: Sampler, text: Sequence[int], branches: Sequence[Branch]) -> Tensor:
        if sampler.rules:
            rows = zip(self._values, branches, strict=True)
            return torch.stack([sampler.rules(logits, [*text, *branch]) for logits, branch in rows])
        if sampler.penalty is None:
            return self._values
        seen = torch.cat([self._ops.upload(text).expand(len(branches), -1), self._table(branches, text[0])], 1)
        return penalise(self._values.float(), seen, sampler.penalty)

    def _probs(self, sampler: Sampler, text: Sequence[int], branches: Sequence[Branch]) -> Tensor:
        logits = self._processed(sampler, text, branches).float()
        return logits.softmax(1) if sampler.greedy else sampling_probs(logits, sampler.settings)
