"""A transformer layer, or a stack of them that run side by side as one batch.

A stack is the heads of a model trained as in Gloeckle et al. (2024): each is one layer on the shared layers'
output, and guesses one fixed distance ahead. The layer is Llama's, with norms that have no gain.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from specviz.backends.ops import Ops, Rows
from specviz.backends.torch_ops import TorchOps

ROTARY_BASE = 10000.0


@dataclass(frozen=True)
class LayerShape:
    width: int
    attention_heads: int
    mlp_size: int
    count: int | None = None
    """How many layers run side by side. None is a single layer, whose weights lack that first axis."""

    @property
    def head_size(self) -> int:
        return self.width // self.attention_heads


def rotary_tables(shape: LayerShape, length: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The cosines and sines of the rotary embedding, as [length, head size / 2] each."""
    frequencies = ROTARY_BASE ** -(torch.arange(0, shape.head_size, 2, device=device) / shape.head_size)
    angles = torch.arange(length, device=device)[:, None] * frequencies
    return angles.cos(), angles.sin()


class Layer(nn.Module):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.shape = shape
        stack, width = () if shape.count is None else (shape.count,), shape.width
        self.qkv_weight = nn.Parameter(torch.randn(*stack, 3 * width, width) * width**-0.5)
        self.attention_out_weight = nn.Parameter(torch.zeros(*stack, width, width))
        self.gate_up_weight = nn.Parameter(torch.randn(*stack, 2 * shape.mlp_size, width) * width**-0.5)
        self.down_weight = nn.Parameter(torch.zeros(*stack, width, shape.mlp_size))

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """A single layer over whole texts, [texts, tokens, width], as in training."""
        network, length = Sublayers(self, TorchOps(x.device), cos, sin), x.shape[1]
        queries, keys, values = network.project(x, torch.arange(length, device=x.device))
        # Written out, since torch's fused attention trains three times slower on a CPU in bfloat16.
        future = queries.new_full((length, length), -torch.inf).triu(1)
        scores = torch.baddbmm(future, queries.flatten(0, 1), keys.flatten(0, 1).mT, alpha=self.shape.head_size**-0.5)
        attended = scores.softmax(-1).unflatten(0, queries.shape[:2]) @ values  # [texts, heads, tokens, head size]
        return network.finish(x, attended.transpose(1, 2).flatten(2))


class Sublayers:
    """A layer's mathematics on either side of attention, which training and every backend share.

    Inputs are [texts, tokens, width] for a single layer, and [1, tokens, width] for a stack.
    """

    def __init__(self, layer: Layer, ops: Ops, cos: Tensor, sin: Tensor) -> None:
        self._ops, self._num_heads = ops, layer.shape.attention_heads
        self._rotary = ops.constant(cos), ops.constant(sin)
        self._qkv, self._attention_out = ops.matrix(layer.qkv_weight), ops.matrix(layer.attention_out_weight)
        self._gate_up, self._down = ops.matrix(layer.gate_up_weight), ops.matrix(layer.down_weight)

    def project(self, x: Rows, positions: Rows) -> tuple[Rows, Rows, Rows]:
        """Queries, keys and values, as [texts or layers, attention heads, tokens, head size]."""
        ops, heads = self._ops, self._num_heads
        qkv = ops.rotate(ops.linear(ops.rms_norm(x), self._qkv), 2 * heads, positions, *self._rotary)
        qkv = qkv.reshape(*qkv.shape[:2], 3 * heads, -1).swapaxes(1, 2)
        return qkv[:, :heads], qkv[:, heads : 2 * heads], qkv[:, 2 * heads :]

    def finish(self, x: Rows, attended: Rows) -> Rows:
        """Add attention's output, [texts or layers, tokens, width], and then the MLP's to the layer's input."""
        ops = self._ops
        x = x + ops.linear(attended, self._attention_out)
        return x + ops.linear(ops.silu_gate(ops.linear(ops.rms_norm(x), self._gate_up)), self._down)
