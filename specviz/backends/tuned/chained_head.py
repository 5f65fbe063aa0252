"""A chained head's two jobs, each as one compiled call. `heads/chained.py` describes the network."""

from typing import Any, NamedTuple

import numpy as np

from specviz.backends.ops import EPSILON, Array
from specviz.backends.tuned import kernels
from specviz.backends.tuned.eight_bits import product
from specviz.backends.tuned.ops import attend_by_kind, score_rows


class Weights(NamedTuple):
    """The head's weights. Each matrix is packed for `product`, exactly or in 8 bits."""

    from_target: Any
    from_guess: Any
    to_kv: Any
    query: Any
    attention_out: Any
    gate_up: Any
    down: Any
    pointer: Any
    """The copy pointer's matrix: rows for its query, then a gate for each match length."""
    lm_head: Any
    mean: Array
    """[hidden states and the token, width], like `spread`."""
    spread: Array
    gain: Array
    shift: Array
    gate_bias: Array
    match_bias: Array
    """[heads, match lengths]"""
    cos: Array
    sin: Array
    mlp_size: int
    vocabulary_size: int


@kernels.compiled()
def _normed(x: Array) -> Array:
    return kernels.rms_norm(x, np.ones(x.shape[1], np.float32), EPSILON)


@kernels.compiled()
def _input(head: Weights, joined: Array, matrix: Any) -> Array:
    """The [rows, size] product, without its padding."""
    x = np.zeros((len(joined), len(head.gain)), np.float32)
    kernels.add_to(x, product(joined, matrix))
    return x


@kernels.compiled()
def _standardise(head: Weights, which: int, x: Array, out: Array, column: int) -> None:
    """Write the standardised rows of x into `out`, from `column` on."""
    normed = _normed(x)
    for row in range(len(x)):
        for i in range(x.shape[1]):
            out[row, column + i] = (normed[row, i] - head.mean[which, i]) / head.spread[which, i]


@kernels.compiled()
def compute_kv(head: Weights, kv_cache: Array, hidden_states: Array, embeddings: Array, start: int) -> Array:
    """Cache pairs of [rows, layers, width] hidden states and the next tokens' embeddings. Return the last's input."""
    num_rows, num_layers, width = hidden_states.shape
    joined = np.empty((num_rows, (num_layers + 1) * width), np.float32)
    for layer in range(num_layers):
        _standardise(head, layer, hidden_states[:, layer].copy(), joined, layer * width)
    _standardise(head, num_layers, embeddings, joined, num_layers * width)
    x = _input(head, joined, head.from_target)
    entries, size = product(_normed(x), head.to_kv), kv_cache.shape[2]
    kernels.rotate(entries, len(head.match_bias) + 1, np.arange(start, start + num_rows), head.cos, head.sin)
    for row in range(num_rows):
        for own in range(len(kv_cache)):
            for i in range(size):
                kv_cache[own, start + row, i] = entries[row, own * size + i]
    return x[num_rows - 1 :].copy()


@kernels.compiled()
def match_lengths(text: Array, branches: Array, longest: int) -> Array:
    """[rows, slots]: how long an ending the text up to each slot shares with the whole text and each branch."""
    out = np.empty((len(branches), len(text) - 1), np.int64)
    for row in range(len(branches)):
        continued = np.concatenate((text, branches[row]))
        for slot in range(len(text) - 1):
            length = 0
            while length < min(longest, slot + 1) and text[slot - length] == continued[-1 - length]:
                length += 1
            out[row, slot] = length
    return out


@kernels.compiled()
def step(
    head: Weights,
    kv_cache: Array,
    x: Array,
    embeddings: Array,
    branches: Array,
    text: Array,
    columns: Array,
    count: int,
) -> tuple[Array, Array, Array]:
    """One draft after each of the [rows, depth] branches.

    At depth 0, x is what `compute_kv` returned. After that it is the parents' outputs, and `embeddings` are of the
    tokens drafted from them. Return the outputs, `Ops.top` of the columns, and what copying each slot gave.
    """
    (num_rows, depth), length, size = branches.shape, len(text) - 1, x.shape[1]
    heads, head_size = len(head.match_bias), kv_cache.shape[2]
    position, matches = np.full(1, length - 1 + depth), match_lengths(text, branches, head.match_bias.shape[1] - 1)
    if depth:
        joined = np.zeros((num_rows, size + embeddings.shape[1]), np.float32)
        for row in range(num_rows):
            for i in range(size):
                joined[row, i] = x[row, i]
        _standardise(head, len(head.mean) - 1, embeddings, joined, size)
        x = _input(head, joined, head.from_guess)
    else:
        x = x.copy()

    queries = product(_normed(x), head.query)
    kernels.rotate(queries, heads, position, head.cos, head.sin)
    mixed = attend_by_kind(queries, kv_cache[:heads], kv_cache[heads + 1 :], head.match_bias, matches)
    kernels.add_to(x, product(mixed, head.attention_out))
    kernels.add_to(x, product(kernels.silu_gate(product(_normed(x), head.gate_up), head.mlp_size), head.down))

    outputs, scaled = _normed(x), np.empty_like(x)
    for row in range(num_rows):
        for i in range(size):
            scaled[row, i] = outputs[row, i] * head.gain[i] + head.shift[i]
    logits, pointer = product(scaled, head.lm_head), product(outputs, head.pointer)
    kernels.rotate(pointer, 1, position, head.cos, head.sin)
    scores = score_rows(pointer, kv_cache[heads][:length], 0)

    probs, copied = np.zeros((num_rows, head.vocabulary_size + length), np.float32), np.empty_like(scores)
    shares = np.zeros(length + 1, np.float32)  # the head's own vocabulary competes with the slots as one more
    for row in range(num_rows):
        shares[length] = 0
        for slot in range(length):
            match = matches[row, slot]
            shares[slot] = scores[row, slot] + pointer[row, head_size + match] + head.gate_bias[match]
        kernels.softmax_in_place(shares)
        kernels.softmax_in_place(logits[row, : head.vocabulary_size])
        own = shares[length]
        for column in range(head.vocabulary_size):
            probs[row, column] = logits[row, column] * own
        for slot in range(length):
            copied[row, slot] = shares[slot]
            probs[row, columns[slot]] += shares[slot]
    return outputs, kernels.top(probs, count), copied
