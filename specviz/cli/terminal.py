"""What the commands share: loading with a spinner."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from specviz.errors import SpecvizError
from specviz.loading.setup import Spec
from specviz.system.printing import console, printable

if TYPE_CHECKING:
    from specviz.decoding.runner import Runner


def load_runner(arguments: argparse.Namespace) -> Runner:
    if arguments.model and len(arguments.model) > 1:
        raise SpecvizError(f"`specviz {arguments.command}` runs one model; give --model once.")
    messages = console(stderr=True)
    with messages.status("Starting") as status:
        from specviz.decoding.runner import Runner

        loading = arguments.device, arguments.dtype, arguments.heads, arguments.draft_model, arguments.backend
        runner = Runner.load(Spec(arguments.model[0] if arguments.model else None, *loading), status.update)
    for note in runner.notes:
        messages.print(printable(note))
    return runner
