"""What a user asks: a text, or a chat. Imports no torch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from specviz.errors import SpecvizError, shown
from specviz.inputs.settings import Settings, json_copy

Messages = list[dict[str, Any]]
_ROLES = "system", "developer", "user", "assistant", "tool"
_SHAPE = 'write each like {"role": "user", "content": "Why?"}'


class TooLong(SpecvizError):
    """The prompt leaves no room in the model's context."""


@dataclass(frozen=True)
class Prompt:
    """A prompt that has been checked and tokenised."""

    text: str
    """The prompt as given or, for a chat, its last user turn."""
    messages: Messages | None
    token_ids: list[int]
    notes: tuple[str, ...] = ()


def check(given: Any, settings: Settings) -> str | Messages:
    """Check all that can be checked without a model, and return a copy that a trace can hold."""
    if isinstance(given, str):
        return _text(given, "The prompt")
    if not isinstance(given, list | tuple):
        raise SpecvizError(f"The prompt must be text or a list of messages, not {type(given).__name__}.")
    if settings.system or settings.raw:
        name = "raw" if settings.raw else "system"
        raise SpecvizError(f"{name} goes with a text prompt, not with messages; put everything in the messages.")
    messages = [_message(message, number) for number, message in enumerate(given, 1)]
    roles = [message["role"] for message in messages]
    if "user" not in roles or roles[-1] not in ("user", "tool"):
        raise SpecvizError("The messages must end with a user turn, or a tool's after one; add one to be answered.")
    _text(last_user_turn(messages), "The last message from the user")
    return messages


def _message(given: Any, number: int) -> dict[str, Any]:
    """A copy with every field that is not null, for the chat template to read and a trace to hold."""
    message = {key: value for key, value in given.items() if value is not None} if isinstance(given, Mapping) else {}
    if message.get("tool_calls"):
        message.setdefault("content", "")
    if not all(isinstance(message.get(key), str) for key in ("role", "content")):
        raise SpecvizError(f"Message {number} needs a role and a content that are text; {_SHAPE}.")
    if message["role"] not in _ROLES:
        raise SpecvizError(f"Message {number} has the role {shown(message['role'])}; use one of {', '.join(_ROLES)}.")
    _text(message["content"], f"Message {number}", may_be_empty=True)
    try:
        return json_copy(message) or {}
    except ValueError as error:
        raise SpecvizError(f"Message {number} holds a value that is not JSON, or nests too deep; change it.") from error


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
    """The prompt's size, by which a huge one is refused without being tokenised."""
    values: list[Any] = (
        [prompt] if isinstance(prompt, str) else [item for each in prompt for item in (*each, *each.values())]
    )
    values += filter(None, [settings.system, settings.chat_template_kwargs])
    return sum(len(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)) for value in values)
