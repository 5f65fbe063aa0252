"""The chained head: one small transformer block on the frozen trunk, with a pointer that can copy.

As in EAGLE and DeepSeek-V3, the first draft starts from the trunk's state, and each further one from
the head's own output. It attends only to real (state, next token) pairs, its *memory*, so a wrong
guess leaves nothing behind and the branches of a tree are independent rows.

`Head` holds the weights. `Chained` is the mathematics, which training and every backend share.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from specviz.backends.base import LAST, LayerIds
from specviz.backends.ops import Ops, Rows
from specviz.heads.terms import GUESS_TEMPERATURE, HIDDEN, MAX_MATCH

HEAD_SIZE = 64
_MAX_COPY_SCORE = 30.0  # keeps its exponential finite


@dataclass(frozen=True)
class Shape:
    width: int
    vocabulary_size: int
    """The head scores only the commonest tokens. It reaches the others by copying."""
    attention_heads: int = 6
    mlp_size: int = 1024
    size: int | None = None
    """The head's own width. Format 1 had none: it was the model's."""
    taps: LayerIds | None = None
    """Format 1 had none: they were the model's middle layer and its last."""


class Head(nn.Module):
    vocabulary: Tensor
    mean: Tensor
    spread: Tensor
    basis_weight: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.size = shape, shape.size or shape.width
        width, size, attention, num_layers_read = (
            shape.width,
            self.size,
            shape.attention_heads * HEAD_SIZE,
            len(self.layer_ids(0)),
        )
        self.register_buffer("vocabulary", torch.arange(shape.vocabulary_size))
        # Per-feature statistics of the inputs: each tapped state, then the token's embedding.
        self.register_buffer("mean", torch.zeros(num_layers_read + 1, width))
        self.register_buffer("spread", torch.ones(num_layers_read + 1, width))
        if size != width:  # the model's unembedding is narrowed through this, once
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
        """These tokens' rows of the model's unembedding, at the head's own width."""
        if self.size == self.shape.width:
            return table[tokens]
        return (table[tokens].float() @ self.basis_weight.to(table.device).T).bfloat16()


View = tuple[Rows, Rows]
"""What some consecutive rows see of their text: its memory, and [rows, positions] match lengths or UNSEEN."""


class Chained:
    """A head's weights laid out for one backend's ops, for texts of up to `context` tokens."""

    def __init__(self, head: Head, ops: Ops, context: int) -> None:
        self.ops, self._num_heads = ops, head.shape.attention_heads
        self._mean, self._spread = ops.constant(head.mean), ops.constant(head.spread)
        self._from_target = ops.matrix(torch.cat([head.read_state.weight, head.read_token.weight], 1))
        self._from_guess = ops.matrix(torch.cat([head.read_guess.weight, head.read_token.weight], 1))
        self._to_memory, self._query = ops.matrix(head.to_memory.weight), ops.matrix(head.query.weight)
        self._attention_out = ops.matrix(head.attention_out.weight)
        self._gate_up, self._down = ops.matrix(head.gate_up.weight), ops.matrix(head.down.weight)
        self._gain = ops.constant(head.output_gain / GUESS_TEMPERATURE)
        self._shift = ops.constant(head.output_shift / GUESS_TEMPERATURE)
        # Each table by match length gains an entry for UNSEEN.
        gate = functional.pad(head.pointer_gate.weight, (0, 0, 0, 1))
        self._pointer = ops.matrix(torch.cat([head.pointer_query.weight, gate]))
        self._gate_bias = ops.constant(functional.pad(head.pointer_gate.bias, (0, 1), value=HIDDEN))
        self._match_bias = ops.constant(functional.pad(head.match_bias.T, (0, 1), value=HIDDEN))
        # Half the features turn with position. The rest stay still, to match by content at any distance.
        steps, positions = torch.arange(HEAD_SIZE // 2, device="cpu"), torch.arange(context, device="cpu")
        angles = positions[:, None] * 2000.0 ** (-steps / (HEAD_SIZE // 4)) * (steps < HEAD_SIZE // 4)
        self._rotary = ops.constant(angles.cos()), ops.constant(angles.sin())

    def new_kv_cache(self, room: int) -> Rows:
        """[keys, the pointer's key, values; positions; HEAD_SIZE]"""
        return self.ops.zeros(2 * self._num_heads + 1, room, HEAD_SIZE)

    def standardise(self, x: Rows, which: int | slice) -> Rows:
        return (self.ops.rms_norm(x) - self._mean[which]) / self._spread[which]

    def from_target(self, hidden_states: Rows, embeddings: Rows) -> Rows:
        """The input for a first draft: the trunk's states and the token that came next."""
        inputs = self.standardise(self.ops.join([hidden_states, embeddings[:, None]], 1), slice(None))
        return self.ops.linear(inputs.reshape(len(inputs), -1), self._from_target)

    def from_guess(self, outputs: Rows, embeddings: Rows) -> Rows:
        """The input for a further draft: the head's last output and the token drafted from it."""
        ops = self.ops
        return ops.linear(ops.join([ops.rms_norm(outputs), self.standardise(embeddings, -1)]), self._from_guess)

    def compute_kv(self, x: Rows, positions: Rows) -> Rows:
        """The memory's entries for these inputs."""
        ops = self.ops
        entries = ops.rotate(
            ops.linear(ops.rms_norm(x), self._to_memory), self._num_heads + 1, positions, *self._rotary
        )
        return entries.reshape(len(x), -1, HEAD_SIZE).swapaxes(0, 1)

    def step(self, x: Rows, positions: Rows, views: Sequence[View]) -> tuple[Rows, Rows, list[Rows]]:
        """Return the outputs, the states to put through the head's unembedding, and each view's copy weights.

        A token's probability is (softmax + copy) / (1 + all copy), where `copy` sums the weights of
        the positions that it followed.
        """
        ops, heads, stop, parts = self.ops, self._num_heads, 0, []
        for kv_cache, matches in views:
            parts.append((slice(stop, stop := stop + len(matches)), kv_cache, matches))

        queries = ops.rotate(ops.linear(ops.rms_norm(x), self._query), heads, positions, *self._rotary)
        mixed = [
            ops.attend(queries[rows], kv_cache[:heads], kv_cache[heads + 1 :], self._match_bias, matches)
            for rows, kv_cache, matches in parts
        ]
        x = x + ops.linear(ops.join(mixed, 0), self._attention_out)
        x = x + ops.linear(ops.silu_gate(ops.linear(ops.rms_norm(x), self._gate_up)), self._down)

        normed = ops.rms_norm(x)
        pointer = ops.rotate(ops.linear(normed, self._pointer), 1, positions, *self._rotary)
        queries, gates = pointer[:, :HEAD_SIZE], pointer[:, HEAD_SIZE:] + self._gate_bias
        scores = [
            ops.scores(queries[rows], kv_cache[heads], matches.shape[1]) + ops.gather(gates[rows], matches)
            for rows, kv_cache, matches in parts
        ]
        return x, normed * self._gain + self._shift, [ops.exp(own, _MAX_COPY_SCORE) for own in scores]
