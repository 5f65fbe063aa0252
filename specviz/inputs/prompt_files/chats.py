"""A conversation as OpenAI or ShareGPT writes it, made into messages for the model to answer."""

from typing import Any

from specviz.inputs.prompt_files import fields

_ROLES = {"developer": "system", "human": "user"}
_ROLES |= dict.fromkeys(["gpt", "chatgpt", "model", "bard", "bing"], "assistant")
_FOR_TEMPLATE = ("name", "reasoning_content", "reasoning", "thinking", "tool_calls", "tool_call_id")
USED = ("role", "from", "content", "value", *_FOR_TEMPLATE)


def is_chat(value: Any) -> bool:
    if not (value and fields.is_list_of(dict, value)):
        return False
    return {"role", "content"} <= value[0].keys() or {"from", "value"} <= value[0].keys()


def messages(turns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A conversation as chat messages. The assistant's last answer is dropped, since the model is to write it."""
    kept = [_message(turn) for turn in turns]
    while kept and kept[-1]["role"] == "assistant":
        kept.pop()
    return kept


def joined(content: Any) -> Any:
    """Content that is a list of text parts, as one text. Any other content stays as it is."""
    if fields.is_list_of(dict, content) and all(isinstance(part.get("text"), str) for part in content):
        return "\n".join(part["text"] for part in content)
    return content


def _message(turn: dict[str, Any]) -> dict[str, Any]:
    role = fields.normal(turn.get("role", turn.get("from")))
    content = joined(turn.get("content", turn.get("value")))
    extras = {key: turn[key] for key in _FOR_TEMPLATE if turn.get(key)}
    for call in extras["tool_calls"] if fields.is_list_of(dict, extras.get("tool_calls")) else []:
        content = content or ""
        match call:
            case {"function": {"arguments": str(arguments)}}:  # OpenAI sends JSON text, and templates expect a dict
                call["function"]["arguments"] = fields.nested(arguments)
    return {"role": _ROLES.get(role, role), "content": content, **extras}
