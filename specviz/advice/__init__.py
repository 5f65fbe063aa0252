"""Which draft length to use, from the acceptance that a server or a run of ours measured. Needs no model or torch."""

from __future__ import annotations

import json
import re
from typing import Any

from specviz.advice import lengths, ours, vllm
from specviz.advice.acceptance import Acceptance
from specviz.errors import SpecvizError
from specviz.system import files
from specviz.traces import untrusted

_MAX_CONTAINERS = 1_000_000  # far more than a benchmark has; a longer trace goes straight to its own reader


def advise(
    data: bytes | str,
    name: str = "The text",
    draft_cost: float | None = None,
    verify_cost: float | None = None,
    round_cost: float | None = None,
) -> dict[str, Any]:
    """The advice, ready for JSON. docs/your-own-work.md lists its fields. `name` is what errors call the data."""
    raw = data.encode(errors="replace") if isinstance(data, str) else data
    return lengths.advice(_read(files.decode(raw, name), name), draft_cost, verify_cost, round_cost)


def _read(text: str, name: str) -> Acceptance:
    """Our own files come first, since a trace's prompt could quote a server's log."""
    try:
        value: Any = json.loads(text) if untrusted.shape(text, _MAX_CONTAINERS) else None
    except (ValueError, RecursionError):
        value = None
    match value:
        case {"runs": _}:
            return ours.from_bench(value, name)
        case {"format": _, "rounds": _}:
            return ours.from_trace(text, name)
    if re.match(r'\s*\{\s*"format"', text):  # a damaged trace, and its reader can say how
        return ours.from_trace(text, name)
    if found := vllm.from_metrics(text, name) or vllm.from_log(text, name):
        return found
    raise SpecvizError(
        f"{name} holds no acceptance rates; give vLLM's `SpecDecoding metrics` log lines or its /metrics text, "
        "from a server that has drafted, or a whole specviz trace or bench.json."
    )
