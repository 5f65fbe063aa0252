"""Writing a trace to a file, in the format that the file's name asks for."""

import json
import os
from pathlib import Path
from typing import Any

from specviz.errors import SpecvizError, shown
from specviz.player import compact, export
from specviz.system import files

HTML = (".html", ".htm")
_FORMATS = {".json": "trace", ".gif": "film", **dict.fromkeys(HTML, "page")}


def save(trace: dict[str, Any], path: str | os.PathLike[str], small: bool) -> None:
    kind = _FORMATS.get(Path(path).suffix.lower()) if isinstance(path, str | os.PathLike) else None
    if kind is None:
        raise SpecvizError(f"Cannot tell the format of {shown(path)}; end the name in .json, .html or .gif.")
    target = Path(os.path.realpath(path))  # a link is written through
    if target.suffix and _FORMATS.get(target.suffix.lower()) != kind:
        raise SpecvizError(f"{path} leads to {target}, which is not a {kind}; choose another name.")
    if kind == "trace":
        files.write_text(Path(path), json.dumps(trace) + "\n")
    else:
        save_player(trace, Path(path), small)


def save_player(trace: dict[str, Any], path: Path, small: bool) -> None:
    """A GIF for `.gif`, and HTML under any other name."""
    if path.suffix.lower() == ".gif":
        from specviz.player.film import save_gif  # an optional extra

        save_gif(trace, path)
    else:
        files.write_text(path, compact.page(trace) if small else export.trace_page(trace))
