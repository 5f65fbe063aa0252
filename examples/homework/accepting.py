"""The check of the greedy accept step. Its cases are written out, so that this file holds no solution."""

from collections.abc import Callable
from typing import Any

from .verdict import Verdict

_NO_CORRECTION = "Where a draft is wrong, the pass has already chosen the right token. Commit it: it is the correction."
_KEEPS_WRONG_DRAFT = "A rejected draft is in the text. Only the model's own choices may be committed."
_GOES_ON = "Nothing after the first wrong draft counts, even if it matches: it follows a token that is not in the text."
_NO_BONUS = "When every draft is right, the pass has also chosen the token after the last. Commit that bonus token."
_TOO_FEW = "Right drafts were thrown away. choices[i] is the model's token for the place of drafts[i]: compare those."
_LATE_CORRECTION = "The correction is the choice at the wrong draft's own place, and not a later one."
_NO_DRAFTS = "A round with no drafts is plain decoding, and still commits the model's one token."

# The drafts, the model's choices, the right result, and each mistake with the wrong results that give it away.
_CASES: list[tuple[str, str, str, dict[str, list[str]]]] = [
    (
        "on the red",
        "on the mat hat",
        "on the mat",
        {
            _NO_CORRECTION: ["on the"],
            _KEEPS_WRONG_DRAFT: ["on the red", "on the red mat", "on the red hat"],
            _GOES_ON: ["on the mat hat"],
            _TOO_FEW: ["", "on", "the"],
            _LATE_CORRECTION: ["on the hat"],
        },
    ),
    ("on the mat", "on the mat .", "on the mat .", {_NO_BONUS: ["on the mat"]}),
    ("on a mat", "on the mat .", "on the", {_GOES_ON: ["on the mat", "on the mat .", "on mat ."]}),
    ("in a hat", "on the mat .", "on", {_NO_CORRECTION: [""]}),
    ("on the on", "on the mat on", "on the mat", {}),
    ("", "on", "on", {_NO_DRAFTS: [""]}),
]


def check_accept(accept: Callable[[list[str], list[str]], Any]) -> Verdict:
    for *texts, mistakes in _CASES:
        drafts, choices, expected = (text.split() for text in texts)
        call = f"accept({drafts}, {choices})"
        try:
            committed = accept(list(drafts), list(choices))
        except Exception as error:
            return Verdict(False, f"{call} raised {error!r}. There is always one more choice than there are drafts.")
        if not isinstance(committed, list | tuple):
            return Verdict(False, f"{call} gave {committed!r}. Return the list of tokens to commit.")
        if list(committed) != expected:
            known = (mistake for mistake, results in mistakes.items() if " ".join(map(str, committed)) in results)
            hint = next(known, "Which of these would the model have written alone?")
            return Verdict(False, f"{call} gave {committed}, and should give {expected}.\n{hint}")
    return Verdict(True, "Whatever is drafted, your step commits only what the model would have written.")
