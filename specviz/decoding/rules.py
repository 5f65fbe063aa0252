"""Accept rules: how a draft is picked, and how the model's token is chosen given the draft.

Under every rule a draft is accepted when the chosen token is that draft, and the chosen token is
distributed exactly as it would be with no draft at all.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from specviz.backends.base import Logits
from specviz.backends.ops import Array
from specviz.backends.sampling import Offer, Sampler, pick
from specviz.decoding.draft import Draft, branches
from specviz.drafters.base import Guess
from specviz.heads.terms import GUESS_TEMPERATURE
from specviz.inputs.settings import Settings

LUCKY_DRAW = 3
"""What the noise is taken to multiply the odds by, for the best of the tokens that a guess leaves out."""
_MAX_NOISE_STRENGTH = 8  # keeps the odds finite


class Choice(NamedTuple):
    """The model's token for one position."""

    token: int
    draw: float | None = None
    """Under `rejection`: the uniform number that was compared with model over draft probability."""


Choices = Callable[[int], Choice]
"""The model's choice at each row of the verifying pass. Ask in order along one branch, until one is not a draft."""


class Rule(Protocol):
    def propose(self, guess: Guess, position: int) -> list[tuple[int, float]]:
        """The tokens to draft, best first, each with its chance of being accepted.

        Under `rejection` the chance must not depend on the token drawn: to drop unlikely draws would bias the output.
        """

    def choose(self, logits: Logits, text: Sequence[int], drafts: Sequence[Draft]) -> Choices:
        """The tokens that follow `text` and each of `drafts`."""


def draft_probs(sampler: Sampler, guess: Guess) -> Array:
    """The distribution that a draft is drawn from, over the guess's candidates."""
    return sampler.probs(GUESS_TEMPERATURE * np.log(guess.probs))


def noise_strength(settings: Settings) -> float:
    """The power of the noise that turns a guess, made at one temperature, into a sample at the run's."""
    return min(settings.temperature / GUESS_TEMPERATURE, _MAX_NOISE_STRENGTH)


def rule_for(sampler: Sampler, start: int) -> Rule:
    """`start` is the length of the text so far: a resumed run must not reuse the draws that made it."""
    if sampler.greedy:
        return Greedy(sampler)
    return Coupled(sampler) if sampler.settings.rule == "coupled" else Rejection(sampler, start)


class Greedy:
    """The model takes its likeliest token."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def propose(self, guess: Guess, position: int) -> list[tuple[int, float]]:
        return list(zip(guess.token_ids.tolist(), guess.probs.tolist(), strict=True))

    def choose(self, logits: Logits, text: Sequence[int], drafts: Sequence[Draft]) -> Choices:
        self._sampler.forget_before(len(text))
        token_at = logits.choose(self._sampler, text, branches(drafts))
        return lambda row: Choice(token_at(row))


class Coupled(Greedy):
    """Drafter and model sample with the same noise (Daliri et al., 2024), so they often agree.

    The model never looks at the draft, which is why one seed gives one text whatever was drafted.
    """

    def propose(self, guess: Guess, position: int) -> list[tuple[int, float]]:
        # The noise shifts each candidate's odds of winning. The tokens not on offer get a fairly lucky draw.
        strength = noise_strength(self._sampler.settings)
        odds = guess.probs / self._sampler.noise(position)[guess.token_ids] ** strength
        chances = odds / (odds.sum() + max(1 - guess.probs.sum(), 0) * LUCKY_DRAW**strength)
        allowed = draft_probs(self._sampler, guess) > 0  # by top-k and top-p
        return [(int(guess.token_ids[i]), float(chances[i])) for i in np.argsort(-odds) if allowed[i]]


class Rejection:
    """The textbook rule (Leviathan et al., 2023), for a chain."""

    def __init__(self, sampler: Sampler, start: int) -> None:
        self._sampler = sampler
        self._rng = np.random.default_rng([sampler.settings.seed, start, 1])
        self._unused: list[float] = []
        """Uniform numbers that were shown to the backend for rows that the round never reached."""

    def propose(self, guess: Guess, position: int) -> list[tuple[int, float]]:
        probs = draft_probs(self._sampler, guess)
        chance = np.minimum(probs, guess.probs).sum() * guess.probs.max() ** 0.5
        uniform = self._unused.pop(0) if self._unused else self._rng.random()
        return [(int(guess.token_ids[pick(probs, uniform)]), float(chance))]

    def choose(self, logits: Logits, text: Sequence[int], drafts: Sequence[Draft]) -> Choices:
        # Each draft uses one number, and the replacement or the bonus token uses the next.
        self._unused += [self._rng.random() for _ in range(len(drafts) + 1 - len(self._unused))]
        uniforms = list(self._unused)
        offers = [
            Offer(draft.token, draft.guess.token_ids, draft_probs(self._sampler, draft.guess), *uniforms[row : row + 2])
            for row, draft in enumerate(drafts)
        ]
        nothing = Offer(0, np.zeros(0, int), np.zeros(0), 0, uniforms[len(drafts)])
        token_at = logits.rejection_sample(self._sampler, text, branches(drafts), [*offers, nothing])

        def choice_at(row: int) -> Choice:
            token, drafted = token_at(row), row < len(drafts)
            self._unused = uniforms[row + 1 + (drafted and token != drafts[row].token) :]
            return Choice(token, uniforms[row] if drafted else None)

        return choice_at
