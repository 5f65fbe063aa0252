"""What a prompt file holds, whatever its layout."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from specviz.errors import SpecvizError
from specviz.inputs.prompt import Messages

Asked = str | Messages
UNGROUPED = "prompts"


class UnknownLayout(SpecvizError):
    """JSON or a table with no sign of prompts in it. A benchmark cannot use it, but it is still text to train on."""


@dataclass(frozen=True)
class Entry:
    group: str
    text: Asked
    line: int
    settings: dict[str, Any] = field(default_factory=dict)
    """The row's own, unchecked, under the names of `Settings`."""

    def request(self, flags: Mapping[str, Any]) -> tuple[Asked, dict[str, Any]]:
        """The prompt and the settings to run it with. `flags` win over the row's own, its system prompt included."""
        given = self.settings | {name: value for name, value in flags.items() if value is not None}
        own, flagged = self.settings.get("chat_template_kwargs"), flags.get("chat_template_kwargs")
        if own and flagged:
            given["chat_template_kwargs"] = own | flagged
        match self.text:
            case [{"role": "system"}, *turns] | [*turns] if "system" in given:
                system = given.pop("system")
                return [{"role": "system", "content": system}, *turns] if system else turns, given
        return self.text, given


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
    return f"{count:,} {noun if count == 1 else noun + 's'}"
