"""Prompts in CSV and TSV, as spreadsheets save them: any usual delimiter, quoted cells, titles and empty rows."""

from __future__ import annotations

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from specviz.errors import SpecvizError
from specviz.inputs.prompt_files import chats, fields, rows
from specviz.inputs.prompt_files.contents import UNGROUPED, Entry, PromptFile, UnknownLayout, counted

_SUFFIXES = (".csv", ".tsv", ".tab")
_DELIMITERS = ",\t;|"
_ONE_COLUMN = "\0"  # never in the text, so a comma that a spreadsheet left unquoted stays in its cell
_MAX_TITLE_ROWS = 10

Cells = tuple[int, list[str]]
"""A row's cells, after the number of the line on which it starts."""


@dataclass(frozen=True)
class _Header:
    names: list[str]
    line: int
    delimiter: str


def read(text: str, name: str, column: str | None) -> PromptFile | None:
    """None if the text is not a table. The contents decide, unless the file's name or `column` promises one."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    promised = name.lower().endswith(_SUFFIXES) or column is not None
    headers = [header for delimiter in _DELIMITERS if (header := _find_header(text, delimiter, column))]
    if not headers:
        return _without_header(text, name, column) if promised else None
    header = max(headers, key=lambda header: len(header.names))
    if len(header.names) == 1:
        header = replace(header, delimiter=_ONE_COLUMN)
    return _with_header(text, header, name, column) if promised or _is_table(text, header) else None


def _cells(text: str, delimiter: str, name: str | None = None) -> Iterator[Cells]:
    """The rows that hold anything. Given the file's `name`, bad quoting is an error; without, it is let pass."""
    quote = None if delimiter == "\t" and _is_never_quoted(text) else '"'
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=bool(name)
    )
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.lstrip("\ufeff").strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        remedy = "put the whole cell in quotes, and double each quote inside it"
        raise SpecvizError(f"Line {line} of {name} has a stray or unclosed quote; {remedy}.") from error


def _is_never_quoted(text: str) -> bool:
    """Some programs write TSV with no quoting. It shows when each line is a whole row, yet the quotes do not pair."""
    try:
        list(csv.reader(io.StringIO(text), delimiter="\t", strict=True))
    except csv.Error:
        return len({line.count("\t") for line in text.split("\n") if line.strip()}) == 1
    return False


def _find_header(text: str, delimiter: str, column: str | None) -> _Header | None:
    """The first row that names a prompt column, with nothing above it but titles, which are narrower."""
    wanted, widest = set(fields.USUAL) if column is None else {fields.normal(column)}, 0
    for line, cells in islice(_cells(text, delimiter), _MAX_TITLE_ROWS + 1):
        names, width = [fields.normal(cell) for cell in cells], sum(map(bool, cells))
        is_header = column is not None or "prompt" in names or not any(map(_is_data, cells))
        if is_header and wanted.intersection(names) and widest < max(width, 2):
            return _Header(names, line, delimiter)
        widest = max(widest, width)
    return None


def _is_data(cell: str) -> bool:
    """A number or a sentence. In `1,question,Why is it so?` the second cell names no column."""
    return cell.isdigit() or (cell.endswith((".", "?", "!")) and len(cell.split()) > 2) or len(cell) > 60


def _is_table(text: str, header: _Header) -> bool:
    """A first prompt may happen to end in ", question". But then it has spaces, and the other rows do not fit it."""
    has_spaces = " " in text.split("\n")[header.line - 1]
    fits = [len(cells) == len(header.names) for line, cells in _cells(text, header.delimiter) if line > header.line]
    return len(header.names) > 1 and (not has_spaces or 2 * sum(fits) > len(fits))


def _with_header(text: str, header: _Header, name: str, column: str | None) -> PromptFile:
    field = fields.choose(header.names, column, name)
    if header.names.count(field) > 1:
        raise SpecvizError(f"{name} has several columns named {field!r}; rename all but one.")
    kind, width = "TSV" if header.delimiter == "\t" else "CSV", len(header.names)
    layout = f"{kind}, column {field}"
    found, num_empty = [], 0
    for line, cells in _cells(text, header.delimiter, name):
        if line <= header.line or [fields.normal(cell) for cell in cells] == header.names:
            continue
        where, values = f"Line {line} of {name}", dict(zip(header.names, cells, strict=False))
        if any(cells[width:]) or field not in values or len(cells) == 1 < sum(map(bool, header.names)):
            raise SpecvizError(
                f"{where} has {counted(len(cells), 'cell')} under a header of {width}; "
                f"put quotes around any cell that holds {header.delimiter!r} or a line break."
            )
        if values[field]:
            found.append(rows.Row(values | {field: _value(values[field], field)}, field, layout, line, where))
        else:
            num_empty += 1
    if not found:
        return PromptFile([], layout)
    table = rows.gather(found)
    skipped = [f"skipped {counted(num_empty, 'row')} with no {field}"] if num_empty else []
    return replace(table, notes=(*table.notes, *skipped))


def _value(cell: str, field: str) -> Any:
    """A cell is text, unless it holds a conversation, or Spec-Bench's turns, as JSON."""
    with suppress(ValueError, RecursionError):
        value = json.loads(cell)
        if chats.is_chat(value) or (field == "turns" and isinstance(value, list)):
            return value
    return cell


def _without_header(text: str, name: str, column: str | None) -> PromptFile | None:
    """Several columns leave it open which to take. A single one holds the prompts."""
    for delimiter in _DELIMITERS:
        table = [cells for _, cells in _cells(text, delimiter)]
        for width, count in Counter(map(len, table)).most_common(1):
            if width > 1 and 2 * count > len(table):
                first = fields.listed(next(cells for cells in table if len(cells) == width))
                if column is not None:
                    raise SpecvizError(f"{name} has no column {column!r}; give --column one of: {first}.")
                raise UnknownLayout(
                    f"{name} has no column with a usual name, such as prompt; give --column one of: {first}. "
                    "If each line is a prompt, give the file a name that ends in .txt."
                )
    if column is not None:
        raise SpecvizError(f"{name} has no column {column!r}; add a header that names it, or leave out --column.")
    try:
        prompts = [Entry(UNGROUPED, cell, line) for line, (cell,) in _cells(text, _ONE_COLUMN, name)]
    except SpecvizError:  # no spreadsheet quotes like this, so it is plain text
        return None
    return PromptFile(prompts, "CSV of one column, with no header")
