"""Opening a stored trace, which may be damaged, too new, or something else altogether."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from specviz import files, settings
from specviz.errors import SpecvizError
from specviz.trace import FORMAT, Round, Trace

MAX_NESTING = 16
_ADAPTER = TypeAdapter(Trace)
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+(?:"|\\?$)', re.DOTALL)


def from_bytes(data: bytes, name: str, max_nesting: int = MAX_NESTING) -> Trace:
    not_a_trace = f"{name} is not a specviz trace; save one from the page or with `specviz generate --json`."
    cut_short = f"{name} is cut short; save or copy the trace again."
    try:
        text = files.decode(data, name)
    except SpecvizError as error:
        cause = error.__cause__
        truncated = isinstance(cause, UnicodeDecodeError) and cause.end == len(cause.object)
        raise SpecvizError(cut_short if truncated and b"{" in data[:8] else not_a_trace) from error
    deepest, unclosed = _nesting(text)
    if deepest > max_nesting:
        raise SpecvizError(not_a_trace)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        if not text.lstrip().startswith("{"):
            raise SpecvizError(not_a_trace) from error
        raise SpecvizError(cut_short if unclosed else f"{name} is damaged ({error}); save the trace again.") from error
    return from_dict(value, name)


def from_dict(value: Any, name: str) -> Trace:
    if not isinstance(value, dict) or type(value.get("format")) is not int or value["format"] < 1:
        raise SpecvizError(f"{name} is not a specviz trace; save one from the page or with `specviz generate --json`.")
    if value["format"] > FORMAT:
        raise SpecvizError(f"{name} is in a newer trace format ({value['format']}); upgrade specviz to open it.")
    try:
        trace = _ADAPTER.validate_json(json.dumps(value, allow_nan=False), strict=True)
        # Settings that came after the trace was stored stay out of it.
        parsed, newer = settings.parse(trace.settings).to_dict(), {"system", "raw"} - trace.settings.keys()
        trace = replace(trace, settings={name: value for name, value in parsed.items() if name not in newer})
        problem = _inconsistency(trace)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
    except (ValueError, TypeError, RecursionError, SpecvizError) as error:
        problem = str(error).rstrip(".")
    if problem:
        raise SpecvizError(f"{name} is a damaged trace ({problem}); save it again.")
    return trace


def _nesting(text: str) -> tuple[int, bool]:
    """The deepest nesting of brackets, and whether any is left open."""
    depth = deepest = 0
    for bracket in re.findall(r"[\[\]{}]", _STRING.sub("", text)):
        depth += 1 if bracket in "[{" else -1
        deepest = max(deepest, depth)
    return deepest, depth > 0


def _inconsistency(trace: Trace) -> str | None:
    for number, round_ in enumerate(trace.rounds, 1):
        if not _adds_up(round_):
            return f"round {number} does not add up"
    if not trace.token_ids or trace.token_ids[1:] != [token for round_ in trace.rounds for token in round_.token_ids]:
        return "its tokens are not those of its rounds"
    return None


def _adds_up(round_: Round) -> bool:
    """Everything that the player relies on when it indexes one list by another."""
    size, accepted = len(round_.draft_ids), round_.accepted
    plain = round_.plain_token_seconds
    times = [round_.seconds, round_.draft_seconds, round_.verify_seconds, round_.plain_seconds or 0, *(plain or [])]
    return (
        size == len(round_.draft_parents) == len(round_.draft_texts) == len(round_.draft_sources)
        and size + 1 == len(round_.positions)
        and all(-1 <= parent < index for index, parent in enumerate(round_.draft_parents))
        and all(0 <= index < size for index in accepted)
        and [round_.draft_parents[index] for index in accepted] == [-1, *accepted][:-1]
        and len(accepted) == round_.num_accepted
        and max(len(accepted), 1) <= len(round_.token_ids) == len(round_.texts) <= len(accepted) + 1
        and all(round_.positions[index + 1] for index in [-1, *accepted][: len(round_.token_ids)])
        and all(round_.positions[parent + 1] for parent in round_.draft_parents)
        and (plain is None) == (round_.plain_seconds is None)
        and (plain is None or len(plain) == len(round_.token_ids))
        and all(0 <= seconds < 1e6 for seconds in times)
    )
