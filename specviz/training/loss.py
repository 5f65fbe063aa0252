"""What heads are trained towards: the target model's next-token probabilities, several drafts deep."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from specviz.backends.base import Model
from specviz.backends.torch_ops import TorchOps, rms_norm
from specviz.heads.chained import Head
from specviz.heads.matching import extend_matches
from specviz.heads.residual import Residual
from specviz.heads.terms import GUESS_TEMPERATURE, MAX_MATCH, UNSEEN
from specviz.training.data import Example
from specviz.training.recipe import Recipe
from specviz.training.starting import MIN_SPREAD, Trainable, narrowing

GO_ON_ABOVE = 0.1
"""A row goes one draft deeper only if it gave the real token this much: only then would that draft matter."""


class Loss(nn.Module):
    """A head, with the target model's frozen embedding and lm_head. It is the same on every device."""

    def __init__(self, head: Trainable, model: Model, dtype: torch.dtype, recipe: Recipe) -> None:
        super().__init__()
        self.head = cast(Any, head)
        self.recipe, self.device, self.embedding = recipe, model.device, model.embedding
        narrow = isinstance(head, Head) and head.size != head.shape.width
        self.narrowing = narrowing(self.head, model).to(model.device) if narrow else None
        head.to(model.device)
        self.column_of = torch.full((len(model.lm_head),), -1, device=model.device)
        self.column_of[head.vocabulary] = torch.arange(len(head.vocabulary), device=model.device)
        # The parameter shares its storage with the head's buffer, so the head gets what it learns.
        self.basis = nn.Parameter(self.head.basis_weight) if narrow and recipe.basis_rate else None
        fixed_basis = narrow and self.basis is None
        table = self.head.lm_head(model.lm_head, head.vocabulary) if fixed_basis else model.lm_head[head.vocabulary]
        self.lm_head = table.to(dtype)

    def forward(self, groups: Sequence[Sequence[Example]]) -> Tensor:
        """The loss for each token of the answers. The texts of a group should be of like length."""
        lm_head = self.lm_head if self.basis is None else self.lm_head @ self.basis.T  # [head's vocabulary, size]
        loss_of = self._chained if isinstance(self.head, Head) else self._parallel
        total = torch.stack([loss_of(texts, lm_head) for texts in groups]).sum()
        return total / sum(len(text.top_ids) for texts in groups for text in texts)

    def _parallel(self, texts: Sequence[Example], lm_head: Tensor) -> Tensor:
        top_ids, top_logits, remaining = self._targets(texts)
        hidden_states = torch.cat([text.hidden_states[-len(text.top_ids) :, -1] for text in texts])
        guessed = Residual(self.head, TorchOps(self.device))(hidden_states.to(self.device))  # [heads, rows, width]
        total = guessed.new_zeros(())
        for depth, outputs in enumerate(guessed, 1):
            rows = torch.nonzero(remaining >= depth)[:, 0]
            probs = self._softmax_at(top_ids[rows + depth], outputs[rows] @ lm_head.T)
            total = total + self.recipe.depth_weight ** (depth - 1) * _cross_entropy(probs, top_logits[rows + depth])
        return total

    def _chained(self, texts: Sequence[Example], lm_head: Tensor) -> Tensor:
        """Draft from every token of every answer at once, feeding each further draft the real token."""
        top_ids, top_logits, remaining = self._targets(texts)
        tokens = pad_sequence([text.tokens for text in texts], batch_first=True).to(self.device)
        hidden_states = pad_sequence([text.hidden_states for text in texts], batch_first=True).to(self.device)
        head, followers = self.head, tokens[:, 1:]  # [texts, positions], as hidden_states' first two axes are
        positions = torch.arange(followers.shape[1], device=self.device)
        # For each row: its text, and the position that it drafts from.
        owner = torch.cat([torch.full_like(text.answer, index) for index, text in enumerate(texts)]).to(self.device)
        start = torch.cat([torch.arange(text.prompt_length, len(text.tokens)) - 1 for text in texts]).to(self.device)
        wanted_states = self._wanted_states(hidden_states[owner, start, -1]) if self.recipe.state_weight else None

        x = head.from_target(hidden_states, self.embedding[followers])  # [texts, positions, size]
        kv_cache, rows = head.compute_kv(x), torch.nonzero(remaining > 0)[:, 0]
        total = x[0, 0, 0].float() * 0  # has a gradient even if no answer is long enough to draft in
        x = x[owner[rows], start[rows]]
        matches = match_lengths_by_row(tokens[owner[rows], :-1], start[rows])  # [rows, positions]
        for depth in range(1, self.recipe.depth + 1):
            if not len(rows):
                break
            text, origin, target = owner[rows], start[rows], rows + depth
            matches = extend_matches(matches, tokens[text, :-1], tokens[text, origin + depth, None])
            seen = matches.long().masked_fill(positions > origin[:, None], UNSEEN)  # only what was real at the start
            x, guessed, copy_weights = head.step(x, text, origin + depth - 1, kv_cache, seen)

            real = followers[text, origin + depth]
            wanted = torch.cat([top_ids[target], real[:, None]], 1)  # [rows, TOP + 1]
            copied = ((wanted[:, :, None] == followers[text, None]) * copy_weights[:, None]).sum(2)
            probs = (self._softmax_at(wanted, guessed @ lm_head.T) + copied) / (1 + copy_weights.sum(1, keepdim=True))
            loss = _cross_entropy(probs[:, :-1], top_logits[target])
            if wanted_states is not None:
                state_error = functional.smooth_l1_loss(x, wanted_states[target], reduction="sum") / x.shape[1]
                loss = loss + self.recipe.state_weight * state_error
            total = total + self.recipe.depth_weight ** (depth - 1) * loss

            going_on = torch.nonzero((probs[:, -1] > GO_ON_ABOVE) & (remaining[rows] > depth))[:, 0]
            rows, matches = rows[going_on], matches[going_on]
            x = head.from_guess(x[going_on], self.embedding[real[going_on]])
        return total

    def _targets(self, texts: Sequence[Example]) -> tuple[Tensor, ...]:
        """A row for each token of the answers: its [TOP] candidates, their logits, and how many tokens follow it."""
        parts = [(text.top_ids, text.top_logits, torch.arange(len(text.top_ids)).flip(0)) for text in texts]
        return tuple(torch.cat(column).to(self.device) for column in zip(*parts, strict=True))

    def _wanted_states(self, hidden_states: Tensor) -> Tensor:
        """[rows, width] to [rows, size]: the model's last hidden states, standardised, at the head's own width."""
        x = rms_norm(hidden_states if self.narrowing is None else hidden_states.float() @ self.narrowing.T)
        return (x - x.mean(0)) / (x.std(0, correction=0) + MIN_SPREAD)

    def _softmax_at(self, wanted: Tensor, logits: Tensor) -> Tensor:
        """The probability of each of [rows, count] tokens: 0 for one outside the head's vocabulary."""
        columns = self.column_of[wanted]
        return logits.softmax(1).gather(1, columns.clamp(min=0)).float() * (columns >= 0)


def _cross_entropy(probs: Tensor, top_logits: Tensor) -> Tensor:
    """Summed over [rows, TOP], leaving out the tokens that the head has no way to give."""
    target_probs = (top_logits / GUESS_TEMPERATURE).softmax(1) * (probs > 0)
    return -(target_probs * (probs + 1e-12).log()).sum()


def match_lengths_by_row(tokens: Tensor, ends: Tensor) -> Tensor:
    """The uint8 match lengths of [rows, positions] tokens, where each row's text ends at its place in `ends`."""
    places = ends[:, None] + torch.arange(MAX_MATCH, device=ends.device)
    endings = functional.pad(tokens, (MAX_MATCH - 1, 0), value=-1).gather(1, places)  # older tokens cannot count
    lengths = torch.zeros_like(tokens, dtype=torch.uint8)
    for token in endings.split(1, dim=1):
        lengths = extend_matches(lengths, tokens, token)
    return lengths
