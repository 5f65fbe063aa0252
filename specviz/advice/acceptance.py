"""Acceptance by position: the share of rounds in which the first draft was accepted, the first two, and so on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from specviz.errors import SpecvizError
from specviz.inputs.settings import MAX_DRAFT_LENGTH

FEW_ROUNDS = 100  # a share's standard error is then up to 0.05
MOSTLY = 0.8  # of the drafts asked for; the end of an answer alone costs a few
SHORT = (
    "The drafter often had fewer guesses than it was asked for, as lookup does. A missing draft counts as a miss, "
    "and its cost is still charged, so the speedups are on the low side."
)
_ONLY_DRAFTING = "A server counts only rounds that drafted. A drafter that often has no guess, as ngram, gains less."
_ALIKE = 0.1  # how far two replicas' shares may differ, beyond chance
_ROUNDING = 0.002  # a log prints three decimals, and a server's counters are not read at one instant


@dataclass(frozen=True)
class Acceptance:
    source: str
    by_position: list[float]
    rounds: int
    notes: list[str]
    gain: float = 1.0
    """The tokens that an accepted draft adds to its round, on average. One that ends the text adds none, because it
    takes the place of the model's own token."""


@dataclass(frozen=True)
class Sample:
    """Some rounds at one draft length."""

    rounds: float
    by_position: list[float]
    drafted: float = 0
    """In tokens. This and `origin`, the name of the server that reported the rounds, are for a server's samples."""
    origin: str = ""


def is_possible(by_position: Sequence[float]) -> bool:
    """A draft is accepted only if the one before it was, so the shares can only fall, from 1 towards 0."""
    return all(0 <= share <= min(before, 1) + _ROUNDING for before, share in pairwise([1.0, *by_position]))


def pooled(samples: Sequence[Sample]) -> list[float]:
    """The samples as one, each weighed by its rounds.

    A sample says nothing about positions beyond its own length. So each position's conditional rate comes
    from the samples that have it, and the rates are multiplied up. With equal lengths this is the weighted mean.
    """
    if len(samples) == 1:
        return samples[0].by_position
    share, by_position = 1.0, []
    for position in range(min(max(len(sample.by_position) for sample in samples), MAX_DRAFT_LENGTH)):
        long_enough = [sample for sample in samples if position < len(sample.by_position)]
        reached = sum(each.rounds * (each.by_position[position - 1] if position else 1) for each in long_enough)
        accepted = sum(each.rounds * each.by_position[position] for each in long_enough)
        share *= min(accepted / reached, 1) if reached else 0
        by_position.append(share)
    return by_position


def of_server(source: str, samples: Sequence[Sample], notes: list[str], name: str) -> Acceptance:
    """Add up a server's samples, unless they are of different draft lengths or look like different models'."""
    length, *others = sorted({len(sample.by_position) for sample in samples})
    if others:
        raise SpecvizError(f"{name} mixes draft lengths {length} and {others[-1]}; keep only the lines of one.")
    by_origin: dict[str, list[Sample]] = {}
    for sample in samples:
        by_origin.setdefault(sample.origin, []).append(sample)
    totals = [Sample(sum(each.rounds for each in own), pooled(own), origin=key) for key, own in by_origin.items()]
    busiest = max(totals, key=lambda total: total.rounds)
    for total in totals:
        gap = max(abs(a - b) for a, b in zip(total.by_position, busiest.by_position, strict=True))
        if gap > _ALIKE + 1 / math.sqrt(total.rounds):
            both = f"{busiest.origin!r} and {total.origin!r}"
            raise SpecvizError(f"{name} mixes servers whose rates differ, {both}; keep only the lines of one.")
    rounds, rates = sum(total.rounds for total in totals), pooled(samples)
    mean_length = sum(sample.drafted for sample in samples) / rounds
    # A server prints 0 for a position that it never drafted. That says nothing of how a draft there would do.
    while rates[-1] == 0 and len(rates) >= max(mean_length + 0.5, 2):
        rates = rates[:-1]
    notes = [*notes, SHORT] if mean_length < MOSTLY * len(rates) else notes
    return Acceptance(source, rates, round(rounds), [_ONLY_DRAFTING, *notes])
