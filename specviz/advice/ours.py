"""Acceptance from a trace or a bench.json. Only a fixed length tries every position, so that is preferred."""

from collections import defaultdict
from typing import Annotated, Any, Literal

from pydantic import AliasPath, BaseModel, Field, ValidationError

from specviz.advice.acceptance import MOSTLY, SHORT, Acceptance, Sample, is_possible, pooled
from specviz.errors import SpecvizError
from specviz.inputs.settings import MAX_DRAFT_LENGTH
from specviz.traces import reading
from specviz.traces.trace import Round, summarise

_REMEDY = "measure again at a fixed length, such as --draft-length 8"
_AUTO = (
    "`auto` stops drafting where it has doubts, and a position that it did not draft counts as a miss. So these "
    f"rates are lower than a fixed length's, and the best length may be longer. To be sure, {_REMEDY}."
)
_TREE = (
    "A tree tries several drafts at a position, which raises the rates, and none where it has doubts, which lowers "
    f"them. For a server, which drafts a chain, they are only a rough guide. To be sure, {_REMEDY}."
)


def from_trace(data: bytes, name: str) -> Acceptance:
    trace = reading.from_bytes(data, name)
    by_length = defaultdict[int | str, list[Round]](list)  # the length can change in mid-run
    for round_ in trace.rounds:
        by_length[round_.draft_length].append(round_)
    drafted = {length: rounds for length, rounds in by_length.items() if any(each.draft_ids for each in rounds)}
    samples = {length: Sample(len(own), summarise(own).acceptance_by_position) for length, own in drafted.items()}
    if not samples:
        raise SpecvizError(f"{name} is a run in which nothing was drafted; {_REMEDY}, on a longer answer.")
    if fixed := [sample for length, sample in samples.items() if length != "auto"]:
        chosen, notes = fixed, ["The rounds at `auto` were left out."] if "auto" in samples else []
        asked = [(round_.draft_length, round_.depth) for round_ in trace.rounds if round_.draft_length != "auto"]
        if sum(depth for _, depth in asked) < MOSTLY * sum(length for length, _ in asked):
            notes.append(SHORT)
    else:
        chosen, notes = [samples["auto"]], [_TREE if trace.settings["tree"] else _AUTO]
    source = f"a trace of {trace.model}, drafted by {trace.settings['drafter']}"
    used = [round_ for length, own in drafted.items() if length != "auto" or not fixed for round_ in own]
    gain = _gain(sum(len(round_.token_ids) - 1 for round_ in used), sum(round_.num_accepted for round_ in used))
    return Acceptance(source, pooled(chosen), len(used), notes, gain)


def _gain(further_tokens: float, accepted: float) -> float:
    """`Acceptance.gain`, from the tokens beyond each round's first and the accepted drafts of the same rounds."""
    return min(further_tokens / accepted, 1) if accepted else 1


class _Row(BaseModel):
    tokens: Annotated[int, Field(ge=0, le=10**15)]
    tokens_per_pass: Annotated[float, Field(ge=1, le=1000)] | None
    acceptance_rate: float | None = None
    acceptance_by_position: Annotated[list[float], Field(fail_fast=True)] | None = None


class _Settings(BaseModel):
    drafter: str
    draft_length: Annotated[int, Field(ge=0, le=MAX_DRAFT_LENGTH)] | Literal["auto"]
    tree: bool = False


class _Run(BaseModel):
    """The little that advice needs of a benchmark's run."""

    name: str
    settings: _Settings
    total: _Row = Field(validation_alias=AliasPath("groups", "all"))

    @property
    def drafter(self) -> str:
        """What the table calls it, which tells two sets of heads apart where their settings do not."""
        return self.name.rpartition(", ")[0] or self.settings.drafter

    @property
    def fixed_length(self) -> int:
        return 0 if self.settings.draft_length == "auto" else self.settings.draft_length

    @property
    def is_usable(self) -> bool:
        by_position = self.total.acceptance_by_position
        return bool(self.total.tokens_per_pass and (self.fixed_length if by_position is None else by_position))


class _Report(BaseModel):
    model: str
    runs: list[_Run] = Field(fail_fast=True)
    recommended: str | None = Field(None, validation_alias=AliasPath("recommendation", "name"))


def from_bench(value: dict[str, Any], name: str) -> Acceptance:
    """The longest chain of the recommended drafter, over all prompts."""
    try:
        report = _Report.model_validate(value)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise SpecvizError(f"{name} is not a whole bench.json (see {field}); run `specviz bench` again.") from error
    runs = [run for run in report.runs if run.is_usable]
    if not runs:
        raise SpecvizError(f"{name} has no run with acceptance by position; {_REMEDY}.")
    drafter = next((run for run in runs if run.name == report.recommended), runs[0]).drafter
    own = [run for run in runs if run.drafter == drafter]
    run = max(own, key=lambda run: (run.fixed_length, not run.settings.tree))
    notes = [] if run.fixed_length else [_TREE if run.settings.tree else _AUTO]
    tokens_per_pass = run.total.tokens_per_pass or 1
    if (rate := run.total.acceptance_rate) and (tokens_per_pass - 1) / rate < MOSTLY * run.fixed_length:
        notes.append(SHORT)
    if len(own) < len(runs):
        notes.append(f"Several drafters were measured. This is for {drafter}; for another, benchmark it alone.")

    if (by_position := run.total.acceptance_by_position) is None:
        by_position = _evenly(tokens_per_pass, run.fixed_length)
        notes.append(
            "This bench.json has no acceptance by position, so every position is assumed to have one conditional "
            "rate: the one that gives the run's tokens per pass. Run `specviz bench` again for the real ones."
        )
    if not is_possible(by_position):
        raise SpecvizError(f"{name} has acceptance rates that cannot be; run `specviz bench` again.")
    source = f"a benchmark of {report.model}, the run with {run.name}"
    gain = _gain(tokens_per_pass - 1, sum(by_position))
    return Acceptance(source, by_position, round(run.total.tokens / tokens_per_pass), notes, gain)


def _evenly(tokens_per_pass: float, length: int) -> list[float]:
    """r, r², ... for the r at which so many positions give `tokens_per_pass`, found by bisection."""
    low, high = 0.0, 1.0
    for _ in range(50):
        rate = (low + high) / 2
        low, high = (rate, high) if sum(rate**k for k in range(length + 1)) < tokens_per_pass else (low, rate)
    return [low**k for k in range(1, length + 1)]
