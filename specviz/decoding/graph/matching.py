"""`heads/matching.py` in the fewest kernel launches, for a text whose end only the device knows."""

import torch
from torch import Tensor
from torch.nn import functional

from specviz.heads.terms import MAX_MATCH, UNSEEN


class BeamMatches:
    """Match lengths for each row of a beam, as [rows, slots]. A slot from the text's last token on is UNSEEN."""

    def __init__(self, slots: Tensor) -> None:
        self._slots, self._slot_before = slots, slots.roll(1)
        self._longer = torch.tensor([*range(1, MAX_MATCH + 1), MAX_MATCH, 1], device=slots.device)
        """By match length: the length after one more matching token. Slot 0 has an UNSEEN one before it."""

    def of_text(self, text: Tensor, last: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """The one row for the text itself, which ends in slot `last`, and what `extend` needs to know of it."""
        unseen = self._slots >= last
        windows = functional.pad(text, (MAX_MATCH - 1, 0), value=-1).unfold(0, MAX_MATCH, 1).flip(1)  # latest first
        ending = windows[last][:, None]  # [1, 1, MAX_MATCH]
        lengths = ((windows == ending) & (ending >= 0)).cumprod(2).sum(2)
        return lengths.masked_fill(unseen, UNSEEN), (text.masked_fill(unseen, -1), unseen * UNSEEN)

    def extend(self, lengths: Tensor, parents: Tensor, tokens: Tensor, text: tuple[Tensor, Tensor]) -> Tensor:
        """The next level: row i goes on from row `parents[i]` of `lengths` with `tokens[i]`."""
        seen_text, no_match = text
        longer = self._longer[lengths[parents[:, None], self._slot_before]]
        return torch.where(seen_text == tokens[:, None], longer, no_match)
