"""A head's operations in NumPy and Numba. In torch, its many small calls would cost more than its weights.

Arrays go to Numba contiguous and flattened, since any other layout would be compiled anew in mid-run.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from numba import prange

from specviz.backends.ops import EPSILON, Array, Ops
from specviz.backends.tuned import kernels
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


@kernels.compiled(parallel=True)
def _stacked_linear(x: Array, stack: Array) -> Array:
    num_panels = stack.shape[1]
    out = np.empty((len(stack), x.shape[1], num_panels * PANEL), np.float32)
    for task in prange(len(stack) * num_panels):
        index, panel = np.intp(task) // num_panels, np.intp(task) % num_panels
        kernels.panel_product(x[index % len(x)], stack[index], panel, out[index], panel * PANEL)
    return out


@kernels.compiled()
def score_rows(queries: Array, keys: Array, column: int) -> Array:
    """[rows, slots]: the queries that start at `column`, against [slots, size] keys, scaled as in attention."""
    length, size = keys.shape
    out, scale = np.empty((len(queries), length), np.float32), np.float32(size**-0.5)
    for row in range(len(queries)):
        query = queries[row, column:]
        for slot in range(length):
            total = np.float32(0)
            for i in range(size):
                total += query[i] * keys[slot, i]
            out[row, slot] = total * scale
    return out


@kernels.compiled(parallel=True)
def attend_by_kind(queries: Array, keys: Array, values: Array, bias: Array, kinds: Array) -> Array:
    """`Ops.attend`."""
    (num_rows, length), size = kinds.shape, keys.shape[2]
    out = np.empty_like(queries)
    for head in prange(len(keys)):
        column = np.intp(head) * size
        weights, own = score_rows(queries, keys[head][:length], column), values[head]
        for row in range(num_rows):
            for slot in range(length):
                weights[row, slot] += bias[head, kinds[row, slot]]
            kernels.softmax_in_place(weights[row])
            mixed = np.zeros(size, np.float32)
            for slot in range(length):
                weight = weights[row, slot]
                for i in range(size):
                    mixed[i] += weight * own[slot, i]
            for i in range(size):
                out[row, column + i] = mixed[i]
    return out
