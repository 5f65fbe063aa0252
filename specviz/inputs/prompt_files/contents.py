"""What a prompt file holds, whatever its layout."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from specviz.errors import SpecvizError

Messages = list[dict[str, str]]
"""Each has a `role` and a `content`. The last is the user's."""
Asked = str | Messages
UNGROUPED = "prompts"


class UnknownLayout(SpecvizError):
    """JSON or a table with no sign of prompts in it. A benchmark cannot use it, but it is still text to train on."""


@dataclass(frozen=True)
class Entry:
    group: str
    text: Asked
    line: int

    def request(self, flags: Mapping[str, Any]) -> tuple[Asked, dict[str, Any]]:
        """The prompt and the settings to run it with."""
        return self.text, dict(flags)


@dataclass(frozen=True)
class PromptFile:
    prompts: list[Entry]
    layout: str
    notes: tuple[str, ...] = ()
    """What was left out."""

    @property
    def summary(self) -> str:
        """Such as "2 conversations, ShareGPT"."""
        noun = "prompt" if any(isinstance(prompt.text, str) for prompt in self.prompts) else "conversation"
        return "; ".join([f"{counted(len(self.prompts), noun)}, {self.layout}", *self.notes])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
