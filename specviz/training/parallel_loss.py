"""What parallel heads are trained towards: the trunk's probabilities, each head one token further on."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from specviz.backends.torch_ops import TorchOps
from specviz.heads.residual import Residual
from specviz.heads.terms import GUESS_TEMPERATURE
from specviz.training.data import Example
from specviz.training.loss import HeadLoss


class ParallelLoss(HeadLoss):
    def forward(self, texts: Sequence[Example]) -> Tensor:
        """The answers are laid end to end: row r holds a state, and the trunk's candidates from it."""
        device = self.lm_head.device
        hidden_states = torch.cat([text.hidden_states[-len(text.top_ids) :, -1] for text in texts]).to(device)
        top_ids = torch.cat([text.top_ids for text in texts]).to(device)
        teacher = (torch.cat([text.top_logits for text in texts]).to(device) / GUESS_TEMPERATURE).softmax(1)
        remaining = torch.cat([torch.arange(len(text.top_ids), device=device).flip(0) for text in texts])

        guessed = Residual(self.head, TorchOps(device))(hidden_states)
        total = guessed.sum() * 0
        for depth, outputs in enumerate(guessed, 1):
            if len(rows := torch.nonzero(remaining >= depth)[:, 0]):
                probs = self.own_probs(top_ids[rows + depth], outputs[rows])
                cross_entropy = -(teacher[rows + depth] * (probs > 0) * (probs + 1e-12).log()).sum()
                total = total + self.recipe.depth_weight ** (depth - 1) * cross_entropy
        return total / len(hidden_states)
