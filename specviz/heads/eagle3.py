"""EAGLE-3 (Li et al., 2025): a block that reads pairs of a hidden state and the token that came next.

For real text the hidden state is fused from a few of the target model's layers. For a draft it is the block's output.
"""

from __future__ import annotations

import copy

from specviz.backends.base import LayerIds
from specviz.backends.ops import Rows
from specviz.heads.block import Block, BlockKVCache, Layout
from specviz.heads.published import Published

_LAYERS = "eagle_aux_hidden_state_layer_ids"


def readings(heads: Published) -> list[Eagle3Head]:
    """The head under each numbering of layers that its configuration may mean, the likeliest first."""
    numberings = _numberings(heads)
    head = Eagle3Head(heads, numberings[0])
    other = copy.copy(head)
    other.layer_ids = numberings[-1]
    return [head, other][: len(numberings)]


def _numberings(heads: Published) -> list[LayerIds]:
    config, depth = heads.config, heads.model.num_layers
    if layers := config.get(_LAYERS):
        return [heads.layer_ids(layers)]
    if layers := config.get("target_layer_ids"):  # DeepSpec's, where 0 is the first layer's output
        return [heads.layer_ids([layer + 1 for layer in layers], last_is_normed=True)]
    if layers := (config.get("eagle_config") or {}).get(_LAYERS):
        # Makers count from the first layer's output or from the embedding. Most read the second layer's output first.
        as_given, shifted = heads.layer_ids(layers), tuple(layer + 1 for layer in layers)
        if max(shifted) > depth:
            return [as_given]
        return [shifted, as_given] if layers[0] <= 1 else [as_given, shifted]
    return [heads.layer_ids([2, depth // 2, depth - 3])]


class Eagle3Head:
    def __init__(self, heads: Published, layer_ids: LayerIds) -> None:
        config = heads.layer_config
        if config["num_hidden_layers"] == heads.model.num_layers and not heads.has("layers.1.input_layernorm"):
            config = {**config, "num_hidden_layers": 1, "layer_types": None}  # both were copied from the target model
        self._ops, self.layout, self.layer_ids = heads.ops, Layout(config), layer_ids
        width, target_width = heads.width, heads.model.embedding.shape[1]
        self._embed, (self._lm_head, self.vocabulary) = heads.embedding(), heads.lm_head()
        # Later variants norm the target model's hidden states, together or each alone.
        joined_width = len(layer_ids) * target_width
        self._input_norm = heads.norm("input_norm", joined_width) if heads.has("input_norm") else None
        num_layer_norms = len(layer_ids) if heads.has("fc_norm.0") else 0
        self._layer_norms = [heads.norm(f"fc_norm.{index}", target_width) for index in range(num_layer_norms)]
        self._fuse = heads.linear(joined_width, {"fc": width})
        self._blocks = [
            Block(heads, self.layout, index, width if index else 2 * width, causal=True)
            for index in range(len(self.layout.sliding))
        ]
        self._hidden_norm, self._final_norm = heads.norm("layers.0.hidden_norm", width), heads.norm("norm", width)
        self._normed_residual = heads.config.get("norm_before_residual", False)
        self._normed_output = heads.config.get("norm_output", False)

    def compute_kv(self, kv_cache: BlockKVCache, hidden_states: Rows, tokens: Rows, positions: Rows, span: int) -> Rows:
        """Cache the text's pairs, from [rows, layers, target width]. Return the fused hidden states, [rows, width]."""
        if self._layer_norms:
            hidden_states = self._ops.join([norm(hidden_states[:, i]) for i, norm in enumerate(self._layer_norms)])
        hidden_states = hidden_states.reshape(len(hidden_states), -1)
        fused = self._fuse(self._input_norm(hidden_states) if self._input_norm else hidden_states)
        x, inputs = self._pair(fused, tokens)
        for block, following in zip(self._blocks, self._blocks[1:], strict=False):
            x = block(kv_cache, x, inputs, positions, positions, positions[:, None] - kv_cache.slots[:span])
            inputs = following.input_norm(x)
        self._blocks[-1].compute_kv(kv_cache, inputs, positions, positions)  # only drafting needs its output
        return fused

    def step(self, kv_cache: BlockKVCache, hidden_states: Rows, places: Rows, distances: Rows) -> tuple[Rows, Rows]:
        """The next hidden states, [rows, width], and the logits. `places` is [3, rows]: tokens, positions and slots."""
        tokens, positions, slots = places
        x, inputs = self._pair(hidden_states, tokens)
        for index, block in enumerate(self._blocks):
            x = block(kv_cache, x, block.input_norm(x) if index else inputs, positions, slots, distances)
        normed = self._final_norm(x)
        return normed if self._normed_output else x, self._lm_head(normed)

    def _pair(self, hidden_states: Rows, tokens: Rows) -> tuple[Rows, Rows]:
        """What the first block adds to, and what its attention reads."""
        normed = self._hidden_norm(hidden_states)
        inputs = self._ops.join([self._blocks[0].input_norm(self._embed(tokens)), normed])
        return normed if self._normed_residual else hidden_states, inputs
