"""Suffix matches as tensors, for training and for a GPU's round. `drafters/matching.py` explains them, in NumPy."""

import torch
from torch import Tensor
from torch.nn import functional

from specviz.heads.terms import MAX_MATCH


def match_lengths(tokens: Tensor, ends: Tensor) -> Tensor:
    """[rows, positions]: how long an ending the text up to each position shares with the text up to each of `ends`."""
    windows = functional.pad(tokens, (MAX_MATCH - 1, 0), value=-1).unfold(0, MAX_MATCH, 1).flip(1)  # latest first
    endings = windows[ends]  # [rows, MAX_MATCH]
    same = (windows == endings[:, None]) & (endings[:, None] >= 0)
    return same.cumprod(2).sum(2)


def match_lengths_by_row(tokens: Tensor, ends: Tensor) -> Tensor:
    """`match_lengths` for [rows, positions] tokens, where each row has a text of its own. It is in uint8."""
    places = ends[:, None] + torch.arange(MAX_MATCH, device=ends.device)
    endings = functional.pad(tokens, (MAX_MATCH - 1, 0), value=-1).gather(1, places)  # older tokens cannot count
    lengths = torch.zeros_like(tokens, dtype=torch.uint8)
    for token in endings.T:
        lengths = extend_matches(lengths, tokens, token)
    return lengths


def extend_matches(lengths: Tensor, tokens: Tensor, drafted: Tensor) -> Tensor:
    """The [rows, positions] lengths once each row has gone on with its `drafted` token."""
    longer = functional.pad(lengths, (1, -1)) + 1
    return torch.where(tokens == drafted[:, None], longer.clamp(max=MAX_MATCH), 0)
