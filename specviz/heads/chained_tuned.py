"""A chained head's weights, packed for the tuned backend's compiled step."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from specviz.backends.base import Model
from specviz.backends.tuned import eight_bits
from specviz.backends.tuned.chained_head import Weights
from specviz.backends.tuned.llama import floats
from specviz.backends.tuned.tile import HAS_BYTE_DOT, pack
from specviz.heads.chained import HEAD_SIZE, Head
from specviz.heads.terms import GUESS_TEMPERATURE, rotary_frequencies
from specviz.inputs.settings import MAX_DRAFT_LENGTH

_WORTH_QUANTIZING = 200_000  # weights; a smaller product is mostly overhead, which 8 bits would add to


def packed(head: Head, model: Model) -> Weights:
    """Pack the head's weights, the large ones in 8 bits: a step mostly waits for them to come from memory."""
    may_quantize = HAS_BYTE_DOT and head.shape.size is not None  # heads of format 1 draft as they were stored

    def matrix(tensor: Tensor) -> Any:
        pays = may_quantize and tensor.numel() > _WORTH_QUANTIZING and not tensor.shape[1] % eight_bits.GROUP
        return eight_bits.quantize(pack(tensor)) if pays else pack(tensor)

    angles = np.arange(model.context + MAX_DRAFT_LENGTH, dtype=np.float32)[:, None] * rotary_frequencies(HEAD_SIZE)
    return Weights(
        from_target=matrix(torch.cat([head.read_state.weight, head.read_token.weight], 1)),
        from_guess=matrix(torch.cat([head.read_guess.weight, head.read_token.weight], 1)),
        to_kv=matrix(head.to_memory.weight),
        query=matrix(head.query.weight),
        attention_out=matrix(head.attention_out.weight),
        gate_up=matrix(head.gate_up.weight),
        down=matrix(head.down.weight),
        pointer=matrix(torch.cat([head.pointer_query.weight, head.pointer_gate.weight])),
        lm_head=matrix(head.lm_head(model.lm_head, head.vocabulary)),
        mean=floats(head.mean),
        spread=floats(head.spread),
        gain=floats(head.output_gain / GUESS_TEMPERATURE),
        shift=floats(head.output_shift / GUESS_TEMPERATURE),
        gate_bias=floats(head.pointer_gate.bias),
        match_bias=floats(head.match_bias.T),
        cos=np.cos(angles),
        sin=np.sin(angles),
        mlp_size=head.shape.mlp_size,
        vocabulary_size=len(head.vocabulary),
    )
