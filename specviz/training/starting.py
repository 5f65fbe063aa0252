"""An untrained head: its vocabulary and statistics, its basis if it is narrow, and what it takes over from another."""

from collections.abc import Sequence

import torch
from torch import Tensor

from specviz.backends.base import Model
from specviz.backends.torch_ops import rms_norm
from specviz.errors import SpecvizError
from specviz.heads import store
from specviz.heads.chained import Head, Shape
from specviz.heads.residual import ResidualHeads, ResidualShape
from specviz.loading import hub
from specviz.loading.setup import LoadedModel
from specviz.training.data import Text, load, read
from specviz.training.recipe import Recipe

Trainable = Head | ResidualHeads
Donor = tuple[Head, Model]  # a trained head, with its own target model
MIN_SPREAD = 0.05  # added to a feature's standard deviation, so that a constant feature is not blown up
_COUNTED_TEXTS, _SAMPLED_TEXTS, _PAIRED_TOKENS = 16_000, 200, 60_000


def load_donor(source: str, loaded: LoadedModel) -> Donor:
    folder = hub.fetch(source, [store.MANIFEST, "heads-*.safetensors"])
    theirs = load(store.model_of(folder), loaded.model.device)
    head = store.load(folder, theirs).head
    if not isinstance(head, Head) or theirs.tokenizer.source.get_vocab() != loaded.tokenizer.source.get_vocab():
        raise SpecvizError(f"start_from needs a chained head for a model with the same tokenizer; {source} is not.")
    return head, theirs.model


@torch.no_grad()
def new_head(
    model: Model, texts: Sequence[Text], drafter: str, recipe: Recipe, donor: Donor | None = None
) -> Trainable:
    layer_ids, width = recipe.layer_ids_of(model), model.embedding.shape[1]
    mass = torch.zeros(len(model.lm_head))  # how much probability the model gave each token
    counted = sorted(texts[:: len(texts) // _COUNTED_TEXTS + 1], key=lambda text: len(text.tokens))
    for first in range(0, len(counted), _SAMPLED_TEXTS):
        for text in read(model, counted[first : first + _SAMPLED_TEXTS], layer_ids):
            mass.index_add_(0, text.top_ids.flatten(), text.top_logits.softmax(1).flatten())
    vocabulary = mass.topk(min(recipe.vocabulary_size, len(mass))).indices
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        like = donor[0].shape if donor else recipe
        size = donor[0].size if donor else min(recipe.size or width, width)
        shape = Shape(width, len(vocabulary), like.attention_heads, like.mlp_size, size, layer_ids)
        head = ResidualHeads(ResidualShape(width, len(vocabulary))) if drafter == "parallel" else Head(shape)
    head.vocabulary.copy_(vocabulary)

    sample = read(model, texts[:: len(texts) // _SAMPLED_TEXTS + 1], layer_ids)
    hidden_states = torch.cat([text.hidden_states[-len(text.answer) :] for text in sample]).cpu().float()
    last = hidden_states[:, -1]  # [rows, width], of [rows, layers, width]
    embeddings = model.embedding[torch.cat([text.answer for text in sample])].cpu()
    inputs = rms_norm(last if drafter == "parallel" else torch.cat([hidden_states, embeddings[:, None]], 1))
    head.mean.copy_(inputs.mean(0))
    head.spread.copy_(inputs.std(0, correction=0) + MIN_SPREAD)
    if isinstance(head, Head) and size != width:
        table = _centred(model.lm_head[vocabulary])
        theirs = donor and _centred(donor[0].lm_head(donor[1].lm_head, vocabulary))
        head.basis_weight.copy_(_main_directions(table, last, size) if theirs is None else least_squares(table, theirs))
        last = last @ narrowing(head, model).T
    # The output starts at half the scale of the target model's last hidden state, around its mean.
    head.output_gain.copy_(last.std(0, correction=0) / 2)
    head.output_shift.copy_(last.mean(0))
    if isinstance(head, Head) and donor:
        _take_over(head, model, donor, texts)
    return head


def narrowing(head: Head, model: Model) -> Tensor:
    """[size, width]: from the model's last hidden state to the head's output that gives the nearest logits."""
    table = model.lm_head[head.vocabulary]
    return least_squares(_centred(head.lm_head(model.lm_head, head.vocabulary)), _centred(table)).T


def least_squares(inputs: Tensor, targets: Tensor, ridge: float = 1e-3) -> Tensor:
    """The [outputs, inputs] matrix for which inputs @ matrix.T is nearest to the targets."""
    gram = (inputs.T @ inputs).double()
    gram.diagonal().add_(ridge * gram.diagonal().mean())
    return torch.cholesky_solve((inputs.T @ targets).double(), torch.linalg.cholesky(gram)).T.float()


def _centred(table: Tensor) -> Tensor:
    """[tokens, width] less their mean, which changes no probability."""
    table = table.cpu().float()
    return table - table.mean(0)


def _main_directions(table: Tensor, hidden_states: Tensor, size: int) -> Tensor:
    """The [size, width] basis that keeps the most of these hidden states' logits, at the scale of the table."""
    variances, axes = torch.linalg.eigh(hidden_states.T @ hidden_states / len(hidden_states))
    root = axes * variances.clamp(min=1e-6 * variances.max()).sqrt()
    basis = root @ torch.linalg.svd(table @ root, full_matrices=len(table) < len(root)).Vh[:size].T
    return (basis * table.std() / (table @ basis).std(0).clamp(min=1e-9)).T


def _take_over(head: Head, model: Model, donor: Donor, texts: Sequence[Text]) -> None:
    """Copy all of the donor's weights but its inputs. Those are fitted to give what its own gave for the same text."""
    given, its_model = donor
    inputs = "read_state.weight", "read_token.weight"
    head.load_state_dict({name: value for name, value in given.named_parameters() if name not in inputs}, strict=False)

    tokens = torch.cat([text.tokens for text in texts]).unique()
    wanted = given.read_token(given.standardise_token(its_model.embedding[tokens].cpu()))
    head.read_token.weight.copy_(
        least_squares(head.standardise_token(model.embedding[tokens].cpu()), wanted, ridge=0.01)
    )

    sample = texts[:: sum(len(text.tokens) for text in texts) // _PAIRED_TOKENS + 1]
    unread = [Text(text.tokens, len(text.tokens) - 1, text.is_answer) for text in sample]
    their_examples = read(its_model, unread, given.layer_ids(its_model.middle_layer))
    our_examples = read(model, sample, head.layer_ids(model.middle_layer))
    their_inputs = given.standardise_states(torch.cat([text.hidden_states.cpu() for text in their_examples]))
    our_inputs = head.standardise_states(torch.cat([text.hidden_states.cpu() for text in our_examples]))
    head.read_state.weight.copy_(least_squares(our_inputs, given.read_state(their_inputs), ridge=0.03))
