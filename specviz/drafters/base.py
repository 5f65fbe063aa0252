"""What the decoding round needs from a drafter, and the factory that describes one and makes it for each text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Protocol

from specviz.backends.base import Branch, LayerIds
from specviz.backends.ops import Array, Rows
from specviz.errors import SpecvizError
from specviz.inputs.settings import Settings
from specviz.loading.setup import Setup

NUM_CANDIDATES = 16
_RARELY = 0.05  # of first guesses


class Guess(NamedTuple):
    """A drafter's candidates for one position, likeliest first."""

    token_ids: Array
    probs: Array
    """Each one's chance of being the model's top choice. What is left of 1 goes to "none of these"."""
    source_of: Callable[[int], int | None] = lambda _: None
    """The position in the text that a candidate is copied from, if it is. For display only."""


class Observer(Protocol):
    """Follows one text as it grows. It is made knowing the first token, and `observe` tells it the others."""

    @property
    def layer_ids(self) -> LayerIds:
        """The layers of the target model whose hidden states this drafter reads."""

    def observe(self, hidden_states: Rows, tokens: Sequence[int]) -> None:
        """The text grew by `tokens`; `hidden_states[i]` holds the hidden states just before `tokens[i]`.

        Everything drafted so far is forgotten.
        """


class Drafter(Observer, Protocol):
    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        """Guess the token after each branch, or give None. All are of one length, and come after their parents."""


class NoDrafter:
    """Stands in at draft length 0, where plain decoding must not pay for a drafter's upkeep."""

    layer_ids = ()

    def observe(self, hidden_states: Rows, tokens: Sequence[int]) -> None:
        pass

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        return [None] * len(branches)


class Unfit(SpecvizError):
    """This drafter cannot draft for this model. The message is shown to whoever asks for it."""


class DrafterFactory(ABC):
    """The class describes a drafter. An instance holds its weights for one model, and makes a `Drafter` for each text.

    Settings, the command line and the page all learn of it from `catalogue`, which finds it in this folder.
    """

    name: str
    label: str
    """A few words that complete "drafted by"."""
    explanation: str
    """One sentence on how it works, for the page."""
    rank: ClassVar[int]
    """Of the drafters that fit a model, the lowest rank is the default, unless another uses the heads given."""
    typical_cost: ClassVar[float] = 0.3
    """The assumed cost of one draft, in passes. `rejection` uses it, since timing must not change its text."""
    at_once: ClassVar[bool] = False
    """Whether a round's first guess does the work for all its drafts."""
    guesses_to_judge: ClassVar[int] = 8
    """How many wrong first guesses suggest that it was trained for another model."""
    timed_at_load: ClassVar[bool] = True
    has_kv_cache: ClassVar[bool] = False
    """Whether it keeps a KV cache that can be as large as the target model's."""

    layer_ids: LayerIds = ()
    """The layers of the target model whose hidden states it reads."""
    uses_given_heads = False

    def __init__(self, setup: Setup) -> None:
        """Raise `Unfit` if it does not fit."""
        self.model = setup.target.model

    @abstractmethod
    def drafter(self, settings: Settings, first_token: int, max_length: int) -> Drafter:
        """Make a drafter for one text of up to `max_length` tokens. The time counts against speculation."""

    def prepare(self, settings: Settings) -> None:  # noqa: B027
        """Do whatever these settings need once, or raise `Unfit`. This runs before any clock starts."""

    def mismatch_notes(self, settings: Settings, num_right: int, num_guesses: int) -> list[str]:
        """A note for the trace if its first guesses were almost never right. The text is right all the same."""
        # A drafter that reads hidden states was trained on them. A very hot text is beyond any drafter.
        judged = self.layer_ids and settings.temperature <= 1 and num_guesses >= self.guesses_to_judge
        if not judged or num_right > _RARELY * num_guesses:
            return []
        return [
            f"The first drafts by {self.label} were almost never right, so that drafter may not match this model; "
            "check that it was made for it, or choose another."
        ]
