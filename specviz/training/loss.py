"""What the head is trained towards: the trunk's next probabilities and state, several drafts deep."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from specviz.backends.base import Model
from specviz.backends.torch_ops import TorchOps, rms_norm
from specviz.heads.chained import Chained, Head, View
from specviz.heads.residual import ResidualHeads
from specviz.heads.terms import GUESS_TEMPERATURE, MAX_MATCH, UNSEEN
from specviz.training.data import Example
from specviz.training.recipe import Recipe
from specviz.training.starting import narrowing

GO_ON_ABOVE = 0.1
"""A row goes one draft deeper only if it gave the real token this much: only then would that draft matter."""


def suffix_matches(tokens: Tensor) -> Tensor:
    """[i, j]: the length of the ending that tokens[: i + 1] and tokens[: j + 1] share."""
    same = tokens[:, None] == tokens
    lengths = same.to(torch.uint8)
    for _ in range(MAX_MATCH - 1):
        lengths = (functional.pad(lengths[:-1, :-1], (1, 0, 1, 0)) + 1) * same
    return lengths


class HeadLoss(nn.Module):
    """A head, with the frozen model's tables that it reads and writes through."""

    embedding: Tensor
    lm_head: Tensor
    column_of: Tensor
    narrowing: Tensor | None

    def __init__(self, head: Head | ResidualHeads, model: Model, dtype: torch.dtype, recipe: Recipe) -> None:
        super().__init__()
        self.head: Any = head
        self.recipe = recipe
        column_of = torch.full((len(model.lm_head),), -1)
        column_of[head.vocabulary] = torch.arange(len(head.vocabulary))
        self.register_buffer("column_of", column_of)
        self.register_buffer("embedding", model.embedding)
        table = (
            head.lm_head(model.lm_head, head.vocabulary) if isinstance(head, Head) else model.lm_head[head.vocabulary]
        )
        self.register_buffer("lm_head", table.to(dtype))
        narrow = isinstance(head, Head) and head.size != head.shape.width
        self.register_buffer("narrowing", narrowing(cast(Head, head), model) if narrow else None)

    def own_probs(self, wanted: Tensor, guessed: Tensor) -> Tensor:
        """The softmax's probability of each wanted token: 0 for one outside the head's vocabulary."""
        columns = self.column_of[wanted]
        return _PickedSoftmax.apply(guessed, self.lm_head, columns.clamp(min=0)) * (columns >= 0)


class DraftLoss(HeadLoss):
    def forward(self, texts: Sequence[Example]) -> Tensor:
        """The texts' rows are laid end to end: row r holds a state, and the token after it."""
        device, sizes = self.embedding.device, [len(text.hidden_states) for text in texts]
        head = Chained(self.head, TorchOps(device), max(sizes) + self.recipe.depth)
        hidden_states = torch.cat([text.hidden_states for text in texts]).to(device)
        followers = torch.cat([text.tokens[1:] for text in texts]).to(device)
        positions = torch.cat([torch.arange(size, device=device) for size in sizes])
        owner = torch.arange(len(texts), device=device).repeat_interleave(torch.tensor(sizes, device=device))
        remaining = torch.tensor(sizes, device=device)[owner] - positions - 1
        # The trunk's candidates exist for answers only; pad them over the prompts to index by row.
        top_ids = torch.cat([_pad_rows(text.top_ids, len(text.hidden_states)) for text in texts]).to(device)
        top_logits = torch.cat([_pad_rows(text.top_logits, len(text.hidden_states)) for text in texts]).to(device)
        matches = [suffix_matches(text.tokens.to(device)) for text in texts]

        x = head.from_target(hidden_states, self.embedding[followers])
        memories = head.compute_kv(x, positions).split(sizes, 1)
        answer_lengths = torch.tensor([len(text.top_ids) for text in texts], device=device)
        rows = torch.nonzero((remaining < answer_lengths[owner]) & (remaining > 0))[:, 0]
        x, num_first = x[rows], max(len(rows), 1)

        next_states = rms_norm(
            hidden_states[:, -1] if self.narrowing is None else hidden_states[:, -1].float() @ self.narrowing.T
        )
        next_states = (next_states - next_states.mean(0)) / (next_states.std(0, correction=0) + 0.05)
        total = x.sum() * 0
        for depth in range(1, self.recipe.depth + 1):
            if not len(rows):
                break
            starts = positions[rows].split(torch.bincount(owner[rows], minlength=len(texts)).tolist())
            views = [_view(*own, depth) for own in zip(memories, matches, starts, strict=True)]
            x, guessed, copy_weights = head.step(x.float(), positions[rows] + depth - 1, views)
            target = rows + depth
            wanted = torch.cat([top_ids[target], followers[target, None]], 1)
            probs = self._probs_of(wanted, guessed, copy_weights, followers.split(sizes))
            teacher = (top_logits[target] / GUESS_TEMPERATURE).softmax(1) * (probs[:, :-1] > 0)
            cross_entropy = -(teacher * (probs[:, :-1] + 1e-12).log()).sum()
            state_error = functional.smooth_l1_loss(x, next_states[target], reduction="sum")
            total = total + self.recipe.depth_weight ** (depth - 1) * (
                cross_entropy + self.recipe.state_weight * state_error / x.shape[1]
            )

            going_on = (probs[:, -1] > GO_ON_ABOVE) & (remaining[rows] > depth)
            rows = rows[going_on]
            x = head.from_guess(x[going_on], self.embedding[followers[rows + depth]])
        return total / num_first

    def _probs_of(
        self, wanted: Tensor, guessed: Tensor, copy_weights: list[Tensor], followers: Sequence[Tensor]
    ) -> Tensor:
        """The head's probability of each wanted token, from its vocabulary and from copying."""
        copied, all_copied = [], []
        by_text = wanted.split([len(weights) for weights in copy_weights])
        for weights, tokens, text_wanted in zip(copy_weights, followers, by_text, strict=True):
            distinct, index = tokens.unique(return_inverse=True)
            by_token = weights.new_zeros(len(weights), len(distinct)).scatter_add(1, index.expand_as(weights), weights)
            place = torch.searchsorted(distinct, text_wanted).clamp(max=len(distinct) - 1)
            copied.append(by_token.gather(1, place) * (distinct[place] == text_wanted))
            all_copied.append(weights.sum(1, keepdim=True))
        return (self.own_probs(wanted, guessed) + torch.cat(copied)) / (1 + torch.cat(all_copied))


class _PickedSoftmax(torch.autograd.Function):
    """softmax(states @ unembedding.T).gather(columns), a few rows at a time.

    The logits of a whole batch would be by far its largest tensor. Here they never leave the cache.
    """

    ROWS = 64

    @staticmethod
    def forward(ctx: Any, hidden_states: Tensor, lm_head: Tensor, columns: Tensor) -> Tensor:
        size = len(hidden_states) if hidden_states.is_cuda else _PickedSoftmax.ROWS
        picked, expected = [], []
        for rows, own_columns in zip(hidden_states.to(lm_head.dtype).split(size), columns.split(size), strict=True):
            probs = (rows @ lm_head.T).softmax(1)
            picked.append(probs.gather(1, own_columns))
            expected.append(probs @ lm_head)
        result = torch.cat(picked).float()
        ctx.save_for_backward(result, torch.cat(expected), lm_head, columns)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        picked, expected, lm_head, columns = ctx.saved_tensors
        weights = gradient * picked
        towards = functional.embedding_bag(columns, lm_head, mode="sum", per_sample_weights=weights.to(lm_head.dtype))
        return towards - weights.sum(1, keepdim=True) * expected, None, None


def _pad_rows(x: Tensor, length: int) -> Tensor:
    return functional.pad(x, (0, 0, length - len(x), 0))


def _view(kv_cache: Tensor, matches: Tensor, starts: Tensor, depth: int) -> View:
    """A draft `depth` tokens past its start still remembers only what was real at the start."""
    later = torch.arange(kv_cache.shape[1], device=kv_cache.device) > starts[:, None]
    return kv_cache, matches[starts + depth, :-1].long().masked_fill(later, UNSEEN)
