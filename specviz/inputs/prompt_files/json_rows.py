"""Prompts in JSON: one row after another, as in JSON Lines, an array of rows, or a table as pandas writes it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from specviz.errors import SpecvizError, first_line
from specviz.inputs.prompt_files import chats, fields, rows
from specviz.inputs.prompt_files.contents import PromptFile, UnknownLayout

_WRAPPERS = ("data", "rows", "examples", "prompts", "questions")
_VALUE_START = re.compile(r"[^\s,\ufeff]")
_USUAL_KEY = re.compile(rf'"(?:{"|".join(fields.USUAL)})"\s*:')
_WORDS_AFTER_JSON = re.compile(r'[}\]] \w[^"]*+$')

Located = tuple[int, Any]
"""A JSON value, after the number of the line on which it starts."""


def read(text: str, name: str, suffix: str, column: str | None) -> PromptFile | None:
    """None if the text is not JSON. The contents decide, unless the file's name promises JSON."""
    promised, opening = suffix in (".json", ".jsonl", ".ndjson"), text.lstrip().partition("\n")[0].rstrip()
    if not (promised or opening.startswith(("{", "["))):
        return None
    try:
        values = list(_values(text, 0))
        items = _items(*values[0], text, column) if len(values) == 1 else values
    except (ValueError, RecursionError) as error:
        asks_about_json = not _USUAL_KEY.search(opening) or _WORDS_AFTER_JSON.search(opening)
        if not promised and asks_about_json and opening not in ("[", "{", "[{"):
            return None
        place = f"Line {error.lineno} of {name}" if isinstance(error, json.JSONDecodeError) else name
        kind = SpecvizError if _USUAL_KEY.search(text) else UnknownLayout
        raise kind(f"{place} is not JSON rows, or is cut short ({first_line(error)}); save it again.") from error
    if not items:
        raise UnknownLayout(f'{name} holds no prompts; write one row a line, like {{"prompt": "Why?"}}.')
    if all(chats.is_chat([item]) for _, item in items):  # the turns of one conversation
        items = [(items[0][0], [item for _, item in items])]
    first = items[0][1]  # a text file's prompts may themselves be JSON, such as [1, 2, 3]
    are_rows = isinstance(first, dict) or chats.is_chat(first) or (len(values) == 1 and isinstance(first, str))
    return gather(items, "JSON", name, column) if promised or are_rows else None


def _values(text: str, offset: int, until: str = "") -> Iterator[Located]:
    """One value after another, from `offset` to the end or to the bracket `until`."""
    decoder, line, counted_to = json.JSONDecoder(), 1, 0
    while (found := _VALUE_START.search(text, offset)) and found[0] != until:
        line, counted_to = line + text.count("\n", counted_to, found.start()), found.start()
        value, offset = decoder.raw_decode(text, found.start())
        yield line, value


def _items(line: int, value: Any, text: str, column: str | None) -> list[Located]:
    """The rows of a file that is one JSON value."""
    if not isinstance(value, dict):
        return list(_values(text, text.index("[") + 1, until="]")) if isinstance(value, list) else [(line, value)]
    parts, wrappers = list(value.values()), [key for key in _WRAPPERS if isinstance(value.get(key), list)]
    by_column = not {*fields.USUAL, fields.normal(column)}.isdisjoint(map(fields.normal, value))
    is_one_row = fields.is_list_of(str, value.get("turns")) or any(
        part and fields.is_list_of(dict, part) for part in parts
    )
    are_columns = fields.is_list_of(list, parts) and len(parts) > 1 and len(set(map(len, parts))) == 1
    if fields.is_list_of(str, value.get("columns")) and fields.is_list_of(list, value.get("data")):
        table = [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
    elif by_column and (fields.is_list_of(dict, parts) or (are_columns and not is_one_row)):
        import pandas

        frame = pandas.DataFrame(value, dtype=object)
        table = frame.where(frame.notna(), None).to_dict("records")
    elif fields.is_list_of(dict, parts):
        table = parts
    elif len(wrappers) == 1 and not value.keys() & {"turns", "prompt", *fields.CHATS}:
        shared = {key: part for key, part in value.items() if key not in (*wrappers, *fields.USUAL)}
        table = [shared | (row if isinstance(row, dict) else {"prompt": row}) for row in value[wrappers[0]]]
    else:
        return [(line, value)]
    return list(enumerate(table, 1))


def gather(items: list[Located], kind: str, name: str, column: str | None) -> PromptFile:
    found: list[rows.Row] = []
    share_lines = len({line for line, _ in items}) < len(items)
    for number, (line, item) in enumerate(items, 1):
        where = f"Item {number} of {name}" if share_lines else f"Line {line} of {name}"
        if isinstance(item, dict) and "url" in item and isinstance(item.get("body"), dict):  # OpenAI's batch files
            item = {key: value for key, value in item.items() if key != "body"} | item["body"]
        try:
            found.append(_row(item, kind, column, line, where))
        except UnknownLayout as error:
            if not found:
                raise
            raise SpecvizError(f"{where} has no prompt, unlike the rows before it; add one or remove it.") from error
    return rows.gather(found, name)


def _row(item: Any, kind: str, column: str | None, line: int, where: str) -> rows.Row:
    is_bare = isinstance(item, str) or fields.is_list_of(str, item) or chats.is_chat(item)
    if fields.is_empty(item) or (column is None and is_bare):
        return rows.Row({"prompt": item}, "prompt", kind, line, where)
    values = {fields.normal(key): value for key, value in item.items()} if isinstance(item, dict) else {}
    field = _field(values, where) if column is None else fields.choose(values, column, where)
    return rows.Row(values, field, f"{kind}, field {field}", line, where)


def _field(values: dict[str, Any], where: str) -> str:
    """Data sets put other text beside `turns` or `prompt`, and pad a row with empty fields. Neither is a rival."""
    present = [key for key in fields.USUAL if key in values]
    filled = [key for key in present if not fields.is_empty(values[key])] or present[:1]
    turns = values["messages"] if chats.is_chat(values.get("messages")) else [{}]
    if turns[0].get("role") == "system" and any(turn.get("content") == values.get("prompt") for turn in turns):
        return "messages"  # of which the prompt is only an excerpt
    certain = [key for key in ("turns", "prompt") if key in filled]
    return certain[0] if certain else fields.choose(filled or values, None, where)
