"""What the commands share: loading with a spinner."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING

from specviz.loading.setup import Spec
from specviz.system import collector
from specviz.system.printing import console, printable

if TYPE_CHECKING:
    from specviz.decoding.runner import Runner


def load_runner(arguments: argparse.Namespace) -> Runner:
    messages = console(stderr=True)
    with messages.status("Starting") as status:
        with collector.importing():
            import transformers.modeling_utils  # noqa: F401  (which transformers would put off until the load)

            from specviz.decoding.runner import Runner

        runner = Runner.load(_spec(arguments), status.update)
    for note in runner.notes:
        messages.print(printable(note))
    return runner


def load_sets_of_heads(arguments: argparse.Namespace) -> dict[str, Runner]:
    """A runner for each `--heads`, by its folder or hub id. They share one copy of the model."""
    from specviz.decoding.runner import Runner
    from specviz.loading import checkpoint

    with console(stderr=True).status("Finding the heads"):  # a wrong name is refused before the wait for the model
        folders = {location: checkpoint.fetch_heads(location) for location in arguments.sets_of_heads[1:]}
    first = load_runner(arguments)
    runners = {arguments.heads: first}
    with console(stderr=True).status("Loading the other heads") as status:
        for location, folder in folders.items():
            spec = replace(_spec(arguments), model=first.name, heads=location)
            runners[location] = Runner(replace(first.setup, heads=folder), spec, progress=status.update)
            # `auto` plans by these timings. Were they each runner's own, their noise would pass for a better head.
            runners[location].cost_model.pass_seconds = first.cost_model.pass_seconds
    return runners


def _spec(arguments: argparse.Namespace) -> Spec:
    loading = arguments.device, arguments.dtype, arguments.heads, arguments.draft_model, arguments.backend
    return Spec(arguments.model[0] if arguments.model else None, *loading)
