"""Going on from earlier rounds. The trace that results must be true of its first part as well as of the rest."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from specviz.drafters import catalogue
from specviz.errors import SpecvizError
from specviz.inputs.prompt import Prompt
from specviz.inputs.settings import SettingError, Settings
from specviz.loading.setup import LoadedModel
from specviz.traces.trace import Round, Trace


@dataclass(frozen=True)
class Resume:
    """The tokens and rounds that a resumed run starts with."""

    token_ids: list[int] = field(default_factory=list)
    prefill_charged: bool = False
    """Whether an earlier round was charged for this drafter's pass over the prompt."""
    rounds: list[Round] = field(default_factory=list)
    """Empty where the caller keeps them itself, as the page does."""
    notes: list[str] = field(default_factory=list)


def inherited(trace: Trace, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the trace's settings, overridden by those that the user gives."""
    settings = dict(trace.settings)
    if given.get("draft_length") not in (None, "auto") or given.get("rule") == "rejection":
        settings.pop("tree", None)
    if "drafter" not in given and settings["drafter"] not in catalogue.FACTORIES:
        raise SpecvizError(
            f"The trace to resume was drafted by the function {settings['drafter']}; pass it, or another, as drafter."
        )
    return {**settings, **given}


def of_trace(trace: Trace, target: LoadedModel, hardware: str, prompt: Prompt, settings: Settings) -> Resume:
    """Refuse a trace whose text this model, prompt and settings would not have written."""
    if trace.prompt != prompt.text:
        raise SpecvizError("The trace to resume has another prompt; pass the prompt that it was made with.")
    if os.path.realpath(trace.model) != os.path.realpath(target.name):  # a folder has many spellings
        raise SpecvizError(f"The trace to resume was made by {trace.model}; load that model, or start afresh.")
    if trace.prompt_token_ids != prompt.token_ids:
        raise SpecvizError(
            "The trace to resume has other messages, system, raw or chat_template_kwargs; "
            "pass those that it was made with."
        )
    if str(target.model.dtype) != f"torch.{trace.dtype}":
        raise SpecvizError(f"The trace to resume was made in {trace.dtype}; load the model so, or start afresh.")
    before = Settings(**trace.settings).sampling
    for name, value in settings.sampling.items():
        if before[name] != value:
            raise SettingError(
                name, f"was {trace.settings[name]} for the text to resume, and decides it; keep that, or start afresh."
            )
    notes = []
    if trace.rounds and trace.hardware != hardware:
        notes.append(f"The first {len(trace.rounds)} rounds were timed on {trace.hardware}.")
    drafted = [round_.drafter or trace.settings["drafter"] for round_ in trace.rounds if round_.draft_length]
    rounds = [replace(round_, drafter=round_.drafter or trace.settings["drafter"]) for round_ in trace.rounds]
    return Resume(trace.token_ids, settings.drafter in drafted, rounds, notes)
