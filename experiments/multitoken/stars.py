"""A planning task: the path from the centre of a star graph to a given tip (Bachmann and Nagarajan, 2024).

A text lists the edges in random order, then the goal and the centre, then the path. Every step but the
first follows from the one before. The first needs a look all the way down an arm, so guessing gets 1 / ARMS.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from experiments.multitoken.fitting import Batch
from experiments.multitoken.network import IGNORE, MultiTokenModel

ARMS, ARM_LENGTH, LABELS = 2, 3, 16
_EDGE, _QUESTION = LABELS, LABELS + 1
VOCABULARY_SIZE = LABELS + 2
PAIRED_VOCABULARY_SIZE = VOCABULARY_SIZE + LABELS**2


@dataclass(frozen=True)
class Stars:
    edges: Tensor
    """[graphs, edges, 2]: each edge's source and target, in the order in which a text lists them."""
    paths: Tensor
    """[graphs, 1 + ARM_LENGTH]: from the centre to the goal."""

    def texts(self, paired: bool) -> Batch:
        """An edge is a mark, its source and its target, or if `paired` one token. Only the path counts in the loss."""
        sources, ends = self.edges.unbind(2)
        if paired:
            listing = VOCABULARY_SIZE + sources * LABELS + ends
        else:
            listing = torch.stack([torch.full_like(sources, _EDGE), sources, ends], 2).flatten(1)
        goals = self.paths[:, -1:]
        texts = torch.cat([listing, torch.full_like(goals, _QUESTION), goals, self.paths], 1)
        targets = texts[:, 1:].clone()
        targets[:, :-ARM_LENGTH] = IGNORE
        return texts[:, :-1], targets


def random_stars(count: int, generator: torch.Generator) -> Stars:
    labels = torch.rand(count, LABELS, generator=generator).argsort(1)
    centres, arms = labels[:, :1], labels[:, 1 : 1 + ARMS * ARM_LENGTH].unflatten(1, (ARMS, ARM_LENGTH))
    sources = torch.cat([centres[:, None].expand(-1, ARMS, -1), arms[:, :, :-1]], 2)
    edges = torch.stack([sources, arms], 3).flatten(1, 2)
    order = torch.rand(edges.shape[:2], generator=generator).argsort(1)
    return Stars(edges.take_along_dim(order[..., None], 1), torch.cat([centres, arms[:, 0]], 1))


def graphs(count: int, generator: torch.Generator, paired: bool = False) -> Batch:
    """Fresh random graphs, as texts."""
    return random_stars(count, generator).texts(paired)


@torch.no_grad()
def accuracy(model: MultiTokenModel, tokens: Tensor, targets: Tensor) -> float:
    """The share of paths that the next-token head alone gets wholly right.

    Greedy decoding writes the true path exactly when each true prefix leads to the true next step.
    """
    chosen = model.logits(model.hidden_states(tokens), 0).argmax(2)
    return (chosen == targets)[:, -ARM_LENGTH:].all(1).float().mean().item()


@torch.no_grad()
def written_paths(model: MultiTokenModel, tokens: Tensor) -> Tensor:
    """[graphs, 1 + ARM_LENGTH]: the centre, then what the next-token head writes greedily from there."""
    text = tokens[:, : tokens.shape[1] - (ARM_LENGTH - 1)]  # up to the centre
    for _ in range(ARM_LENGTH):
        text = torch.cat([text, model.logits(model.hidden_states(text), 0)[:, -1:].argmax(2)], 1)
    return text[:, -1 - ARM_LENGTH :]
