"""Shared layers, n heads, and a shared lm_head. Head i predicts i + 1 tokens ahead."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from specviz.backends.torch_ops import rms_norm
from specviz.heads.layers import Layer, LayerShape, rotary_tables

IGNORE = -100
"""A target that does not count."""


class LinearHead(nn.Linear):
    """A head that cannot attend. The shared layers must work out what it predicts, so every head can use that."""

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
        num_shared = num_layers if linear_heads else num_layers - num_heads
        self.shared_layers = nn.ModuleList(Layer(shape) for _ in range(num_shared))
        self.heads = nn.ModuleList(LinearHead(shape) if linear_heads else Layer(shape) for _ in range(num_heads))
        self.lm_head = nn.Linear(shape.width, vocabulary_size, bias=False)

    def hidden_states(self, tokens: Tensor) -> Tensor:
        """The shared layers' output: [texts, tokens] to [texts, tokens, width]."""
        x, rotary = self.embedding(tokens), rotary_tables(self.shape, tokens.shape[1], tokens.device)
        for layer in self.shared_layers:
            x = layer(x, *rotary)
        return x

    def logits(self, hidden_states: Tensor, head: int) -> Tensor:
        """One head's, as [texts, tokens, vocabulary]."""
        rotary = rotary_tables(self.shape, hidden_states.shape[1], hidden_states.device)
        return self.lm_head(rms_norm(self.heads[head](hidden_states, *rotary)))

    def loss(self, hidden_states: Tensor, targets: Tensor, head: int) -> Tensor:
        """`targets` holds each position's next token. A position whose own is ignored is ignored by every head."""
        ahead = functional.pad(targets[:, head:], (0, head), value=IGNORE).masked_fill(targets == IGNORE, IGNORE)
        logits = self.logits(hidden_states, head)
        return functional.cross_entropy(logits.flatten(0, 1), ahead.flatten(), ignore_index=IGNORE)


def backward_in_turn(model: MultiTokenModel, tokens: Tensor, targets: Tensor, half: bool = False) -> list[float]:
    """Add the gradient of the summed loss, with only one head's logits alive at a time. Return each head's loss.

    Each head runs forward and backward as far as the shared layers' output, where the gradients add up.
    Those layers then run backward once. `half` does the forward products in bfloat16.
    """
    precision = torch.autocast(tokens.device.type, torch.bfloat16, enabled=half)
    with precision:
        hidden_states = model.hidden_states(tokens)
    junction, losses = hidden_states.detach().requires_grad_(), []
    for head in range(len(model.heads)):
        with precision:
            loss = model.loss(junction, targets, head)
        loss.backward()
        losses.append(loss.item())
    hidden_states.backward(junction.grad)
    return losses


def backward_at_once(model: MultiTokenModel, tokens: Tensor, targets: Tensor) -> None:
    """The naive way, for comparison: the same gradient, with every head's logits kept until the end."""
    hidden_states = model.hidden_states(tokens)
    torch.stack([model.loss(hidden_states, targets, head) for head in range(len(model.heads))]).sum().backward()
