"""The compact player: the stage and the result alone, in one small HTML file that works with no network."""

from __future__ import annotations

import base64
import gzip
import html
import json
from typing import Any

from specviz.player import export, resources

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


def page(trace: dict[str, Any]) -> str:
    packed = base64.b64encode(gzip.compress(json.dumps(_on_stage(trace)).encode(), mtime=0)).decode()
    body = f'<div id="specviz">{resources.stage_markup()}</div>'
    return export.document("compact/main.js", resources.styles(_SHEETS), body, {"packed": packed})


def iframe(address: str) -> str:
    """The line that puts a compact page in a post."""
    return _iframe(f'src="{html.escape(address)}"')


def inline(trace: dict[str, Any]) -> str:
    """For a notebook. A frame of its own keeps each player's styles and keys from the others, and from the notebook."""
    return _iframe(f'sandbox="allow-scripts" srcdoc="{html.escape(page(trace))}"')


def _iframe(source: str) -> str:
    style = "border: 0; max-width: 100%"
    return f'<iframe {source} width="{WIDTH}" height="{HEIGHT}" style="{style}" title="specviz"></iframe>'


def _on_stage(trace: dict[str, Any]) -> dict[str, Any]:
    """Only what the stage shows. The rest is most of a trace's size, and a chat's earlier turns may be private."""
    shown = ("model", "hardware", "dtype", "first_text", "finish_reason", "token_ids")
    settings, table = trace["settings"], trace.get("draft_table")
    return {
        **{name: trace[name] for name in shown},
        "settings": {**settings, "system": bool(settings["system"]), "chat_template_kwargs": None},
        "prompt": trace["prompt"][:_PROMPT_CHARACTERS],
        "messages": [{"role": message["role"]} for message in trace.get("messages", ())] or None,
        "rounds": [_drafts(round_) for round_ in trace["rounds"]],
        "draft_table": table and {**table, "chains": [_drafts(chain) for chain in table["chains"]]},
    }


def _drafts(record: dict[str, Any]) -> dict[str, Any]:
    """A round, or a chain of the draft table, without what only the inspector shows."""
    return {
        **record,
        "draft_sources": [source and {"origin": source["origin"]} for source in record["draft_sources"]],
        "positions": [position and _choice(position) for position in record["positions"]],
    }


def _choice(position: dict[str, Any]) -> dict[str, Any]:
    choice = position["choice"]
    chosen = [{"id": choice, "text": each["text"]} for each in position["candidates"] if each["id"] == choice]
    return {"choice": choice, "candidates": chosen}
