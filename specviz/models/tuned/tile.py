"""A few rows times one panel of a matrix: the inner loop of every product on the tuned path.

A small model on a CPU waits for memory, not for arithmetic. So a matrix is stored as *panels* of
`PANEL` outputs, each one sequential read, and a *tile* multiplies up to `MAX_ROWS` tokens by a
panel while it passes, with every sum in a register. Meanwhile the next panel is prefetched. That
is why checking several tokens costs little more than writing one.

Each output is summed in the same order whatever shares its tile, so a token's logits do not depend
on how many drafts were checked beside it.

Numba's cache does not notice edits to this file: delete `__pycache__` after making one.
"""

from __future__ import annotations

from typing import Any

import llvmlite.binding
import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types

from specviz.models.ops import Array

intrinsic: Any = numba.extending.intrinsic
"""Its typing expects callers to pass the typing context, which Numba supplies."""


def _cpu_features() -> list[str]:
    chosen = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    return (llvmlite.binding.get_host_cpu_features().flatten() if chosen is None else chosen).split(",")


_FEATURES = _cpu_features()
LANES = 16 if "+avx512f" in _FEATURES else 8
PANEL = 2 * LANES
MAX_ROWS = 8 if LANES == 16 else 5  # any more and the sums no longer fit in registers
HAS_BFLOAT16_DOT = "+avx512bf16" in _FEATURES
_CACHE_LINE = 64


def pack(matrix: torch.Tensor) -> Array:
    """Lay out [outputs, inputs] as [panels, steps, PANEL], padding the outputs with zeros.

    Weights that bfloat16 holds exactly are stored in it, two inputs to a uint32, which halves the
    memory traffic and loses nothing. Any others stay float32.
    """
    outputs, inputs = matrix.shape
    narrow = matrix.detach().to(torch.bfloat16).contiguous()
    if inputs % 2 == 0 and (matrix.dtype == torch.bfloat16 or torch.equal(narrow.to(matrix.dtype), matrix)):
        rows = narrow.view(torch.uint32).numpy()
    else:
        rows = matrix.detach().float().numpy()
    rows = np.pad(rows, ((0, -outputs % PANEL), (0, 0))).reshape(-1, PANEL, rows.shape[1])
    panels = aligned_zeros((len(rows), rows.shape[2], PANEL), rows.dtype)
    panels[:] = rows.transpose(0, 2, 1)
    return panels


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE
    return buffer[start : start + size].view(dtype).reshape(shape)


@intrinsic
def tile(
    _: Any, x: Any, row: Any, num_rows: Any, panels: Any, panel: Any, steps: Any,
    out: Any, out_row: Any, column: Any, share: Any, num_shares: Any,
) -> Any:  # fmt: skip
    """out[out_row:, column:][:num_rows, :PANEL] = x[row:][:num_rows] @ panels[panel, :steps].

    On the way it prefetches one `share` of the next panel, out of `num_shares`. All arrays are
    C-contiguous. An `x` of uint32 holds bfloat16 pairs, and needs `HAS_BFLOAT16_DOT`.
    """
    index = types.intp
    signature = types.void(x, index, index, panels, index, index, out, index, index, index, index)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def locate(argument: int, *indices: Any) -> Any:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, args[argument])
            padded = [*indices, *[_INDEX(0)] * (kind.ndim - len(indices))]
            return cgutils.get_item_pointer(context, builder, kind, array, padded)

        _, row, num_rows, _, panel, steps, _, out_row, column, share, num_shares = args
        emitter = _Emitter(builder, x.dtype == types.uint32, panels.dtype == types.uint32)
        stride = builder.udiv(_INDEX(4 * PANEL), num_shares)
        ahead = emitter.advance(
            locate(3, builder.add(panel, _INDEX(1))), builder.mul(builder.mul(share, steps), stride)
        )
        # The sums live in registers, so each number of rows needs a loop of its own.
        done = builder.append_basic_block("done")
        switch = builder.switch(num_rows, done)
        for count in range(1, MAX_ROWS + 1):
            block = builder.append_basic_block(f"rows{count}")
            switch.add_case(_INDEX(count), block)
            builder.position_at_end(block)
            emitter.loop(
                inputs=[locate(0, builder.add(row, _INDEX(i))) for i in range(count)],
                outputs=[locate(6, builder.add(out_row, _INDEX(i)), column) for i in range(count)],
                weights=locate(3, panel), steps=steps, ahead=ahead, stride=stride,
            )  # fmt: skip
            builder.branch(done)
        builder.position_at_end(done)

    return signature, generate


class _BFloat16(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_INDEX, _WORD, _BYTES = ir.IntType(64), ir.IntType(32), ir.IntType(8).as_pointer()
_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_WORD, LANES)
_PAIRS = ir.VectorType(_BFloat16(), 2 * LANES)


class _Emitter:
    """Writes the tile's loop as LLVM vector instructions, which LLVM fits to the machine."""

    def __init__(self, builder: Any, paired_inputs: bool, paired_weights: bool) -> None:
        self.builder = builder
        self.paired_inputs = paired_inputs
        self.paired_weights = paired_weights

    def loop(self, inputs: list[Any], outputs: list[Any], weights: Any, steps: Any, ahead: Any, stride: Any) -> None:
        builder = self.builder
        sums = [[cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in range(2)] for _ in inputs]
        with cgutils.for_range(builder, steps) as loop:
            for line in range(0, 4 * PANEL, _CACHE_LINE):
                self.prefetch(self.advance(ahead, builder.add(builder.mul(loop.index, stride), _INDEX(line))))
            here = self.advance(weights, builder.mul(loop.index, _INDEX(4 * PANEL)))
            words = [builder.load(self.half(here, side, _WORDS), align=4) for side in range(2)]
            for position, vectors in self.unpack(words, loop.index):
                for source, row_sums in zip(inputs, sums, strict=True):
                    value = self.broadcast(builder.load(builder.gep(source, [position])))
                    for vector, total in zip(vectors, row_sums, strict=True):
                        builder.store(self.multiply_add(value, vector, builder.load(total)), total)
        for target, row_sums in zip(outputs, sums, strict=True):
            for side, total in enumerate(row_sums):
                builder.store(builder.load(total), self.half(target, side, _FLOATS), align=4)

    def unpack(self, words: list[Any], step: Any) -> list[tuple[Any, list[Any]]]:
        """The input positions that this step covers, each with its weights."""
        builder = self.builder
        if self.paired_inputs or not self.paired_weights:
            return [(step, words)]
        # A bfloat16 is the top half of a float32, so widening is a shift or a mask.
        even = builder.mul(step, _INDEX(2))
        return [
            (even, [builder.shl(word, _WORDS([16] * LANES)) for word in words]),
            (builder.add(even, _INDEX(1)), [builder.and_(word, _WORDS([-65536] * LANES)) for word in words]),
        ]

    def multiply_add(self, value: Any, weights: Any, total: Any) -> Any:
        kind = _PAIRS if self.paired_inputs else _FLOATS
        factors = [self.builder.bitcast(value, kind), self.builder.bitcast(weights, kind)]
        if self.paired_inputs:
            return self.call("llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, total, *factors)
        return self.call(f"llvm.fmuladd.v{LANES}f32", _FLOATS, *factors, total)

    def broadcast(self, scalar: Any) -> Any:
        empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
        return self.builder.shuffle_vector(self.builder.insert_element(empty, scalar, _WORD(0)), empty, _WORDS(None))

    def prefetch(self, address: Any) -> None:
        read, into_second_level, data = _WORD(0), _WORD(2), _WORD(1)
        self.call("llvm.prefetch.p0", ir.VoidType(), address, read, into_second_level, data)

    def half(self, address: Any, side: int, kind: Any) -> Any:
        return self.builder.bitcast(self.advance(address, _INDEX(4 * LANES * side)), kind.as_pointer())

    def advance(self, address: Any, num_bytes: Any) -> Any:
        return self.builder.gep(self.builder.bitcast(address, _BYTES), [num_bytes])

    def call(self, name: str, result: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), args)
