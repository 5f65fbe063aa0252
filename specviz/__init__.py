"""specviz: watch a language model decode speculatively, and measure what it gains.

The names below are the public interface. Every submodule is internal and may change.
"""

from typing import TYPE_CHECKING, Any

from specviz.errors import SpecvizError
from specviz.system import collector

if TYPE_CHECKING:
    from specviz.api import load

__all__ = ["SpecvizError", "load"]


def __getattr__(name: str) -> Any:
    if name == "load":  # imported late, so that the page and `--help` need not wait for torch
        with collector.paused():  # it would read torch's new objects over and over
            from specviz.api import load

        return load
    raise AttributeError(f"module 'specviz' has no attribute {name!r}")
