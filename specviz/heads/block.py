"""The Llama-style block that EAGLE-3 and DFlash are both made of, against any backend's ops.

Keys and values are written by slot, so a wrong draft needs no cleaning up. What a row may see is given as its
*distance* to each slot: how many positions back that slot's token is. A causal block sees no negative one, and no
block sees one of `OUT_OF_SIGHT` or more.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from transformers import Qwen3Config
from transformers.models.qwen3.modeling_qwen3 import Qwen3RotaryEmbedding

from specviz.backends.ops import Ops, Rows
from specviz.errors import first_line
from specviz.heads.published import Function, Published

OUT_OF_SIGHT = 1 << 30
_ROTARY_FIELDS = ("rope_theta", "rope_scaling", "rope_parameters", "max_position_embeddings")


class Layout:
    """The sizes, the attention window and the rotary frequencies that a head's blocks share."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.num_heads: int = config["num_attention_heads"]
        self.num_key_heads: int = config.get("num_key_value_heads") or self.num_heads
        self.head_size: int = config.get("head_dim") or config["hidden_size"] // self.num_heads
        self.mlp_size: int = config["intermediate_size"]
        kinds = config.get("layer_types") or ["full_attention"] * config["num_hidden_layers"]
        self.sliding = [kinds[layer] == "sliding_attention" for layer in range(config["num_hidden_layers"])]
        self.window = int((config.get("use_sliding_window", True) and config.get("sliding_window")) or 0)
        if not self.sliding or self.num_heads % self.num_key_heads:
            raise ValueError("their numbers of layers and of attention heads make no network")
        if config.get("hidden_act", "silu") != "silu":
            raise ValueError(f"their activation is {config['hidden_act']}, not SiLU")
        self.frequencies, self.amplitude = _rotary(config, self.head_size)

    def new_kv_cache(self, ops: Ops, num_slots: int) -> BlockKVCache:
        return BlockKVCache(self, ops, num_slots)


def _rotary(config: dict[str, Any], head_size: int) -> tuple[Tensor, float]:
    given = {name: config[name] for name in _ROTARY_FIELDS if config.get(name) is not None}
    try:
        rotary: Any = Qwen3RotaryEmbedding(Qwen3Config(head_dim=head_size, **given))
    except Exception as error:  # transformers' checks of a configuration have types of their own
        raise ValueError(f"their rotary positions are not understood: {first_line(error)}") from error
    part = rotary.config.rope_parameters.get("partial_rotary_factor") or config.get("partial_rotary_factor") or 1
    if rotary.rope_type in ("dynamic", "longrope") or part != 1:
        raise ValueError("their rotary positions are partial, or change with the text's length")
    return rotary.inv_freq, rotary.attention_scaling


class BlockKVCache:
    """One text's keys and values, in `num_slots` slots."""

    def __init__(self, layout: Layout, ops: Ops, num_slots: int) -> None:
        self.entries = ops.zeros(len(layout.sliding), 2, layout.num_key_heads, num_slots, layout.head_size)
        slots = torch.arange(num_slots, device="cpu")
        angles = slots[:, None] * layout.frequencies
        self.slots = ops.constant(slots)
        self.rotary = ops.constant(angles.cos() * layout.amplitude), ops.constant(angles.sin() * layout.amplitude)

    def clear(self) -> None:
        """Zero it for a new text. A mask would hide any number that the last text left, but not a NaN."""
        self.entries[:] = 0


class Block:
    def __init__(self, heads: Published, layout: Layout, index: int, num_inputs: int, causal: bool) -> None:
        """Attention reads `num_inputs` features. Unless it is `causal`, it looks ahead as far as it looks back."""
        self._ops, self._layout, self._index = heads.ops, layout, index
        self._behind = (layout.sliding[index] and layout.window) or OUT_OF_SIGHT
        self._ahead = 1 if causal else self._behind
        name, width, size = f"layers.{index}", heads.width, layout.head_size
        attention, queries, keys = f"{name}.self_attn", layout.num_heads * size, layout.num_key_heads * size
        self.input_norm = heads.norm(f"{name}.input_layernorm", width)
        self._query = heads.linear(num_inputs, {f"{attention}.q_proj": queries})
        self._key_value = heads.linear(num_inputs, {f"{attention}.k_proj": keys, f"{attention}.v_proj": keys})
        self._query_norm, self._key_norm = (
            heads.norm(own, size) if heads.has(own) else None for own in (f"{attention}.q_norm", f"{attention}.k_norm")
        )
        self._attention_out = heads.linear(queries, {f"{attention}.o_proj": width})
        self._mlp_norm = heads.norm(f"{name}.post_attention_layernorm", width)
        self._gate_up = heads.linear(width, {f"{name}.mlp.{part}_proj": layout.mlp_size for part in ("gate", "up")})
        self._down = heads.linear(layout.mlp_size, {f"{name}.mlp.down_proj": width})

    def compute_kv(self, kv_cache: BlockKVCache, inputs: Rows, positions: Rows, slots: Rows) -> None:
        """Write the keys and values of `inputs`, [rows, features], to their slots."""
        keys, values = self._key_value(inputs).reshape(len(inputs), 2, -1).swapaxes(0, 1)
        keys = self._rotated(kv_cache, keys, self._key_norm, positions)
        for own, rows in zip(kv_cache.entries[self._index], (keys, values), strict=True):
            own[:, slots] = rows.reshape(len(rows), -1, self._layout.head_size).swapaxes(0, 1)

    def __call__(
        self, kv_cache: BlockKVCache, x: Rows, inputs: Rows, positions: Rows, slots: Rows, distances: Rows
    ) -> Rows:
        """Add attention over `inputs`, and then the MLP, to x, [rows, width]. `distances` is [rows, slots]."""
        self.compute_kv(kv_cache, inputs, positions, slots)
        queries = self._rotated(kv_cache, self._query(inputs), self._query_norm, positions)
        keys, values = kv_cache.entries[self._index]
        attention_mask = (distances < self._behind) & (distances > -self._ahead)
        x = x + self._attention_out(self._ops.attend_grouped(queries, keys, values, attention_mask))
        return x + self._down(self._ops.silu_gate(self._gate_up(self._mlp_norm(x))))

    def _rotated(self, kv_cache: BlockKVCache, x: Rows, norm: Function | None, positions: Rows) -> Rows:
        """Queries or keys, normed head by head where the design does that, and turned to their positions."""
        size = self._layout.head_size
        x = norm(x.reshape(-1, size)).reshape(len(x), -1) if norm else x
        return self._ops.rotate(x, x.shape[1] // size, positions, *kv_cache.rotary)
