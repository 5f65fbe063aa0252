"""From rows to prompts. A row means the same whether it came from JSON or from a table."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from specviz.errors import SpecvizError
from specviz.inputs.prompt_files import chats, fields
from specviz.inputs.prompt_files.contents import UNGROUPED, Asked, Entry, PromptFile, counted

_MT_BENCH = {"writing", "roleplay", "reasoning", "math", "coding", "extraction", "stem", "humanities"}
"""Spec-Bench reports these eight categories as one group."""
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Row:
    values: dict[str, Any]
    """By their names' normal form."""
    field: str
    """The one that holds the prompt."""
    layout: str
    """What to call the row if it is in no well-known layout."""
    line: int
    where: str
    """The row's place, to begin an error message with."""


def gather(rows: Iterable[Row]) -> PromptFile:
    prompts, layouts, num_answered = [], [], 0
    for row in rows:
        text, layout = _text(row)
        contents = [text] if isinstance(text, str) else [message["content"] for message in text]
        if any(map(_HALF_CHARACTER.search, contents)):
            raise SpecvizError(f"{row.where} has half of a character, such as a cut emoji; retype it.")
        prompts.append(Entry(_group(row), text, row.line))
        layouts.append(layout)
        turns = row.values[row.field]
        num_answered += chats.is_chat(turns) and len(chats.messages(turns, row.where)) < len(turns)
    notes = (f"dropped {counted(num_answered, 'final assistant turn')}",) if num_answered else ()
    return PromptFile(prompts, " and ".join(dict.fromkeys(layouts)), notes)


def _text(row: Row) -> tuple[Asked, str]:
    """The prompt, and the name of its layout."""
    match row.values[row.field]:
        case turns if chats.is_chat(turns):
            messages = chats.messages(turns, row.where)
            return (messages if messages[0]["role"] == "system" else _system(row) + messages), chats.layout(turns)
        case [str(text), *_] if text.strip():
            return text, "Spec-Bench, first turns" if row.field == "turns" else f"{row.layout}, first turns"
        case str(text) if row.field in fields.CHATS and text.startswith("[{"):
            raise SpecvizError(f"{row.where} has text in {row.field!r}, not a list of messages; save it as JSON.")
        case str(text) if text.strip() and row.field == "instruction" and row.values.keys() & {"input", "output"}:
            return _alpaca(text, row), "Alpaca"
        case str(text) if text.strip():
            return text, row.layout
    raise SpecvizError(f"{row.where} has no prompt in {row.field!r}; put text or a list of messages there.")


def _alpaca(instruction: str, row: Row) -> Asked:
    """The input follows the instruction. A system prompt or earlier exchanges make it a conversation."""
    given = row.values.get("input")
    request = instruction if given is None or not str(given).strip() else f"{instruction}\n\n{given}"
    earlier = _system(row)
    for exchange in history if isinstance(history := row.values.get("history"), list) else []:
        match exchange:
            case [str(question), str(answer)]:
                earlier += [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
            case _:
                raise SpecvizError(f"{row.where} has a damaged history; write it as pairs of question and answer.")
    return [*earlier, {"role": "user", "content": request}] if earlier else request


def _system(row: Row) -> list[dict[str, str]]:
    system = row.values.get("system")
    return [{"role": "system", "content": system}] if isinstance(system, str) and system.strip() else []


def _group(row: Row) -> str:
    group = str(row.values.get("category") or "").strip() or UNGROUPED
    return "conversation" if row.field == "turns" and group in _MT_BENCH else group
