"""The chained head: one small transformer block on the frozen target model, with a pointer that can copy.

As in EAGLE and DeepSeek-V3, the first draft starts from the target model's hidden states, and each further one from
the head's own output. Its KV cache holds only real pairs of a hidden state and the token after it, so a wrong guess
leaves nothing behind and the branches of a tree are independent rows.

This is the plain form, which training differentiates. `chained_torch.py` and `chained_tuned.py` draft with it, faster.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from specviz.backends.base import LAST, LayerIds
from specviz.backends.torch_ops import rms_norm
from specviz.heads.terms import GUESS_TEMPERATURE, HIDDEN, MAX_MATCH, rotary_frequencies

HEAD_SIZE = 64
_MAX_COPY_SCORE = 30.0  # keeps its exponential finite
_ONE_HOT_WIDTH = 16  # room for every match length, in a size that a GPU multiplies quickly


@dataclass(frozen=True)
class Shape:
    width: int
    vocabulary_size: int
    """The head scores only the commonest tokens. It reaches the others by copying."""
    attention_heads: int = 6
    mlp_size: int = 1024
    size: int | None = None
    """The head's own width. None, as in format 1, is the model's."""
    taps: LayerIds | None = None
    """The layers whose hidden states it reads. None, as in format 1, is the model's middle layer and its last."""


class Head(nn.Module):
    vocabulary: Tensor
    mean: Tensor
    spread: Tensor
    basis_weight: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.size = shape, shape.size or shape.width
        width, size, attention = shape.width, self.size, shape.attention_heads * HEAD_SIZE
        num_layers_read = len(self.layer_ids(0))
        self.register_buffer("vocabulary", torch.arange(shape.vocabulary_size))
        # Per-feature statistics of the inputs: each layer's hidden state, then the token's embedding.
        self.register_buffer("mean", torch.zeros(num_layers_read + 1, width))
        self.register_buffer("spread", torch.ones(num_layers_read + 1, width))
        if size != width:  # the model's lm_head is narrowed through this, once
            self.register_buffer("basis_weight", torch.eye(size, width))
        self.read_state = nn.Linear(num_layers_read * width, size, bias=False)
        self.read_guess = nn.Linear(size, size, bias=False)
        self.read_token = nn.Linear(width, size, bias=False)
        self.to_memory = nn.Linear(size, 2 * attention + HEAD_SIZE, bias=False)
        self.query = nn.Linear(size, attention, bias=False)
        self.attention_out = nn.Linear(attention, size, bias=False)
        self.gate_up = nn.Linear(size, 2 * shape.mlp_size, bias=False)
        self.down = nn.Linear(shape.mlp_size, size, bias=False)
        self.pointer_query = nn.Linear(size, HEAD_SIZE, bias=False)
        self.pointer_gate = nn.Linear(size, MAX_MATCH + 1)
        self.match_bias = nn.Parameter(torch.zeros(MAX_MATCH + 1, shape.attention_heads))
        self.output_gain = nn.Parameter(torch.ones(size))
        self.output_shift = nn.Parameter(torch.zeros(size))
        # Start out already looking at, and copying from, the places where the text repeats itself.
        with torch.no_grad():
            self.match_bias[:, ::2] = torch.tensor([0, 3, 4, 5, 5.2, 5.4, 5.6, 5.8, 6])[:, None]
            self.pointer_gate.weight.zero_()
            self.pointer_gate.bias.copy_(torch.tensor([-8, -3, -1.5, -0.5, 0, 0.4, 0.8, 1.1, 1.5]))
            self.down.weight.zero_()

    def layer_ids(self, middle_layer: int) -> LayerIds:
        return tuple(self.shape.taps or (middle_layer, LAST))

    def lm_head(self, table: Tensor, tokens: Tensor) -> Tensor:
        """[tokens, size]: these tokens' rows of the target model's lm_head, at the head's own width."""
        if self.size == self.shape.width:
            return table[tokens]
        return (table[tokens].float() @ self.basis_weight.to(table.device).T).bfloat16()

    def standardise_states(self, hidden_states: Tensor) -> Tensor:
        """[..., layers, width] to [..., layers * width]."""
        return ((rms_norm(hidden_states) - self.mean[:-1]) / self.spread[:-1]).flatten(-2)

    def standardise_token(self, embeddings: Tensor) -> Tensor:
        return (rms_norm(embeddings) - self.mean[-1]) / self.spread[-1]

    def from_target(self, hidden_states: Tensor, embeddings: Tensor) -> Tensor:
        """The [..., size] input for a first draft: the target model's hidden states and the token that came next."""
        token_part = self.read_token(self.standardise_token(embeddings))
        return self.read_state(self.standardise_states(hidden_states)) + token_part

    def from_guess(self, outputs: Tensor, embeddings: Tensor) -> Tensor:
        """The [rows, size] input for a further draft: the head's last output and the token drafted from it."""
        return self.read_guess(rms_norm(outputs)) + self.read_token(self.standardise_token(embeddings))

    def compute_kv(self, x: Tensor) -> tuple[Tensor, ...]:
        """Whole texts' inputs to the keys, the pointer's key and the values: [texts, heads, positions, HEAD_SIZE]."""
        heads, positions = self.shape.attention_heads, torch.arange(x.shape[1], device=x.device)
        keys, values = self.to_memory(rms_norm(x)).unflatten(2, (-1, HEAD_SIZE)).split([heads + 1, heads], 2)
        parts = *_rotate(keys, positions).split([heads, 1], 2), values
        return tuple(part.transpose(1, 2).contiguous() for part in parts)

    def step(
        self, x: Tensor, owners: Tensor, positions: Tensor, kv_cache: tuple[Tensor, ...], matches: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One draft for each of [rows, size] inputs. `owners` has the rows' texts, in rising order.

        `matches` is [rows, positions] match lengths, or UNSEEN. Return the outputs, the hidden states for the lm_head,
        and [rows, positions] copy weights. A token's probability is (softmax + copy) / (1 + all copy), where `copy`
        sums the weights of the positions that it followed.
        """
        keys, pointer_keys, values = kv_cache
        grid = _Grid(owners, num_texts=len(keys))

        def scores(queries: Tensor, keys: Tensor) -> Tensor:
            """[rows, heads * HEAD_SIZE] to [texts, heads, slots, positions]."""
            turned = _rotate(queries.unflatten(1, (-1, HEAD_SIZE)), positions) * HEAD_SIZE**-0.5
            return grid.pad(turned).transpose(1, 2) @ keys.mT

        # A product with one-hot rows looks the bias up, since a gather's gradient would pile onto a few addresses.
        one_hot = grid.pad(matches)[..., None] == torch.arange(_ONE_HOT_WIDTH, device=x.device)
        bias_table = functional.pad(self.match_bias.T, (0, _ONE_HOT_WIDTH - len(self.match_bias)), value=HIDDEN)
        bias = (bias_table @ one_hot.flatten(0, 2).to(keys.dtype).T).unflatten(1, one_hot.shape[:3]).transpose(0, 1)
        # Written out, since torch's fused attention trains three times slower on a CPU in bfloat16.
        weights = (scores(self.query(rms_norm(x)), keys) + bias).softmax(-1)
        x = x.float() + self.attention_out(grid.unpad((weights.to(values.dtype) @ values).transpose(1, 2)).flatten(1))
        gate, up = self.gate_up(rms_norm(x)).chunk(2, 1)
        x = x + self.down(functional.silu(gate) * up)

        normed = rms_norm(x)
        gates = functional.pad(self.pointer_gate(normed).float(), (0, 1), value=HIDDEN)  # the last is UNSEEN's
        copy_scores = grid.unpad(scores(self.pointer_query(normed), pointer_keys)[:, 0]) + gates.gather(1, matches)
        guessed = (normed * self.output_gain + self.output_shift) / GUESS_TEMPERATURE
        return x, guessed, copy_scores.clamp(max=_MAX_COPY_SCORE).exp()


def _rotate(x: Tensor, positions: Tensor) -> Tensor:
    """Apply rotary positions to [..., positions, heads, HEAD_SIZE]."""
    angles = positions[:, None, None] * torch.from_numpy(rotary_frequencies(HEAD_SIZE)).to(x.device)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


class _Grid:
    """Lays rows out by text, so that each attends to its own in one product. Only attention pays for padding."""

    def __init__(self, owners: Tensor, num_texts: int) -> None:
        counts = torch.bincount(owners, minlength=num_texts)
        filled = torch.arange(int(counts.max()), device=owners.device) < counts[:, None]
        self._shape, self._slots = filled.shape, torch.nonzero(filled.flatten())[:, 0]

    def pad(self, x: Tensor) -> Tensor:
        """[rows, ...] to [texts, slots, ...]."""
        return x.new_zeros(self._shape.numel(), *x.shape[1:]).index_copy(0, self._slots, x).unflatten(0, self._shape)

    def unpad(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1).index_select(0, self._slots)
