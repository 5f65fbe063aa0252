"""DFlash (arXiv 2602.06036): a few blocks fill in a row of masked tokens, all in one pass.

The text never goes through them. Its keys and values, in every block, are made straight from the target model's
hidden states.
"""

from __future__ import annotations

import copy
import re
from typing import Any

from specviz.backends.ops import Rows
from specviz.heads.block import OUT_OF_SIGHT, Block, BlockKVCache, Layout
from specviz.heads.published import Published

_LARGEST_BLOCK = 256
_KNOWN_OPTIONS = re.compile(
    "mask_token_id|block_size|target_layer_ids|num_target_layers|target_hidden_size|use_aux_hidden_state"
    "|is_causal|causal|causal_head|sliding_window_non_causal|use_swa|swa_window_size|sample_from_anchor|shift_label"
    "|input_embedding_scale|output_multiplier|final_logit_softcapping|num_anchors|loss_decay_gamma"
)
"""What `dflash_config` may turn on. The last two are for training alone."""


def readings(heads: Published) -> list[DFlashHead]:
    """The head under each reading of its configuration: makers differ on scaling the embedding as Gemma does."""
    options = heads.config.get("dflash_config") or {}
    if unknown := [name for name, value in options.items() if value and not _KNOWN_OPTIONS.fullmatch(name)]:
        raise ValueError(f"their dflash_config asks for {unknown[0]}")
    config = {**heads.config, **options}
    head = DFlashHead(heads, config)
    source = getattr(heads.model, "source", None)
    if "input_embedding_scale" in config or not (source and hasattr(source.get_input_embeddings(), "embed_scale")):
        return [head]
    scaled = copy.copy(head)
    scaled.input_scale = float(source.get_input_embeddings().embed_scale)
    return [head, scaled]


def _layer_ids_of(config: dict[str, Any]) -> list[int]:
    """For `speculators`, as for us, layer 0 is the embedding. Elsewhere it is the first layer's output."""
    if "speculators_model_type" in config:
        return config["aux_hidden_state_layer_ids"]
    if not (layers := config.get("target_layer_ids")):  # spread evenly, one for each block
        count, last = config["num_hidden_layers"], config["num_target_layers"]
        layers = [last // 2] if count == 1 else [round(1 + i * (last - 4) / (count - 1)) for i in range(count)]
    return [layer + 1 for layer in layers]


def _is_causal(config: dict[str, Any], sliding: bool) -> bool:
    """Unless the configuration says otherwise, masked tokens see each other both ways, but not in sliding layers."""
    if stated := [config[name] for name in ("is_causal", "causal", "causal_head") if config.get(name) is not None]:
        return bool(stated[0])
    return sliding and not config.get("sliding_window_non_causal", config.get("model_type") == "muse_glimmer_assistant")


class DFlashHead:
    def __init__(self, heads: Published, config: dict[str, Any]) -> None:
        self._ops, self.layout, width = heads.ops, Layout(heads.layer_config), heads.width
        self.layer_ids = heads.layer_ids(_layer_ids_of(config), last_is_normed=not heads.from_speculators)
        causal = [_is_causal(config, sliding) for sliding in self.layout.sliding]
        if config.get("use_swa") and not any(self.layout.sliding):  # a window on every layer, and no more causal for it
            self.layout.sliding = [True] * len(causal)
        if config.get("use_swa") or config.get("swa_window_size"):
            self.layout.window = int(config.get("swa_window_size") or heads.layer_config["sliding_window"])
        self.block_size, self.mask_token = int(config.get("block_size", 16)), int(config["mask_token_id"])
        if not (1 < self.block_size <= _LARGEST_BLOCK and 0 <= self.mask_token < len(heads.model.embedding)):
            raise ValueError("their block_size or mask_token_id is out of range")
        # A row usually drafts the token that it masks. Some heads draft the next, and DeepSpec's do not say so.
        from_deepspec = config.get("architectures") == ["Qwen3DSparkModel"]
        self._first_row = 0 if config.get("sample_from_anchor", config.get("shift_label", from_deepspec)) else 1
        self._embed, (self._lm_head, self.vocabulary) = heads.embedding(), heads.lm_head()
        self._fuse = heads.linear(len(self.layer_ids) * heads.model.embedding.shape[1], {"fc": width})
        self._hidden_norm, self._final_norm = heads.norm("hidden_norm", width), heads.norm("norm", width)
        self._blocks = [Block(heads, self.layout, index, width, causal[index]) for index in range(len(causal))]
        # Some models scale their embedding and their logits, and the heads must too.
        self.input_scale = float(config.get("input_embedding_scale", 1))
        self._output_scale = float(config.get("output_multiplier", 1))
        self._cap = float(config.get("final_logit_softcapping") or 0)

    def compute_kv(self, kv_cache: BlockKVCache, hidden_states: Rows, positions: Rows) -> None:
        """Cache the text's keys and values, from [rows, layers, target width]."""
        inputs = self._hidden_norm(self._fuse(hidden_states.reshape(len(hidden_states), -1)))
        for block in self._blocks:
            block.compute_kv(kv_cache, inputs, positions, positions)

    def fill(self, kv_cache: BlockKVCache, tokens: Rows, positions: Rows, span: int) -> Rows:
        """The logits, [drafts, vocabulary]. `tokens` are the text's last, which has no hidden state yet, and masks."""
        slots = kv_cache.slots[:span]
        distances = positions[:, None] - slots + (slots > positions[-1:]) * 2 * OUT_OF_SIGHT
        x = self._embed(tokens) * self.input_scale
        for block in self._blocks:
            x = block(kv_cache, x, block.input_norm(x), positions, positions, distances)
        logits = self._lm_head(self._final_norm(x[self._first_row :]) * self._output_scale)
        if self._cap > 0:
            return self._cap * (1 - 2 / (self._ops.exp(logits * (2 / self._cap), 30) + 1))  # cap * tanh(logits / cap)
        return logits
