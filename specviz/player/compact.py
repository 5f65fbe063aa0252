"""The compact player: the stage, the result and the slider, in one small HTML file that works with no network."""

import html
from typing import Any

from specviz.player import excerpt, export, resources

WIDTH, HEIGHT = 700, 450
_PARTS = ("stage/result.html", "stage/slider.html", "stage/stage.html")
_MASK_NOTE = (
    '<p data-ref="maskNote" style="grid-column: 1 / -1; margin: 0; padding: 0 1.45em 0.6em; font-size: 0.76em">'
    f"<b>{excerpt.MASK}</b> is a token that the answer did not keep, hidden as it might quote private text.</p>"
)


def page(trace: dict[str, Any]) -> str:
    note = _MASK_NOTE if excerpt.has_hidden_text(trace) else ""
    body = f'<div id="specviz">{"".join(map(resources.text, _PARTS))}{note}</div>'
    config = {"packed": export.pack(excerpt.of(trace))}
    return export.document("hosts/compact.js", resources.styles(resources.COMPACT_SHEETS), body, config)


def iframe(address: str) -> str:
    """The line that puts a compact page in a post."""
    return _iframe(f'src="{html.escape(address)}"')


def inline(trace: dict[str, Any]) -> str:
    """For a notebook. A frame of its own keeps each player's styles and keys from the others, and from the notebook."""
    return _iframe(f'sandbox="allow-scripts" srcdoc="{html.escape(page(trace))}"')


def _iframe(source: str) -> str:
    style = "border: 0; max-width: 100%"
    return f'<iframe {source} width="{WIDTH}" height="{HEIGHT}" style="{style}" title="specviz"></iframe>'
