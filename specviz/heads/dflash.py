"""DFlash (arXiv 2602.06036): a few blocks fill in a row of masked tokens, all in one pass.

The text never goes through them. Its keys and values, in every block, are made straight from the model's states.
"""

from __future__ import annotations

from typing import Any

from specviz.backends.ops import Rows
from specviz.heads.block import OUT_OF_SIGHT, Block, BlockKVCache, Layout
from specviz.heads.published import Published

_LARGEST_BLOCK = 256


def _layer_ids_of(config: dict[str, Any]) -> list[int]:
    """Only `speculators` counts as taps do. Elsewhere 0 is the first layer's output."""
    if "speculators_model_type" in config:
        return config["aux_hidden_state_layer_ids"]
    if not (layers := config.get("target_layer_ids")):  # spread evenly, one for each block
        count, last = config["num_hidden_layers"], config["num_target_layers"]
        layers = [last // 2] if count == 1 else [round(1 + i * (last - 4) / (count - 1)) for i in range(count)]
    return [layer + 1 for layer in layers]


def _is_causal(config: dict[str, Any], sliding: bool) -> bool:
    """Masked tokens see each other both ways, but for layers with a sliding window."""
    if (stated := config.get("is_causal", config.get("causal"))) is not None:
        return bool(stated)
    return sliding and not config.get("sliding_window_non_causal", config.get("model_type") == "muse_glimmer_assistant")


class DFlashHead:
    def __init__(self, heads: Published) -> None:
        config, width = {**heads.config, **(heads.config.get("dflash_config") or {})}, heads.width
        self._ops, self.layout, self.layer_ids = (
            heads.ops,
            Layout(heads.layer_config),
            heads.layer_ids(_layer_ids_of(config)),
        )
        self.block_size, self.mask_token = int(config.get("block_size", 16)), int(config["mask_token_id"])
        if not (1 < self.block_size <= _LARGEST_BLOCK and 0 <= self.mask_token < len(heads.model.embedding)):
            raise ValueError("their block_size or mask_token_id is out of range")
        self._first_row = 0 if config.get("sample_from_anchor") else 1
        self._embed, (self._unembed, self.vocabulary) = heads.embedding(), heads.lm_head()
        self._fuse = heads.linear(len(self.layer_ids) * heads.model.embedding.shape[1], {"fc": width})
        self._state_norm, self._final_norm = heads.norm("hidden_norm", width), heads.norm("norm", width)
        self._blocks = [
            Block(heads, self.layout, index, width, _is_causal(config, sliding))
            for index, sliding in enumerate(self.layout.sliding)
        ]
        # Some models scale their embedding and their logits, and the heads must too.
        self._input_scale = float(config.get("input_embedding_scale", 1))
        self._output_scale = float(config.get("output_multiplier", 1))
        self._cap = float(config.get("final_logit_softcapping") or 0)

    def compute_kv(self, kv_cache: BlockKVCache, hidden_states: Rows, positions: Rows) -> None:
        inputs = self._state_norm(self._fuse(hidden_states.reshape(len(hidden_states), -1)))
        for block in self._blocks:
            block.compute_kv(kv_cache, inputs, positions, positions)

    def fill(self, kv_cache: BlockKVCache, tokens: Rows, positions: Rows, span: int) -> Rows:
        """The logits for each draft. `tokens` are the text's last, which the model has not read yet, and masks."""
        slots = kv_cache.slots[:span]
        distances = positions[:, None] - slots + (slots > positions[-1:]) * 2 * OUT_OF_SIGHT
        x = self._embed(tokens) * self._input_scale
        for block in self._blocks:
            x = block(kv_cache, x, block.input_norm(x), positions, positions, distances)
        logits = self._unembed(self._final_norm(x[self._first_row :]) * self._output_scale)
        if self._cap > 0:
            return self._cap * (1 - 2 / (self._ops.exp(logits * (2 / self._cap), 30) + 1))  # cap * tanh(logits / cap)
        return logits
