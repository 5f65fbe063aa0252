"""An untrained head: its vocabulary and statistics, its basis if it is narrow, and what it takes over from another."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from specviz.backends.base import Model
from specviz.backends.torch_ops import TorchOps, rms_norm
from specviz.errors import SpecvizError
from specviz.heads import store
from specviz.heads.chained import Chained, Head, Shape
from specviz.heads.residual import ResidualHeads, ResidualShape
from specviz.loading import hub
from specviz.loading.checkpoint import LoadedModel, load_model
from specviz.training.data import Example, read
from specviz.training.recipe import Recipe

Trainable = Head | ResidualHeads
Donor = tuple[Head, Model]
"""A trained head, with its own model."""
_SAMPLE, _PAIRED_TOKENS = 200, 60_000


def load_donor(source: str, loaded: LoadedModel) -> Donor:
    folder = hub.fetch(source, [store.MANIFEST, "heads-*.safetensors"])
    theirs = load_model(store.model_of(folder), loaded.model.device)
    head = store.load(folder, theirs).head
    if not isinstance(head, Head) or theirs.tokenizer.source.get_vocab() != loaded.tokenizer.source.get_vocab():
        raise SpecvizError(
            f"Cannot start from {source}; it must be a chained head for a model with the same tokenizer."
        )
    return head, theirs.model.quantized(drafting=False)


@torch.no_grad()
def new_head(
    model: Model, texts: Sequence[Example], drafter: str, recipe: Recipe, donor: Donor | None = None
) -> Trainable:
    mass = torch.zeros(len(model.lm_head))
    for text in texts:
        mass.index_add_(0, text.top_ids.flatten(), text.top_logits.softmax(1).flatten())
    width, vocabulary = model.embedding.shape[1], mass.topk(min(recipe.vocabulary_size, len(mass))).indices
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        like = donor[0].shape if donor else recipe
        size = donor[0].size if donor else min(recipe.size or width, width)
        shape = Shape(width, len(vocabulary), like.attention_heads, like.mlp_size, size, recipe.layer_ids_of(model))
        head = ResidualHeads(ResidualShape(width, len(vocabulary))) if drafter == "parallel" else Head(shape)
    head.vocabulary.copy_(vocabulary)

    sample = texts[:: len(texts) // _SAMPLE + 1]
    hidden_states = torch.cat([text.hidden_states[-len(text.top_ids) :] for text in sample]).float()
    tokens, last = torch.cat([text.tokens[text.prompt_length :] for text in sample]), hidden_states[:, -1]
    inputs = rms_norm(
        last if drafter == "parallel" else torch.cat([hidden_states, model.embedding[tokens].cpu()[:, None]], 1)
    )
    head.mean.copy_(inputs.mean(0))
    head.spread.copy_(inputs.std(0, correction=0) + 0.05)
    if isinstance(head, Head) and size != width:
        table = _centred(model.lm_head[vocabulary])
        theirs = donor and _centred(donor[0].lm_head(donor[1].lm_head, vocabulary))
        head.basis_weight.copy_(_main_directions(table, last, size) if theirs is None else least_squares(table, theirs))
        last = last @ narrowing(head, model).T
    # Start by mapping a standardised state back to the trunk's own scale.
    head.output_gain.copy_(last.std(0, correction=0) * 0.5)
    head.output_shift.copy_(last.mean(0))
    if isinstance(head, Head) and donor:
        _take_over(head, model, donor, texts)
    return head


def narrowing(head: Head, model: Model) -> Tensor:
    """[size, width]: from a last state of the model to the state of the head that gives the nearest logits."""
    table = model.lm_head[head.vocabulary]
    return least_squares(_centred(head.lm_head(model.lm_head, head.vocabulary)), _centred(table)).T


def least_squares(inputs: Tensor, targets: Tensor, ridge: float = 1e-3) -> Tensor:
    """The matrix for which inputs @ matrix.T is nearest to the targets."""
    gram = (inputs.T @ inputs).double()
    gram.diagonal().add_(ridge * gram.diagonal().mean())
    return torch.cholesky_solve((inputs.T @ targets).double(), torch.linalg.cholesky(gram)).T.float()


def _centred(table: Tensor) -> Tensor:
    """What all tokens' rows have in common changes no probability."""
    table = table.cpu().float()
    return table - table.mean(0)


def _main_directions(table: Tensor, hidden_states: Tensor, size: int) -> Tensor:
    """The basis that keeps the most of these states' logits, and the size of the table's entries."""
    variances, axes = torch.linalg.eigh(hidden_states.T @ hidden_states / len(hidden_states))
    root = axes * variances.clamp(min=1e-6 * variances.max()).sqrt()
    basis = root @ torch.linalg.svd(table @ root, full_matrices=len(table) < len(root)).Vh[:size].T
    return (basis * table.std() / (table @ basis).std(0).clamp(min=1e-9)).T


def _take_over(head: Head, model: Model, donor: Donor, texts: Sequence[Example]) -> None:
    """All but the inputs carry over. Those are fitted to give what the donor's gave for the same text."""
    given, its_model = donor
    inputs = "read_state.weight", "read_token.weight"
    head.load_state_dict({name: value for name, value in given.named_parameters() if name not in inputs}, strict=False)
    ours, theirs = (Chained(each, TorchOps(torch.device("cpu")), 1) for each in (head, given))

    tokens = torch.cat([text.tokens for text in texts]).unique()
    wanted = given.read_token(theirs.standardise(its_model.embedding[tokens].cpu(), -1))
    head.read_token.weight.copy_(least_squares(ours.standardise(model.embedding[tokens].cpu(), -1), wanted, ridge=0.01))

    sample = texts[:: sum(len(text.tokens) for text in texts) // _PAIRED_TOKENS + 1]
    paired = (
        read(its_model, text.tokens.tolist(), len(text.tokens) - 1, given.layer_ids(its_model.middle_layer))
        for text in sample
    )
    wanted = torch.cat(
        [given.read_state(theirs.standardise(own.hidden_states, slice(-1)).flatten(1)) for own in paired]
    )
    hidden_states = torch.cat([ours.standardise(text.hidden_states, slice(-1)).flatten(1) for text in sample])
    head.read_state.weight.copy_(least_squares(hidden_states, wanted, ridge=0.03))
