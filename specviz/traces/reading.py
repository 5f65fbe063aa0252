"""Opening a stored trace, which may be damaged, too new, or something else altogether."""

import json
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from specviz.backends.base import shared_length
from specviz.errors import SpecvizError, first_line, shown
from specviz.inputs import settings
from specviz.traces import untrusted
from specviz.traces.trace import FORMAT, DraftTable, ModelShape, Round, Trace

MAX_NESTING = 16
MAX_DRAFTS = 256
"""The most drafts that a round of a trace may have. The engine's largest tree has 47."""
MAX_LAYERS = 1024
"""The most layers that a trace's model may have, since the page draws each one."""
_CHARACTERS_A_BRACKET = 12  # a real trace has 40 or more for each list or object
_VALIDATOR = untrusted.validator(Trace)


def from_bytes(data: bytes, name: str, max_nesting: int = MAX_NESTING) -> Trace:
    not_a_trace = f"{name} is not a specviz trace; save one from the page or with `specviz generate --json`."
    cut_short = f"{name} is cut short; save or copy the trace again."
    try:
        text = data.decode(json.detect_encoding(data))  # as json.loads would, but its shape is checked first
    except UnicodeDecodeError as error:
        truncated = error.end == len(error.object) and b"{" in data[:8]
        raise SpecvizError(cut_short if truncated else not_a_trace) from error
    shape = untrusted.shape(text, max_containers=100_000 + len(text) // _CHARACTERS_A_BRACKET)
    if shape is None or shape.depth > max_nesting:
        raise SpecvizError(not_a_trace)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        if not text.lstrip().startswith("{"):
            raise SpecvizError(not_a_trace) from error
        damaged = f"{name} is damaged ({first_line(error)[:80]}); save the trace again."
        raise SpecvizError(cut_short if shape.unclosed else damaged) from error
    return from_dict(value, name)


def from_dict(value: Any, name: str) -> Trace:
    if not isinstance(value, dict) or type(value.get("format")) is not int or value["format"] < 1:
        raise SpecvizError(f"{name} is not a specviz trace; save one from the page or with `specviz generate --json`.")
    if value["format"] > FORMAT:
        raise SpecvizError(f"{name} is in a newer trace format ({shown(value['format'])}); upgrade specviz to open it.")
    try:
        trace = _VALIDATOR.validate_python(value)
        parsed = settings.parse(trace.settings)
        trace = replace(trace, settings=parsed.changed(tree=bool(parsed.tree)).to_dict())
        problem = _inconsistency(trace)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        problem = f"{'.'.join(map(str, first['loc']))[:80]}: {first['msg'].lower()}"
    except (ValueError, TypeError, RecursionError, SpecvizError) as error:
        problem = str(error).rstrip(".")
    if problem:
        raise SpecvizError(f"{name} is a damaged trace ({problem}); save it again.")
    return trace


def _inconsistency(trace: Trace) -> str | None:
    for number, round_ in enumerate(trace.rounds, 1):
        if len(round_.draft_ids) > MAX_DRAFTS:
            return f"round {number} has more than {MAX_DRAFTS} drafts"
        if not _adds_up(round_):
            return f"round {number} does not add up"
    if not trace.token_ids or trace.token_ids[1:] != [token for round_ in trace.rounds for token in round_.token_ids]:
        return "its tokens are not those of its rounds"
    if not all(isinstance(each.get(key), str) for each in trace.messages or () for key in ("role", "content")):
        return "one of its messages lacks a role or a content"
    if trace.draft_table and not _fits(trace.draft_table, trace.token_ids):
        return "its draft table does not fit its text"
    if trace.model_shape and not _is_possible(trace.model_shape):
        return "no model has its model shape"
    return None


def _is_possible(shape: ModelShape) -> bool:
    """Whether the page can draw a model of this shape. One with only recurrent layers keeps no keys or values."""
    sizes = shape.width, shape.vocab_size, shape.layer_bytes, shape.lm_head_bytes
    return 0 < shape.num_layers <= MAX_LAYERS and min(sizes) > 0 and shape.kv_bytes_per_token >= 0


def _fits(table: DraftTable, token_ids: list[int]) -> bool:
    """Whether the table holds all that the player needs to make rounds from it."""
    by_size = [table.seconds, table.draft_seconds, table.verify_seconds]
    if len(table.chains) != len(token_ids) - 1 or any(len(own) != settings.MAX_DRAFT_LENGTH + 1 for own in by_size):
        return False
    for index, chain in enumerate(table.chains, 1):
        size, upcoming = len(chain.draft_ids), token_ids[index : index + settings.MAX_DRAFT_LENGTH + 1]
        if not (
            size == len(chain.draft_texts) == len(chain.draft_sources) == len(chain.positions) - 1
            and 0 <= chain.auto_length <= size <= settings.MAX_DRAFT_LENGTH
            and chain.num_accepted == shared_length(chain.draft_ids, upcoming)
            and all(chain.positions[: max(size, min(chain.num_accepted + 1, len(upcoming)))])
        ):
            return False
    times = [*table.seconds, *table.draft_seconds, *table.verify_seconds, table.drafter_prefill_seconds]
    return min(*table.seconds, table.plain_seconds) > 0 and _are_times([*times, table.plain_seconds])


def _are_times(times: list[float]) -> bool:
    """Whether every ratio of these will be finite."""
    return all(seconds == 0 or 1e-12 < seconds < 1e6 for seconds in times)


def _adds_up(round_: Round) -> bool:
    """Whether the trace's lists agree in length and order, since the player indexes one by another."""
    size, accepted = len(round_.draft_ids), round_.accepted
    plain = round_.plain_token_seconds
    times = [round_.seconds, round_.draft_seconds, round_.verify_seconds, round_.plain_seconds or 0, *(plain or [])]
    times.append(round_.drafter_prefill_seconds or 0)
    return (
        (round_.draft_length == "auto" or 0 <= round_.draft_length <= MAX_DRAFTS)
        and size == len(round_.draft_parents) == len(round_.draft_texts) == len(round_.draft_sources)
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
        and _are_times(times)
    )
