"""What the decoding round needs from a drafter, and how a kind of drafter describes itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol

from specviz.errors import SpecvizError
from specviz.models.base import Branch, Taps
from specviz.models.ops import Array, Rows
from specviz.settings import Settings

if TYPE_CHECKING:
    from specviz.models.loading import Loaded

NUM_CANDIDATES = 16


@dataclass(frozen=True)
class Guess:
    """A drafter's candidates for one position, likeliest first."""

    token_ids: Array
    probs: Array
    """Each one's chance of being the model's top choice. What is left of 1 goes to "none of these"."""
    source_of: Callable[[int], int | None] = lambda _: None
    """The position in the text that a candidate is copied from, if it is. For display only."""


class Drafter(Protocol):
    """Follows one text. It is made knowing the first token, and `observe` tells it the others."""

    @property
    def taps(self) -> Taps:
        """Its kind's."""

    def observe(self, states: Rows, tokens: Sequence[int]) -> None:
        """The text grew by `tokens`; `states[i]` holds the tapped states just before `tokens[i]`.

        Everything drafted so far is forgotten.
        """

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        """What follows each branch, or None for no idea. They are of one length, and their parents came before."""


@dataclass(frozen=True)
class Parts:
    """What the user loaded, for a kind of drafter to be made from."""

    target: Loaded
    heads: Path | None = None
    draft_model: Loaded | None = None


class Unfit(SpecvizError):
    """This kind cannot draft for this model. The message is shown to whoever asks for it."""


class Kind(ABC):
    """A kind of drafter. The class describes it, and an instance is ready to draft for one model.

    Settings, the command line and the page all learn of it from `catalogue`, which finds it in this folder.
    """

    name: str
    label: str
    """A few words that complete "drafted by"."""
    explanation: str
    """One sentence."""
    rank: ClassVar[int]
    """The lowest that fits is the default, unless another uses the heads that were given."""
    typical_cost: ClassVar[float] = 0.3
    """Of one draft, in passes, for when the clock must not decide."""
    at_once: ClassVar[bool] = False
    """Whether a round's first guess does the work for all its drafts."""
    timed_at_load: ClassVar[bool] = True
    has_cache: ClassVar[bool] = False
    """Whether its memory of a text can be as large as the model's own."""

    taps: Taps = ()
    """The states of the model that it reads."""
    uses_given_heads = False

    def __init__(self, parts: Parts) -> None:
        """Raise `Unfit` if it does not fit."""
        self.model = parts.target.model

    @abstractmethod
    def drafter(self, settings: Settings, first_token: int, max_length: int) -> Drafter:
        """For one text of up to `max_length` tokens. This runs on speculation's clock."""

    def prepare(self, settings: Settings) -> None:  # noqa: B027
        """Do whatever these settings need once, or raise `Unfit`. This runs before any clock starts."""
