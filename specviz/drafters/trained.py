"""What the drafters that `specviz train` makes have in common: finding their stored heads."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from specviz.backends.ops import Array
from specviz.drafters.base import DrafterFactory, Unfit
from specviz.heads.terms import FINITE_ODDS
from specviz.loading.setup import Setup

if TYPE_CHECKING:
    from specviz.heads.store import Stored


class TrainedFactory(DrafterFactory):
    stored_as: ClassVar[tuple[str, ...]]
    """The kinds of head, as heads.json names them, that this drafter runs."""
    guesses_to_judge = 32  # ours are weaker than published heads, and have recognised their model by its weights

    def __init__(self, setup: Setup, stored: Stored | None = None) -> None:
        """Training passes the heads that it has not stored yet."""
        from specviz.heads import store

        super().__init__(setup)
        found = (stored, False) if stored else store.find(self.stored_as, setup.target, setup.heads)
        if found is None:
            raise Unfit(
                f"{setup.target.name} has no heads for the {self.name} drafter; "
                f"make some with `specviz train --drafter {self.name}`."
            )
        stored, self.uses_given_heads = found
        self.calibration = stored.calibration
        self.load_weights(stored.head)

    @cached_property
    def candidates(self) -> Callable[[Array, Array], tuple[Array, Array]]:
        """`Calibration.candidates`, compiled where the backend is."""
        if self.model.backend != "tuned":
            return self.calibration.candidates
        from specviz.backends.tuned.candidates import candidates

        numbers = float(self.calibration.slope), float(self.calibration.shift), *FINITE_ODDS
        return lambda top, token_of: candidates(top, token_of, *numbers)

    @abstractmethod
    def load_weights(self, head: Any) -> None:
        """Move the weights into the model's backend."""
