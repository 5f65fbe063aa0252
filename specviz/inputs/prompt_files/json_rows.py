"""Prompts in JSON: one row after another, as in JSON Lines, an array of rows, or a table as pandas writes it."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from specviz.errors import SpecvizError, first_line
from specviz.inputs.prompt_files import chats, fields, rows
from specviz.inputs.prompt_files.contents import PromptFile, UnknownLayout

_WRAPPERS = ("data", "rows", "examples", "prompts", "questions")
_LINES = (".jsonl", ".ndjson")
_VALUE_START = re.compile(r"[^\s,\ufeff]")
_USUAL_KEY = re.compile(rf'"(?:{"|".join(fields.USUAL)})"\s*:')
_WORDS_AFTER_JSON = re.compile(r'[}\]] \w[^"]*+$')

Located = tuple[int, Any]
"""A JSON value, after the number of the line on which it starts."""


def read(text: str, name: str, suffix: str, column: str | None) -> PromptFile | None:
    """None if the text is not JSON. The contents decide, unless the file's name promises JSON."""
    promised, opening = suffix in (".json", *_LINES), text.lstrip().partition("\n")[0].rstrip()
    if not (promised or opening.startswith(("{", "["))):
        return None
    try:
        values = list(_values(text, 0))
        items = _items(*values[0], text, name, suffix, column) if len(values) == 1 else values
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
    # A text file's prompts may themselves be JSON, such as [1, 2, 3].
    first = next((item for _, item in items if not fields.is_empty(item)), items[0][1])
    are_rows = isinstance(first, dict) or chats.is_chat(first) or (len(values) == 1 and isinstance(first, str))
    return gather(items, "JSON", name, column) if promised or are_rows else None


def _values(text: str, offset: int, until: str = "") -> Iterator[Located]:
    """One value after another, from `offset` to the end or to the bracket `until`."""
    # Python writes a cell that pandas found empty as NaN.
    decoder = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word))
    line, counted_to = 1, 0
    while (found := _VALUE_START.search(text, offset)) and found[0] != until:
        line, counted_to = line + text.count("\n", counted_to, found.start()), found.start()
        value, offset = decoder.raw_decode(text, found.start())
        yield line, value


def _items(line: int, value: Any, text: str, name: str, suffix: str, column: str | None) -> list[Located]:
    """The rows of a file that is one JSON value."""
    if not isinstance(value, dict):
        return list(_values(text, text.index("[") + 1, until="]")) if isinstance(value, list) else [(line, value)]
    parts, wrappers = list(value.values()), [key for key in _WRAPPERS if isinstance(value.get(key), list)]
    if _has_own_prompt(value, wrappers, name, suffix, column):
        return [(line, value)]
    by_column = not {*fields.USUAL, fields.normal(column)}.isdisjoint(map(fields.normal, value))
    is_one_row = fields.is_list_of(str, value.get("turns")) or any(
        part and fields.is_list_of(dict, part) for part in parts
    )
    are_columns = fields.is_list_of(list, parts) and len(parts) > 1 and len(set(map(len, parts))) == 1
    if fields.is_list_of(dict, parts) and parts:  # columns share their index, and a row's own objects do not
        are_columns = all(part.keys() == parts[0].keys() for part in parts) and _is_index(parts[0], suffix)
    if fields.is_list_of(str, value.get("columns")) and fields.is_list_of(list, value.get("data")):
        table = [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
    elif by_column and are_columns and not is_one_row:
        import pandas

        frame = pandas.DataFrame(value, dtype=object)
        table = frame.where(frame.notna(), None).to_dict("records")
    elif fields.is_list_of(dict, parts) and not by_column and _is_index(value, suffix):
        table = parts
    elif len(wrappers) == 1 and not value.keys() & {"turns", "prompt", *fields.CHATS}:
        shared = {key: part for key, part in value.items() if key not in (*wrappers, *fields.USUAL)}
        field = wrappers[0] if column and fields.normal(column) == wrappers[0] else "prompt"
        table = [shared | (row if isinstance(row, dict) else {field: row}) for row in value[wrappers[0]]]
    else:
        return [(line, value)]
    return list(enumerate(table, 1))


def _is_index(keys: Iterable[str], suffix: str) -> bool:
    """Whether these keys can name a table's rows. In JSON Lines, any but numbers are one row's fields."""
    return suffix not in _LINES or all(map(str.isdigit, keys))


def _has_own_prompt(value: dict[str, Any], wrappers: list[str], name: str, suffix: str, column: str | None) -> bool:
    """Whether this is a single row. Lists beside its prompt, such as `examples`, are then only fields of it."""
    wanted = fields.USUAL if column is None else (fields.normal(column),)
    own = [
        key
        for key, part in value.items()
        if fields.normal(key) in wanted and (chats.is_chat(part) or (isinstance(part, str) and part.strip()))
        if key not in wrappers
    ]
    if suffix in _LINES:  # a row whose prompt is empty is still a row
        own += [key for key, part in value.items() if fields.normal(key) in wanted and part in (None, "")]
    listed = [row for key in wrappers for row in value[key] if isinstance(row, dict)]
    lists_prompts = any(fields.normal(key) in wanted for row in listed for key in row)
    is_certain = suffix in _LINES or not {"turns", "prompt", *fields.CHATS}.isdisjoint(map(fields.normal, own))
    if not own or is_certain or not lists_prompts:
        return bool(own)
    if own == ["message"]:  # the status in a web service's reply
        return False
    raise SpecvizError(
        f"{name} has a prompt in {own[0]!r} and others in {wrappers[0]!r}; "
        f"name the file .jsonl for the first, or remove {own[0]!r} for the others."
    )


def gather(items: list[Located], kind: str, name: str, column: str | None) -> PromptFile:
    """A row that lacks the field of the prompt is skipped, as one where it is empty, unless every row lacks it."""
    found, lacking = list[rows.Row](), list[SpecvizError]()
    share_lines = len({line for line, _ in items}) < len(items)
    for number, (line, item) in enumerate(items, 1):
        where = f"Item {number} of {name}" if share_lines else f"Line {line} of {name}"
        try:
            found.append(_row(_request(item), kind, column, line, where))
        except (UnknownLayout, fields.NoSuchColumn) as error:
            lacking.append(error)
            found.append(rows.Row({}, "", kind, line, where))
    if lacking and all(fields.is_empty(row.values.get(row.field)) for row in found):
        raise lacking[0]
    return rows.gather(found, name)


def _request(item: Any) -> Any:
    """A row of a batch file holds its request under `body`, as OpenAI writes it, or `params`, as Anthropic does."""
    if isinstance(item, dict) and item.keys() & {"url", "custom_id"}:
        for inner in ("body", "params"):
            if isinstance(item.get(inner), dict):
                return {key: value for key, value in item.items() if key != inner} | item[inner]
    return item


def _row(item: Any, kind: str, column: str | None, line: int, where: str) -> rows.Row:
    is_bare = isinstance(item, str) or fields.is_list_of(str, item) or chats.is_chat(item)
    if fields.is_empty(item) or (column is None and is_bare):
        return rows.Row({"prompt": item}, "prompt", kind, line, where)
    values = {fields.normal(key): value for key, value in item.items()} if isinstance(item, dict) else {}
    field = _field(values, where) if column is None else fields.choose(values, column, where)
    return rows.Row(values, field, f"{kind}, field {field}", line, where)


def _field(values: dict[str, Any], where: str) -> str:
    """Data sets put other text beside `turns` or `prompt`, and pad a row with empty fields. Neither is a rival.

    Nor is an object, such as the options that a request holds under `text`.
    """
    present = [key for key in fields.USUAL if key in values]
    filled = [key for key in present if not fields.is_empty(values[key])] or present[:1]
    filled = [key for key in filled if not isinstance(values[key], dict)] or filled
    turns = values["messages"] if chats.is_chat(values.get("messages")) else [{}]
    if turns[0].get("role") == "system" and any(turn.get("content") == values.get("prompt") for turn in turns):
        return "messages"  # of which the prompt is only an excerpt
    certain = [key for key in ("turns", "prompt") if key in filled]
    return certain[0] if certain else fields.choose(filled or values, None, where)
