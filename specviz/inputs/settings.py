"""The settings of one run, parsed once for Python, the command line and the page."""

from __future__ import annotations

import json
import numbers
import secrets
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from specviz.errors import SpecvizError, shown

MAX_DRAFT_LENGTH = 16
_MAX_NESTING = 14  # a trace holds its settings two levels down, and may nest 16 deep
_ANY_VOCABULARY = 2**31


class SettingError(SpecvizError):
    """Its message begins with the name of the setting at fault."""

    def __init__(self, setting: str, complaint: str) -> None:
        super().__init__(setting, complaint)
        self.setting = setting

    def __str__(self) -> str:
        return " ".join(self.args)


def _number(value: Any) -> Any:
    """Any real number will do, NumPy's too, and 2.0 counts as 2. True does not count as 1."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not abs(value) < 1e300:  # type: ignore[operator]
        return value
    return int(value) if value == int(value) else float(value)  # type: ignore[call-overload]


def _strings(value: Any) -> Any:
    return (value,) if isinstance(value, str) else tuple(value) if isinstance(value, list) else value


def json_copy(given: dict[str, Any]) -> dict[str, Any] | None:
    """A copy that a trace can hold, or None for an empty one."""
    try:
        text = json.dumps(given, allow_nan=False, ensure_ascii=False)
    except (TypeError, RecursionError) as error:
        raise ValueError from error
    copy = json.loads(text.encode())
    if _depth(copy) > _MAX_NESTING:
        raise ValueError
    return copy or None


def _depth(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value
    return 1 + max(map(_depth, items), default=0) if isinstance(value, dict | list) else 0


Whole = Annotated[int, BeforeValidator(_number), Field(le=10**300)]
Real = Annotated[float, BeforeValidator(_number)]
Words = Annotated[str, AfterValidator(lambda text: text.encode() and text), Field(min_length=1)]
"""Not empty, and with no half of a character."""


class Settings(BaseModel):
    """A run's settings. Each field's description completes the error message "... must be"."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)

    drafter: Words | None = Field(default=None, description="a drafter's name")
    """None until the engine puts in its default."""
    draft_length: Annotated[Whole, Field(ge=0, le=MAX_DRAFT_LENGTH)] | Literal["auto"] = Field(
        default="auto", description=f'"auto" or a whole number from 0 to {MAX_DRAFT_LENGTH}'
    )
    tree: bool | None = Field(default=None, description="True or False")
    """None until the engine puts in the hardware's choice."""
    max_new_tokens: Whole = Field(default=128, ge=1, description="a whole number of at least 1")
    temperature: Real = Field(default=0.0, ge=0, le=1e6, description="a number from 0 (greedy) to a million")
    top_k: Annotated[Whole, Field(ge=0), AfterValidator(lambda k: k * (k < _ANY_VOCABULARY))] | None = Field(
        default=None, description="a whole number of at least 0 (off)"
    )
    top_p: Real | None = Field(default=None, gt=0, le=1, description="a number above 0 and at most 1")
    repetition_penalty: Real | None = Field(
        default=None, ge=1e-3, le=1e3, description="a number from 0.001 to 1000, where 1 is off"
    )
    seed: Annotated[int, BeforeValidator(_number)] = Field(
        default_factory=lambda: secrets.randbelow(2**31),
        ge=0,
        lt=2**64,
        description="a whole number from 0 to 2**64 - 1",
    )
    rule: Literal["coupled", "rejection"] = Field(default="coupled", description="coupled or rejection")
    stop: Annotated[tuple[Words, ...], BeforeValidator(_strings)] = Field(
        default=(), fail_fast=True, description="non-empty strings of whole characters"
    )
    baseline: bool = Field(default=True, description="True or False")
    exit_layer: Whole | None = Field(default=None, ge=1, description="a whole number of at least 1")
    system: Annotated[str, AfterValidator(lambda text: (text.encode() and text) or None)] | None = Field(
        default=None, description="text of whole characters"
    )
    raw: bool = Field(default=False, description="True or False")
    chat_template_kwargs: Annotated[dict[str, Any], AfterValidator(json_copy)] | None = Field(
        default=None, description=f"a dict of JSON values for the chat template, at most {_MAX_NESTING} deep"
    )
    tunable: bool = Field(default=False, description="True or False")

    @property
    def sampling(self) -> dict[str, Any]:
        """The settings that decide the text, in a form where equal means the same text."""
        sampling: dict[str, Any] = {"temperature": self.temperature, "repetition_penalty": self.repetition_penalty or 1}
        if self.temperature:
            sampling |= {"top_k": self.top_k or 0, "top_p": self.top_p or 1, "seed": self.seed, "rule": self.rule}
        return sampling

    @property
    def repeats_plain_text(self) -> bool:
        """False where only the distribution, and not the sample, is plain decoding's."""
        return self.rule == "coupled" or self.temperature == 0

    def changed(self, **values: Any) -> Settings:
        """A copy with these values, which are not checked."""
        return self.model_copy(update=values)

    def to_dict(self) -> dict[str, Any]:
        return {**dict(self), "stop": list(self.stop)}


NAMES = tuple(Settings.model_fields)


def parse(given: Mapping[str, Any], drafters: Collection[str] | None = None) -> Settings:
    """Check what a user gave. A setting that is absent or None takes its default; a seed is drawn.

    With no `drafters` any name will do, as in a trace that a user's own function drafted.
    """
    if unknown := [name for name in given if name not in NAMES]:
        raise SpecvizError(f"Unknown setting {shown(unknown[0])}; the settings are {', '.join(NAMES)}.")
    drafter = given.get("drafter")
    if drafters is not None and drafter is not None and not (isinstance(drafter, str) and drafter in drafters):
        raise SettingError("drafter", f"must be one of {', '.join(drafters)}, not {shown(drafter)}.")
    try:
        settings = Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        name = str(error.errors(include_input=False)[0]["loc"][0])
        raise SettingError(
            name, f"must be {Settings.model_fields[name].description}, not {shown(given[name])}."
        ) from None
    if settings.tree and settings.draft_length != "auto":
        raise SpecvizError('A tree chooses its own size; set the draft length to "auto", or turn tree off.')
    if settings.tree and settings.rule == "rejection":
        raise SpecvizError("The rejection rule checks a chain, not a tree; use the coupled rule, or turn tree off.")
    if settings.raw and settings.system:
        raise SpecvizError("A system prompt is part of the chat template, which raw leaves out; give one or the other.")
    if settings.raw and settings.chat_template_kwargs:
        raise SettingError("chat_template_kwargs", "are for the chat template, which raw leaves out; give one of them.")
    if settings.tunable and not settings.repeats_plain_text:
        raise SettingError("tunable", "does not go with the rejection rule, where drafts decide the text; use coupled.")
    return settings
