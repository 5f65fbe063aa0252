"""Prompt lookup: find the text's ending earlier in the text, and guess that it goes on the same way."""

from collections.abc import Sequence

import numpy as np

from specviz.backends.base import Branch
from specviz.backends.ops import Rows
from specviz.drafters.base import Drafter, DrafterFactory, Guess
from specviz.heads.matching import SuffixMatches
from specviz.inputs.settings import Settings

_CHANCE_BY_LENGTH = (0.0, 0.15, 0.44, 0.56, 0.67, 0.71, 0.79, 0.81, 0.91)
"""How often a lone match of each length goes on the same way, fitted on SmolLM2's answers to the training prompts."""


class Lookup(DrafterFactory):
    name = "lookup"
    label = "text lookup"
    explanation = "Finds the text’s ending earlier in the text, and guesses that it goes on the same way."
    rank = 40
    typical_cost = 0.01

    def drafter(self, settings: Settings, first_token: int, max_length: int) -> Drafter:
        return LookupDrafter(first_token)


class LookupDrafter:
    layer_ids = ()

    def __init__(self, first_token: int) -> None:
        self._matches = SuffixMatches(first_token)

    def observe(self, hidden_states: Rows, tokens: Sequence[int]) -> None:
        self._matches.extend(tokens)

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        return [self._guess(branch) for branch in branches]

    def _guess(self, branch: Branch) -> Guess | None:
        lengths = self._matches.lengths(branch)
        longest = lengths.max(initial=0)
        if longest == 0:
            return None
        # The longest matches vote, and the most recent breaks a tie.
        votes: dict[int, list[int]] = {}
        for position in np.flatnonzero(lengths == longest)[::-1].tolist():
            votes.setdefault(int(self._matches.followers[position]), []).append(position + 1)
        ranked = sorted(votes, key=lambda token: -len(votes[token]))
        counts = np.array([len(votes[token]) for token in ranked])
        # n matches that agree are surer than one: the odds grow with n.
        odds = _CHANCE_BY_LENGTH[longest] / (1 - _CHANCE_BY_LENGTH[longest])
        return Guess(np.array(ranked), counts * odds / (1 + counts.sum() * odds), lambda token: votes[token][0])
