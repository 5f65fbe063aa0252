"""One HTML file that holds the player, Plotly and its data, and works with no network."""

import base64
import gzip
import json
import posixpath
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from specviz.player import resources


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
    return base64.b64encode(gzip.compress(json.dumps(value, separators=(",", ":")).encode(), mtime=0)).decode()


@cache
def _recordings() -> dict[str, str]:
    return {path.stem: pack(json.loads(path.read_bytes())) for path in sorted(resources.RECORDINGS.glob("*.json"))}


def page(entry: str, config: dict[str, Any], more_styles: str = "") -> str:
    """The whole page, mounted by the module `entry` of `static/hosts`."""
    plotly = resources.PLOTLY.read_text(encoding="utf-8").replace("</script", "<\\/script")
    return document(entry, resources.styles() + more_styles, resources.markup(), config, f"<script>{plotly}</script>")


def document(entry: str, styles: str, markup: str, config: dict[str, Any], scripts: str = "") -> str:
    """A page that calls the `mount` of the module `entry` with `config`."""
    # Inside a script element only `<` can end the element or open a comment, and JSON can spell it otherwise.
    data = json.dumps({**config, "drafters": resources.drafters()}, separators=(",", ":")).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>specviz</title>
<link rel="icon" href="data:,">
<style>body {{ margin: 0 }}
{styles}</style>
<script type="importmap">{json.dumps({"imports": _modules(entry)})}</script>
</head>
<body>
<main>{markup}</main>
<script type="application/json" id="specviz-data">{data}</script>
{scripts}
<script type="module">
import {{ mount }} from "specviz/{entry}";
mount(JSON.parse(document.getElementById("specviz-data").textContent));
</script>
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
        modules[f"specviz/{name}"] = f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"
    return modules
