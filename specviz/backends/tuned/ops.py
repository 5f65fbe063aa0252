"""A head's operations in NumPy and Numba. In torch, its many small calls would cost more than its weights.

Arrays go to Numba contiguous and flattened, since any other layout would be compiled anew in mid-run.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch

from specviz.backends.ops import EPSILON, Array, Ops
from specviz.backends.tuned import kernels
from specviz.backends.tuned.compiling import compiled, in_parallel
from specviz.backends.tuned.tile import PANEL, pack

Matrix = tuple[Array, int]
"""Panels, and the number of outputs without their padding."""


def _flat(x: Array) -> Array:
    return np.ascontiguousarray(x if x.ndim == 2 else x.reshape(-1, x.shape[-1]))


@cache
def _ones(width: int) -> Array:
    return np.ones(width, np.float32)


class TunedOps(Ops):
    def constant(self, tensor: torch.Tensor) -> Array:
        return tensor.detach().contiguous().numpy()

    def matrix(self, tensor: torch.Tensor, dtype: torch.dtype | None = None) -> Matrix:
        """Whatever `dtype` is, panels take half the memory wherever that loses nothing."""
        outputs = tensor.shape[-2]
        panels = pack(torch.nn.functional.pad(tensor, (0, 0, 0, -outputs % PANEL)).flatten(0, -2))
        return panels.reshape(*tensor.shape[:-2], -1, *panels.shape[1:]), outputs

    def lookup(self, table: torch.Tensor) -> Callable[[Array], Array]:
        """Look rows up in NumPy. torch would be slow, since each pass pushes its code out of the CPU's caches."""
        if table.dtype != torch.bfloat16:
            values = table.numpy()
            return lambda tokens: values[tokens].astype(np.float32)
        halves = table.view(torch.uint16).numpy()
        return lambda tokens: (halves[tokens].astype(np.uint32) << 16).view(np.float32)

    def zeros(self, *shape: int) -> Array:
        return np.zeros(shape, np.float32)

    def join(self, parts: Sequence[Array], axis: int = -1) -> Array:
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)

    def linear(self, x: Array, matrix: Matrix) -> Array:
        panels, outputs = matrix
        product = kernels.linear if panels.ndim == 3 else _stacked_linear
        return product(np.ascontiguousarray(x), panels)[..., :outputs]

    def rms_norm(self, x: Array, epsilon: float = EPSILON) -> Array:
        return kernels.rms_norm(_flat(x), _ones(x.shape[-1]), epsilon).reshape(x.shape)

    def silu_gate(self, x: Array) -> Array:
        return kernels.silu_gate(_flat(x), x.shape[-1] // 2).reshape(*x.shape[:-1], -1)

    def softmax(self, x: Array) -> Array:
        return kernels.softmax(_flat(x))

    def exp(self, x: Array, limit: float) -> Array:
        return np.exp(np.minimum(x, limit))

    def top(self, x: Array, count: int) -> Array:
        return kernels.top(x, count)

    def rotate(self, x: Array, num_heads: int, positions: Array, cos: Array, sin: Array) -> Array:
        rows = _flat(x)
        kernels.rotate(rows, num_heads, positions, cos, sin)
        return rows.reshape(x.shape)

    def attend(self, queries: Array, keys: Array, values: Array, bias: Array, kinds: Array) -> Array:
        return attend_by_kind(_flat(queries), keys, values, bias, kinds)

    def attend_grouped(self, queries: Array, keys: Array, values: Array, attention_mask: Array) -> Array:
        # The query heads that share a key head become extra rows.
        (num_heads, _, size), num_rows = keys.shape, len(attention_mask)
        grouped = queries.reshape(num_rows, num_heads, -1, size).swapaxes(1, 2)
        bias = np.full((num_heads, 2), (kernels.HIDDEN, 0), np.float32)
        kinds = attention_mask.astype(int).repeat(grouped.shape[1], 0)
        mixed = self.attend(grouped.reshape(len(kinds), -1), keys, values, bias, kinds)
        return mixed.reshape(grouped.shape).swapaxes(1, 2).reshape(num_rows, -1)

    def fetch(self, x: Array) -> Array:
        return x


@compiled(allocates=False)
def _stacked_panel(task: int, x: Array, stack: Array, out: Array) -> None:
    index, panel = task // stack.shape[1], task % stack.shape[1]
    kernels.panel_product(x[index % len(x)], stack[index], panel, out[index], panel * PANEL)


@compiled()
def _stacked_linear(x: Array, stack: Array) -> Array:
    out = np.empty((len(stack), x.shape[1], stack.shape[1] * PANEL), np.float32)
    in_parallel(_stacked_panel, len(stack) * stack.shape[1], x, stack, out)
    return out


@compiled(allocates=False)
def score_keys(query: Array, keys: Array, scores: Array) -> None:
    """The start of `query` against the first of [slots, size] keys, one for each score, scaled as in attention."""
    size = keys.shape[1]
    scale = np.float32(1 / np.sqrt(size))
    for slot in range(len(scores)):
        total = np.float32(0)
        for i in range(size):
            total += query[i] * keys[slot, i]
        scores[slot] = total * scale


@compiled(allocates=False)
def mix_values(scores: Array, values: Array, mixed: Array) -> None:
    """Weigh the first of [slots, size] values by the softmax of their scores, into the start of `mixed`."""
    kernels.softmax_in_place(scores)
    size = values.shape[1]
    for i in range(size):
        mixed[i] = 0
    for slot in range(len(scores)):
        weight = scores[slot]
        for i in range(size):
            mixed[i] += weight * values[slot, i]


@compiled(allocates=False)
def _attend_head(
    head: int, queries: Array, keys: Array, values: Array, bias: Array, kinds: Array, scratch: Array, out: Array
) -> None:
    size, scores = keys.shape[2], scratch[head]
    for row in range(len(kinds)):
        score_keys(queries[row, head * size :], keys[head], scores)
        for slot in range(len(scores)):
            scores[slot] += bias[head, kinds[row, slot]]
        mix_values(scores, values[head], out[row, head * size :])


@compiled()
def attend_by_kind(queries: Array, keys: Array, values: Array, bias: Array, kinds: Array) -> Array:
    """`Ops.attend`."""
    scratch, out = np.empty((len(keys), kinds.shape[1]), np.float32), np.empty(queries.shape, np.float32)
    in_parallel(_attend_head, len(keys), queries, keys, values, bias, kinds, scratch, out)
    return out
