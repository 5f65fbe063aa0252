"""Writing a trace to a file, in the format that the file's name asks for."""

from __future__ import annotations

import json
import os
from pathlib import Path

from specviz import files
from specviz.errors import SpecvizError, shown
from specviz.trace import Trace
from specviz.ui import export


def save(trace: Trace, path: str | os.PathLike[str]) -> None:
    match Path(path).suffix.lower() if isinstance(path, str | os.PathLike) else None:
        case ".json":
            files.write_text(Path(path), json.dumps(trace.to_dict()) + "\n")
        case ".html" | ".htm":
            files.write_text(Path(path), export.trace_page(trace))
        case _:
            raise SpecvizError(f"Cannot tell the format of {shown(path)}; end the name in .json, .html or .gif.")
