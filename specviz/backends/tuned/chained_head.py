"""A chained head's two jobs, each as one compiled call. `heads/chained.py` describes the network."""

from typing import Any, NamedTuple

import numpy as np

from specviz.backends.ops import EPSILON, Array
from specviz.backends.tuned import kernels
from specviz.backends.tuned.compiling import compiled
from specviz.backends.tuned.eight_bits import product
from specviz.backends.tuned.ops import attend_by_kind, score_keys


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


@compiled(allocates=False)
def _inverse_rms(x: Array) -> np.float32:
    squares = np.float32(0)
    for i in range(len(x)):
        squares += x[i] * x[i]
    return np.float32(1 / np.sqrt(squares / len(x) + EPSILON))


@compiled()
def _normed(x: Array) -> Array:
    out = np.empty(x.shape, np.float32)
    for row in range(len(x)):
        scale = _inverse_rms(x[row])
        for i in range(x.shape[1]):
            out[row, i] = x[row, i] * scale
    return out


@compiled(allocates=False)
def _standardise(x: Array, mean: Array, spread: Array, out: Array) -> None:
    scale = _inverse_rms(x)
    for i in range(len(x)):
        out[i] = (x[i] * scale - mean[i]) / spread[i]


@compiled()
def compute_kv(head: Weights, kv_cache: Array, hidden_states: Array, embeddings: Array, start: int) -> Array:
    """Cache pairs of [rows, layers, width] hidden states and the next tokens' embeddings. Return the last's input."""
    num_rows, num_layers, width = hidden_states.shape
    joined = np.empty((num_rows, (num_layers + 1) * width), np.float32)
    for row in range(num_rows):
        for which in range(num_layers + 1):
            source = hidden_states[row, which] if which < num_layers else embeddings[row]
            _standardise(source, head.mean[which], head.spread[which], joined[row, which * width :])
    x = kernels.resized(product(joined, head.from_target), len(head.gain))
    entries, size = product(_normed(x), head.to_kv), kv_cache.shape[2]
    for row in range(num_rows):
        kernels.rotate_row(entries[row], len(head.match_bias) + 1, head.cos[start + row], head.sin[start + row])
        for own in range(len(kv_cache)):
            for i in range(size):
                kv_cache[own, start + row, i] = entries[row, own * size + i]
    return x[num_rows - 1 :]


@compiled()
def match_lengths(text: Array, branches: Array, longest: int) -> Array:
    """[rows, slots]: how long an ending the text up to each slot shares with the whole text and each branch."""
    out, depth = np.empty((len(branches), len(text) - 1), np.int64), branches.shape[1]
    for row in range(len(branches)):
        for slot in range(len(text) - 1):
            length = 0
            while length < min(longest, slot + 1):
                wanted = branches[row, depth - 1 - length] if length < depth else text[depth - 1 - length]
                if text[slot - length] != wanted:
                    break
                length += 1
            out[row, slot] = length
    return out


@compiled(allocates=False)
def _mix(logits: Array, shares: Array, columns: Array, probs: Array) -> None:
    """One row's probabilities by column. `shares` scores each slot, and last the head's own vocabulary."""
    kernels.softmax_in_place(shares)
    kernels.softmax_in_place(logits)
    own = shares[-1]
    for column in range(len(probs)):
        probs[column] = 0
    for column in range(len(logits)):
        probs[column] = logits[column] * own
    for slot in range(len(shares) - 1):
        probs[columns[slot]] += shares[slot]


@compiled()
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
    cosine, sine = head.cos[length - 1 + depth], head.sin[length - 1 + depth]
    matches = match_lengths(text, branches, head.match_bias.shape[1] - 1)
    if depth:
        joined = kernels.resized(x, size + embeddings.shape[1])
        for row in range(num_rows):
            _standardise(embeddings[row], head.mean[-1], head.spread[-1], joined[row, size:])
        x = product(joined, head.from_guess)
    x = kernels.resized(x, size)

    queries = product(_normed(x), head.query)
    for row in range(num_rows):
        kernels.rotate_row(queries[row], heads, cosine, sine)
    mixed = attend_by_kind(queries, kv_cache[:heads], kv_cache[heads + 1 :], head.match_bias, matches)
    kernels.add_to(x, product(mixed, head.attention_out))
    kernels.add_to(x, product(kernels.silu_gate(product(_normed(x), head.gate_up), head.mlp_size), head.down))

    outputs, scaled = _normed(x), np.empty(x.shape, np.float32)
    for row in range(num_rows):
        for i in range(size):
            scaled[row, i] = outputs[row, i] * head.gain[i] + head.shift[i]
    logits, pointer = product(scaled, head.lm_head), product(outputs, head.pointer)

    probs = np.empty((num_rows, head.vocabulary_size + length), np.float32)
    shares = np.empty((num_rows, length + 1), np.float32)
    for row in range(num_rows):
        kernels.rotate_row(pointer[row], 1, cosine, sine)
        score_keys(pointer[row], kv_cache[heads], shares[row, :length])
        for slot in range(length):
            shares[row, slot] += pointer[row, head_size + matches[row, slot]] + head.gate_bias[matches[row, slot]]
        shares[row, length] = 0  # the head's own vocabulary competes with the slots as one more
        _mix(logits[row, : head.vocabulary_size], shares[row], columns, probs[row])
    return outputs, kernels.top(probs, count), kernels.resized(shares, length)
