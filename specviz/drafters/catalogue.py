"""Every drafter in this folder. A new one is a new file here, with a subclass of `DrafterFactory`."""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from specviz import drafters
from specviz.drafters.base import DrafterFactory, Unfit
from specviz.drafters.function import Function, name_of
from specviz.errors import SpecvizError
from specviz.inputs import settings
from specviz.inputs.settings import Settings
from specviz.loading.setup import Setup


def _discover() -> dict[str, type[DrafterFactory]]:
    modules = [
        importlib.import_module(each.name) for each in pkgutil.iter_modules(drafters.__path__, "specviz.drafters.")
    ]
    classes = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    factories = [each for each in classes if issubclass(each, DrafterFactory) and "rank" in vars(each)]
    return {factory.name: factory for factory in sorted(factories, key=lambda factory: factory.rank)}


FACTORIES = _discover()


def parse(given: Mapping[str, Any]) -> tuple[Settings, Function | None]:
    """Check a user's settings. Their `drafter` is a name from this catalogue, or a function, which is returned too."""
    if not callable(function := given.get("drafter")):
        return settings.parse(given, FACTORIES), None
    if (name := name_of(function)) in FACTORIES:
        raise SpecvizError(f"{name} is the name of a built-in drafter; give your function another.")
    return settings.parse({**given, "drafter": name}), function


def factories_for(setup: Setup) -> tuple[dict[str, DrafterFactory], dict[str, str]]:
    """The factories that fit the model, the default first, and why each of the others does not."""
    ready, unfit = [], {}
    for name, factory in FACTORIES.items():
        try:
            ready.append(factory(setup))
        except Unfit as reason:
            unfit[name] = str(reason)
    return {factory.name: factory for factory in sorted(ready, key=lambda factory: not factory.uses_given_heads)}, unfit
