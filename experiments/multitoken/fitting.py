"""The training loop, the same for every task and number of heads."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from experiments.multitoken.network import MultiTokenModel, backward_in_turn
from specviz.training.data import has_fast_bfloat16
from specviz.training.muon import Muon

Batch = tuple[Tensor, Tensor]
"""Tokens and their targets, each [texts, tokens]."""
RATE, EMBEDDING_RATE, WEIGHT_DECAY = 4e-3, 4e-2, 0.1
_WARMUP_STEPS, _DECAY_SHARE = 20, 0.5


def fit(model: MultiTokenModel, next_batch: Callable[[], Batch], steps: int) -> Iterator[list[float]]:
    """Yield each head's loss after every step."""
    device = model.lm_head.weight.device
    half = has_fast_bfloat16(device)
    matrices = [*model.shared_layers.parameters(), *model.heads.parameters()]
    optimizers = [
        Muon(matrices, RATE, WEIGHT_DECAY, torch.bfloat16 if half else torch.float32),
        torch.optim.AdamW(model.embedding.parameters(), EMBEDDING_RATE, weight_decay=0),
        torch.optim.AdamW(model.lm_head.parameters(), RATE, weight_decay=0),
    ]
    for step in range(steps):
        tokens, targets = next_batch()
        losses = backward_in_turn(model, tokens.to(device), targets.to(device), half)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        rate_scale = min((step + 1) / _WARMUP_STEPS, 1, (1 - step / steps) / _DECAY_SHARE)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * rate_scale
            optimizer.step()
            optimizer.zero_grad()
        yield losses
