"""Matrices in 8 bits, and their products.

A few of a model's features are far larger than the rest, and would use up all eight bits. So inputs and
weights are both turned by the same Hadamard matrix first, which spreads those out and leaves their product
as it was (Ashkboos et al., 2024).
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange, types
from numba.extending import overload

from specviz.backends.ops import Array
from specviz.backends.tuned import kernels
from specviz.backends.tuned.tile import HAS_BYTE_DOT, LARGEST_BYTE, PANEL, aligned_zeros, unpack

GROUP = 64
"""How many features are mixed together. Every width must be a multiple."""


class Bytes(NamedTuple):
    panels: Array
    """Four inputs' weights to an int32."""
    scales: Array
    offsets: Array
    """What an output gains from the inputs being stored 128 too high, as the byte product wants them."""


def quantize(exact: Array) -> Bytes:
    """Round a packed matrix, or a stack of them, to 8 bits, with a scale for each output."""
    leading = exact.shape[:-2]
    steps = unpack(exact[(0,) * len(leading)]).shape[1] // 4
    panels = aligned_zeros((*leading, steps, PANEL), np.int32)
    scales, offsets = np.empty((*leading, PANEL), np.float32), np.empty((*leading, PANEL), np.int32)
    for index in np.ndindex(leading):
        raised, scales[index] = _to_bytes(_spread(unpack(exact[index])), LARGEST_BYTE)
        weights = (raised - np.uint8(128)).view(np.int8)
        panels[index], offsets[index] = weights.view(np.int32).T, 128 * weights.sum(1, dtype=np.int32)
    return Bytes(panels, scales, offsets)


def product(x: Array, matrix: Any) -> Array:
    """x @ matrix.T with the last panel's padding, for exact panels or `Bytes`. Compiled code can call it too."""
    if isinstance(matrix, Bytes):
        return linear(x, *matrix, np.arange(len(matrix.panels)))
    return kernels.linear(x, matrix)


@overload(product)
def _compiled_product(x, matrix):  # type: ignore[no-untyped-def]
    if isinstance(matrix, types.Array):
        return lambda x, matrix: kernels.linear(x, matrix)
    return lambda x, matrix: linear(x, matrix.panels, matrix.scales, matrix.offsets, np.arange(len(matrix.panels)))


def layer_of(stack: Any, layer: int) -> Any:
    """One matrix of a stack of either kind, in compiled code."""


@overload(layer_of)
def _compiled_layer_of(stack, layer):  # type: ignore[no-untyped-def]
    if isinstance(stack, types.Array):
        return lambda stack, layer: stack[layer]
    return lambda stack, layer: Bytes(stack.panels[layer], stack.scales[layer], stack.offsets[layer])


@kernels.compiled()
def _spread(x: Array) -> Array:
    """An orthogonal Hadamard transform across GROUP runs of each row. Whole runs, so that it vectorises."""
    out, width = x * np.float32(GROUP**-0.5), x.shape[1]
    for row in range(len(x)):
        run = width // GROUP
        while run < width:
            for start in range(0, width, 2 * run):
                first, second = out[row, start : start + run], out[row, start + run : start + 2 * run]
                for i in range(run):
                    first[i], second[i] = first[i] + second[i], first[i] - second[i]
            run *= 2
    return out


@kernels.compiled()
def _to_bytes(x: Array, largest: int) -> tuple[Array, Array]:
    """Each row as whole numbers within `largest` of 128, which is zero, and the size of its step."""
    out, scales = np.empty(x.shape, np.uint8), np.empty(len(x), np.float32)
    for row in range(len(x)):
        peak = np.float32(1e-20)
        for i in range(x.shape[1]):
            peak = kernels.fmax(peak, abs(x[row, i]))
        scales[row], steps = peak / np.float32(largest), np.float32(largest) / peak
        for i in range(x.shape[1]):
            out[row, i] = np.int32(x[row, i] * steps + np.float32(128.5))
    return out, scales


@kernels.compiled()
def _to_floats(sums: Array, offsets: Array, scales: Array, steps: Array, out: Array, column: Any) -> None:
    for row in range(len(sums)):
        own, step = out[row, column : column + PANEL], steps[row]
        for i in range(len(own)):
            own[i] = np.float32(sums[row, i] - offsets[i]) * scales[i] * step


@kernels.compiled(parallel=True)
def _byte_product(x: Array, panels: Array, scales: Array, offsets: Array, chosen: Array) -> Array:
    raised, steps = _to_bytes(_spread(x), 127)
    quads, out = raised.view(np.int32), np.empty((len(x), len(chosen) * PANEL), np.float32)
    for place in prange(len(chosen)):
        panel, sums = chosen[place], np.empty((len(x), PANEL), np.int32)
        kernels.panel_product(quads, panels, panel, sums, 0)
        _to_floats(sums, offsets[panel], scales[panel], steps, out, np.intp(place) * PANEL)
    return out


@kernels.compiled(parallel=True)
def _float_product(x: Array, panels: Array, scales: Array, offsets: Array, chosen: Array) -> Array:
    """For a CPU with no byte product: the weights are widened in registers, which still halves the memory traffic."""
    spread, out = _spread(x), np.empty((len(x), len(chosen) * PANEL), np.float32)
    for place in prange(len(chosen)):
        panel, column = chosen[place], np.intp(place) * PANEL
        kernels.panel_product(spread, panels, panel, out, column)
        for row in range(len(x)):
            for i in range(PANEL):
                out[row, column + i] *= scales[panel, i]
    return out


linear = _byte_product if HAS_BYTE_DOT else _float_product
"""x @ matrix.T for the fields of a `Bytes`: the outputs of the `chosen` panels alone."""
