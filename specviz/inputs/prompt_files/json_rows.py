"""Prompts in JSON: an array of rows, or one row after another, as in JSON Lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from specviz.errors import SpecvizError
from specviz.inputs.prompt_files import chats, fields, rows
from specviz.inputs.prompt_files.contents import PromptFile, UnknownLayout

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_WRAPPERS = ("data", "rows", "examples", "prompts", "questions")
_GAP = re.compile(r"[\s,\ufeff]*")
_USUAL_KEY = re.compile(rf'"(?:{"|".join(fields.USUAL)})"\s*:')

Located = tuple[int, Any]
"""A JSON value, after the number of the line on which it starts."""


def read(text: str, name: str, column: str | None) -> PromptFile | None:
    """None if the text is not JSON. The contents decide, unless the file's name promises JSON."""
    promised, opening = name.lower().endswith(_SUFFIXES), text[_skip(text, 0) :]
    if not (promised or opening.startswith(("{", "["))):
        return None
    try:
        values = list(_values(text, 0))
    except (ValueError, RecursionError) as error:
        if not (promised or _is_damaged_json(opening)):
            return None
        place = f"Line {error.lineno} of {name}" if isinstance(error, json.JSONDecodeError) else name
        kind = SpecvizError if _USUAL_KEY.search(text) else UnknownLayout
        raise kind(f'{place} is not JSON, or is cut short; write one row a line, like {{"prompt": "Why?"}}.') from error
    items = _items(values, text)
    if not (promised or _are_rows(items, in_array=len(values) == 1)):
        return None
    if not items:
        raise UnknownLayout(f'{name} holds no prompts; write one row a line, like {{"prompt": "Why?"}}.')
    return rows.gather(_rows(items, name, column))


def _skip(text: str, offset: int) -> int:
    gap = _GAP.match(text, offset)
    return gap.end() if gap else offset


def _values(text: str, offset: int, until: str = "") -> Iterator[Located]:
    """One value after another, from `offset` to the end or to the bracket `until`."""
    decoder, line, counted_to = json.JSONDecoder(), 1, 0
    while (offset := _skip(text, offset)) < len(text) and text[offset] != until:
        line, counted_to = line + text.count("\n", counted_to, offset), offset
        value, offset = decoder.raw_decode(text, offset)
        yield line, value


def _is_damaged_json(opening: str) -> bool:
    """As opposed to plain text whose first prompt begins with some JSON and asks about it."""
    first_line = opening.split("\n", 1)[0].strip()
    if first_line in ("[", "{", "[{"):
        return True
    try:
        _, end = json.JSONDecoder().raw_decode(first_line)
    except (ValueError, RecursionError):
        end = len(first_line)
    return first_line[end:].strip()[:1] in ("", ",", "{") and bool(_USUAL_KEY.search(first_line, 0, end))


def _items(values: list[Located], text: str) -> list[Located]:
    """The file's rows, out of any array or wrapper that holds them."""
    match values:
        case [(_, list())]:
            values = list(_values(text, text.index("[") + 1, until="]"))
        case [(line, dict(wrapper))] if not wrapper.keys() & {"turns", "prompt", *fields.CHATS}:
            arrays = [wrapper[key] for key in _WRAPPERS if isinstance(wrapper.get(key), list)]
            values = [(line, item) for item in arrays[0]] if len(arrays) == 1 else values
    turns = [value for _, value in values]
    return [(values[0][0], turns)] if turns and all(map(chats.is_turn, turns)) else values


def _are_rows(items: list[Located], in_array: bool) -> bool:
    """A text file's prompts may themselves be JSON, such as `[1, 2, 3]`."""
    first = items[0][1] if items else None
    return isinstance(first, dict) or chats.is_chat(first) or (in_array and isinstance(first, str))


def _rows(items: list[Located], name: str, column: str | None) -> Iterator[rows.Row]:
    share_lines = len({line for line, _ in items}) < len(items)
    for index, (line, item) in enumerate(items):
        where = f"Item {index + 1} of {name}" if share_lines else f"Line {line} of {name}"
        try:
            yield _row(item, column, line, where)
        except UnknownLayout as error:
            if index == 0:
                raise
            raise SpecvizError(f"{where} has no prompt, unlike the rows before it; add one or remove it.") from error


def _row(item: Any, column: str | None, line: int, where: str) -> rows.Row:
    match item:
        case {"body": dict(request), "url": _}:  # a request in one of OpenAI's batch files
            item = request
        case str() | [str(), *_] | [dict(), *_] if column is None:
            return rows.Row({"prompt": item}, "prompt", "JSON", line, where)
    if not isinstance(item, dict):
        if column is not None:
            raise SpecvizError(f"{where} has no named fields; leave out --column.")
        raise UnknownLayout(f'{where} is not a prompt; write each as text, or like {{"prompt": "Why?"}}.')
    values = {fields.normal(key): value for key, value in item.items()}
    field = _field(values, where) if column is None else fields.choose(values, column, where)
    return rows.Row(values, field, f"JSON, field {field}", line, where)


def _field(values: dict[str, Any], where: str) -> str:
    """Data sets put other text beside `turns` or `prompt`, and pad a row with empty fields. Neither is a rival."""
    filled = [key for key in fields.USUAL if values.get(key)]
    certain = [key for key in ("turns", "prompt") if key in filled]
    return certain[0] if certain else fields.choose(filled or values, None, where)
