"""Heads that others publish for a model: a `config.json` beside safetensors. Code that comes with them is never run.

Every tensor is asked for by name and shape, and none may be left over. So heads of another design are refused,
where running them wrongly would only have been slow.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from specviz.backends.base import LAST, LayerIds
from specviz.backends.ops import Array, Rows
from specviz.errors import SpecvizError, first_line
from specviz.loading import devices
from specviz.loading.setup import LoadedModel
from specviz.system import files

Function = Callable[[Rows], Rows]

_RENAMED = {"midlayer.": "layers.0.", "encoder.fc.": "fc.", "encoder.output_norm_enc.": "hidden_norm."}
_FOR_TRAINING = ("t2d", "verifier_norm.weight", "verifier_lm_head.weight", "rotary_emb.inv_freq")
_DFLASH_CLASSES = re.compile(r"DFlash(?!2)\w*|MuseGlimmerAssistantModel|Qwen3DSparkModel|(Qwen3|Llama)ForCausalLM")
_CHUNK = 4096  # rows of a table that go to the device at a time


def design_of(folder: Path) -> str | None:
    """`eagle3` or `dflash`, or None if the folder holds no published heads. Any other design is refused by name."""
    if not (folder / "config.json").is_file() or (folder / "heads.json").exists():
        return None
    with _reading(folder):
        config = _config(folder)
        design = config.get("speculators_model_type") or _design_from_fields(config)
        if design not in ("eagle3", "dflash"):
            raise ValueError(f"their design is {design}")
        return str(design)


def _design_from_fields(config: dict[str, Any]) -> str:
    """DeepSpec saves DFlash heads under DSpark's class, with its Markov head and its confidence head turned off."""
    name, fields = " ".join(config.get("architectures") or ()), {**config, **(config.get("dflash_config") or {})}
    if fields.get("markov_rank") or fields.get("enable_confidence_head"):
        return "DSpark"
    if "dflash" in name.lower() or "dflash_config" in config or {"block_size", "target_layer_ids"} <= {*config}:
        return "dflash" if not name or _DFLASH_CLASSES.fullmatch(name) else name
    return "eagle3" if "eagle3" in name.lower() or "draft_vocab_size" in config else name or "not stated"


@contextmanager
def opened(folder: Path, target: LoadedModel) -> Iterator[Published]:
    with _reading(folder), torch.device("cpu"):
        heads = Published(folder, target)
        yield heads
        if unused := [name for name in heads.tensors if not name.endswith(_FOR_TRAINING)]:
            own_code = ", and their own code is never run" if "auto_map" in heads.config else ""
            raise ValueError(f"specviz has no place for their weight {min(unused)}{own_code}")


class Published:
    """Hands out a checkpoint's weights as functions of the backend's arrays."""

    def __init__(self, folder: Path, target: LoadedModel) -> None:
        self._folder, self._target, self.model, self.ops = folder, target, target.model, target.model.ops
        self.config = _config(folder)
        self.from_speculators = "speculators_model_type" in self.config
        self.layer_config = self.config["transformer_layer_config"] if self.from_speculators else self.config
        self.width: int = self.layer_config["hidden_size"]
        self.tensors = _tensors(folder)
        """The weights that have not been handed out yet."""
        # Drafts need not be exact, so a GPU keeps the heads in half precision beside a float32 model too.
        self._dtype = torch.bfloat16 if devices.has_bfloat16(self.model.device) else self.model.dtype
        self._require_same_model()

    def linear(self, inputs: int, outputs: Mapping[str, int]) -> Function:
        """Several linear layers as one product. `outputs` gives each one's name and number of outputs."""
        ops = self.ops
        weight = torch.cat([self.take(f"{name}.weight", size, inputs) for name, size in outputs.items()])
        matrix = ops.matrix(weight, self._dtype)
        if not any(f"{name}.bias" in self.tensors for name in outputs):
            return lambda x: ops.linear(x, matrix)
        bias = ops.constant(torch.cat([self.take(f"{name}.bias", size) for name, size in outputs.items()]).float())
        return lambda x: ops.linear(x, matrix) + bias

    def norm(self, name: str, size: int) -> Function:
        ops, epsilon = self.ops, float(self.layer_config.get("rms_norm_eps", 1e-6))
        gain = ops.constant(self.take(f"{name}.weight", size).float())
        return lambda x: ops.rms_norm(x, epsilon) * gain

    def has(self, name: str) -> bool:
        return f"{name}.weight" in self.tensors

    def embedding(self) -> Function:
        table = self._table("embed_tokens", self.model.embedding, len(self.model.embedding))
        return self.ops.lookup(table.to(self.model.device))

    def lm_head(self) -> tuple[Function, Array]:
        """Heads may score only the commonest tokens, so this comes with the token that each column stands for."""
        ops, size = self.ops, len(self.model.lm_head)
        vocabulary = np.arange(min(self.config.get("draft_vocab_size") or size, size))
        if len(vocabulary) < size or "d2t" in self.tensors:
            vocabulary += self.take("d2t", len(vocabulary)).long().numpy()
        if vocabulary.min() < 0 or vocabulary.max() >= size or len(np.unique(vocabulary)) < len(vocabulary):
            raise ValueError("d2t does not map each of their tokens to one of the model's")
        table = self._table("lm_head", self.model.lm_head, len(vocabulary))
        matrix = ops.matrix(table, table.dtype if table is self.model.lm_head else self._dtype)
        return lambda x: ops.linear(x, matrix), vocabulary

    def layer_ids(self, layers: Sequence[int], last_is_normed: bool = False) -> LayerIds:
        """Check that the target model has these layers, where 0 is the embedding.

        Heads trained on transformers' `hidden_states` saw the last layer's output after the final norm.
        """
        depth = self.model.num_layers
        if not layers or not all(type(layer) is int for layer in layers):
            raise ValueError("the layers that they read must be whole numbers")
        if min(layers) < 0 or max(layers) > depth:
            raise self._mismatch(f"they read the hidden states after layers {list(layers)}, and it has {depth} layers")
        return tuple(LAST if last_is_normed and layer == depth else layer for layer in layers)

    def take(self, name: str, *shape: int) -> Tensor:
        if (tensor := self.tensors.pop(name, None)) is None:
            raise ValueError(f"they lack the weight {name}")
        if tensor.shape != shape:
            raise ValueError(f"{name} has the shape {list(tensor.shape)}, where {list(shape)} is needed")
        if name != "d2t" and (tensor.itemsize < 2 or not tensor.is_floating_point()):
            raise ValueError("their weights are quantised")
        if not all(end.isfinite() for end in tensor.aminmax()):
            raise ValueError(f"{name} holds values that are not finite")
        return tensor

    def _table(self, name: str, shared: Tensor, num_rows: int) -> Tensor:
        """The target model's table, unless the heads bring one that differs. Many bring a copy, of a gigabyte or so."""
        if not self.has(name) and shared.shape == (num_rows, self.width):
            return shared
        own = self.take(f"{name}.weight", num_rows, self.width)
        pairs = zip(own.split(_CHUNK), shared.split(_CHUNK), strict=True)
        return shared if own.shape == shared.shape and all(torch.equal(a.to(b), b) for a, b in pairs) else own

    def _require_same_model(self) -> None:
        config, (vocabulary_size, width) = self.config, self.model.embedding.shape
        for what, theirs, ours in (
            ("a width of {}", config.get("target_hidden_size") or self.width, width),
            ("{} tokens", self.layer_config.get("vocab_size"), vocabulary_size),
            ("{} layers", config.get("num_target_layers"), self.model.num_layers),
        ):
            if theirs not in (None, ours):
                raise self._mismatch(f"they expect {what.format(theirs)}, and it has {ours}")
        # A model goes by many names, in mirrors and in folders, so another name alone proves nothing.
        verifier = config.get("speculators_config", {}).get("verifier", {})
        if (name := verifier.get("name_or_path")) and Path(name).name.lower() != Path(self._target.name).name.lower():
            made_for, classes = verifier.get("architectures"), _config(self._target.folder).get("architectures")
            if (made_for and classes and not {*made_for} & {*classes}) or not self._embeddings_alike():
                raise self._mismatch(f"they were made for {name}")

    def _embeddings_alike(self) -> bool:
        """`speculators` stores its model's embedding. Fine-tuning moves one only a little."""
        own, shared = self.tensors.get("embed_tokens.weight"), self.model.embedding
        if own is None or own.shape != shared.shape:
            return True
        theirs, ours = (table[:: len(table) // 256 + 1].cpu().float().flatten() for table in (own, shared))
        return bool(torch.cosine_similarity(theirs, ours, dim=0) > 0.5)

    def _mismatch(self, reason: str) -> SpecvizError:
        return SpecvizError(
            f"The heads in {self._folder} are for another model than {self._target.name}: {reason}; "
            "load the model that they were published for."
        )


def _config(folder: Path) -> dict[str, Any]:
    config = json.loads(files.read_bytes(folder / "config.json"))
    if not isinstance(config, dict):
        raise ValueError("config.json is not a JSON object")
    return config


def _tensors(folder: Path) -> dict[str, Tensor]:
    """Read the heads' weights, and not any of training's own files beside them, such as an optimiser's state."""
    if not (paths := sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("*.safetensors"))):
        raise SpecvizError(
            f"The heads in {folder} have no safetensors weights. A pickle, such as pytorch_model.bin, can run code "
            "and is never loaded; convert it to model.safetensors."
        )
    tensors = {}
    for path in paths:
        for name, tensor in load_file(path).items():
            name = name.removeprefix("model.")
            old = next((old for old in _RENAMED if name.startswith(old)), "")
            tensors[_RENAMED.get(old, "") + name.removeprefix(old)] = tensor
    return tensors


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, OSError, SafetensorError) as error:
        cause = f"config.json lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise SpecvizError(
            f"Cannot run the heads in {folder} ({cause}); give EAGLE-3 or DFlash heads as they were published."
        ) from error
