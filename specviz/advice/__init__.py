"""Which draft length to use, from the acceptance that a server or a run of ours measured. Needs no model or torch."""

import json
import re
from typing import Any

from specviz.advice import lengths, logs, metrics, ours
from specviz.advice.acceptance import Acceptance
from specviz.errors import SpecvizError
from specviz.system import encodings
from specviz.traces import untrusted

_MAX_CONTAINERS = 1_000_000  # far more than a benchmark has; a longer trace goes straight to its own reader


def advise(
    data: bytes | str,
    name: str = "The text",
    draft_cost: float | None = None,
    verify_cost: float | None = None,
    round_cost: float | None = None,
) -> dict[str, Any]:
    """The advice, ready for JSON. docs/formats.md lists its fields. `name` is what errors call the data."""
    raw = data.encode(errors="replace") if isinstance(data, str) else data
    acceptance = _ours(raw, name) or _servers(encodings.decode(raw, name, only_ascii_matters=True), name)
    return lengths.advice(acceptance, draft_cost, verify_cost, round_cost)


def _ours(data: bytes, name: str) -> Acceptance | None:
    """Our own files come first, since a trace's prompt could quote a server's log."""
    text = data.decode(json.detect_encoding(data), errors="replace")
    try:
        value: Any = json.loads(text) if untrusted.shape(text, _MAX_CONTAINERS) else None
    except (ValueError, RecursionError):
        value = None
    keys = value.keys() if isinstance(value, dict) else set()
    if "runs" in keys:
        return ours.from_bench(value, name)
    is_a_trace = {"format", "rounds"} <= keys or re.match(r'\s*\{\s*"format"', text)  # if damaged, its reader says how
    return ours.from_trace(data, name) if is_a_trace else None


def _servers(text: str, name: str) -> Acceptance:
    if found := metrics.from_metrics(text, name) or logs.from_log(text, name):
        return found
    if re.search("acceptlen:|sglang:spec_accept", "".join(text.split())):
        raise SpecvizError(f"{name} is SGLang's, which gives no acceptance by position; try `specviz bench` instead.")
    remedy = "give vLLM's or llama.cpp's log or /metrics, once it has drafted, or a whole specviz trace or bench.json"
    raise SpecvizError(f"{name} holds no acceptance rates by position; {remedy}.")
