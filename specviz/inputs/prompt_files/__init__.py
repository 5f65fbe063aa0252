"""Reading a file of prompts, for `bench` and `train`: JSON, a table, or one prompt a line. Imports no torch."""

from __future__ import annotations

from pathlib import Path

from specviz.errors import SpecvizError
from specviz.inputs.prompt_files import json_rows, tables
from specviz.inputs.prompt_files.contents import UNGROUPED, Asked, Entry, PromptFile, UnknownLayout
from specviz.system import files

__all__ = ["Asked", "Entry", "PromptFile", "UnknownLayout", "parse", "read", "recognise"]


def read(path: str | Path, column: str | None = None) -> PromptFile:
    return parse(files.read_bytes(path), str(path), column)


def parse(data: bytes, name: str, column: str | None = None) -> PromptFile:
    """`column` names the column or field that holds the prompts, where the usual names do not."""
    text = files.decode(data, name)
    lines = [(number, line.lstrip("\ufeff").strip()) for number, line in enumerate(text.split("\n"), 1)]
    plain = [Entry(UNGROUPED, line, number) for number, line in lines if line]
    if not plain:
        raise SpecvizError(f"{name} holds no prompts; write one on each line.")
    return recognise(text, name, column) or PromptFile(plain, "one a line")


def recognise(text: str, name: str, column: str | None = None) -> PromptFile | None:
    """The prompts of JSON or of a table, or None for plain text."""
    found = json_rows.read(text, name, column) or tables.read(text, name, column)
    if found and not found.prompts:
        raise SpecvizError(f"{name} holds no prompts ({found.layout}); add a row for each.")
    return found
