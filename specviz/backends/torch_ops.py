"""A head's operations in torch, on any device. Training differentiates through them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from specviz.backends.ops import EPSILON, Array, Ops, Replay


def rms_norm(x: Tensor, epsilon: float = EPSILON) -> Tensor:
    return functional.rms_norm(x.float(), x.shape[-1:], eps=epsilon)


class TorchOps(Ops):
    def __init__(self, device: torch.device) -> None:
        self.device = device

    def upload(self, values: Any) -> Tensor:
        """Copy an array to the device. MPS has no float64, so that becomes float32."""
        tensor = torch.from_numpy(np.asarray(values))
        narrow = self.device.type == "mps" and tensor.dtype == torch.float64
        return (tensor.float() if narrow else tensor).to(self.device)

    def constant(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device)

    def matrix(self, tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        return tensor.to(self.device, dtype or torch.float32)

    def lookup(self, table: Tensor) -> Callable[[Tensor], Tensor]:
        return lambda tokens: functional.embedding(tokens, table).float()

    def zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, device=self.device)

    def join(self, parts: Sequence[Tensor], axis: int = -1) -> Tensor:
        return parts[0] if len(parts) == 1 else torch.cat(list(parts), axis)

    def linear(self, x: Tensor, matrix: Tensor) -> Tensor:
        return x @ matrix.mT if matrix.dtype == torch.float32 else (x.to(matrix.dtype) @ matrix.mT).float()

    def rms_norm(self, x: Tensor, epsilon: float = EPSILON) -> Tensor:
        return rms_norm(x, epsilon)

    def silu_gate(self, x: Tensor) -> Tensor:
        gate, up = x.chunk(2, -1)
        return functional.silu(gate) * up

    def softmax(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def exp(self, x: Tensor, limit: float) -> Tensor:
        return x.float().clamp(max=limit).exp()

    def top(self, x: Tensor, count: int) -> Tensor:
        best = x.topk(count)
        return torch.stack([best.indices.float(), best.values])

    def rotate(self, x: Tensor, num_heads: int, positions: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        turning, still = x.tensor_split([2 * num_heads * cos.shape[1]], -1)
        first, second = turning.unflatten(-1, (num_heads, -1)).chunk(2, -1)
        cos, sin = cos[positions, None].to(x.dtype), sin[positions, None].to(x.dtype)
        turned = torch.cat([first * cos - second * sin, second * cos + first * sin], -1).flatten(-2)
        return torch.cat([turned, still], -1) if still.shape[-1] else turned

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, kinds: Tensor) -> Tensor:
        (num_heads, _, size), (num_rows, length) = keys.shape, kinds.shape
        queries = queries.unflatten(1, (num_heads, size)).transpose(0, 1) * size**-0.5
        bias = bias[:, None].expand(-1, num_rows, -1).gather(2, kinds.expand(num_heads, -1, -1))
        weights = (queries @ keys[:, :length].mT + bias).softmax(-1)
        return (weights.to(values.dtype) @ values[:, :length]).transpose(0, 1).flatten(1)

    def attend_grouped(self, queries: Tensor, keys: Tensor, values: Tensor, attention_mask: Tensor) -> Tensor:
        # The query heads that share a key head become extra rows, so keys are never repeated.
        (num_heads, _, size), (num_rows, length) = keys.shape, attention_mask.shape
        grouped = queries.reshape(num_rows, -1, size).transpose(0, 1).reshape(1, num_heads, -1, size)
        mask = attention_mask.repeat(grouped.shape[2] // num_rows, 1)
        mixed = functional.scaled_dot_product_attention(grouped, keys[None, :, :length], values[None, :, :length], mask)
        return mixed.reshape(-1, num_rows, size).transpose(0, 1).flatten(1)

    def fetch(self, x: Tensor) -> Array:
        return x.cpu().numpy()

    def replay(self) -> Replay:
        return lambda function, *inputs: function(*(self.upload(x) if isinstance(x, np.ndarray) else x for x in inputs))

    def release(self) -> None:
        if self.device.type != "cpu":
            getattr(torch, self.device.type).empty_cache()
