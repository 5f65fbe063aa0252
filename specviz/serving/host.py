"""What the host of a page decides: its models and its limits. Imports no torch."""

import os
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self, get_args

from specviz.drafters.catalogue import FACTORIES
from specviz.errors import SpecvizError
from specviz.inputs import prompt as prompts
from specviz.inputs import settings
from specviz.serving.messages import Kind, Request
from specviz.system import machine
from specviz.system.assets import BYTE_MODEL, LARGER_MODEL, LARGEST_MODEL, SMALL_MODEL
from specviz.traces.reading import MAX_NESTING

NOT_OURS = "The request is not one that this page makes; reload the page."
_LONGEST_AVERAGE_TOKEN = 16  # characters
_LONGEST_ESCAPE = 12  # bytes of JSON for one character
_SETTINGS_BYTES = 100_000
_MAX_STOP_CHARACTERS = 1000
_MAX_VISITOR_CHARACTERS = 64
LARGEST_MODEL_BYTES = 12e9
"""The memory that it takes to offer the largest model, beside the others and a full load of KV caches."""


@dataclass(frozen=True)
class Limits:
    """What visitors may ask for. Each limit can be set in the environment, as SPECVIZ_ and its name in capitals."""

    max_prompt_tokens: int = 2048
    max_new_tokens: int = 512
    max_trace_mb: int = 10
    max_trace_nesting: int = MAX_NESTING
    max_running: int = 24
    max_waiting: int = 40
    max_cache_mb: int = 3000

    @classmethod
    def from_environment(cls) -> Self:
        values = {}
        for limit in fields(cls):
            name = f"SPECVIZ_{limit.name.upper()}"
            text = os.environ.get(name, str(limit.default)).strip()
            if not text.isdecimal() or int(text) < 1:
                raise SpecvizError(f"{name} must be a whole number of at least 1, not {text!r}.")
            values[limit.name] = int(text)
        return cls(**values)

    @property
    def max_request_bytes(self) -> int:
        """Room for the longest prompt with every character escaped, and the longest text to resume."""
        longest = _LONGEST_AVERAGE_TOKEN * self.max_prompt_tokens + self.max_new_tokens
        return _LONGEST_ESCAPE * longest + _SETTINGS_BYTES

    def request_too_large(self) -> SpecvizError:
        return SpecvizError(
            f"The request is too large for this page, which takes prompts of up to {self.max_prompt_tokens:,} tokens; "
            "shorten it."
        )

    def prompt_too_long(self) -> SpecvizError:
        return SpecvizError(f"This page takes prompts of up to {self.max_prompt_tokens:,} tokens; shorten it.")


@dataclass(frozen=True)
class Host:
    """The arguments of the `specviz` command. `heads` and `draft_model` go with the first model."""

    chosen_models: tuple[str, ...] = ()
    device: str | None = None
    dtype: str | None = None
    heads: str | None = None
    draft_model: str | None = None
    limits: Limits = field(default_factory=Limits)
    backend: str | None = None
    functions: dict[str, str] = field(default_factory=dict)
    """The host's own drafters: by name, each one's FILE.py:NAME. A visitor can only choose among the names."""

    @cached_property
    def models(self) -> tuple[str, ...]:
        largest = (LARGEST_MODEL,) if machine.memory() >= LARGEST_MODEL_BYTES else ()
        return self.chosen_models or (SMALL_MODEL, LARGER_MODEL, *largest, BYTE_MODEL)

    def request(self, raw: Any) -> Request:
        """Check all that can be checked without a model, so that bad input is refused at once."""
        if not isinstance(raw, dict) or raw.get("kind") not in get_args(Kind):
            raise SpecvizError(NOT_OURS)
        model, given, resume = raw.get("model"), raw.get("settings", {}), raw.get("resume") or []
        if model is not None and model not in self.models:
            raise SpecvizError(f"This page does not offer that model; choose from {', '.join(self.models)}.")
        if raw["kind"] == "prepare":
            return Request("prepare", model, ask_first=bool(raw.get("ask_first")))
        visitor = raw.get("visitor") or ""
        if not isinstance(given, dict) or not isinstance(resume, list):
            raise SpecvizError(NOT_OURS)
        if not isinstance(visitor, str) or len(visitor) > _MAX_VISITOR_CHARACTERS:
            raise SpecvizError(NOT_OURS)
        if not all(type(token) is int and 0 <= token < 2**31 for token in resume):
            raise SpecvizError("The text to resume must be a list of token ids; start afresh.")
        parsed = settings.parse(given, [*self.functions, *FACTORIES])
        if given.get("max_new_tokens") is None:
            parsed = parsed.changed(max_new_tokens=min(parsed.max_new_tokens, self.limits.max_new_tokens))
        prompt = prompts.check(raw.get("prompt"), parsed)
        if prompts.num_characters(prompt, parsed) > self.limits.max_prompt_tokens * _LONGEST_AVERAGE_TOKEN:
            raise self.limits.prompt_too_long()
        if max(parsed.max_new_tokens, len(resume)) > self.limits.max_new_tokens:
            raise SpecvizError(
                f"This page writes up to {self.limits.max_new_tokens:,} new tokens; lower max_new_tokens."
            )
        if sum(map(len, parsed.stop)) > _MAX_STOP_CHARACTERS:
            raise SpecvizError(f"This page takes up to {_MAX_STOP_CHARACTERS:,} characters of stop strings; use fewer.")
        prefill_charged = bool(raw.get("prefill_charged", len(resume) > 1))
        return Request(raw["kind"], model, prompt, parsed, resume, prefill_charged, visitor)
