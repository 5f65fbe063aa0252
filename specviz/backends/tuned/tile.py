"""A few rows times one panel of a matrix: the inner loop of every product on the tuned backend.

A small model on a CPU waits for memory, not for arithmetic. So a matrix is stored as *panels* of
`PANEL` outputs, each one sequential read, and a *tile* multiplies up to `MAX_ROWS` tokens by a
panel while it passes, with every sum in a register. Meanwhile the next weights are prefetched. That
is why checking several tokens costs little more than writing one.

Each output is summed in the same order whatever shares its tile, so a token's logits do not depend
on how many drafts were checked beside it.
"""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, codegen, types

from specviz.backends.ops import Array
from specviz.backends.tuned.compiling import intrinsic


def _cpu_features() -> list[str]:
    """The features that Numba compiles for. With NUMBA_ENABLE_AVX=0 they are fewer than the CPU has."""
    chosen = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    return (codegen.get_host_cpu_features() if chosen is None else chosen).split(",")  # type: ignore[no-untyped-call]


FEATURES = _cpu_features()
LANES = 16 if "+avx512f" in FEATURES else 8
PANEL = 2 * LANES
MAX_ROWS = 12 if LANES == 16 else 6  # any more and the sums no longer fit in registers
_HAS_VNNI = "+avx512vnni" in FEATURES
HAS_BYTE_DOT = "+avx512bw" in FEATURES if LANES == 16 else "+avx2" in FEATURES
LARGEST_BYTE = 90 if HAS_BYTE_DOT and not _HAS_VNNI else 127
"""The largest size of an 8-bit weight. `add_byte_dot` says why it can be under 127."""
_CACHE_LINE = 64
_FIRST_LEVEL, _SECOND_LEVEL = 3, 2  # as LLVM numbers the caches
_LEAD, _PREFETCH_INTO = (6144, _FIRST_LEVEL) if "+sse4a" in FEATURES else (4096, _SECOND_LEVEL)
"""How many bytes ahead to prefetch, and where to. AMD's cores, which alone have SSE4a, can wait for many lines at once
in their first level. Prefetching into it made a pass over eight tokens about 6% quicker on Zen 5."""


def pack(matrix: torch.Tensor, halves: bool | None = None) -> Array:
    """Lay out [outputs, inputs] as [panels, steps, PANEL], padding the outputs with zeros.

    With `halves`, which by default is wherever that loses nothing, the weights are stored in bfloat16, two inputs to
    a uint32. That halves the memory traffic. Any others stay float32.
    """
    outputs, inputs = matrix.shape
    narrow = matrix.detach().to(torch.bfloat16).contiguous()
    if halves is None:
        halves = matrix.dtype == torch.bfloat16 or torch.equal(narrow.to(matrix.dtype), matrix)
    rows = narrow.view(torch.uint32).numpy() if halves and inputs % 2 == 0 else matrix.detach().float().numpy()
    if outputs % PANEL:
        rows = np.pad(rows, ((0, -outputs % PANEL), (0, 0)))
    panels = aligned_zeros((len(rows) // PANEL, rows.shape[1], PANEL), rows.dtype)
    panels[:] = rows.reshape(-1, PANEL, rows.shape[1]).transpose(0, 2, 1)
    return panels


def unpack(panel: Array) -> Array:
    """One panel as float32, [PANEL, inputs]."""
    rows = np.ascontiguousarray(panel.T)
    return (rows.view(np.uint16).astype(np.uint32) << 16).view(np.float32) if rows.dtype == np.uint32 else rows


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE
    return buffer[start : start + size].view(dtype).reshape(shape)


@intrinsic
def tile(
    _: Any,
    x: Any,
    row: Any,
    num_rows: Any,
    panels: Any,
    panel: Any,
    steps: Any,
    out: Any,
    out_row: Any,
    column: Any,
    share: Any,
    num_shares: Any,
) -> Any:
    """out[out_row:, column:][:num_rows, :PANEL] = x[row:][:num_rows] @ panels[panel, :steps].

    Of `num_shares` tiles on one panel, each prefetches its `share` of the next. A lone tile prefetches only
    `_LEAD` bytes ahead of itself, since two large panels would crowd the cache.

    All arrays are C-contiguous. Panels of uint32 hold bfloat16 pairs, and panels of int32 four signed bytes.
    Against those, an `x` of int32 holds four unsigned bytes, gives whole numbers, and needs `HAS_BYTE_DOT`.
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
        emitter = _Emitter(builder, x.dtype == types.int32, panels.dtype)
        stride = builder.udiv(_INDEX(4 * PANEL), num_shares)
        ahead = builder.select(
            builder.icmp_signed("==", num_shares, _INDEX(1)),
            emitter.advance(locate(3, panel), _INDEX(_LEAD)),
            emitter.advance(locate(3, builder.add(panel, _INDEX(1))), builder.mul(builder.mul(share, steps), stride)),
        )
        # The sums live in registers, so each number of rows needs a loop of its own.
        done = builder.append_basic_block("done")
        switch = builder.switch(num_rows, done)
        for count in range(1, MAX_ROWS + 1):
            block = builder.append_basic_block(f"rows{count}")
            switch.add_case(_INDEX(count), block)
            builder.position_at_end(block)
            emitter.loop(
                inputs=[emitter.opaque(locate(0, builder.add(row, _INDEX(i)))) for i in range(count)],
                outputs=[locate(6, builder.add(out_row, _INDEX(i)), column) for i in range(count)],
                weights=locate(3, panel),
                steps=steps,
                ahead=ahead,
                stride=stride,
            )
            builder.branch(done)
        builder.position_at_end(done)

    return signature, generate


_INDEX, _WORD, _BYTES = ir.IntType(64), ir.IntType(32), ir.IntType(8).as_pointer()
_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_WORD, LANES)
_HALVES, _QUARTERS = ir.VectorType(ir.IntType(16), 2 * LANES), ir.VectorType(ir.IntType(8), 4 * LANES)
_PAIRWISE = {
    8: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    16: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
}


class _Emitter:
    """Writes the tile's loop as LLVM vector instructions, which LLVM fits to the machine."""

    def __init__(self, builder: Any, byte_inputs: bool, weight_type: Any) -> None:
        self.builder, self.byte_inputs = builder, byte_inputs
        self.parts = 1 if byte_inputs else {types.float32: 1, types.uint32: 2, types.int32: 4}[weight_type]
        """How many inputs a word of weights covers."""

    def loop(self, inputs: list[Any], outputs: list[Any], weights: Any, steps: Any, ahead: Any, stride: Any) -> None:
        builder, parts = self.builder, self.parts
        sums = [[cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in range(2)] for _ in inputs]
        with cgutils.for_range(builder, steps) as loop:
            for line in range(0, 4 * PANEL, _CACHE_LINE):
                self.prefetch(self.advance(ahead, builder.add(builder.mul(loop.index, stride), _INDEX(line))))
            here = self.advance(weights, builder.mul(loop.index, _INDEX(4 * PANEL)))
            for part in range(parts):
                # Six rows leave AVX2 no register to keep the words in between their parts, so they are read again.
                here = self.opaque(here) if part and LANES == 8 and len(inputs) == MAX_ROWS else here
                vectors = [self.widen(builder.load(self.half(here, side, _WORDS), align=4), part) for side in range(2)]
                position = builder.add(builder.mul(loop.index, _INDEX(parts)), _INDEX(part))
                for source, row_sums in zip(inputs, sums, strict=True):
                    value = self.broadcast(builder.load(builder.gep(source, [position])))
                    for vector, total in zip(vectors, row_sums, strict=True):
                        builder.store(self.multiply_add(value, vector, builder.load(total)), total)
        for target, row_sums in zip(outputs, sums, strict=True):
            for side, total in enumerate(row_sums):
                builder.store(builder.load(total), self.half(target, side, _FLOATS), align=4)

    def widen(self, words: Any, part: int) -> Any:
        """One input's weights, out of words that may hold several."""
        builder = self.builder

        def each(count: int) -> Any:
            return _WORDS([count] * LANES)

        if self.parts == 2:  # a bfloat16 is the top half of a float32, so widening is a shift or a mask
            return builder.and_(words, each(-65536)) if part else builder.shl(words, each(16))
        if self.parts == 4:
            return builder.sitofp(builder.ashr(builder.shl(words, each(24 - 8 * part)), each(24)), _FLOATS)
        return words

    def multiply_add(self, value: Any, weights: Any, total: Any) -> Any:
        cast = self.builder.bitcast
        if self.byte_inputs:
            return cast(self.add_byte_dot(value, weights, cast(total, _WORDS)), _FLOATS)
        return self.call(f"llvm.fmuladd.v{LANES}f32", _FLOATS, value, cast(weights, _FLOATS), total)

    def add_byte_dot(self, value: Any, weights: Any, total: Any) -> Any:
        """Each lane gains the sum of its four products.

        Without VNNI they are added in pairs first, and a pair is clipped to 16 bits. Up to `LARGEST_BYTE`, that
        takes two of the largest weights beside two large inputs. Coarser weights would lose more than it does.
        """
        if _HAS_VNNI:
            return self.call("llvm.x86.avx512.vpdpbusd.512", _WORDS, total, value, weights)
        to_pairs, to_fours = _PAIRWISE[LANES]
        pairs = self.call(to_pairs, _HALVES, *(self.builder.bitcast(each, _QUARTERS) for each in (value, weights)))
        return self.builder.add(total, self.call(to_fours, _WORDS, pairs, _HALVES([1] * 2 * LANES)))

    def broadcast(self, scalar: Any) -> Any:
        empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
        return self.builder.shuffle_vector(self.builder.insert_element(empty, scalar, _WORD(0)), empty, _WORDS(None))

    def opaque(self, address: Any) -> Any:
        """Hide an address from LLVM. Seeing evenly spaced rows, it would load all first, and run out of registers."""
        return self.builder.asm(ir.FunctionType(address.type, [address.type]), "", "=r,0", [address], False)

    def prefetch(self, address: Any) -> None:
        read, level, data = _WORD(0), _WORD(_PREFETCH_INTO), _WORD(1)
        self.call("llvm.prefetch.p0", ir.VoidType(), address, read, level, data)

    def half(self, address: Any, side: int, kind: Any) -> Any:
        return self.builder.bitcast(self.advance(address, _INDEX(4 * LANES * side)), kind.as_pointer())

    def advance(self, address: Any, num_bytes: Any) -> Any:
        return self.builder.gep(self.builder.bitcast(address, _BYTES), [num_bytes])

    def call(self, name: str, result: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), args)
