"""Loading: a model on one device, with the drafters that fit it and what they cost there."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from specviz.assets import LARGER_MODEL, SMALL_MODEL
from specviz.decoding.costs import Prices
from specviz.drafters import catalogue
from specviz.drafters.base import Kind, Parts
from specviz.errors import SpecvizError, first_line, shown
from specviz.models import backends, devices, foreign, hub
from specviz.models.base import Model, Taps
from specviz.models.loading import Progress, load_model
from specviz.settings import Settings

Location = str | os.PathLike[str]
_WARM_UP_TEXT = "A draft is a guess, and one pass of the model checks a whole draft at once. " * 3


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

    def on_cpu(self) -> Spec:
        return replace(self, device="cpu", dtype=None, backend=None, weights=None)


@dataclass(frozen=True)
class Setup:
    parts: Parts
    drafters: dict[str, Kind]
    """Those that can run, the default first."""
    unfit: dict[str, str]
    """Why each of the others cannot."""
    prices: Prices
    hardware: str
    notes: tuple[str, ...]

    @property
    def model(self) -> Model:
        return self.parts.target.model

    @property
    def taps(self) -> Taps:
        return tuple(dict.fromkeys(tap for kind in self.drafters.values() for tap in kind.taps))

    def noting(self, note: str) -> Setup:
        return replace(self, notes=(note, *self.notes))


def default_model(device: str | None = None) -> str:
    """The larger model writes better and gains more, but is slow to watch on a CPU."""
    return SMALL_MODEL if devices.choose_device(device).type == "cpu" else LARGER_MODEL


def assemble(spec: Spec, progress: Progress) -> Setup:
    """What was not asked for by name gives way, with a note: the GPU to the CPU, a backend to transformers'."""
    name = default_model(spec.device) if spec.model is None else spec.model
    heads = _fetch_heads(spec.heads)
    target = load_model(name, spec.device, spec.dtype, progress, spec.weights, backend=spec.backend)
    spec, model = replace(spec, model=name), target.model
    try:
        small = None
        if spec.draft_model is not None:
            backend = spec.backend if spec.backend == backends.FALLBACK.name else None
            small = load_model(spec.draft_model, model.device, model.dtype, progress, backend=backend)
            small = replace(small, model=small.model.approximate(drafting=True))
        return _equip(Parts(target, heads, small), progress)
    except RuntimeError as error:  # the heads' graphs, and the memory for them, are first tried here
        if model.device.type != "cpu" and devices.is_out_of_memory(error):
            note = f"The GPU ran out of memory ({first_line(error)[:60]}), so the model runs on the CPU."
            spec = spec.on_cpu()
        elif model.backend == backends.FALLBACK.name:
            raise
        elif backends.named(spec.backend):
            raise backends.not_usable(model.backend, error) from error
        else:
            note, spec = backends.gave_way(model.backend, error), replace(spec, backend=backends.FALLBACK.name)
    del target, model, small
    return assemble(spec, progress).noting(note)


def _equip(parts: Parts, progress: Progress) -> Setup:
    target, (drafters, unfit) = parts.target, catalogue.equip(parts)
    default = next(iter(drafters.values()))
    if parts.heads and not default.uses_given_heads:
        raise SpecvizError(
            f"{parts.heads} holds no heads.json, nor other heads that specviz knows; give a folder that "
            "`specviz train` has finished, or EAGLE-3 or DFlash heads with safetensors weights."
        )
    progress("Warming up and timing passes")
    prices = Prices(target.model, target.tokenizer.encode(_WARM_UP_TEXT)[: max(target.model.context // 2, 8)])
    prices.of(default, Settings())
    notes = *target.notes, *(f"Draft model: {note}" for note in (parts.draft_model.notes if parts.draft_model else ()))
    return Setup(parts, drafters, unfit, prices, devices.describe(target.model.device), notes)


def _fetch_heads(heads: Location | None) -> Path | None:
    if heads is None:
        return None
    if not isinstance(heads, str | os.PathLike):
        raise SpecvizError(f"heads must be a folder or a hub id, not {shown(heads)}.")
    foreign.refuse_name(str(heads))
    folder = hub.fetch(str(heads), ["*.json", "*.safetensors"])
    foreign.refuse_folder(str(heads), folder, as_model=False)
    return folder
