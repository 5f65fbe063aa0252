"""EAGLE-3 (Li et al., 2025): a block that reads pairs of a state and the token that came next.

For real text the state is made from three of the model's layers. For a draft it is the block's own last output.
"""

from __future__ import annotations

from specviz.backends.ops import Rows
from specviz.heads.block import Block, BlockKVCache, Layout
from specviz.heads.published import Published


def _layer_ids_of(heads: Published) -> list[int]:
    config, num_layers = heads.config, heads.model.num_layers
    if layers := config.get("eagle_aux_hidden_state_layer_ids"):
        return layers
    if layers := (config.get("eagle_config") or {}).get("eagle_aux_hidden_state_layer_ids"):
        return [layer + 1 for layer in layers]  # here, as SGLang reads them, 0 is the first layer's output
    return [2, num_layers // 2, num_layers - 3]


class Eagle3Head:
    def __init__(self, heads: Published) -> None:
        self._ops, self.layout, self.layer_ids = (
            heads.ops,
            Layout(heads.layer_config),
            heads.layer_ids(_layer_ids_of(heads)),
        )
        width, target_width = heads.width, heads.model.embedding.shape[1]
        self._embed, (self._unembed, self.vocabulary) = heads.embedding(), heads.lm_head()
        # Later variants norm the tapped states, together or each alone.
        self._input_norm = (
            heads.norm("input_norm", len(self.layer_ids) * target_width) if heads.has("input_norm") else None
        )
        num_layer_norms = len(self.layer_ids) if heads.has("fc_norm.0") else 0
        self._layer_norms = [heads.norm(f"fc_norm.{index}", target_width) for index in range(num_layer_norms)]
        self._fuse = heads.linear(len(self.layer_ids) * target_width, {"fc": width})
        self._blocks = [
            Block(heads, self.layout, index, width if index else 2 * width, causal=True)
            for index in range(len(self.layout.sliding))
        ]
        self._state_norm, self._final_norm = heads.norm("layers.0.hidden_norm", width), heads.norm("norm", width)
        self._normed_residual = heads.config.get("norm_before_residual", False)
        self._normed_output = heads.config.get("norm_output", False)

    def compute_kv(self, kv_cache: BlockKVCache, hidden_states: Rows, tokens: Rows, positions: Rows, span: int) -> Rows:
        """Add real pairs, each in the slot of its position. Return the states, as the block takes them."""
        hidden_states = self._ops.join(
            [norm(hidden_states[:, i]) for i, norm in enumerate(self._layer_norms)] or [hidden_states]
        )
        hidden_states = hidden_states.reshape(len(hidden_states), -1)
        fused = self._fuse(self._input_norm(hidden_states) if self._input_norm else hidden_states)
        x, inputs = self._pair(fused, tokens)
        for block, following in zip(self._blocks, self._blocks[1:], strict=False):
            x = block(kv_cache, x, inputs, positions, positions, positions[:, None] - kv_cache.slots[:span])
            inputs = following.input_norm(x)
        self._blocks[-1].compute_kv(kv_cache, inputs, positions, positions)  # only drafting needs its output
        return fused

    def step(self, kv_cache: BlockKVCache, hidden_states: Rows, places: Rows, distances: Rows) -> tuple[Rows, Rows]:
        """The states for the next step, and the logits. `places` holds the tokens, their positions and their slots."""
        tokens, positions, slots = places
        x, inputs = self._pair(hidden_states, tokens)
        for index, block in enumerate(self._blocks):
            x = block(kv_cache, x, block.input_norm(x) if index else inputs, positions, slots, distances)
        normed = self._final_norm(x)
        return normed if self._normed_output else x, self._unembed(normed)

    def _pair(self, hidden_states: Rows, tokens: Rows) -> tuple[Rows, Rows]:
        """What the first block adds to, and what its attention reads."""
        normed = self._state_norm(hidden_states)
        inputs = self._ops.join([self._blocks[0].input_norm(self._embed(tokens)), normed])
        return normed if self._normed_residual else hidden_states, inputs
