"""Parallel heads in Medusa's form: each reads the last hidden state and guesses one fixed distance ahead.

None of them knows what the others chose, nor the token just committed. That makes them cheap, and weak.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from specviz.backends.ops import Ops, Rows
from specviz.heads.terms import GUESS_TEMPERATURE

_MAX_EXPONENT = 30  # keeps the exponential finite


@dataclass(frozen=True)
class ResidualShape:
    width: int
    vocabulary_size: int
    count: int = 4


class ResidualHeads(nn.Module):
    """The weights: for each head, one residual block and an output matrix."""

    vocabulary: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, shape: ResidualShape) -> None:
        super().__init__()
        self.shape = shape
        width = shape.width
        self.register_buffer("vocabulary", torch.arange(shape.vocabulary_size))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.hidden_weight = nn.Parameter(torch.randn(shape.count, width, width) * width**-0.5)
        self.output_weight = nn.Parameter(torch.zeros(shape.count, width, width))
        self.output_gain = nn.Parameter(torch.ones(width))
        self.output_shift = nn.Parameter(torch.zeros(width))


class Residual:
    """The heads' mathematics, which training and every backend share."""

    def __init__(self, heads: ResidualHeads, ops: Ops) -> None:
        self._ops, self._mean, self._spread = ops, ops.constant(heads.mean), ops.constant(heads.spread)
        self._hidden, self._output = ops.matrix(heads.hidden_weight), ops.matrix(heads.output_weight)
        self._gain, self._shift = ops.constant(heads.output_gain), ops.constant(heads.output_shift)

    def __call__(self, hidden_states: Rows) -> Rows:
        """[rows, width] to [heads, rows, width]: hidden states for the target model's lm_head."""
        ops = self._ops
        x = ((ops.rms_norm(hidden_states) - self._mean) / self._spread)[None]
        hidden = ops.linear(x, self._hidden)
        x = x + hidden / (1 + ops.exp(-hidden, _MAX_EXPONENT))  # SiLU
        return (ops.linear(x, self._output) * self._gain + self._shift) / GUESS_TEMPERATURE
