"""From rows to prompts. A row means the same whether it came from JSON or from a table."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from specviz.errors import SpecvizError
from specviz.inputs import prompt
from specviz.inputs.prompt_files import chats, fields
from specviz.inputs.prompt_files.contents import UNGROUPED, Asked, Entry, PromptFile, counted
from specviz.inputs.settings import Settings

_MT_BENCH = {"writing", "roleplay", "reasoning", "math", "coding", "extraction", "stem", "humanities"}
_TURN_TEXTS, _SPEAKERS = ("content", "text", "value"), {"role", "from", "speaker", "author", "sender"}
_SPEC_BENCH = _MT_BENCH | {"translation", "summarization", "qa", "math_reasoning", "rag"}


@dataclass(frozen=True)
class Row:
    values: dict[str, Any]
    """The row's values, by the normal form of their fields' names."""
    field: str
    """The name of the one that holds the prompt."""
    layout: str
    """What to call the row if it is in no well-known layout."""
    line: int
    where: str
    """The row's place, to begin an error message with."""


def gather(rows: Iterable[Row], name: str, notes: Iterable[str] = ()) -> PromptFile:
    """Each step takes the values that it uses out of a row, so those that remain are what was left out."""
    entries, layouts, left_out, num_empty, num_answered = [], [], set[str](), 0, 0
    spellings = dict[str, str]()  # of each category, the first; "QA" and "qa" are one
    for row in rows:
        values = {key: value for key, value in row.values.items() if value != ""}
        given = values.pop(row.field, None)
        if fields.is_empty(given) or (isinstance(given, list) and all(map(fields.is_empty, given))):
            num_empty += 1
            continue
        if chats.is_chat(turns := fields.nested(given)):
            messages, layout = chats.messages(turns), "OpenAI messages" if "role" in turns[0] else "ShareGPT"
            asked: Asked = _with_system(values, messages)
            num_answered += len(messages) < len(turns)
            values |= {f"{row.field}.{key}": turn[key] for turn in turns for key in turn if key not in chats.USED}
        else:
            text, layout = _text(turns if row.field in ("turns", *fields.CHATS) else given, values, row)
            text = "\n\n".join([*_take_texts(values, "context", "contexts"), text])
            earlier = _with_system(values, _take_history(values))
            asked = [*earlier, {"role": "user", "content": text}] if earlier else text
        try:
            prompt.check(asked, Settings(seed=0))
        except SpecvizError as error:
            raise SpecvizError(f"{row.where}: {error}") from error
        category = values.pop("category", None)
        group = UNGROUPED if fields.is_empty(category) else str(category).strip()
        group = spellings.setdefault(unicodedata.normalize("NFC", group).casefold(), group)
        entries.append(Entry(group, asked, row.line, fields.take_settings(values)))
        layouts.append(layout)
        left_out |= {key or "a column with no name" for key, value in values.items() if not fields.is_empty(value)}
    if not entries:
        raise SpecvizError(f"{name} holds no prompts; add a row for each.")
    if {entry.group for entry in entries} == _SPEC_BENCH:  # which reports MT-Bench's categories as one
        entries = [replace(entry, group="conversation") if entry.group in _MT_BENCH else entry for entry in entries]
    notes = list(notes)
    notes += [f"dropped {counted(num_answered, 'final assistant turn')}"] if num_answered else []
    notes += [f"skipped {counted(num_empty, 'row')} with no prompt"] if num_empty else []
    notes += [f"left out {', '.join(sorted(left_out))}"] if left_out else []
    return PromptFile(entries, " and ".join(dict.fromkeys(layouts)), tuple(notes))


def _text(given: Any, values: dict[str, Any], row: Row) -> tuple[str, str]:
    """The user's turn, and the name of its layout."""
    match given:
        case [str(text), *_]:
            return text, "Spec-Bench, first turns" if row.field == "turns" else f"{row.layout}, first turns"
        case [dict(turn), *_] if not turn.keys() & _SPEAKERS:  # as in Arena-Hard, where every turn is the user's
            for key in _TURN_TEXTS:
                if isinstance(content := chats.joined(turn.get(key)), str):
                    values |= {f"{row.field}.{other}": turn[other] for other in turn if other != key}
                    return content, f"{row.layout}, first turns"
        case str(text) if row.field == "instruction" and row.values.keys() & {"input", "output"}:
            alpaca_input = values.pop("input", None)
            return text if fields.is_empty(alpaca_input) else f"{text}\n\n{alpaca_input}", "Alpaca"
        case str(text) if not (row.field in ("turns", *fields.CHATS) and text.startswith(("[{", "['", '["'))):
            return text, row.layout
    raise SpecvizError(f"{row.where} has no prompt in {row.field!r}; put text or a list of messages there, as JSON.")


def _with_system(values: dict[str, Any], messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The messages, after the row's system prompt unless they have one. Its `instructions` come before either."""
    texts = _take_texts(values, "instructions")
    if not any(message["role"] == "system" for message in messages):
        texts += _take_texts(values, "system", "system_prompt", "system_message")
    elif texts and messages[0]["role"] == "system" and isinstance(messages[0]["content"], str):
        texts, messages = [*texts, messages[0]["content"]], messages[1:]
    return [{"role": "system", "content": "\n\n".join(texts)}, *messages] if texts else messages


def _take_history(values: dict[str, Any]) -> list[dict[str, Any]]:
    """Alpaca's earlier exchanges, as pairs of question and answer."""
    pairs = fields.nested(values.get("history"))
    if not fields.is_list_of(list, pairs) or any(len(pair) != 2 for pair in pairs):
        return []
    del values["history"]
    return [{"role": role, "content": pair[side]} for pair in pairs for side, role in enumerate(["user", "assistant"])]


def _take_texts(values: dict[str, Any], *names: str) -> list[str]:
    """Take the first of these fields that holds a text, or a list of them."""
    for name in names:
        value = chats.joined(values.get(name))
        for texts in (fields.nested(value), [value]):
            if fields.is_list_of(str, texts) and not fields.is_empty(value):
                del values[name]
                return texts
    return []
