"""`specviz export`: a trace or the lesson as one HTML file, a trace as a GIF, or a site as a folder."""

import argparse
import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rich.progress import track

from specviz.cli.terminal import load_runner
from specviz.errors import SpecvizError
from specviz.inputs import prompt_files
from specviz.loading.setup import Spec
from specviz.player import compact, export, saving
from specviz.system import files
from specviz.system.assets import SMALL_MODEL
from specviz.system.printing import console, printable
from specviz.traces import reading

_MAX_PROMPTS = 50  # each is a button on the first screen


def run(arguments: argparse.Namespace) -> None:
    if arguments.site is not None:
        return _write_site(arguments)
    if arguments.out is None:
        raise SpecvizError("There is nowhere to write the export; give -o FILE, or --site DIR.")
    out, suffix, messages = arguments.out, arguments.out.suffix.lower(), console(stderr=True)
    if arguments.lesson == (arguments.trace is not None):
        raise SpecvizError("There must be one thing to export; give either a TRACE or --lesson.")
    if arguments.lesson and (arguments.compact or suffix == ".gif"):
        raise SpecvizError("The lesson needs the whole page; export it as HTML, without --compact.")
    if arguments.prompts and not arguments.lesson:
        raise SpecvizError("--prompts adds examples to the lesson; give --lesson in place of a TRACE.")
    if (arguments.model or arguments.column) and not arguments.prompts:
        raise SpecvizError("--model and --column are for recording prompts; give those with --prompts FILE.")
    files.check_output(out, [arguments.trace, arguments.prompts])
    _check_names(out)
    if arguments.lesson:
        files.write_text(out, export.lesson_page(_record(arguments) if arguments.prompts else []))
    else:
        trace = reading.from_bytes(files.read_bytes(arguments.trace), str(arguments.trace))
        with messages.status("Filming" if suffix == ".gif" else "Writing"):
            saving.save_player(trace.to_dict(), out, arguments.compact)
    if arguments.compact and suffix != ".gif":
        messages.print(f"To post it: {compact.iframe(quote(out.name, errors='replace'))}")


def _write_site(arguments: argparse.Namespace) -> None:
    if arguments.trace or arguments.out or arguments.compact:
        raise SpecvizError("--site writes the lesson as a folder; give it no TRACE, -o or --compact.")
    if arguments.column and not arguments.prompts:
        raise SpecvizError("--column is for recording prompts; give it with --prompts FILE.")
    if not arguments.prompts and (arguments.device or arguments.dtype or arguments.backend or arguments.draft_model):
        raise SpecvizError(
            "A site runs in float32 on the visitor's device; of the loading flags give --model or --heads."
        )
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise SpecvizError('A site needs the site extra; install it with `pip install ".[site]"`.')
    from specviz.site import folder, libraries

    out, messages = arguments.site.expanduser(), console(stderr=True)
    arguments.model = arguments.model or [SMALL_MODEL]  # on any machine, since it is the visitor's that runs it
    folder.check(out)
    with messages.status("Fetching ONNX Runtime Web") as status:
        fetched = libraries.fetch()
        from specviz.site import export as site
        from specviz.site import model

        setup, heads = model.load(Spec(arguments.model[0], heads=arguments.heads), status.update)
        site.check_tokenizer(setup.target, fetched)
    own = _record(arguments) if arguments.prompts else []
    with messages.status("Tracing the model, which takes a minute or two"):
        contents = site.contents(*model.export(setup, heads), fetched, own)
        folder.write(out, contents)
    size, path = sum(map(len, contents.values())) / 1e6, shlex.quote(str(out))
    messages.print(printable(f"Wrote {out} ({size:.0f} MB). To try it: python -m specviz.site.server {path}"))
    messages.print(printable(f"To publish it as a static Space: hf upload USER/NAME {path} . --repo-type space"))


def _record(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    """A tunable trace for each prompt of the file. All are checked before the first is run."""
    file, messages = prompt_files.read(str(arguments.prompts), arguments.column), console(stderr=True)
    if len(file.prompts) > _MAX_PROMPTS:
        raise SpecvizError(f"A lesson takes up to {_MAX_PROMPTS} prompts, not {len(file.prompts):,}; choose fewer.")
    messages.print(printable(f"Read {arguments.prompts}: {file.summary}."))
    runner, runs = load_runner(arguments), []
    from specviz.decoding.run import Run  # imports torch

    for entry in file.prompts:
        try:
            runs.append(Run.of(runner, *entry.request({"tunable": True})))
        except SpecvizError as error:
            raise SpecvizError(f"Line {entry.line} of the prompts: {error}") from error
    return [each.finish().to_dict() for each in track(runs, "Recording", console=messages, transient=True)]


def _check_names(out: Path) -> None:
    """Refuse to turn another kind of file into an export. A link is written through, so its target is judged too."""
    is_film = out.suffix.lower() == ".gif"
    suffixes, opening = ((".gif",), b"GIF8") if is_film else (saving.HTML, b"<!doctype html>")
    is_stream = out.parent in (Path("/dev"), Path("/dev/fd"))  # it leads to whatever the shell has opened
    for path in [out] if is_stream else [out, out.resolve()]:
        # A name with no suffix promises nothing, and a hard link's other names are unknown. Then the contents decide.
        is_unclear = path.is_file() and path.stat().st_size > 0 and (not path.suffix or path.stat().st_nlink > 1)
        holds_something_else = is_unclear and not files.read_bytes(path).startswith(opening)
        if holds_something_else or path.suffix.lower() not in ("", *suffixes):
            name = out if path is out else f"{path}, where {out} leads,"
            kind = "film" if is_film else "page"
            raise SpecvizError(f"This export is a {kind}, which {name} is not; end the name in .html or .gif.")
