"""A benchmark's prompts, as a plain list."""

from pathlib import Path

from specviz import prompt_files
from specviz.prompt_files import Prompt

__all__ = ["Prompt", "read"]


def read(path: str | Path) -> list[Prompt]:
    return prompt_files.read(path).prompts
