"""Noticing a trained drafter that does not fit its model. The text is right all the same, so nothing else would.

Guesses are counted and not drafts, since `auto` checks none that look hopeless.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from specviz.drafters.base import Drafter, Guess, Kind
from specviz.drafters.trained import Trained
from specviz.models.base import Branch
from specviz.models.ops import Rows
from specviz.settings import Settings

_RARELY = 0.05
_ENOUGH_GUESSES = 8  # a published drafter gets most of its first ones right
_ENOUGH_OF_OURS = 32  # ours are weaker, and have already recognised their model by its weights


class Watch:
    """Compares each round's first guess with the token that came."""

    def __init__(self, kind: Kind, settings: Settings) -> None:
        self._label, self._enough = kind.label, _ENOUGH_OF_OURS if isinstance(kind, Trained) else _ENOUGH_GUESSES
        # A drafter that reads the model's states was trained on them. A very hot text is beyond any drafter.
        self._applies = bool(kind.taps) and settings.temperature <= 1
        self._were_right: list[bool] = []

    def over(self, kind: Kind) -> Kind:
        """The same kind, whose latest drafter is watched. One made before it was only being timed."""

        def drafter(settings: Settings, first_token: int, max_length: int) -> Drafter:
            self._were_right = []
            return _Watched(kind.drafter(settings, first_token, max_length), self._were_right)

        watched: Any = copy.copy(kind)
        watched.drafter = drafter
        return watched if self._applies else kind

    def notes(self) -> list[str]:
        if len(self._were_right) < self._enough or sum(self._were_right) > _RARELY * len(self._were_right):
            return []
        return [
            f"The first drafts by {self._label} were almost never right, so that drafter may not match this model; "
            "check that it was made for it, or choose another."
        ]


class _Watched:
    def __init__(self, drafter: Drafter, were_right: list[bool]) -> None:
        self.taps, self._drafter, self._were_right = drafter.taps, drafter, were_right
        self._first: list[Guess | None] = []

    def observe(self, states: Rows, tokens: Sequence[int]) -> None:
        self._were_right += [guess is not None and int(guess.token_ids[0]) == tokens[0] for guess in self._first]
        self._first = []
        self._drafter.observe(states, tokens)

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        guesses = self._drafter.guess(branches)
        self._first = self._first or guesses
        return guesses
