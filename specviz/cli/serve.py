"""`specviz`: serve the page."""

import argparse

from specviz.drafters import catalogue
from specviz.drafters.function import from_file
from specviz.errors import SpecvizError
from specviz.serving.host import Host, Limits
from specviz.ui.app import serve


def run(arguments: argparse.Namespace) -> None:
    functions = {}
    for source in arguments.functions:
        settings, _ = catalogue.parse({"drafter": from_file(source)})
        functions[str(settings.drafter)] = source
    if len(functions) < len(set(arguments.functions)):
        raise SpecvizError("Two of those drafters have the same name; define each with `def` and a name of its own.")
    loading = {name: getattr(arguments, name) for name in ("device", "dtype", "heads", "draft_model", "backend")}
    serve(Host(tuple(arguments.model or ()), limits=Limits.from_environment(), functions=functions, **loading))
