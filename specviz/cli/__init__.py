"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

from __future__ import annotations

import importlib
import io
import os
import sys
from collections.abc import Sequence

from specviz.cli.arguments import parser
from specviz.errors import SpecvizError
from specviz.printing import printable


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe, say, cannot take every character
    try:
        arguments = parser().parse_args(argv)
        importlib.import_module(f"specviz.cli.{arguments.command or 'serve'}").run(arguments)
    except SpecvizError as error:
        print(f"specviz: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
