"""One HTML file that holds the player, Plotly and its data, and works with no network."""

from __future__ import annotations

import base64
import json
import posixpath
import re
from typing import Any

from specviz.trace import Trace
from specviz.ui import resources


def trace_page(trace: Trace) -> str:
    return _page({"trace": trace.to_dict()})


def lesson_page() -> str:
    paths = sorted(resources.RECORDINGS.glob("*.json"))
    return _page({"recordings": {path.stem: json.loads(path.read_bytes()) for path in paths}})


def _page(config: dict[str, Any]) -> str:
    # Inside a script element only `<` can end the element or open a comment, and JSON can spell it otherwise.
    data = json.dumps({**config, "drafters": resources.drafters()}, separators=(",", ":")).replace("<", "\\u003c")
    plotly = resources.PLOTLY.read_text(encoding="utf-8").replace("</script", "<\\/script")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>specviz</title>
<link rel="icon" href="data:,">
<style>body {{ margin: 0 }}
{resources.styles()}</style>
<script type="importmap">{json.dumps({"imports": _modules()})}</script>
</head>
<body>
<main>{resources.markup()}</main>
<script type="application/json" id="specviz-data">{data}</script>
<script>{plotly}</script>
<script type="module">
import {{ mount }} from "specviz/main.js";
mount(JSON.parse(document.getElementById("specviz-data").textContent));
</script>
</body>
</html>
"""


def _modules() -> dict[str, str]:
    """Each module as a data URL. Those have no folder, so relative imports become names in the import map."""
    modules = {}
    for path in sorted(resources.STATIC.rglob("*.js")):
        name = f"specviz/{path.relative_to(resources.STATIC).as_posix()}"
        source = path.read_text(encoding="utf-8")
        for relative in set(re.findall(r'from "(\.[^"]+)"', source)):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), relative))
            source = source.replace(f'from "{relative}"', f'from "{target}"')
        modules[name] = f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"
    return modules
