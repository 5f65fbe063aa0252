"""What a row's fields mean: which holds the prompt, and which are settings."""

import ast
import json
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from specviz.errors import SpecvizError, shown
from specviz.inputs.prompt_files.contents import UnknownLayout

CHATS = ("messages", "conversations", "conversation")
_PROMPTS = ("turns", "prompt", "prompts", "prompt_text", "user_prompt", "instruction", "question", "questions")
USUAL = (*CHATS, *_PROMPTS, "query", "problem", "input", "text", "content", "message")
_REAL = ("temperature", "top_p", "repetition_penalty")
_LIMITS = ("max_new_tokens", "max_completion_tokens", "max_output_tokens", "max_tokens")
_STOPS = ("stop", "stop_sequences", "stop_strings")
_SETTINGS = {"max_new_tokens": _LIMITS, "stop": _STOPS} | {name: (name,) for name in (*_REAL, "top_k")}
_REAL_NUMBER = r"(\d{1,9}([.,]\d+)?|[.,]\d+)([eE][+-]?\d\d?)?"
_WHOLE_NUMBER = r"-?\d{1,9}([.,]0)?"  # not 1,200 or 1.200, where the mark could mean thousands
_UNLIMITED = -1  # as servers write a top_k or a token limit that is off


class NoSuchColumn(SpecvizError):
    """The column that the user named is not there."""


def normal(name: object) -> str:
    """A field's name in normal form, so that `Top-p` and `top_p` are the same."""
    return "_".join(str(name).casefold().replace("-", " ").split())


def choose(names: Collection[str], column: str | None, where: str) -> str:
    """One of `names`, which are in normal form: the `column` asked for, or else the only usual one."""
    usual = [name for name in CHATS if name in names] or USUAL
    found = [name for name in (usual if column is None else [normal(column)]) if name in names]
    if "instruction" in found:  # Alpaca's `input` goes with it, and its `text` is the whole exchange
        found = [name for name in found if name not in ("input", "text")]
    if not found:
        raise no_column(names, column, where)
    if len(found) > 1:
        raise SpecvizError(f"{where} has {' and '.join(found)}, and any could be the prompt; choose with --column.")
    return found[0]


def no_column(names: Collection[str], column: str | None, where: str) -> SpecvizError:
    remedy = f"give --column one of: {', '.join(shown(name) for name in names if name)[:300]}"
    if column is not None:
        return NoSuchColumn(f"{where} has no column {column!r}; {remedy}.")
    return UnknownLayout(f"{where} has no column with a usual name; {remedy}. For one prompt a line, name it .txt.")


def is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def is_empty(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and not value.strip())


def nested(value: Any) -> Any:
    """The list or dict that a cell spells, as JSON or as pandas writes one. Any other value stays as it is."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            if repr(parsed := ast.literal_eval(value)) == value:  # NumPy's ['a' 'b'] would read as ['ab']
                return parsed
    return value


def take_settings(values: dict[str, Any]) -> dict[str, Any]:
    """Move a row's settings out of its `values`."""
    settings: dict[str, Any] = {}
    for setting, names in _SETTINGS.items():
        name = next((name for name in names if name in values), None)
        value = nested(values.pop(name)) if name else None
        number = _REAL_NUMBER if setting in _REAL else _WHOLE_NUMBER
        if setting != "stop" and isinstance(value, str) and re.fullmatch(number, value.strip()):
            value = float(value.replace(",", "."))
        if value not in (None, [], _UNLIMITED):
            settings[setting] = value
    if isinstance(nested(values.get("chat_template_kwargs")), dict):
        settings["chat_template_kwargs"] = nested(values.pop("chat_template_kwargs"))
    if is_list_of(dict, nested(values.get("tools"))) and (tools := nested(values.pop("tools"))):
        settings["chat_template_kwargs"] = settings.get("chat_template_kwargs", {}) | {"tools": tools}
    return settings
