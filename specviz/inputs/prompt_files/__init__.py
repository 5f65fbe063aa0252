"""Reading a file of prompts: JSON, a table, or one prompt a line. Imports no torch."""

import gzip
import zlib
from pathlib import Path

from specviz.errors import SpecvizError, first_line
from specviz.inputs.prompt_files import json_rows, tables
from specviz.inputs.prompt_files.contents import UNGROUPED, Asked, Entry, PromptFile, UnknownLayout
from specviz.system import encodings, files

__all__ = ["Asked", "Entry", "PromptFile", "UnknownLayout", "parse", "read", "recognise", "text_of"]
_GZIP, _PARQUET, _XLSX, _LFS_POINTER = b"\x1f\x8b", b"PAR1\x15", b"PK\x03\x04", b"version https://git-lfs."


def read(path: str | Path, column: str | None = None) -> PromptFile:
    return parse(files.read_bytes(path), str(path), column)


def parse(data: bytes, name: str, column: str | None = None) -> PromptFile:
    """`column` names the column or field that holds the prompts, where the usual names do not."""
    if found := recognise(data, name, column):
        return found
    lines = [line.lstrip("\ufeff").strip() for line in text_of(data, name).split("\n")]
    if not any(lines):
        raise SpecvizError(f"{name} holds no prompts; write one on each line.")
    return PromptFile([Entry(UNGROUPED, line, number) for number, line in enumerate(lines, 1) if line], "one a line")


def recognise(data: bytes, name: str, column: str | None = None) -> PromptFile | None:
    """The prompts of JSON or of a table, or None for plain text."""
    if data.startswith((_PARQUET, _XLSX)):
        return tables.read_binary(data, "Parquet" if data.startswith(_PARQUET) else "xlsx", name, column)
    text, suffix = text_of(data, name), Path(name.lower().removesuffix(".gz")).suffix
    return json_rows.read(text, name, suffix, column) or tables.read(text, name, suffix, column)


def text_of(data: bytes, name: str) -> str:
    if data.startswith(_LFS_POINTER):
        raise SpecvizError(f"{name} is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`.")
    try:
        return encodings.decode(gzip.decompress(data) if data.startswith(_GZIP) else data, name)
    except (OSError, EOFError, zlib.error) as error:
        raise SpecvizError(f"{name} is a damaged gzip file ({first_line(error)}); copy it again.") from error
