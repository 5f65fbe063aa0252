"""From logits to probabilities on the host: the same steps, in the same order, as transformers' `generate`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from specviz.backends.ops import Array, Rows
from specviz.inputs.settings import Settings

COLDEST = 1e-20  # a temperature; any lower would be 0 in float32


def softmax(logits: Array, temperature: float = 1.0) -> Array:
    weights = np.exp((logits - logits.max()) / np.float32(max(temperature, COLDEST)))
    return weights / weights.sum()


def pick(probs: Array, uniform: float) -> int:
    """The sample from `probs` that a uniform number stands for."""
    cumulative = probs.cumsum(dtype=np.float64)
    return int(np.searchsorted(cumulative, uniform * cumulative[-1], side="right"))


def penalised(logits: Rows, penalty: float) -> Rows:
    """The repetition penalty, for the logits of tokens that the text already holds, in NumPy or in torch."""
    return logits.clip(max=0) * penalty + logits.clip(min=0) / penalty


@dataclass(frozen=True)
class Offer:
    """A draft as the rejection rule judges it, with the two uniform numbers that settle the matter."""

    token: int
    token_ids: Array
    draft_probs: Array
    """The distribution over `token_ids` that `token` was drawn from. Where nothing was drafted, both are empty."""
    draw: float
    """The draft stands if this is below its model probability over its draft probability."""
    redraw: float
    """Otherwise this picks from what the model wants more than the drafter did."""


class Sampler:
    """How one text's tokens are chosen from the target model's logits."""

    def __init__(
        self, settings: Settings, vocabulary_size: int, rules: Callable[[Rows, Sequence[int]], Rows] | None = None
    ) -> None:
        """`rules` are the checkpoint's own. They edit one row of logits, and apply the repetition penalty too."""
        self.settings, self._vocabulary_size = settings, vocabulary_size
        self.rules = rules
        self.greedy = settings.temperature == 0
        self.penalty = None if settings.repetition_penalty == 1 else settings.repetition_penalty
        self._noise: dict[tuple[int, object], Rows] = {}

    def process(self, logits: Array, text: Sequence[int], branch: Sequence[int] = ()) -> Array:
        """The logits, [vocabulary], that follow `text` and `branch`, after the checkpoint's rules and the penalty."""
        if self.rules:
            return self.rules(logits, [*text, *branch]).cpu().numpy()
        if self.penalty is None:
            return logits
        logits, seen = logits.copy(), np.array([*text, *branch])
        logits[seen] = penalised(logits[seen], self.penalty)
        return logits

    def probs(self, logits: Array) -> Array:
        """Temperature, then top-k, then top-p."""
        top_k, top_p = self.settings.top_k, self.settings.top_p
        if top_k and top_k < len(logits):
            logits = np.where(logits >= np.partition(logits, -top_k)[-top_k], logits, -np.inf)
        probs = softmax(logits, self.settings.temperature)
        if top_p and top_p < 1:
            # Tokens under this floor cannot add up to what is cut, so they need no sorting.
            ranked = -np.sort(-probs[probs >= min((1 - top_p) / len(probs), probs.max())])
            last = min(int(np.searchsorted(ranked.cumsum(), top_p)), len(ranked) - 1)
            probs = np.where(probs >= ranked[last], probs, 0)
            if surplus := np.count_nonzero(ranked[last + 1 :] == ranked[last]):  # of a tie, the lowest ids go
                probs[np.flatnonzero(probs == ranked[last])[:surplus]] = 0
            probs /= probs.sum()
        return probs

    def noise(self, position: int, move: Callable[[Array], Rows] | None = None) -> Rows:
        """One exponential draw for each token, fixed by the seed and the position in the text.

        argmax(probs / noise) is a sample from probs: the Gumbel-max trick, without the logarithms. It is
        always drawn on the host, so that a seed means the same on every device. `move` takes it to one.
        """
        if (position, move) not in self._noise:
            rng = np.random.default_rng([self.settings.seed, position, 0])
            drawn = move(self.noise(position)) if move else rng.standard_exponential(self._vocabulary_size)
            self._noise[position, move] = drawn
        return self._noise[position, move]

    def forget_before(self, position: int) -> None:
        self._noise = {key: noise for key, noise in self._noise.items() if key[0] >= position}
