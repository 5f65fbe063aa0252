"""One HTML file that holds the player, Plotly and its data, and works with no network."""

import base64
import gzip
import json
import posixpath
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from specviz.player import about, resources


def trace_page(trace: dict[str, Any]) -> str:
    return page("hosts/file.js", {"trace": trace})


def lesson_page(own: Sequence[dict[str, Any]] = ()) -> str:
    """The page that needs no server."""
    return page("hosts/file.js", {"recordings": lesson_recordings(own)})


def lesson_recordings(own: Sequence[dict[str, Any]] = ()) -> dict[str, str]:
    """Every recording, packed. A teacher's `own` traces come first among the examples."""
    added = {f"own-{number}": trace for number, trace in enumerate(own, 1)}
    examples = [{"name": name, "title": trace["prompt"]} for name, trace in added.items()]
    examples += json.loads((resources.RECORDINGS / "examples.json").read_bytes())
    packed = {name: pack(value) for name, value in {**added, "examples": examples}.items()}
    return _recordings() | packed


def pack(value: Any) -> str:
    """As JSON, gzipped and written in base64, which `unpack.js` undoes. A draft table shrinks to an eighth."""
    return _deflate(json.dumps(value, separators=(",", ":")).encode())


def _deflate(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, mtime=0)).decode()


@cache
def _packed_file(path: Path) -> str:
    return _deflate(path.read_bytes())


@cache
def _recordings() -> dict[str, str]:
    return {path.stem: pack(json.loads(path.read_bytes())) for path in sorted(resources.RECORDINGS.glob("*.json"))}


def page(entry: str, config: dict[str, Any], more_styles: str = "", plotly: bytes | None = None) -> str:
    """The whole page, mounted by the module `entry` of `static/hosts`. `plotly` replaces the Python package's build."""
    packed = _deflate(plotly) if plotly else _packed_file(resources.PLOTLY)
    tail = f'<script type="application/gzip" id="specviz-plotly">{packed}</script>'
    return document(entry, resources.styles() + more_styles, resources.markup(), config, tail)


def document(entry: str, styles: str, markup: str, config: dict[str, Any], tail: str = "") -> str:
    """A page that calls the `mount` of the module `entry` with `config`, without waiting for its `tail` to arrive."""
    config = {"sourceAddress": about.source_address(), **config, "drafters": resources.drafters()}
    icon = base64.b64encode(resources.text("icon.svg").encode()).decode()
    # Inside a script element only `<` can end the element or open a comment, and JSON can spell it otherwise.
    data = json.dumps(config, separators=(",", ":")).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{about.TITLE}</title>
{about.tags(image_address=None)}
<link rel="icon" href="data:image/svg+xml;base64,{icon}">
<style>body {{ margin: 0 }}
{styles}</style>
<script type="importmap">{json.dumps({"imports": _modules(entry)})}</script>
</head>
<body>
<main>{markup}</main>
<script type="application/json" id="specviz-data">{data}</script>
<script type="module" async>
import {{ mount }} from "specviz/{entry}";
mount(JSON.parse(document.getElementById("specviz-data").textContent));
</script>
{tail}
</body>
</html>
"""


def _modules(entry: str) -> dict[str, str]:
    """A module and all its imports, as data URLs. Those have no folder, so each import becomes a name in this map."""
    modules, wanted = {}, [entry]
    for name in wanted:
        source = resources.text(name)
        for relative in re.findall(r'from "(\.[^"]+)";', source):  # an import of types, in a comment, has no semicolon
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), relative))
            source = source.replace(f'from "{relative}"', f'from "specviz/{target}"')
            if target not in wanted:
                wanted.append(target)
        # Only what a URL or a script element would misread is escaped. Base64 would add a third to the size.
        escaped = re.sub(r"[\n\t%#<]", lambda found: f"%{ord(found[0]):02X}", source)
        modules[f"specviz/{name}"] = f"data:text/javascript,{escaped}"
    return modules
