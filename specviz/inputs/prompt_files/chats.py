"""A conversation as OpenAI or ShareGPT writes it, made into messages that end with the user's turn."""

from __future__ import annotations

from typing import Any

from specviz.errors import SpecvizError
from specviz.inputs.prompt_files.contents import Messages

_ROLES = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "model", "bard", "bing"], "assistant"),
}


def is_turn(value: Any) -> bool:
    return isinstance(value, dict) and ({"role", "content"} <= value.keys() or {"from", "value"} <= value.keys())


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and is_turn(value[0])


def layout(turns: list[Any]) -> str:
    return "OpenAI messages" if "role" in turns[0] else "ShareGPT"


def messages(turns: list[Any], where: str) -> Messages:
    """The assistant's last answer is left out, since the model is to write it."""
    roles = [_role(turn, where) for turn in turns]
    while roles and roles[-1] == "assistant":
        roles.pop()
    kept = [{"role": role, "content": _content(turn, where)} for role, turn in zip(roles, turns, strict=False)]
    if not kept or kept[-1]["role"] != "user" or not kept[-1]["content"].strip():
        raise SpecvizError(f"{where} leaves the model nothing to answer; end it with a user's turn, or remove it.")
    return kept


def _role(turn: Any, where: str) -> str:
    speaker = turn.get("role", turn.get("from")) if isinstance(turn, dict) else None
    if not isinstance(speaker, str):
        raise SpecvizError(f'{where} has a turn with no role; write each as {{"role": "user", "content": "Why?"}}.')
    if role := _ROLES.get(speaker.strip().casefold()):
        return role
    raise SpecvizError(f"{where} has a turn by {speaker[:40]!r}; keep only system, user and assistant turns.")


def _content(turn: dict[str, Any], where: str) -> str:
    match turn.get("content", turn.get("value")):
        case str(text):
            return text
        case list(parts) if all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts):
            return "\n".join(part["text"] for part in parts)
    raise SpecvizError(f"{where} has a turn that is not text, such as an image or a tool call; remove it.")
