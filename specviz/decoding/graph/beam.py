"""Drafting a tree of a fixed shape on the device: a beam search with the chained head, then the likeliest nodes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from specviz.backends.torch_logits import sampling_probs
from specviz.decoding.graph.matching import BeamMatches
from specviz.decoding.rules import LUCKY_DRAW, noise_strength
from specviz.drafters.heads import Heads
from specviz.heads.terms import GUESS_TEMPERATURE
from specviz.inputs.settings import Settings

_DISCOUNT = 0.01  # in log probability: keeps a child below its parent, however sure the head is


@dataclass(frozen=True)
class TreeShape:
    """`depth` levels of a beam `width` wide, of which a pass checks `size` nodes, the text's last token included."""

    depth: int
    width: int
    size: int

    @classmethod
    def chain(cls, length: int) -> TreeShape:
        return cls(length, 1, length + 1)


class Tree(NamedTuple):
    """Node 0 is the text's last token, and a parent comes before its children."""

    tokens: Tensor
    parents: Tensor
    ancestors: Tensor
    """[nodes, nodes] booleans: each node's own path, itself included."""
    possible: Tensor
    """False for a node that only fills the shape, as when top-k leaves too few candidates."""
    beam_rows: Tensor
    """Each node's place in the whole beam, which is its row of the head's outputs if it has children."""


class Beam:
    """The head's KV cache for one text, and its beam search. Slot i holds hidden state i and token i + 1."""

    def __init__(self, heads: Heads, num_slots: int) -> None:
        self._heads, self._network = heads, heads.network
        self.kv_cache = heads.network.new_kv_cache(num_slots)
        self._inputs = self.kv_cache.new_zeros(num_slots, heads.network.size)
        """By slot: the input for a first draft after it."""
        with torch.device(self._network.device):
            self._slots = torch.arange(num_slots)
            self._matches = BeamMatches(self._slots)
            self._column_of = torch.tensor(heads.column_of)
            self._column_of[self._column_of < 0] = len(heads.vocabulary) + num_slots

    def compute_kv(self, hidden_states: Tensor, tokens: Tensor, slots: Tensor) -> None:
        self._inputs.index_copy_(0, slots, self._network.compute_kv(self.kv_cache, hidden_states, tokens, slots))

    def draft(
        self, text: Tensor, last: Tensor, shape: TreeShape, noise: Tensor, settings: Settings
    ) -> tuple[Tree, list[Tensor]]:
        """Draft a tree. `text` is [slots + 1] tokens, whose last real one is `last`; `noise` is [levels, vocabulary].

        For display, also return the token of each column, and then each level's probabilities and copy shares.
        """
        network, slots, followers = self._network, self._slots, text[1:]
        # A token outside the head's vocabulary has the column of the first slot that it follows.
        column_of = self._column_of.scatter_reduce(0, followers, slots + len(network.vocabulary), "amin")
        columns, token_of = column_of[followers], torch.cat([network.vocabulary, followers])
        token_at = token_of.repeat(shape.width)  # by place in a level's flattened [rows, columns]
        matches, seen_text = self._matches.of_text(text[:-1], last)
        rotations = network.rotations(last - 1 + slots[: shape.depth])

        x, path_probs = self._inputs[last - 1], torch.ones_like(last, dtype=torch.float32)
        levels, shown = [(text[last], slots[:1], path_probs)], [token_of]
        for depth in range(shape.depth):
            carried, probs, copied = network.step(self.kv_cache, x, rotations[depth], matches, columns)
            shown += [probs, copied]
            if settings.temperature:
                probs, token_at = self._with_noise(probs, token_of, noise[depth], settings)
            # A chain has no branches to compare, and its product of probabilities might come to 0.
            scores = probs * path_probs[:, None] if shape.width > 1 else probs
            path_probs, best = scores.flatten().topk(shape.width)
            tokens, parents = token_at[best], best // probs.shape[1]
            levels.append((tokens, parents, path_probs))
            if depth + 1 < shape.depth:
                x = network.next_input(carried[parents], tokens)
                matches = self._matches.extend(matches, parents, tokens, seen_text)
        return self._likeliest(levels, shape, calibrated=bool(settings.temperature)), shown

    def _with_noise(self, probs: Tensor, token_of: Tensor, noise: Tensor, settings: Settings) -> tuple[Tensor, Tensor]:
        """`Coupled.propose` for each row: [rows, candidates] chances, and their tokens, flattened."""
        probs, columns = probs.topk(self._heads.num_candidates)
        chances = self._heads.calibration.bend(probs) * (probs > 0)
        tokens, strength = token_of[columns], noise_strength(settings)
        odds = chances / noise[tokens] ** strength
        others = (1 - chances.sum(1, keepdim=True)).clamp(min=0) * LUCKY_DRAW**strength
        odds = odds / (odds.sum(1, keepdim=True) + others)
        if settings.top_k or settings.top_p:
            odds = odds * (sampling_probs(GUESS_TEMPERATURE * chances.log(), settings) > 0)
        return odds.float(), tokens.flatten()

    def _likeliest(self, levels: list[tuple[Tensor, Tensor, Tensor]], shape: TreeShape, calibrated: bool) -> Tree:
        """Keep the likeliest nodes. They always form a tree, since a child is less likely than its parent."""
        tokens, parents, path_probs = (torch.cat(each) for each in zip(*levels, strict=True))
        nodes = self._slots[: len(tokens)]
        level_before = (nodes - 1) // shape.width - 1  # the root's level counts as -1
        parents = parents + (1 + level_before * shape.width).clamp(min=0)
        ancestors = ((nodes == nodes[:, None]) | (nodes == parents[:, None])).float()
        for _ in range((shape.depth - 1).bit_length()):  # each product doubles how far back a row sees
            ancestors = (ancestors @ ancestors).clamp(max=1)
        if shape.width == 1:
            return Tree(tokens, parents, ancestors > 0, nodes >= 0, nodes)

        chances = (path_probs / path_probs[parents]).nan_to_num(0, 0, 0)
        chances = chances if calibrated else self._heads.calibration.bend(chances)
        scores = (ancestors * (chances.clamp(1e-30, 1).log() - _DISCOUNT)).sum(1)
        kept = scores.topk(shape.size).indices.sort().values
        parents = torch.searchsorted(kept, parents[kept])
        return Tree(tokens[kept], parents, ancestors[kept][:, kept] > 0, path_probs[kept] > 0, kept)
