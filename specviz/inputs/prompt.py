"""What a user asks: a text, or a chat. Imports no torch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from specviz.errors import SpecvizError, shown
from specviz.inputs.settings import Settings

Messages = list[dict[str, Any]]
_SHAPE = 'write each like {"role": "user", "content": "Why?"}'


class TooLong(SpecvizError):
    """The prompt leaves no room in the model's context."""


@dataclass(frozen=True)
class Prompt:
    """Checked and tokenised, once."""

    text: str
    """For a chat, its last user turn."""
    messages: Messages | None
    token_ids: list[int]
    notes: tuple[str, ...] = ()


def check(given: Any, settings: Settings) -> str | Messages:
    """All that can be checked without a model."""
    if isinstance(given, str):
        return _text(given, "The prompt")
    if not isinstance(given, list | tuple):
        raise SpecvizError(f"The prompt must be text or a list of messages, not {type(given).__name__}.")
    if settings.system or settings.raw:
        name = "raw" if settings.raw else "system"
        raise SpecvizError(f"{name} goes with a text prompt, not with messages; put everything in the messages.")
    messages = [_message(message, number) for number, message in enumerate(given, 1)]
    if not messages or messages[-1]["role"] != "user":
        raise SpecvizError("The messages must end with a user turn; add one for the model to answer.")
    _text(messages[-1]["content"], "The last message")
    return messages


def _message(message: Any, number: int) -> dict[str, str]:
    if not (isinstance(message, Mapping) and all(isinstance(message.get(key), str) for key in ("role", "content"))):
        raise SpecvizError(f"Message {number} needs a role and a content that are text; {_SHAPE}.")
    if message["role"] not in ("system", "developer", "user", "assistant", "tool"):
        raise SpecvizError(f"Message {number} has the role {shown(message['role'])}; use system, user or assistant.")
    return {"role": message["role"], "content": _text(message["content"], f"Message {number}", may_be_empty=True)}


def _text(text: str, name: str, may_be_empty: bool = False) -> str:
    if not (may_be_empty or text.strip()):
        raise SpecvizError(f"{name} is empty; type something for the model to answer.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise SpecvizError(f"{name} has a broken character at position {error.start}; retype it.") from error
    return text


def last_user_turn(messages: Messages) -> str:
    return str(next(message["content"] for message in reversed(messages) if message["role"] == "user"))


def num_characters(prompt: str | Messages, settings: Settings) -> int:
    """Enough to refuse a huge prompt without tokenising it."""
    texts = [prompt] if isinstance(prompt, str) else [text for message in prompt for text in message.values()]
    return sum(map(len, texts)) + len(settings.system or "")
