"""The check of the rejection rule: offer each token as the draft many times, and see which rule the results fit."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from .verdict import Verdict

MODEL_PROBS = np.array([0.45, 0.25, 0.2, 0.1, 0.0])
DRAFT_PROBS = np.array([0.1, 0.15, 0.35, 0.25, 0.15])
NUM_TRIALS = 2000
_STANDARD_ERRORS = 5  # a right rule fails less than once in 100,000 checks

# A rule is two choices. Both are given as numbers, so that this file holds no solution. The right one has no message.
_CHANCES_OF_KEEPING = {
    "": [1, 1, 4 / 7, 0.4, 0],
    "Every draft is kept, so the text is the drafter's and not the model's.": [1, 1, 1, 1, 1],
    "The ratio is upside down. A draft should be safer the more the model likes it.": [2 / 9, 0.6, 1, 1, 1],
    "The comparison is the wrong way round: drafts are rejected when they should be kept.": [0, 0, 3 / 7, 0.6, 1],
    "A draft that the drafter overrates is always rejected. It should be kept some of the time.": [1, 1, 0, 0, 0],
    "Only the model's likeliest token is kept. That is the greedy rule.": [1, 0, 0, 0, 0],
    "The chance of keeping a draft depends on the model alone. It should depend on the drafter too.": MODEL_PROBS,
}
_OVERCOUNTS = "That counts the kept drafts twice. Draw only from what the drafter leaves short."
_REPLACEMENT_WEIGHTS = {
    "": [0.35, 0.1, 0, 0, 0],
    f"After a rejection you draw from model_probs. {_OVERCOUNTS}": MODEL_PROBS,
    f"After a rejection you draw from model_probs without the draft. {_OVERCOUNTS}": MODEL_PROBS * (1 - np.eye(5)),
    "After a rejection you draw from draft_probs. The replacement must make up for the drafter.": DRAFT_PROBS,
    "After a rejection you take the likeliest token. The replacement must be drawn at random.": [1, 0, 0, 0, 0],
    "The residual is an absolute difference. Its negative part should be zero.": [0.35, 0.1, 0.15, 0.15, 0.15],
    "The residual is subtracted the wrong way round, and favours what is drafted too often.": [0, 0, 1, 1, 1],
}
_IGNORES_DRAFT = "Your tokens follow the model, but too few drafts are kept: no more than if you ignore the draft."


def _known_rules() -> Iterator[tuple[np.ndarray, list[str]]]:
    """Each one's chance of giving each token, as [draft, token], and its faults."""
    yield np.tile(MODEL_PROBS, (len(MODEL_PROBS), 1)), [_IGNORES_DRAFT]
    for (keeping, kept), (replacing, weights) in product(_CHANCES_OF_KEEPING.items(), _REPLACEMENT_WEIGHTS.items()):
        replacement = np.array(weights) / np.sum(weights, axis=-1, keepdims=True)
        chances = np.diag(kept) + (1 - np.array(kept))[:, None] * replacement
        yield chances, [fault for fault in (keeping, replacing) if fault]


def _fits(shares: np.ndarray, chances: np.ndarray) -> bool:
    standard_error = np.sqrt(np.abs(chances * (1 - chances)) / NUM_TRIALS)
    return bool((np.abs(shares - chances) <= _STANDARD_ERRORS * standard_error + 1e-9).all())


def check_rejection(rule: Callable[[int, np.ndarray, np.ndarray, np.random.Generator], Any]) -> Verdict:
    rng, tokens = np.random.default_rng(0), range(len(MODEL_PROBS))
    shares = np.zeros((len(tokens), len(tokens)))  # [draft, token]
    for draft, _ in product(tokens, range(NUM_TRIALS)):
        try:
            token = rule(draft, MODEL_PROBS.copy(), DRAFT_PROBS.copy(), rng)
        except Exception as error:
            hint = " What you draw from must have no negative part, and sum to 1." if "robabilit" in str(error) else ""
            return Verdict(False, f"With the draft {draft}, your rule raised {error!r}.{hint}")
        if isinstance(token, bool) or not isinstance(token, int | np.integer) or token not in tokens:
            return Verdict(False, f"Your rule gave {token!r}. Return one token: the draft, or its replacement.")
        shares[draft, token] += 1 / NUM_TRIALS

    figures = (
        f"\nThe model wants {MODEL_PROBS.tolist()}, and the drafter drafts {DRAFT_PROBS.tolist()}."
        f"\nYour rule gives {(DRAFT_PROBS @ shares).round(2).tolist()}, and keeps {DRAFT_PROBS @ shares.diagonal():.0%}"
        f" of drafts. The most that a right rule can keep is {np.minimum(MODEL_PROBS, DRAFT_PROBS).sum():.0%}."
    )
    unknown = ["Work it out by hand with these numbers: how often should each draft be kept, and what replaces it?"]
    faults = next((faults for chances, faults in _known_rules() if _fits(shares, chances)), unknown)
    return Verdict(not faults, ("\n".join(faults) or "Your tokens follow the model, whatever is drafted.") + figures)
