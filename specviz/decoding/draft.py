"""The drafted tokens of one round: a chain, or a tree of which a chain is the simplest case."""

from collections.abc import Sequence
from typing import NamedTuple

from specviz.backends.base import Branch
from specviz.drafters.base import Guess

ROOT = -1
"""The parent of a draft that follows the committed text directly."""


class Draft(NamedTuple):
    branch: Branch
    """The drafted tokens that lead here, ending with this one."""
    parent: int
    """An index into the round's drafts, or ROOT."""
    guess: Guess
    """What the drafter offered for this position."""

    @property
    def token(self) -> int:
        return self.branch[-1]


def branches(drafts: Sequence[Draft]) -> list[Branch]:
    """What each row of a verifying pass follows: row 0 the text, and row i + 1 draft i."""
    return [(), *(draft.branch for draft in drafts)]
