"""A transformer's operations in Numba, on float32 arrays of [tokens, features].

Keys and values are stored as panels too, so attention runs on the same tile as the weights do.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

from specviz.backends.ops import Array
from specviz.backends.tuned.compiling import compiled, in_parallel, intrinsic
from specviz.backends.tuned.tile import MAX_ROWS, PANEL, aligned_zeros, tile

HIDDEN = np.float32(-1e30)
"""The score of a key that a query may not see."""
_PAGE, _FEW_ROWS = 4096, 4


@compiled(allocates=False)
def panel_product(x: Array, panels: Array, panel: Any, out: Array, column: Any) -> None:
    """All of x's rows times one panel, in tiles of even size."""
    tiles = -(-len(x) // MAX_ROWS)
    for share in range(tiles):
        row, end = len(x) * share // tiles, len(x) * (share + 1) // tiles
        tile(x, row, end - row, panels, panel, panels.shape[1], out, row, column, share, tiles)


@compiled(allocates=False)
def _linear_panel(panel: int, x: Array, panels: Array, out: Array) -> None:
    panel_product(x, panels, panel, out, panel * PANEL)


@compiled()
def resized(x: Array, width: int) -> Array:
    """A copy with this many columns. A product loses its padding, and further columns are left to be filled."""
    out = np.empty((len(x), width), np.float32)
    for row in range(len(x)):
        for i in range(min(width, x.shape[1])):
            out[row, i] = x[row, i]
    return out


@compiled()
def linear(x: Array, panels: Array) -> Array:
    """x @ matrix.T for a packed matrix. The result keeps the padding of the last panel."""
    out = np.empty((len(x), len(panels) * PANEL), np.float32)
    if len(x) > _FEW_ROWS and x.strides[0] % _PAGE == 0:
        # Rows that lie whole pages apart compete for the same few places in the nearest cache, so stagger them.
        x = resized(x, x.shape[1] + PANEL)
    in_parallel(_linear_panel, len(panels), x, panels, out)
    return out


@compiled(allocates=False)
def norm_into(x: Array, weight: Array, epsilon: float, out: Array) -> None:
    """The RMS norm of one vector. `out` may be x."""
    width, squares = len(weight), np.float32(0)
    for i in range(width):
        squares += x[i] * x[i]
    scale = np.float32(1 / np.sqrt(squares / width + epsilon))
    for i in range(width):
        out[i] = x[i] * scale * weight[i]


@compiled()
def rms_norm(x: Array, weight: Array, epsilon: float) -> Array:
    out = np.empty((len(x), len(weight)), np.float32)
    for row in range(len(x)):
        norm_into(x[row], weight, epsilon, out[row])
    return out


@compiled(allocates=False)
def add_to(x: Array, update: Array) -> None:
    """x += update, ignoring the update's padding."""
    for row in range(len(x)):
        for i in range(x.shape[1]):
            x[row, i] += update[row, i]


@compiled(allocates=False, inline=True, exact=True)
def exp(x: np.float32) -> np.float32:
    """e**x to float32's precision, and 0 below -87. Unlike the C library's, it vectorises."""
    clamped = min(max(x, np.float32(-87)), np.float32(87))
    whole = np.floor(clamped * np.float32(1.4426950408889634) + np.float32(0.5))
    rest = clamped - whole * np.float32(0.693359375) + whole * np.float32(2.12194440e-4)  # ln 2 in two parts
    series = np.float32(1 / 5040)
    for factorial in (720, 120, 24, 6, 2, 1, 1):
        series = series * rest + np.float32(1 / factorial)
    power_of_two = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    return series * power_of_two if x > np.float32(-87) else np.float32(0)


@compiled(allocates=False)
def silu_gate_into(gate_up: Array, out: Array) -> None:
    """silu(gate) * up, for a vector that holds the gate and then the up projection."""
    up = gate_up[len(out) :]
    for i in range(len(out)):
        out[i] = gate_up[i] * up[i] / (np.float32(1) + exp(-gate_up[i]))


@compiled()
def silu_gate(gate_up: Array, width: int) -> Array:
    out = np.empty((len(gate_up), width), np.float32)
    for row in range(len(gate_up)):
        silu_gate_into(gate_up[row], out[row])
    return out


@compiled(allocates=False)
def softmax_in_place(scores: Array) -> None:
    peak = HIDDEN
    for i in range(len(scores)):
        peak = fmax(peak, scores[i])
    for i in range(len(scores)):
        scores[i] = exp(scores[i] - peak)
    total = 0.0  # in float64, so that where a tree's hidden keys fall does not change the rounding
    for i in range(len(scores)):
        total += scores[i]
    scale = np.float32(1 / total)
    for i in range(len(scores)):
        scores[i] *= scale


@compiled()
def softmax(scores: Array) -> Array:
    """The softmax of each row of [rows, columns], in place."""
    for row in range(len(scores)):
        softmax_in_place(scores[row])
    return scores


@compiled()
def top(weights: Array, count: int) -> Array:
    """`Ops.top`, for weights that are not negative: a truncated insertion sort."""
    out = np.empty((2, len(weights), count), np.float32)
    for row in range(len(weights)):
        columns, best = out[0, row], out[1, row]
        for place in range(count):
            columns[place] = best[place] = -1
        for column in range(weights.shape[1]):
            place, weight = count, weights[row, column]
            while place > 0 and weight > best[place - 1]:
                if place < count:
                    best[place], columns[place] = best[place - 1], columns[place - 1]
                place -= 1
            if place < count:
                best[place], columns[place] = weight, column
    return out


@compiled(allocates=False)
def norm_heads(x: Array, gains: Array, epsilon: float) -> None:
    """An RMS norm for each of the first heads of each row, in place. `gains` is [heads, size]."""
    size = gains.shape[1]
    for row in range(len(x)):
        for head in range(len(gains)):
            own = x[row, head * size : (head + 1) * size]
            norm_into(own, gains[head], epsilon, own)


@intrinsic
def fmax(_: Any, a: Any, b: Any) -> Any:
    """The larger of two float32. A loop over Numba's own `max` does not vectorise."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        function = builder.module.declare_intrinsic("llvm.maxnum", [kind], ir.FunctionType(kind, [kind, kind]))
        return builder.call(function, args, fastmath=("nnan", "nsz"))

    return numba.float32(numba.float32, numba.float32), generate


def new_keys(num_stores: int, num_heads: int, head_size: int, capacity: int) -> Array:
    """[stores, heads, blocks of PANEL positions, head_size, PANEL]"""
    return aligned_zeros((num_stores, num_heads, -(-capacity // PANEL), head_size, PANEL))


def new_values(num_stores: int, num_heads: int, head_size: int, capacity: int) -> Array:
    """[stores, heads, blocks of PANEL features, positions, PANEL]"""
    return aligned_zeros((num_stores, num_heads, -(-head_size // PANEL), capacity, PANEL))


@compiled(allocates=False)
def rotate_row(x: Array, num_heads: int, cosine: Array, sine: Array) -> None:
    """Apply one rotary position to the first `num_heads` heads of a vector, in place."""
    half = len(cosine)
    for head in range(num_heads):
        first, second = x[2 * head * half :], x[(2 * head + 1) * half :]
        for i in range(half):
            a, b = first[i], second[i]
            first[i], second[i] = a * cosine[i] - b * sine[i], b * cosine[i] + a * sine[i]


@compiled(allocates=False)
def rotate(x: Array, num_heads: int, positions: Array, cos: Array, sin: Array) -> None:
    """`rotate_row` for each row. `positions` repeat if need be."""
    for row in range(len(x)):
        position = positions[row % len(positions)]
        rotate_row(x[row], num_heads, cos[position], sin[position])


@compiled(allocates=False)
def store(x: Array, column: int, slot: int, keys: Array, values: Array) -> None:
    """Write the keys, then the values, that start at `column` of x into the slots from `slot`."""
    size = keys.shape[2]
    for row in range(len(x)):
        at, source = slot + row, x[row, column:]
        for head in range(len(keys)):
            for i in range(size):
                keys[head, at // PANEL, i, at % PANEL] = source[head * size + i]
        source = source[len(keys) * size :]
        for head in range(len(values)):
            for i in range(size):
                values[head, i // PANEL, at, i % PANEL] = source[head * size + i]


@compiled(allocates=False)
def _times_blocks(x: Array, row: int, count: int, blocks: Array, steps: int, out: Array, out_row: int) -> None:
    """out[out_row:][:count] = x[row:][:count, :steps] @ blocks, for one head's keys or values."""
    for block in range(len(blocks)):
        tile(x, row, count, blocks, block, steps, out, out_row, block * PANEL, 0, 1)


@compiled(allocates=False)
def _attend_share(
    share: int, queries: Array, keys: Array, values: Array, committed: int, mask: Array, scratch: Array, out: Array
) -> None:
    """One thread's share of attention, for queries ordered by key head, then token, then query head in the group."""
    num_tokens, pending = mask.shape
    per_head, scores = len(queries) // len(keys), scratch[share]
    group = per_head // num_tokens
    row, end = len(queries) * share // len(scratch), len(queries) * (share + 1) // len(scratch)
    while row < end:
        head = row // per_head
        count = min(MAX_ROWS, end - row, (head + 1) * per_head - row)
        length = committed + pending - num_tokens + (row + count - 1) % per_head // group + 1
        num_blocks = -(-length // PANEL)
        _times_blocks(queries, row, count, keys[head, :num_blocks], keys.shape[2], scores, 0)
        for i in range(count):
            token = (row + i) % per_head // group
            for slot in range(committed, num_blocks * PANEL):
                if slot >= length or not mask[token, slot - committed]:
                    scores[i, slot] = HIDDEN
            softmax_in_place(scores[i, : num_blocks * PANEL])
        _times_blocks(scores, 0, count, values[head], length, out, row)
        row += count


@compiled()
def attend(
    qkv: Array,
    num_heads: int,
    keys: Array,
    values: Array,
    committed: int,
    attention_mask: Array,
    cos: Array,
    sin: Array,
    threads: int,
) -> Array:
    """Cache these tokens' keys and values, and attend over what each may see.

    `attention_mask` is [tokens, pending]; the tokens are the last of the pending ones.
    """
    num_tokens, pending = attention_mask.shape
    size, group = keys.shape[2], num_heads // len(keys)
    for token in range(num_tokens):
        position = committed - 1  # and one more for each pending token that it sees
        for slot in range(pending):
            position += attention_mask[token, slot]
        rotate_row(qkv[token], num_heads + len(keys), cos[position], sin[position])
    store(qkv, num_heads * size, committed + pending - num_tokens, keys, values)

    scale = np.float32(size**-0.5)
    queries = np.empty((num_tokens * num_heads, size), np.float32)
    for token in range(num_tokens):
        for head in range(num_heads):
            row, source = (head // group * num_tokens + token) * group + head % group, qkv[token, head * size :]
            for i in range(size):
                queries[row, i] = source[i] * scale
    scratch = np.empty((threads, MAX_ROWS, -(-(committed + pending) // PANEL) * PANEL), np.float32)
    mixed = np.empty((len(queries), values.shape[1] * PANEL), np.float32)
    in_parallel(_attend_share, threads, queries, keys, values, committed, attention_mask, scratch, mixed)
    out = np.empty((num_tokens, num_heads * size), np.float32)
    for token in range(num_tokens):
        for head in range(num_heads):
            row, target = (head // group * num_tokens + token) * group + head % group, out[token, head * size :]
            for i in range(size):
                target[i] = mixed[row, i]
    return out


@compiled(allocates=False)
def move_slot(keys: Array, values: Array, source: int, target: int) -> None:
    """Move one token's keys and values, in every layer."""
    for layer in range(len(keys)):
        for head in range(keys.shape[1]):
            for i in range(keys.shape[3]):
                key = keys[layer, head, source // PANEL, i, source % PANEL]
                keys[layer, head, target // PANEL, i, target % PANEL] = key
                values[layer, head, i // PANEL, target, i % PANEL] = values[layer, head, i // PANEL, source, i % PANEL]
