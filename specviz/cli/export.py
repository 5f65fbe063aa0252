"""`specviz export`: a trace or the lesson as one HTML file, or a trace as a GIF."""

import argparse
from urllib.parse import quote

from specviz import files, trace_reading
from specviz.errors import SpecvizError
from specviz.printing import console, printable
from specviz.ui import compact, export, saving


def run(arguments: argparse.Namespace) -> None:
    out, suffix, messages = arguments.out, arguments.out.suffix.lower(), console(stderr=True)
    if arguments.lesson == (arguments.trace is not None):
        raise SpecvizError("There must be one thing to export; give either a TRACE or --lesson.")
    if arguments.lesson and (arguments.compact or suffix == ".gif"):
        raise SpecvizError("The lesson needs the whole page; export it as HTML, without --compact.")
    if arguments.lesson:
        files.write_text(out, export.lesson_page())
    elif arguments.trace.resolve() == out.resolve():
        raise SpecvizError("The page would overwrite its own trace; choose another name after -o.")
    else:
        trace = trace_reading.from_bytes(files.read_bytes(arguments.trace), str(arguments.trace))
        with messages.status("Filming" if suffix == ".gif" else "Writing"):
            saving.save_player(trace, out, arguments.compact)
    if suffix not in ("", ".gif", *saving.HTML):
        messages.print(
            printable(f"Warning: {out} holds HTML, not {suffix}; end its name in .html, or .gif for a film.")
        )
    elif arguments.compact and suffix != ".gif":
        messages.print(f"To post it: {compact.iframe(quote(out.name, errors='replace'))}")
