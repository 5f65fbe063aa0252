"""What the drafters that others publish have in common: finding the given heads, and turning logits into guesses."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

from specviz.backends.ops import Array, Ops, Rows, unpack_top
from specviz.drafters.base import NUM_CANDIDATES, DrafterFactory, Guess, Unfit
from specviz.heads.terms import GUESS_TEMPERATURE, Calibration

if TYPE_CHECKING:
    from specviz.heads.published import Published
    from specviz.loading.setup import Setup


class PublishedFactory(DrafterFactory):
    uses_given_heads = True

    def __init__(self, setup: Setup) -> None:
        from specviz.heads import published

        super().__init__(setup)
        if setup.heads is None or published.design_of(setup.heads) != self.name:
            raise Unfit(
                f"The {self.name} drafter needs {self.label} made for {setup.target.name}; load them with heads."
            )
        with published.opened(setup.heads, setup.target) as heads:
            self.lay_out(heads)

    @abstractmethod
    def lay_out(self, heads: Published) -> None:
        """Move the weights into the model's backend."""


def likeliest(ops: Ops, logits: Rows) -> Rows:
    """On the device: all that need cross to the host."""
    return ops.top(ops.softmax(logits / GUESS_TEMPERATURE), min(NUM_CANDIDATES, logits.shape[1]))


def guesses(ops: Ops, best: Rows, vocabulary: Array | None = None) -> list[Guess | None]:
    """One for each row of `likeliest`. A row that overflowed in half precision has no idea."""
    columns, probs = unpack_top(ops.fetch(best))
    token_ids, chances = columns if vocabulary is None else vocabulary[columns], Calibration().apply(probs)
    return [Guess(token_ids[row], chances[row]) if probs[row, 0] > 0 else None for row in range(len(probs))]
