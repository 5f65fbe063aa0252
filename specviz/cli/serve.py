"""`specviz`: serve the page."""

import argparse

from specviz.drafters import catalogue
from specviz.drafters.function import from_file
from specviz.errors import SpecvizError
from specviz.serving.host import Host, Limits
from specviz.ui.app import serve


def run(arguments: argparse.Namespace) -> None:
    models, limits = tuple(arguments.model or ()), Limits.from_environment()
    functions = {str(catalogue.parse({"drafter": from_file(place)})[0].drafter): place for place in arguments.functions}
    if len(functions) < len(set(arguments.functions)):
        raise SpecvizError("Two of those drafters have the same name; define each with `def` and a name of its own.")
    loading = arguments.device, arguments.dtype, arguments.heads, arguments.draft_model
    serve(Host(models, *loading, limits, arguments.backend, functions))
