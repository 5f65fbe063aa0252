"""A shared trunk, n heads, and a shared unembedding. Head i predicts i + 1 tokens ahead."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from specviz.backends.torch_ops import rms_norm
from specviz.heads.layers import Layer, LayerShape, rotary_tables

IGNORE = -100
"""A target that does not count."""


class LinearHead(nn.Linear):
    """A head that cannot attend. Whatever it predicts, the trunk must have worked out, where every head can use it."""

    def __init__(self, shape: LayerShape) -> None:
        super().__init__(shape.width, shape.width, bias=False)

    def forward(self, x: Tensor, *rotary: Tensor) -> Tensor:
        return super().forward(rms_norm(x))


class MultiTokenModel(nn.Module):
    def __init__(
        self, vocabulary_size: int, shape: LayerShape, num_layers: int, num_heads: int, linear_heads: bool = False
    ) -> None:
        """A head is one of the layers, so the parameters do not depend on how many there are. A linear one is extra."""
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(vocabulary_size, shape.width)
        self.trunk = nn.ModuleList(Layer(shape) for _ in range(num_layers if linear_heads else num_layers - num_heads))
        self.heads = nn.ModuleList(LinearHead(shape) if linear_heads else Layer(shape) for _ in range(num_heads))
        self.lm_head = nn.Linear(shape.width, vocabulary_size, bias=False)

    def state(self, tokens: Tensor) -> Tensor:
        """The trunk's output for [texts, tokens]."""
        x, rotary = self.embedding(tokens), rotary_tables(self.shape, tokens.shape[1], tokens.device)
        for layer in self.trunk:
            x = layer(x, *rotary)
        return x

    def logits(self, state: Tensor, head: int) -> Tensor:
        return self.lm_head(rms_norm(self.heads[head](state, *rotary_tables(self.shape, state.shape[1], state.device))))

    def loss(self, state: Tensor, targets: Tensor, head: int) -> Tensor:
        """`targets` holds each position's next token. A position whose own is ignored is ignored by every head."""
        ahead = functional.pad(targets[:, head:], (0, head), value=IGNORE).masked_fill(targets == IGNORE, IGNORE)
        return functional.cross_entropy(self.logits(state, head).flatten(0, 1), ahead.flatten(), ignore_index=IGNORE)


def backward_in_turn(model: MultiTokenModel, tokens: Tensor, targets: Tensor, narrow: bool = False) -> list[float]:
    """Add the gradient of the summed loss, with only one head's logits alive at a time. Return each head's loss.

    Each head runs forward and backward as far as the trunk's output, where the gradients add up. The
    trunk then runs backward once. `narrow` does the forward products in bfloat16.
    """
    precision = torch.autocast(tokens.device.type, torch.bfloat16, enabled=narrow)
    with precision:
        state = model.state(tokens)
    junction, losses = state.detach().requires_grad_(), []
    for head in range(len(model.heads)):
        with precision:
            loss = model.loss(junction, targets, head)
        loss.backward()
        losses.append(loss.item())
    state.backward(junction.grad)
    return losses


def backward_at_once(model: MultiTokenModel, tokens: Tensor, targets: Tensor) -> None:
    """The naive way, for comparison: the same gradient, with every head's logits kept until the end."""
    state = model.state(tokens)
    torch.stack([model.loss(state, targets, head) for head in range(len(model.heads))]).sum().backward()
