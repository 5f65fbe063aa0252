"""Acceptance by position: the share of rounds in which the first draft was accepted, the first two, and so on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from specviz.inputs.settings import MAX_DRAFT_LENGTH

_ROUNDING = 0.002  # a log prints three decimals, and a server's counters are not read at one instant


@dataclass(frozen=True)
class Acceptance:
    source: str
    by_position: list[float]
    rounds: int | None
    """How many rounds it was measured on, if that is known."""
    notes: list[str]


@dataclass(frozen=True)
class Sample:
    """Some rounds at one draft length."""

    rounds: float
    by_position: list[float]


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
