"""The compact player: the stage and the result alone, in one small HTML file that works with no network."""

from __future__ import annotations

import base64
import gzip
import html
import json
from typing import Any

from specviz.trace import Position, Round, Trace
from specviz.ui import export, resources

WIDTH, HEIGHT = 700, 450
_SHEETS = [
    "css/*-base.css",
    "css/*-stage.css",
    "css/*-text.css",
    "css/*-round.css",
    "css/*-result.css",
    "compact/*.css",
]
_PROMPT_CHARACTERS = 2000  # the stage shows one line of it


def page(trace: Trace) -> str:
    packed = base64.b64encode(gzip.compress(json.dumps(_on_stage(trace)).encode(), mtime=0)).decode()
    body = f'<div id="specviz">{resources.stage_markup()}</div>'
    return export.document("compact/main.js", resources.styles(_SHEETS), body, {"packed": packed})


def iframe(address: str) -> str:
    """The line that puts a compact page in a post."""
    return _iframe(f'src="{html.escape(address)}"')


def inline(trace: Trace) -> str:
    """For a notebook. A frame of its own keeps each player's styles and keys from the others, and from the notebook."""
    return _iframe(f'sandbox="allow-scripts" srcdoc="{html.escape(page(trace))}"')


def _iframe(source: str) -> str:
    style = "border: 0; max-width: 100%"
    return f'<iframe {source} width="{WIDTH}" height="{HEIGHT}" style="{style}" title="specviz"></iframe>'


def _on_stage(trace: Trace) -> dict[str, Any]:
    """Only what the stage shows. The rest is most of a trace's size, and a chat's earlier turns may be private."""
    return {
        **{name: getattr(trace, name) for name in ("model", "hardware", "dtype", "first_text", "finish_reason")},
        "settings": {**trace.settings, "system": bool(trace.settings.get("system"))},
        "prompt": trace.prompt[:_PROMPT_CHARACTERS],
        "messages": trace.messages and [{"role": message["role"]} for message in trace.messages],
        "rounds": [_round(round_) for round_ in trace.rounds],
    }


def _round(round_: Round) -> dict[str, Any]:
    return {
        **round_.to_dict(),
        "draft_sources": [source is not None for source in round_.draft_sources],
        "positions": [position and _choice(position) for position in round_.positions],
    }


def _choice(position: Position) -> dict[str, Any]:
    chosen = [{"id": each.id, "text": each.text} for each in position.candidates if each.id == position.choice]
    return {"choice": position.choice, "candidates": chosen}
