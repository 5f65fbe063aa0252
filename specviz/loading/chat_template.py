"""Applying a model's chat template, and refusing whatever it would silently leave out."""

import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from specviz.errors import SpecvizError, first_line, shown
from specviz.inputs.prompt import Messages
from specviz.inputs.settings import SettingError
from specviz.loading import transformers_internals

_REASONING = "reasoning_content", "reasoning", "thinking"  # transformers gives a template any one as the others
_CALL_LINKS = "tool_call_id", "name"  # they only tie a tool's turn to its call, which many templates do by order


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except SpecvizError:
        raise
    except Exception as error:  # a template may raise anything
        remedy = "change their roles or order, or chat_template_kwargs"
        raise SpecvizError(
            f"The model's chat template refuses these messages ({first_line(error)}); {remedy}."
        ) from error


@_explained()
def apply(tokenizer: Any, turns: Messages, template_kwargs: Mapping[str, Any], tokenize: bool = False) -> Any:
    """The text that the model goes on from, or its token ids. `template_kwargs` must have passed `check`."""
    options = {"add_generation_prompt": True, "tokenize": tokenize, "return_dict": False}
    return tokenizer.apply_chat_template(turns, **options, **template_kwargs)


@_explained()
def check(tokenizer: Any, turns: Messages, template_kwargs: Mapping[str, Any]) -> None:
    """Refuse, by name, a setting, a role or a field of a message that the template has no use for."""
    template = tokenizer.get_chat_template(tools=template_kwargs.get("tools"))
    # A stranger may send these, so none may reach the parameters of `apply_chat_template` itself.
    reserved = {"messages", *inspect.signature(tokenizer.apply_chat_template).parameters} - {"tools", "documents"}
    taken = transformers_internals.template_variables(template) - reserved if template_kwargs else ()
    if unused := sorted(template_kwargs.keys() - taken):
        raise SettingError("chat_template_kwargs", f"has {shown(unused[0])}, which the chat template does not take.")

    def is_same_prompt(changed: Messages) -> bool:
        return bool(apply(tokenizer, changed, template_kwargs) == apply(tokenizer, turns, template_kwargs))

    for role in sorted({turn["role"] for turn in turns} - {"user", "assistant"}):
        marked = [{**turn, "content": turn["content"] + "?"} if turn["role"] == role else turn for turn in turns]
        if is_same_prompt(marked):
            raise SpecvizError(f"The model's chat template leaves out {role} turns; put their text in a user turn.")
    # A field that the template names is its to drop, as Qwen3 does with the reasoning of earlier turns.
    words = {"role", "content", *re.findall(r"\w+", template)}
    if words.intersection(_REASONING):
        words.update(_REASONING)
    unnamed = {field for turn in turns for field in _stated_fields(turn)} - words
    without = [{field: turn[field] for field in turn if field not in unnamed} for turn in turns]
    if unnamed and is_same_prompt(without):
        raise SpecvizError(f"The model's chat template leaves out a message's {shown(min(unnamed))}; remove it.")


def _stated_fields(turn: Mapping[str, Any]) -> list[str]:
    links = _CALL_LINKS if turn["role"] == "tool" else ()
    return [field for field, value in turn.items() if value not in ("", [], {}) and field not in links]
