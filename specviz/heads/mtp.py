"""A checkpoint's own multi-token layers, as transformers' `MtpModel` builds them from the model's own kind of layer."""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from transformers.cache_utils import DynamicLayer, MtpCache
from transformers.modeling_layers import MtpLayerHC, MtpModel

from specviz.backends.ops import Array
from specviz.backends.transformers.model import TransformersModel
from specviz.inputs.settings import MAX_DRAFT_LENGTH
from specviz.loading import transformers_internals
from specviz.loading.checkpoint import quiet
from specviz.loading.setup import LoadedModel


def find(target: LoadedModel) -> Layers | None:
    """The checkpoint's multi-token layers, if it has any. Many that announce them were saved without."""
    if not isinstance(model := target.model, TransformersModel):
        return None
    count = getattr(model.source.config.get_text_config(decoder=True), "num_mtp_layers", None)
    paths = _weight_files(target.folder)
    names = {name for path in paths for name in _tensor_names(path)}
    qwen = not count and "mtp.pre_fc_norm_hidden.weight" in names  # its configuration in transformers says nothing
    if not qwen and not (count and any("mtp" in name or f".layers.{model.num_layers}." in name for name in names)):
        return None
    source = _described(model, target.folder, count or 1)
    if qwen:  # its norms are copied from the model's last layer, and a recurrent layer's would not do
        decoder = source.get_decoder()
        attending = [layer for layer in decoder.layers if hasattr(layer, "self_attn")]
        source.get_decoder = lambda: SimpleNamespace(layers=attending, rotary_emb=decoder.rotary_emb)
    # Where they are stored as further layers of the model, transformers knows their numbers only for famous sizes.
    further = {rf"model\.layers\.{model.num_layers + index}\." for index in range(count or 1)}
    with quiet():
        return Layers(transformers_internals.read_mtp(source, paths, further).eval(), model)


def _described(model: TransformersModel, folder: Path, count: int) -> Any:
    """The transformers model, with what `MtpModel` needs to know and only some families tell it."""
    source = copy.copy(model.source)
    source.config = copy.deepcopy(source.config)
    source.config.name_or_path, source.config.dtype = str(folder), model.dtype
    config = source.config.get_text_config(decoder=True)
    config.num_mtp_layers = count
    for field, usual in (("mtp_layer_types", "full_attention"), ("mtp_mlp_layer_types", "sparse")):
        if getattr(config, field, None) is None:
            setattr(config, field, [usual] * count)
    return source


def _weight_files(folder: Path) -> list[Path]:
    """Any file of multi-token layers, and then the model's own files, whose weights take precedence."""
    own = ["model.safetensors"]
    if not (folder / own[0]).is_file():
        own = sorted({*json.loads((folder / "model.safetensors.index.json").read_bytes())["weight_map"].values()})
    return [*sorted(folder.glob("*mtp*.safetensors")), *(folder / name for name in own)]


def _tensor_names(path: Path) -> list[str]:
    with safe_open(path, "pt") as weights:
        return list(weights.keys())


class Layers:
    """Layer k reads layer k - 1's output at one place, with the token k + 1 places on. Layer 0 reads the model's."""

    def __init__(self, network: Any, model: TransformersModel) -> None:
        if isinstance(network.layers[0], MtpLayerHC):
            raise ValueError("they read the model's streams before these are mixed")
        self._network, self._model, self.count = network, model, len(network.layers)
        self.supports_trees = self.count == 1 and type(self.new_kv_cache().layers[0]) is DynamicLayer
        network.create_masks_for_mtp_layer = self._masks  # `forward_layer` takes no mask, and a tree needs one

    def new_kv_cache(self) -> Any:
        cache: Any = MtpCache(config=self._network.config)
        cache.activate_past_recording(recurrent_states_to_keep=MAX_DRAFT_LENGTH)
        return cache

    @torch.no_grad()
    def run(
        self,
        index: int,
        cache: Any,
        hidden_states: Tensor,
        tokens: Sequence[int],
        positions: Sequence[int],
        attention_mask: Array | None = None,
    ) -> Tensor:
        """Run one layer on [rows, width]. The rows form a chain, unless [rows, slots] booleans say what each sees."""
        ops, dtype, cache.tree_mask = self._model.ops, hidden_states.dtype, None
        if attention_mask is not None:
            cache.tree_mask = (ops.upload(~attention_mask).to(dtype) * torch.finfo(dtype).min)[None, None]
        token_ids, position_ids = ops.upload(np.array([[tokens], [positions]]))
        return self._network.forward_layer(index, hidden_states[None], position_ids, cache, input_ids=token_ids)[0]

    def _masks(self, index: int, embeddings: Tensor, cache: Any, positions: Tensor) -> dict[str, Any]:
        if cache.tree_mask is not None:
            return {"attention_mask": cache.tree_mask}
        return MtpModel.create_masks_for_mtp_layer(self._network, index, embeddings, cache, positions)

    @torch.no_grad()
    def logits(self, outputs: Tensor) -> Tensor:
        return transformers_internals.mtp_logits(self._network, outputs).float()
