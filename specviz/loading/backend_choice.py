"""The backends, best first, and the choice among them. Each is checked against transformers before it is used."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from specviz.backends import checks, family
from specviz.backends.base import Model
from specviz.backends.ops import Array
from specviz.backends.static.llama import StaticLlama
from specviz.backends.transformers.model import TransformersModel, cut_layers
from specviz.backends.transformers.replaying import Replaying
from specviz.errors import SpecvizError, first_line
from specviz.loading import devices
from specviz.loading.setup import Progress

Read = Callable[[torch.dtype | str], Any]
"""Gives the transformers model on its device, in this precision or, for "auto", as it is stored."""


@dataclass(frozen=True)
class Backend:
    name: str
    default_on: tuple[str, ...]
    unfit: Callable[[Any, torch.device, torch.dtype], str | None]
    """Why it cannot run a model of this configuration."""
    build: Callable[[Any, torch.dtype, Read], Model]
    """Make the backend's model, and raise if it does not agree with transformers."""
    doing: str


def _tuned_unfit(config: Any, device: torch.device, dtype: torch.dtype) -> str | None:
    on_cpu = device.type == "cpu" and dtype == torch.float32
    return family.unfit(config, tuned=True) if on_cpu else "it runs in float32 on a CPU only"


def _tuned(source: Any, dtype: torch.dtype, read: Read) -> Model:
    from specviz.backends.tuned.llama import TunedLlama  # imports Numba, which may be broken

    expected = _logits_of_two_layers(source)  # first, so that their float32 copy is gone before the rest is packed
    model = TunedLlama(source, lambda: read("auto"))
    checks.require_agreement(model.first_layers(2), expected)
    return model


def _logits_of_two_layers(source: Any) -> Array:
    """In float32, in which the whole model might not fit. Two layers test every kernel."""
    return checks.expected_logits(copy.deepcopy(cut_layers(source, 2)).float())


def _static(source: Any, dtype: torch.dtype, read: Read) -> Model:
    model = StaticLlama(source, dtype)
    if source.dtype == dtype:
        checks.require_agreement(model, checks.expected_logits(source))
    else:  # split products are held to float32
        checks.require_agreement(model.first_layers(2), _logits_of_two_layers(source))
    return model


def _stock(source: Any, dtype: torch.dtype, read: Read) -> Model:
    try:
        model = _rolling_back(TransformersModel(source))
    except Exception as error:  # each architecture fails in its own way
        if devices.is_out_of_memory(error):
            raise
        with suppress(Exception):  # the first failure is the one to report
            return _rolling_back(Replaying(source))
        raise
    try:
        model.supports_trees = model.supports_trees and checks.tree_works(model, checks.expected_logits(source))
    except Exception:  # it does not take a 4D mask
        model.supports_trees = False
    return model


def _rolling_back(model: TransformersModel) -> TransformersModel:
    if not checks.chain_works(model, checks.expected_logits(model.source)):
        raise ArithmeticError("its output changes")
    return model


BACKENDS = (
    Backend("tuned", ("cpu",), _tuned_unfit, _tuned, "Preparing the CPU kernel (the first start compiles it)"),
    Backend("static", ("cuda",), lambda config, *_: family.unfit(config, tuned=False), _static, "Checking the model"),
    Backend("transformers", ("cpu", "cuda", "mps"), lambda *_: None, _stock, "Checking the model"),
)
FALLBACK = BACKENDS[-1]


def weights_dtype(config: Any, dtype: torch.dtype) -> torch.dtype:
    """How the static backend holds the weights on CUDA, for activations in `dtype`: bfloat16 ones as they are."""
    splits = dtype == torch.float32 and config.dtype == torch.bfloat16 and not family.unfit(config, tuned=False)
    return torch.bfloat16 if splits else dtype


def named(name: object) -> Backend | None:
    if name is None or name == "auto":
        return None
    if found := [backend for backend in BACKENDS if backend.name == name]:
        return found[0]
    raise SpecvizError(f"Unknown backend {name!r}; use {', '.join(backend.name for backend in BACKENDS)}.")


def gave_way(backend: str, error: BaseException) -> str:
    return f"The {backend} backend is not usable here ({first_line(error)}), so the slower transformers backend runs."


def not_usable(backend: str, error: BaseException) -> SpecvizError:
    return SpecvizError(f"The {backend} backend is not usable here ({first_line(error)}); leave the backend out.")


def build(
    name: str,
    asked: Backend | None,
    config: Any,
    device: torch.device,
    dtype: torch.dtype,
    read: Read,
    progress: Progress,
) -> tuple[Any, Model, list[str]]:
    """The transformers model, ours, and a note on any backend that gave way. One asked for by name never does."""
    if asked and (reason := asked.unfit(config, device, dtype)):
        raise SpecvizError(f"The {asked.name} backend cannot run {name}: {reason}; leave the backend out.")
    fitting = (each for each in BACKENDS if device.type in each.default_on and not each.unfit(config, device, dtype))
    backend = asked or next(fitting)
    if backend.name == "tuned":  # it packs the weights as they are stored; widening them first would double the peak
        source = read("auto")
    elif backend is FALLBACK:
        source = read(dtype)
        if source.dtype != dtype:  # they were put on the device beforehand, for split products
            source = source.to(dtype)
    else:
        source = read(weights_dtype(config, dtype) if devices.has_bfloat16(device) else dtype)
    progress(backend.doing)
    try:
        return source, backend.build(source, dtype, read), []
    except Exception as error:  # Numba, CUDA and each architecture fail in many ways, and any of them means the same
        if backend is FALLBACK and devices.is_out_of_memory(error):
            raise
        if backend is FALLBACK:
            cause = f"{name} cannot check several drafts in one pass and then roll back ({first_line(error)})"
            raise SpecvizError(f"{cause}; choose another model.") from error
        if asked:
            raise not_usable(backend.name, error) from error
        note = gave_way(backend.name, error)
    del source
    return *build(name, FALLBACK, config, device, dtype, read, progress)[:2], [note]
