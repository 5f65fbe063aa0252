"""The compact player: the stage, the result and the slider, in one small HTML file that works with no network."""

import html
from typing import Any

from specviz.player import export, resources

WIDTH, HEIGHT = 700, 450
_PROMPT_CHARACTERS = 2000  # the stage shows one line of it


def page(trace: dict[str, Any]) -> str:
    body = f'<div id="specviz">{resources.text("stage/side.html")}{resources.text("stage/stage.html")}</div>'
    return export.document(
        "compact/main.js", resources.styles(resources.COMPACT_SHEETS), body, {"packed": export.pack(_on_stage(trace))}
    )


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
    private = {name: bool(settings.get(name)) for name in ("system", "chat_template_kwargs")}
    return {
        **{name: trace[name] for name in shown},
        "settings": settings | private,
        "prompt": trace["prompt"][:_PROMPT_CHARACTERS],
        "messages": [{"role": message["role"]} for message in trace.get("messages", ())] or None,
        "rounds": [_drafts(round_) for round_ in trace["rounds"]],
        "draft_table": table and {**table, "chains": [_drafts(chain) for chain in table["chains"]]},
    }


def _drafts(record: dict[str, Any]) -> dict[str, Any]:
    """A round, or a chain of the draft table, without what only the inspector shows."""
    # A tree is drawn by how likely its drafts are. A chain needs only the model's choices.
    ranked = record["draft_ids"] if record.get("tree") is not False and "draft_parents" in record else []
    return {
        **record,
        "draft_sources": [source and {"origin": source["origin"]} for source in record["draft_sources"]],
        "positions": [position and _position(position, ranked) for position in record["positions"]],
    }


def _position(position: dict[str, Any], ranked: list[int]) -> dict[str, Any]:
    candidates = [each for each in position["candidates"] if each["id"] in (position["choice"], *ranked)]
    kept = ("id", "text", "draft") if ranked else ("id", "text")
    return {"choice": position["choice"], "candidates": [{key: each[key] for key in kept} for each in candidates]}
