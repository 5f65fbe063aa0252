"""Every kind of drafter in this folder. A new one is a new file here, with a subclass of `Kind`."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from specviz import drafters, settings
from specviz.drafters.base import Kind, Parts, Unfit
from specviz.drafters.function import Function, name_of
from specviz.errors import SpecvizError
from specviz.settings import Settings


def _discover() -> dict[str, type[Kind]]:
    modules = [
        importlib.import_module(each.name) for each in pkgutil.iter_modules(drafters.__path__, "specviz.drafters.")
    ]
    classes = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    kinds = [each for each in classes if issubclass(each, Kind) and "rank" in vars(each)]
    return {kind.name: kind for kind in sorted(kinds, key=lambda kind: kind.rank)}


KINDS = _discover()


def parse(given: Mapping[str, Any]) -> tuple[Settings, Function | None]:
    """Settings whose drafter is one of these kinds, or else a user's function, which is returned beside its name."""
    if not callable(function := given.get("drafter")):
        return settings.parse(given, KINDS), None
    if (name := name_of(function)) in KINDS:
        raise SpecvizError(f"{name} is the name of a built-in drafter; give your function another.")
    return settings.parse({**given, "drafter": name}), function


def equip(parts: Parts) -> tuple[dict[str, Kind], dict[str, str]]:
    """The kinds that fit, the default first, and why each of the others does not."""
    ready, unfit = [], {}
    for name, kind in KINDS.items():
        try:
            ready.append(kind(parts))
        except Unfit as reason:
            unfit[name] = str(reason)
    return {kind.name: kind for kind in sorted(ready, key=lambda kind: not kind.uses_given_heads)}, unfit
