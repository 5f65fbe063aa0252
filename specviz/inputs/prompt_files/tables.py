"""Prompts in a table: CSV and TSV as spreadsheets save them, xlsx and Parquet."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from specviz.errors import SpecvizError, first_line
from specviz.inputs.prompt_files import fields, json_rows, rows
from specviz.inputs.prompt_files.contents import PromptFile, UnknownLayout, counted

_DELIMITERS = ",\t;|"
_ONE_COLUMN = "\0"  # never in the text, so a comma that a spreadsheet left unquoted stays in its cell
_MAX_TITLE_ROWS, _SAMPLED_ROWS = 10, 100
_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")  # what a failed formula leaves in a cell

Grid = list[tuple[int, list[str]]]
"""The rows that hold anything, each after the number of the line on which it starts."""


def read_binary(data: bytes, kind: str, name: str, column: str | None) -> PromptFile:
    import pandas

    try:
        if kind == "Parquet":
            records = pandas.read_parquet(io.BytesIO(data), dtype_backend="pyarrow").to_dict("records")
        else:
            sheets = pandas.read_excel(io.BytesIO(data), sheet_name=None, header=None, dtype=str, na_filter=False)
    except ImportError as error:
        raise SpecvizError(f'{name} is {kind}, which needs the `tables` extra: pip install ".[tables]".') from error
    except Exception as error:  # pyarrow, openpyxl and zipfile each have their own
        raise SpecvizError(f"Cannot read {name} as {kind} ({first_line(error)}); save it again.") from error
    try:
        if kind == "Parquet":
            return json_rows.gather(list(enumerate(records, 1)), kind, name, column)
        grids = {title: _grid(sheet.fillna(_ERRORS[0]).to_numpy().tolist()) for title, sheet in sheets.items()}
        # Notes may come before the prompts, so the first sheet with a header is read, or else the first with anything.
        chosen = max(grids, key=lambda title: (_header(grids[title], column) is not None, bool(grids[title])))
        notes = [f"left out the sheet {title}" for title, grid in grids.items() if grid and title != chosen]
        return _from_grid(grids[chosen], kind, name, column, notes)
    except UnknownLayout as error:  # this is no text to train on either
        raise SpecvizError(str(error)) from error


def _grid(sheet: list[list[str]]) -> Grid:
    return [(line, cells) for line, cells in enumerate(sheet, 1) if any(cells)]


def read(text: str, name: str, suffix: str, column: str | None) -> PromptFile | None:
    """None if the text is not a table. The contents decide, unless the file's name or `column` promises one."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    heads = {delimiter: list(islice(_cells(text, delimiter), _SAMPLED_ROWS)) for delimiter in _DELIMITERS}
    delimiter = max(heads, key=lambda delimiter: _fit(heads[delimiter], column))
    has_header, width, most_fit = _fit(heads[delimiter], column)
    # A first prompt may happen to end in ", question". But then it has spaces, and the other rows do not fit it.
    is_table = has_header and width > 1 and (most_fit or " " not in text.lstrip().partition("\n")[0])
    if not (is_table or suffix in (".csv", ".tsv", ".tab") or column is not None):
        return None
    if not (width > 1 and (has_header or most_fit)):
        delimiter = _ONE_COLUMN
    try:
        grid = list(_cells(text, delimiter, name))
    except SpecvizError:
        if delimiter == _ONE_COLUMN and not has_header and column is None:
            return None  # no spreadsheet quotes like this, so it is plain text
        if delimiter != "\t" or len({line.count("\t") for line in text.split("\n") if line.strip()}) > 1:
            raise
        grid = list(_cells(text, delimiter, name, quote=None))  # some programs write TSV with no quoting
    return _from_grid(grid, "TSV" if delimiter == "\t" else "CSV", name, column, [])


def _cells(text: str, delimiter: str, name: str = "", quote: str | None = '"') -> Iterator[tuple[int, list[str]]]:
    """Given the file's `name`, bad quoting is an error; without, it is let pass."""
    lines, line = io.StringIO(text.replace("\n\ufeff", "\n")), 1
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=bool(name))
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        remedy = "put the whole cell in quotes, and double each quote inside it"
        raise SpecvizError(f"Line {line} of {name} has a stray or unclosed quote; {remedy}.") from error


def _fit(grid: Grid, column: str | None) -> tuple[bool, int, bool]:
    """How much it looks like a table: whether it has a header, its width, and whether most rows are that wide."""
    header = _header(grid, column)
    widths = Counter(len(cells) for _, cells in (grid if header is None else grid[header + 1 :]))
    width = max(widths, key=widths.__getitem__, default=0) if header is None else len(grid[header][1])
    return header is not None, width, 2 * widths[width] > widths.total()


def _header(grid: Grid, column: str | None) -> int | None:
    """The first row that names a prompt column, with nothing above it but titles, which are narrower."""
    wanted, widest = set(fields.USUAL) if column is None else {fields.normal(column)}, 0
    for index, (_, cells) in enumerate(grid[: _MAX_TITLE_ROWS + 1]):
        names, width = set(map(fields.normal, cells)), sum(map(bool, cells))
        is_header = column is not None or "prompt" in names or not any(map(_is_data, cells))
        if is_header and wanted & names and widest < max(width, 2):
            return index
        widest = max(widest, width)
    return None


def _is_data(cell: str) -> bool:
    """A number or a sentence. In `1,question,Why is it so?` the second cell names no column."""
    return cell.isdigit() or (" " in cell.strip() and cell.strip().endswith((".", "?", "!")))


def _from_grid(grid: Grid, kind: str, name: str, column: str | None, notes: list[str]) -> PromptFile:
    header, widest = _header(grid, column), max((cells for _, cells in grid), key=len, default=[""])
    if header is None and (len(widest) > 1 or column is not None):
        raise fields.no_column([fields.normal(cell) for cell in widest], column, name)
    if header is None:
        layout = f"{kind} of one column, with no header"
        found = [_row({"": cell.strip()}, "", layout, line, name) for line, (cell,) in grid]
        return rows.gather(found, name, notes)
    names = [fields.normal(cell) for cell in grid[header][1]]
    field, num_named = fields.choose(names, column, name), sum(map(bool, names))
    if names.count(field) > 1:
        raise SpecvizError(f"{name} has several columns named {field!r}; rename all but one.")
    notes += [f"left out all but the last {each}" for each, count in Counter(names).items() if each and count > 1]
    if num_named == 1 and column is None and any(_is_data(cells[0]) for _, cells in grid[:header]):
        remedy = f"give --column {field} if it is the header, or else name the file .txt"
        raise SpecvizError(f"Line {grid[header][0]} of {name} could be a header or a prompt; {remedy}.")
    found = []
    for line, cells in grid[header + 1 :]:
        where = f"Line {line} of {name}"
        values = {key: cell if key == "stop" else cell.strip() for key, cell in zip(names, cells, strict=False)}
        if any(cells[len(names) :]) or field not in values or len(cells) == 1 < num_named:
            remedy = "put quotes around any cell that holds the delimiter or a line break"
            raise SpecvizError(f"{where} has {counted(len(cells), 'cell')} under a header of {len(names)}; {remedy}.")
        if list(map(fields.normal, cells)) != names:  # files that were joined repeat their header
            found.append(_row(values, field, f"{kind}, column {field}", line, name))
    return rows.gather(found, name, [f"skipped {counted(header, 'title row')}", *notes] if header else notes)


def _row(values: dict[str, str], field: str, layout: str, line: int, name: str) -> rows.Row:
    """A failed formula is no prompt."""
    values = values | {field: ""} if values[field] in _ERRORS else values
    return rows.Row(values, field, layout, line, f"Line {line} of {name}")
