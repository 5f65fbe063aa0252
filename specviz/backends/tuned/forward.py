"""The target model's layers as one compiled call, from embeddings to final hidden states."""

from typing import Any, NamedTuple

import numpy as np

from specviz.backends.base import LAST
from specviz.backends.ops import Array
from specviz.backends.tuned import kernels
from specviz.backends.tuned.compiling import compiled
from specviz.backends.tuned.eight_bits import layer_of, product


class Weights(NamedTuple):
    """Up to `mlp_norm`, each field is a stack with an entry for each layer."""

    qkv: Any
    attention_out: Any
    gate_up: Any
    down: Any
    attention_norm: Array
    qkv_bias: Array
    """Its entries are empty where the model has none, and so are those of `qk_norm`."""
    qk_norm: Array
    mlp_norm: Array
    final_norm: Array
    cos: Array
    sin: Array
    num_heads: int
    mlp_size: int
    epsilon: float


@compiled()
def before_attention(weights: Weights, layer: int, x: Array) -> Array:
    """[tokens, width] to each token's queries, keys and values, side by side."""
    qkv = product(kernels.rms_norm(x, weights.attention_norm[layer], weights.epsilon), layer_of(weights.qkv, layer))
    for row in range(len(qkv)):
        for i in range(weights.qkv_bias.shape[1]):
            qkv[row, i] += weights.qkv_bias[layer, i]
    kernels.norm_heads(qkv, weights.qk_norm[layer], weights.epsilon)
    return qkv


@compiled()
def attend(weights: Weights, qkv: Array, keys: Array, values: Array, length: int, mask: Array, threads: int) -> Array:
    return kernels.attend(qkv, weights.num_heads, keys, values, length, mask, weights.cos, weights.sin, threads)


@compiled()
def after_attention(weights: Weights, layer: int, x: Array, mixed: Array) -> None:
    """Add attention's output to x, and then the MLP's."""
    kernels.add_to(x, product(mixed, layer_of(weights.attention_out, layer)))
    gate_up = product(kernels.rms_norm(x, weights.mlp_norm[layer], weights.epsilon), layer_of(weights.gate_up, layer))
    kernels.add_to(x, product(kernels.silu_gate(gate_up, weights.mlp_size), layer_of(weights.down, layer)))


@compiled(allocates=False)
def _keep_if_wanted(x: Array, layer: int, layer_ids: Array, hidden_states: Array) -> None:
    for column in range(len(layer_ids)):
        if layer_ids[column] == layer:
            for row in range(len(x)):
                for i in range(x.shape[1]):
                    hidden_states[row, column, i] = x[row, i]


@compiled()
def run(
    weights: Weights, x: Array, keys: Array, values: Array, length: int, mask: Array, layer_ids: Array, threads: int
) -> tuple[Array, Array]:
    """Run x, [tokens, width], through the layers. Return its last hidden states, and [tokens, layer ids, width]."""
    hidden_states = np.empty((len(x), len(layer_ids), x.shape[1]), np.float32)
    for layer in range(len(keys)):
        _keep_if_wanted(x, layer, layer_ids, hidden_states)
        qkv = before_attention(weights, layer, x)
        after_attention(weights, layer, x, attend(weights, qkv, keys[layer], values[layer], length, mask, threads))
    _keep_if_wanted(x, len(keys), layer_ids, hidden_states)
    x = kernels.rms_norm(x, weights.final_norm, weights.epsilon)
    _keep_if_wanted(x, LAST, layer_ids, hidden_states)
    return x, hidden_states
