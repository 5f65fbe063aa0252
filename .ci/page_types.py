"""Writes the types of the trace and the messages as TypeScript, so that tsc holds the page to Python's definitions."""

import json
from dataclasses import is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Union, get_args, get_origin, get_type_hints, is_typeddict

from specviz.inputs.settings import Settings
from specviz.player.resources import STATIC
from specviz.serving import messages
from specviz.serving.host import Limits
from specviz.traces.trace import Round, Summary, Trace

PLAIN = {int: "number", float: "number", str: "string", bool: "boolean", NoneType: "null", Any: "any"}
AS_JSON: dict[type, dict[str, Any]] = {
    Trace: {"settings": Settings, "format": int, "summary": Summary, "drafter_prefill_seconds": float | None},
    messages.Header: {"trace": Trace},
    messages.NewRound: {"round": Round},
}
"""The fields that Python holds as plain dicts, or adds as it writes the JSON."""
LEFT_OUT_WHEN_NONE = (Trace,)


def spell(hint: Any, records: list[type]) -> str:
    """A type hint in TypeScript. A record is spelled by its name, and joins `records`."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Annotated, NotRequired):
        return spell(parts[0], records)
    if origin in (Union, UnionType):
        return " | ".join(spell(part, records) for part in parts)
    if origin is Literal:
        return " | ".join(map(json.dumps, parts))
    if origin in (list, tuple):
        return f"Array<{spell(parts[0], records)}>"
    if origin is dict:
        return f"Record<string, {spell(parts[1], records)}>"
    if is_dataclass(hint) or is_typeddict(hint) or hint is Settings:
        records += [] if hint in records else [hint]  # type: ignore[list-item]
        return hint.__name__
    return PLAIN[hint]


def interface(record: type, records: list[type]) -> str:
    hints = get_type_hints(record, include_extras=True)
    if record is Settings:
        hints = {name: hints[name] for name in Settings.model_fields}
    lines = []
    for name, hint in (hints | AS_JSON.get(record, {})).items():
        is_optional = get_origin(hint) is NotRequired or (record in LEFT_OUT_WHEN_NONE and NoneType in get_args(hint))
        lines.append(f"  {name}{'?' * is_optional}: {spell(hint, records)};\n")
    return f"export interface {record.__name__} {{\n{''.join(lines)}}}\n"


def declarations() -> str:
    records: list[type] = [Limits]
    aliases = [f"export type {name} = {spell(getattr(messages, name), records)};\n" for name in ("Kind", "Message")]
    interfaces = [interface(record, records) for record in records]  # the list grows as it is read
    return "\n".join(["// Made by .ci/page_types.py from Python's types. Do not edit it.\n", *aliases, *interfaces])


if __name__ == "__main__":
    (STATIC / "model/types.d.ts").write_text(declarations(), encoding="utf-8")
