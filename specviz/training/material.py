"""The user's own text, as a source of training prompts."""

from __future__ import annotations

import hashlib
import random
from collections.abc import Sequence
from pathlib import Path

from specviz.errors import SpecvizError
from specviz.inputs import prompt_files
from specviz.inputs.prompt import last_user_turn
from specviz.inputs.prompt_files import Asked, PromptFile
from specviz.system import files

_LONGEST_LINE = 600  # characters; a longer one is cut into pieces


class Material:
    """Plain documents, to take excerpts from, and whole prompts, from files in a layout that `bench` reads.

    A document is kept as its lines, without the blank ones and without white space at their ends.
    """

    def __init__(self, documents: Sequence[str], prompts: Sequence[Asked] = (), summaries: Sequence[str] = ()) -> None:
        plain, self._prompts = [_lines(document) for document in documents], list(prompts)
        self._documents = plain or [_lines(_last_turn(prompt)) for prompt in prompts]
        self.digest = hashlib.sha256(repr((plain, self._prompts) if prompts else plain).encode()).hexdigest()
        self.prompt_share = len(prompts) / (len(prompts) + sum(map(len, plain)))
        """How often to take a whole prompt and not an excerpt. A prompt weighs as much as a line of plain text."""
        self.summaries = list(summaries)
        """What was read from each file, in words."""

    @classmethod
    def read(cls, paths: Sequence[Path], column: str | None = None) -> Material:
        documents, prompts, summaries = [], list[Asked](), []
        for path in paths:
            data, name = files.read_bytes(path), str(path)
            if found := _prompts_in(data, name, column):
                prompts += [prompt.text for prompt in found.prompts]
                unused = ", ".join(sorted({setting for prompt in found.prompts for setting in prompt.settings}))
                summary = f"{found.summary}; training does not use the rows' {unused}" if unused else found.summary
            else:
                documents.append(prompt_files.text_of(data, name))
                summary = "plain text"
                if not _lines(documents[-1]):
                    raise SpecvizError(f"{path} holds no text; leave it out of --text.")
            summaries.append(f"Read {path}: {summary}.")
        return cls(documents, prompts, summaries)

    def prompt(self, rng: random.Random) -> Asked:
        """A whole prompt: a string, or a list of messages. There is one unless `prompt_share` is 0."""
        return rng.choice(self._prompts)

    def excerpt(self, rng: random.Random, size: int) -> str:
        """Consecutive lines from a random place, up to about `size` characters. Without plain text, of a prompt."""
        (lines,) = rng.choices(self._documents, [len(lines) for lines in self._documents])
        start = rng.randrange(len(lines))
        excerpt = lines[start]
        for line in lines[start + 1 : start + size]:
            if len(excerpt) + len(line) > size:
                break
            excerpt += "\n" + line
        return excerpt


def _prompts_in(data: bytes, name: str, column: str | None) -> PromptFile | None:
    try:
        return prompt_files.recognise(data, name, column)
    except prompt_files.UnknownLayout:  # a model may well be meant to write such JSON, or such tables
        return None


def _last_turn(prompt: Asked) -> str:
    return prompt if isinstance(prompt, str) else last_user_turn(prompt)


def _lines(document: str) -> list[str]:
    lines = [line.lstrip("\ufeff").rstrip() for line in document.split("\n")]
    return [line[start : start + _LONGEST_LINE] for line in lines for start in range(0, len(line), _LONGEST_LINE)]
