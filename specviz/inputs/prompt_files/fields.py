"""Which field of a row, or column of a table, holds the prompt."""

from __future__ import annotations

from collections.abc import Collection

from specviz.errors import SpecvizError
from specviz.inputs.prompt_files.contents import UnknownLayout

CHATS = ("messages", "conversations", "conversation")
USUAL = (
    *CHATS, "turns", "prompt", "prompts", "prompt_text", "user_prompt", "instruction",
    "question", "questions", "query", "problem", "input", "text", "content", "message",
)  # fmt: skip


def normal(name: str) -> str:
    """People write `Prompt text` and `prompt_text` for the same thing."""
    return "_".join(name.casefold().split())


def choose(names: Collection[str], column: str | None, where: str) -> str:
    """One of `names`, which are in normal form: the `column` asked for, or else the only usual one."""
    if column is not None:
        if normal(column) not in names:
            raise SpecvizError(f"{where} has no {column!r}; give --column one of: {listed(names)}.")
        return normal(column)
    found = [name for name in CHATS if name in names] or [name for name in USUAL if name in names]
    if "instruction" in found:  # Alpaca's `input` goes with it, and its `text` is the whole exchange
        found = [name for name in found if name not in ("input", "text")]
    if not found:
        raise UnknownLayout(f"{where} has no prompt under a usual name; give --column one of: {listed(names)}.")
    if len(found) > 1:
        raise SpecvizError(f"{where} has {' and '.join(found)}, and any could be the prompt; choose with --column.")
    return found[0]


def listed(names: Collection[str]) -> str:
    shown = [repr(name[:30]) for name in names if name]
    return ", ".join(shown[:12]) + ", ..." * (len(shown) > 12) or "(none)"
