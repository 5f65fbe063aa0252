"""The record of a run. One trace feeds the page, the terminal, the export and the benchmark.

docs/formats.md describes the JSON. Nothing here imports torch or Gradio.
"""

from __future__ import annotations

import os
import reprlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from specviz.errors import SpecvizError
from specviz.player import compact as compact_player
from specviz.player import saving
from specviz.system.printing import printable

FORMAT = 1
Origin = Literal["template", "prompt", "answer"]
FinishReason = Literal["eos", "length", "stop", "context", "cancelled"]


@dataclass(frozen=True)
class Candidate:
    id: int
    text: str
    model: float
    """The model's probability: at temperature 1 in a greedy run, and otherwise as sampled from."""
    draft: float
    """The drafter's probability."""
    residual: float | None = None


@dataclass(frozen=True)
class Position:
    """One place in the text, as the verifying pass saw it."""

    choice: int
    """The model's own token. Past a rejection nothing is chosen, and this is its likeliest."""
    candidates: list[Candidate]
    draw: float | None = None


@dataclass(frozen=True)
class Source:
    """Where in the text a draft was copied from."""

    position: int
    before: str
    origin: Origin | None = None
    """`template` is the chat template's own words, such as a system prompt that the user never saw."""


@dataclass(frozen=True)
class Divergence:
    """The first new token that plain decoding chose differently, and its lead in logits."""

    position: int
    margin: float


@dataclass(frozen=True)
class Round:
    draft_length: int | Literal["auto"]
    draft_ids: list[int]
    draft_parents: list[int]
    num_accepted: int
    token_ids: list[int]
    seconds: float
    plain_seconds: float | None
    accepted: list[int]
    """Indices into the drafts."""
    texts: list[str]
    draft_texts: list[str]
    draft_sources: list[Source | None]
    positions: list[Position | None] = field(repr=False)
    """positions[0] follows the text, and positions[i + 1] follows draft i."""
    draft_seconds: float
    verify_seconds: float
    plain_token_seconds: list[float] | None
    matches_plain: bool | None
    divergence: Divergence | None = None
    drafter_prefill_seconds: float | None = None
    """The part of `seconds` in which the drafter read the prompt. None in a trace that did not count it."""
    device: str | None = None
    tree: bool | None = None
    """Whether a tree was asked for. The round's drafts may still be a chain."""
    drafter: str | None = None
    replanned: bool = False
    """Whether the page made this round from a `DraftTable`. Its times are then that table's."""

    @property
    def rejected(self) -> bool:
        """Whether a draft was turned down, as opposed to the drafts or the text running out."""
        last = self.accepted[-1] if self.accepted else -1
        return len(self.token_ids) > self.num_accepted and last in self.draft_parents

    @property
    def depth(self) -> int:
        depths: list[int] = []
        for parent in self.draft_parents:
            depths.append(1 if parent < 0 else depths[parent] + 1)
        return max(depths, default=0)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Chain:
    """The longest chain of drafts from one position. A round of length k there is its first k."""

    draft_ids: list[int]
    draft_texts: list[str]
    draft_sources: list[Source | None]
    positions: list[Position | None] = field(repr=False)
    num_accepted: int
    auto_length: int
    """How many of the drafts `auto` would check."""


@dataclass(frozen=True)
class DraftTable:
    """What makes a run tunable. Each list of seconds is by the number of drafts in a round."""

    chains: list[Chain] = field(repr=False)
    """chains[i] follows token_ids[i]."""
    seconds: list[float]
    draft_seconds: list[float]
    verify_seconds: list[float]
    plain_seconds: float
    drafter_prefill_seconds: float


@dataclass(frozen=True)
class ModelShape:
    """The target model's size, and the bytes that one pass reads, as its backend holds them."""

    num_layers: int
    width: int
    """The length of a hidden state."""
    vocab_size: int
    layer_bytes: int
    """The weights that a token's pass reads in one layer. Where the layers differ, this is their mean."""
    lm_head_bytes: int
    kv_bytes_per_token: int
    """What one token takes in the KV cache, over all layers."""


@dataclass(frozen=True)
class Summary:
    speedup: float | None
    tokens_per_pass: float | None
    acceptance_rate: float | None
    acceptance_by_position: list[float]
    alpha: float | None
    matches_plain: bool | None
    decode_seconds: float
    plain_seconds: float | None
    prefill_seconds: float
    divergence: Divergence | None
    drafter_prefill_seconds: float | None
    estimated: bool
    """Whether any round was replanned, so that the times and the speedup are estimates and not measurements."""


def ratio(numerator: float | None, denominator: float) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None


def summarise(
    rounds: Sequence[Round], prefill_seconds: float = 0.0, timed: bool = True, compared: bool = True
) -> Summary:
    """`timed` and `compared` say whether plain decoding ran, and whether its tokens were to be the same."""
    plain_times = [round_.plain_seconds for round_ in rounds if round_.plain_seconds is not None]
    plain_seconds = sum(plain_times) if timed and len(plain_times) == len(rounds) else None
    seconds = sum(round_.seconds for round_ in rounds)
    lengths = sorted(round_.num_accepted for round_ in rounds)
    accepted = sum(lengths)
    matches = {round_.matches_plain for round_ in rounds}
    charged = [round_.drafter_prefill_seconds for round_ in rounds if round_.drafter_prefill_seconds is not None]
    one_device = len({round_.device for round_ in rounds} - {None}) <= 1
    return Summary(
        speedup=ratio(plain_seconds, seconds) if one_device else None,
        tokens_per_pass=ratio(sum(len(round_.token_ids) for round_ in rounds), len(rounds)),
        acceptance_rate=ratio(accepted, sum(len(round_.draft_ids) for round_ in rounds)),
        acceptance_by_position=[
            (len(rounds) - bisect_right(lengths, position)) / len(rounds)
            for position in range(max((round_.depth for round_ in rounds), default=0))
        ],
        alpha=ratio(accepted, accepted + sum(round_.rejected for round_ in rounds)),
        matches_plain=False not in matches if timed and compared and None not in matches else None,
        decode_seconds=seconds,
        plain_seconds=plain_seconds,
        prefill_seconds=prefill_seconds,
        divergence=next((round_.divergence for round_ in rounds if round_.divergence), None),
        drafter_prefill_seconds=sum(charged, 0.0) if charged or not rounds else None,
        estimated=any(round_.replanned for round_ in rounds),
    )


@dataclass(frozen=True)
class Trace:
    model: str
    device: str
    dtype: str
    hardware: str
    compute_path: str
    """The backend. Not named `path`: Gradio's client would take the trace for a file."""
    settings: dict[str, Any]
    prompt: str
    prompt_token_ids: list[int]
    token_ids: list[int]
    first_text: str
    """The text of the token that the prompt's pass gave, before any round."""
    text: str
    finish_reason: FinishReason
    rounds: list[Round]
    prefill_seconds: float
    notes: list[str] = field(default_factory=list)
    messages: list[dict[str, Any]] | None = None
    """The whole chat, where the prompt was one."""
    draft_table: DraftTable | None = None
    model_shape: ModelShape | None = None
    """None in a trace that was stored without it."""

    @property
    def drafter_prefill_seconds(self) -> float | None:
        return self.summary.drafter_prefill_seconds

    @property
    def summary(self) -> Summary:
        compared = self.settings["rule"] == "coupled" or self.settings["temperature"] == 0
        return summarise(self.rounds, self.prefill_seconds, self.settings["baseline"], compared)

    def spelled(self) -> str:
        """The tokens' texts, end to end. Unlike `text`, this includes a stop string."""
        return self.first_text + "".join(text for round_ in self.rounds for text in round_.texts)

    def until(self, num_rounds: int) -> Trace:
        """This trace as it stood after so many rounds: something to `resume` from."""
        if not isinstance(num_rounds, int) or num_rounds < 0:
            raise SpecvizError(f"until takes a whole number of rounds from 0 up, not {num_rounds!r}.")
        if num_rounds >= len(self.rounds):
            return self
        earlier = replace(self, rounds=self.rounds[:num_rounds])
        return replace(
            earlier,
            token_ids=self.token_ids[: 1 + sum(len(round_.token_ids) for round_ in earlier.rounds)],
            text=earlier.spelled(),
            finish_reason="cancelled",
            draft_table=None,
        )

    def save(self, path: str | os.PathLike[str], *, compact: bool = False) -> None:
        """Write the trace as `.json`, or its player as `.html` or `.gif`. `compact` HTML is the stage alone."""
        saving.save(self.to_dict(), path, compact)

    def _repr_html_(self) -> str:
        """A notebook shows the compact player."""
        return compact_player.inline(self.to_dict())

    def __repr__(self) -> str:
        summary, short = self.summary, reprlib.Repr()
        short.maxstring = 100
        speed = "{:.2f}x the speed of plain decoding"
        if summary.estimated:
            speed = "about {:.1f}x the speed of plain decoding (estimated)"
        figures = [
            (summary.tokens_per_pass, "{:.2f} tokens per pass"),
            (summary.acceptance_rate, "{:.0%} of drafts accepted"),
            (summary.speedup, speed),
        ]
        known = [pattern.format(value) for value, pattern in figures if value is not None]
        lines = [
            f"<Trace of {self.model}, drafted by {self.settings['drafter']}",
            f"prompt: {short.repr(self.prompt)}",
            f"text:   {short.repr(self.text)}",
            f"tokens: {len(self.token_ids)}, rounds: {len(self.rounds)}, ended by {self.finish_reason}",
            ", ".join(known),
            *self.notes,
        ]
        return "\n  ".join(map(printable, filter(None, lines))) + ">"

    def to_dict(self) -> dict[str, Any]:
        summary = asdict(self.summary)
        fields = {name: value for name, value in asdict(self).items() if value is not None}
        return {"format": FORMAT, **fields, "drafter_prefill_seconds": self.drafter_prefill_seconds, "summary": summary}
