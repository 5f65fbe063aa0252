"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import errno
import importlib
import io
import os
import sys
from collections.abc import Sequence

from specviz.cli.arguments import parse
from specviz.errors import SpecvizError
from specviz.system.printing import printable


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe, say, cannot take every character
    try:
        arguments = parse(argv)
        importlib.import_module(f"specviz.cli.{arguments.command or 'serve'}").run(arguments)
        sys.stdout.flush()  # a full disk may show only now
    except SpecvizError as error:
        _fail(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        _drop_output()
        sys.exit(141)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        _drop_output()
        _fail(f"Cannot write {error.filename or 'the output'} ({error.strerror}); free some space, or write elsewhere.")


def _fail(message: str) -> None:
    print(f"specviz: {printable(message)}", file=sys.stderr)
    sys.exit(2)


def _drop_output() -> None:
    """Discard output that could not be written, or Python would try again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
