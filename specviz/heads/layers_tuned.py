"""The weights of parallel heads that are layers, packed for the tuned backend's compiled calls."""

import numpy as np
from torch import Tensor

from specviz.backends.base import Model
from specviz.backends.ops import Array
from specviz.backends.tuned.layer_heads import LayerWeights
from specviz.backends.tuned.llama import floats
from specviz.backends.tuned.tile import pack
from specviz.heads.layers import Layer, rotary_tables
from specviz.heads.terms import GUESS_TEMPERATURE


def packed(layers: Layer, model: Model) -> LayerWeights:
    def stack(matrices: Tensor) -> Array:
        panels, _ = model.ops.matrix(matrices.reshape(-1, *matrices.shape[-2:]))
        return panels

    width = layers.shape.width
    ones = np.ones(width, np.float32)
    cos, sin = map(floats, rotary_tables(layers.shape, model.context, model.device))
    return LayerWeights(
        query=stack(layers.qkv_weight[..., :width, :]),
        key_value=stack(layers.qkv_weight[..., width:, :]),
        attention_out=stack(layers.attention_out_weight),
        gate_up=stack(layers.gate_up_weight),
        down=stack(layers.down_weight),
        lm_head=pack(model.lm_head),
        unit_gain=ones,
        output_gain=ones / np.float32(GUESS_TEMPERATURE),
        cos=cos,
        sin=sin,
        mlp_size=layers.shape.mlp_size,
        vocabulary_size=len(model.lm_head),
    )
