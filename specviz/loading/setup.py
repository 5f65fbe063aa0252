"""What a user asks to load, and the models and heads that this comes to on one device."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from specviz.errors import SpecvizError, shown
from specviz.loading import backend_choice, devices, foreign, hub
from specviz.loading.checkpoint import LoadedModel, Progress, load_model
from specviz.system.assets import LARGER_MODEL, SMALL_MODEL

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Spec:
    """What to load: the arguments of `specviz.load`."""

    model: Location | None = None
    device: Any = None
    dtype: Any = None
    heads: Location | None = None
    draft_model: Location | None = None
    backend: str | None = None
    weights: Any = None
    """The transformers model itself, where it had to be put on its device beforehand."""

    def on_cpu(self) -> Spec:
        return replace(self, device="cpu", dtype=None, backend=None, weights=None)


@dataclass(frozen=True)
class Setup:
    """The target model, and whatever was loaded beside it for a drafter to use."""

    target: LoadedModel
    heads: Path | None = None
    draft_model: LoadedModel | None = None


def default_model(device: str | None = None) -> str:
    """The larger model writes better and gains more, but is slow to watch on a CPU."""
    return SMALL_MODEL if devices.choose_device(device).type == "cpu" else LARGER_MODEL


def load_setup(spec: Spec, progress: Progress) -> Setup:
    name = default_model(spec.device) if spec.model is None else spec.model
    heads = _fetch_heads(spec.heads)
    target = load_model(name, spec.device, spec.dtype, progress, spec.weights, backend=spec.backend)
    if spec.draft_model is None:
        return Setup(target, heads)
    backend = spec.backend if spec.backend == backend_choice.FALLBACK.name else None
    small = load_model(spec.draft_model, target.model.device, target.model.dtype, progress, backend=backend)
    return Setup(target, heads, replace(small, model=small.model.quantized(drafting=True)))


def _fetch_heads(heads: Location | None) -> Path | None:
    if heads is None:
        return None
    if not isinstance(heads, str | os.PathLike):
        raise SpecvizError(f"heads must be a folder or a hub id, not {shown(heads)}.")
    foreign.refuse_name(str(heads))
    folder = hub.fetch(str(heads), ["*.json", "*.safetensors"])
    foreign.refuse_folder(str(heads), folder, as_model=False)
    return folder
