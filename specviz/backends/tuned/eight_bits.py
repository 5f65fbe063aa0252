"""Matrices in 8 bits, and their products.

A few of a model's features are far larger than the rest, and would use up all eight bits. So inputs and
weights are both turned by the same Hadamard matrix first, which spreads those out and leaves their product
as it was (Ashkboos et al., 2024).
"""

from typing import NamedTuple

import numpy as np

from specviz.backends.ops import Array
from specviz.backends.tuned import kernels
from specviz.backends.tuned.compiling import by_kind, compiled, in_parallel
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


@compiled()
def _spread(x: Array) -> Array:
    """An orthogonal Hadamard transform across GROUP runs of each row. Whole runs, so that it vectorises."""
    out, width = np.empty(x.shape, np.float32), x.shape[1]
    for row in range(len(x)):
        for i in range(width):
            out[row, i] = x[row, i] * np.float32(GROUP**-0.5)
        run = width // GROUP
        while run < width:
            for start in range(0, width, 2 * run):
                first, second = out[row, start : start + run], out[row, start + run : start + 2 * run]
                for i in range(run):
                    first[i], second[i] = first[i] + second[i], first[i] - second[i]
            run *= 2
    return out


@compiled()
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


@compiled(allocates=False)
def _byte_panel(place: int, quads: Array, steps: Array, matrix: Bytes, chosen: Array, sums: Array, out: Array) -> None:
    panel, column = chosen[place], place * PANEL
    kernels.panel_product(quads, matrix.panels, panel, sums, column)
    offsets, scales = matrix.offsets[panel], matrix.scales[panel]
    for row in range(len(out)):
        whole, own, step = sums[row, column:], out[row, column:], steps[row]
        for i in range(len(scales)):
            own[i] = np.float32(whole[i] - offsets[i]) * scales[i] * step


@compiled()
def _byte_product(x: Array, matrix: Bytes, chosen: Array) -> Array:
    raised, steps = _to_bytes(_spread(x), 127)
    shape = len(x), len(chosen) * PANEL
    sums, out = np.empty(shape, np.int32), np.empty(shape, np.float32)
    in_parallel(_byte_panel, len(chosen), raised.view(np.int32), steps, matrix, chosen, sums, out)
    return out


@compiled(allocates=False)
def _float_panel(place: int, spread: Array, matrix: Bytes, chosen: Array, out: Array) -> None:
    panel, column = chosen[place], place * PANEL
    kernels.panel_product(spread, matrix.panels, panel, out, column)
    for row in range(len(out)):
        for i in range(PANEL):
            out[row, column + i] *= matrix.scales[panel, i]


@compiled()
def _float_product(x: Array, matrix: Bytes, chosen: Array) -> Array:
    """For a CPU with no byte product: the weights are widened in registers, which still halves the memory traffic."""
    out = np.empty((len(x), len(chosen) * PANEL), np.float32)
    in_parallel(_float_panel, len(chosen), _spread(x), matrix, chosen, out)
    return out


linear = _byte_product if HAS_BYTE_DOT else _float_product
"""x @ matrix.T for `Bytes`: the outputs of the `chosen` panels alone."""


@compiled()
def _whole_product(x: Array, matrix: Bytes) -> Array:
    every = np.empty(len(matrix.panels), np.int64)
    for panel in range(len(every)):
        every[panel] = panel
    return linear(x, matrix, every)


@compiled(inline=True)
def _exact_layer(stack: Array, layer: int) -> Array:
    return stack[layer]


@compiled(inline=True)
def _byte_layer(stack: Bytes, layer: int) -> Bytes:
    return Bytes(stack.panels[layer], stack.scales[layer], stack.offsets[layer])


product = by_kind(array=kernels.linear, other=_whole_product, argument=1)
"""x @ matrix.T with the last panel's padding, for exact panels or `Bytes`."""
layer_of = by_kind(array=_exact_layer, other=_byte_layer, argument=0)
"""One matrix of a stack of either kind."""
