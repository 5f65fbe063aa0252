"""What the commands share: safe printing, and loading with a spinner."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING

from rich.console import Console

from specviz.errors import SpecvizError

if TYPE_CHECKING:
    from specviz.engine.engine import Engine

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def number(value: float | None, pattern: str = "{:.2f}") -> str:
    return "-" if value is None else pattern.format(value)


def load_engine(arguments: argparse.Namespace) -> Engine:
    if arguments.model and len(arguments.model) > 1:
        raise SpecvizError(f"`specviz {arguments.command}` runs one model; give --model once.")
    messages = console(stderr=True)
    with messages.status("Starting") as status:
        from specviz.engine.engine import Engine
        from specviz.engine.setup import Spec

        loading = arguments.device, arguments.dtype, arguments.heads, arguments.draft_model, arguments.backend
        engine = Engine(Spec(arguments.model[0] if arguments.model else None, *loading), status.update)
    for note in engine.setup.notes:
        messages.print(printable(note))
    return engine
