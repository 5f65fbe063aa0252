"""`specviz`: serve the page."""

import argparse

from specviz.drafters import catalogue
from specviz.drafters.function import from_file
from specviz.serving.host import Host, Limits
from specviz.ui.app import serve


def run(arguments: argparse.Namespace) -> None:
    models, limits = tuple(arguments.model or ()), Limits.from_environment()
    functions = {str(catalogue.parse({"drafter": from_file(place)})[0].drafter): place for place in arguments.functions}
    loading = arguments.device, arguments.dtype, arguments.heads, arguments.draft_model
    serve(Host(models, *loading, limits, arguments.backend, functions))
