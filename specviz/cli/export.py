"""`specviz export`: a trace or the lesson as one HTML file, or a trace as a GIF."""

import argparse
from pathlib import Path
from urllib.parse import quote

from specviz.errors import SpecvizError
from specviz.player import compact, export, saving
from specviz.system import files
from specviz.system.printing import console
from specviz.traces import reading


def run(arguments: argparse.Namespace) -> None:
    out, suffix, messages = arguments.out, arguments.out.suffix.lower(), console(stderr=True)
    if arguments.lesson == (arguments.trace is not None):
        raise SpecvizError("There must be one thing to export; give either a TRACE or --lesson.")
    if arguments.lesson and (arguments.compact or suffix == ".gif"):
        raise SpecvizError("The lesson needs the whole page; export it as HTML, without --compact.")
    files.check_output(out, [arguments.trace])
    if suffix not in (".gif", *saving.HTML) and (suffix or _holds_something_else(out)):
        raise SpecvizError(f"An export is a page or a film, which {out} is not; end the name in .html or .gif.")
    if arguments.lesson:
        files.write_text(out, export.lesson_page())
    else:
        trace = reading.from_bytes(files.read_bytes(arguments.trace), str(arguments.trace))
        with messages.status("Filming" if suffix == ".gif" else "Writing"):
            saving.save_player(trace.to_dict(), out, arguments.compact)
    if arguments.compact and suffix != ".gif":
        messages.print(f"To post it: {compact.iframe(quote(out.name, errors='replace'))}")


def _holds_something_else(path: Path) -> bool:
    """A name with no suffix promises nothing, so the file's contents say whether a page may replace it."""
    return path.is_file() and path.stat().st_size > 0 and not files.read_bytes(path).startswith(b"<!doctype html>")
