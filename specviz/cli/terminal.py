"""What the commands share: loading with a spinner."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from specviz.errors import SpecvizError
from specviz.printing import console, printable

if TYPE_CHECKING:
    from specviz.engine.engine import Engine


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
