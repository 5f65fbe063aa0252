"""Parallel heads that are transformer layers: their two jobs, each as one compiled call. See `heads/layers.py`.

These layers are so small that sharing one product among threads would cost more than the product. So each thread
takes whole layers instead.
"""

from typing import NamedTuple

import numpy as np

from specviz.backends.ops import EPSILON, Array
from specviz.backends.tuned import kernels
from specviz.backends.tuned.compiling import compiled, in_parallel
from specviz.backends.tuned.ops import mix_values, score_keys
from specviz.backends.tuned.tile import MAX_ROWS, PANEL


class LayerWeights(NamedTuple):
    """Up to `down`, each field is a stack of packed matrices, one for each layer."""

    query: Array
    key_value: Array
    attention_out: Array
    gate_up: Array
    down: Array
    lm_head: Array
    unit_gain: Array
    """[width] ones, since these norms have no gain."""
    output_gain: Array
    cos: Array
    sin: Array
    mlp_size: int
    vocabulary_size: int


@compiled(allocates=False)
def _times(x: Array, panels: Array, out: Array) -> None:
    """`kernels.linear` on this thread alone. x and `out` may have columns to spare."""
    for panel in range(len(panels)):
        kernels.panel_product(x, panels, panel, out, panel * PANEL)


@compiled(allocates=False)
def _cache_layer(layer: int, weights: LayerWeights, kv_cache: Array, normed: Array, start: int, scratch: Array) -> None:
    cache, entries, size = kv_cache[layer], scratch[layer], kv_cache.shape[3]
    for first in range(0, len(normed), MAX_ROWS):
        rows = normed[first : first + MAX_ROWS]
        _times(rows, weights.key_value[layer], entries)
        for row in range(len(rows)):
            slot = start + first + row
            kernels.rotate_row(entries[row], len(cache) // 2, weights.cos[slot], weights.sin[slot])
            for own in range(len(cache)):
                source, target = entries[row, own * size :], cache[own, slot]
                for i in range(size):
                    target[i] = source[i]


@compiled()
def compute_kv(weights: LayerWeights, kv_cache: Array, x: Array, start: int) -> None:
    """Cache [tokens, width] in [layers, each attention head's keys and then its values, slots, head size]."""
    scratch = np.empty((len(kv_cache), MAX_ROWS, weights.key_value.shape[1] * PANEL), np.float32)
    normed = kernels.rms_norm(x, weights.unit_gain, EPSILON)
    in_parallel(_cache_layer, len(kv_cache), weights, kv_cache, normed, start, scratch)


@compiled(allocates=False)
def _guess_layer(
    layer: int, weights: LayerWeights, kv_cache: Array, newest: Array, length: int, scratch: Array, probs: Array
) -> None:
    cache, width, size = kv_cache[layer], len(newest), kv_cache.shape[3]
    num_heads = len(cache) // 2
    x, given, result, scores = scratch[layer, 0], scratch[layer, 1], scratch[layer, 2], scratch[layer, 3, 0, :length]

    kernels.norm_into(newest, weights.unit_gain, EPSILON, given[0])
    _times(given, weights.query[layer], result)
    kernels.rotate_row(result[0], num_heads, weights.cos[length - 1], weights.sin[length - 1])
    for head in range(num_heads):
        score_keys(result[0, head * size :], cache[head], scores)
        mix_values(scores, cache[num_heads + head], given[0, head * size :])
    _times(given, weights.attention_out[layer], result)
    for i in range(width):
        x[0, i] = newest[i] + result[0, i]

    kernels.norm_into(x[0], weights.unit_gain, EPSILON, given[0])
    _times(given, weights.gate_up[layer], result)
    kernels.silu_gate_into(result[0], given[0, : weights.mlp_size])
    _times(given, weights.down[layer], result)
    for i in range(width):
        x[0, i] += result[0, i]

    kernels.norm_into(x[0], weights.output_gain, EPSILON, given[0])
    _times(given, weights.lm_head, result)
    for token in range(weights.vocabulary_size):
        probs[layer, token] = result[0, token]
    kernels.softmax_in_place(probs[layer])


@compiled()
def guess(weights: LayerWeights, kv_cache: Array, newest: Array, length: int, count: int) -> Array:
    """Take the newest token's hidden state through every layer. Return `Ops.top` of their guesses."""
    num_panels = max(weights.query.shape[1], weights.gate_up.shape[1], len(weights.lm_head))
    scratch = np.empty((len(kv_cache), 4, 1, max(num_panels * PANEL, length)), np.float32)  # four vectors a layer
    probs = np.empty((len(kv_cache), weights.vocabulary_size), np.float32)
    in_parallel(_guess_layer, len(kv_cache), weights, kv_cache, newest, length, scratch, probs)
    return kernels.top(probs, count)
