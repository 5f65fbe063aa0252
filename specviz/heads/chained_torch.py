"""A chained head's drafting step in as few torch ops as will do: on a GPU, launching them is what a draft costs.

`chained.py` describes the network. Here, everything that can be is folded into its matrices beforehand.
"""

import torch
from torch import Tensor
from torch.nn import functional

from specviz.backends.base import Model
from specviz.backends.ops import EPSILON
from specviz.heads.chained import HEAD_SIZE, Head
from specviz.heads.terms import GUESS_TEMPERATURE, HIDDEN, MAX_MATCH, rotary_frequencies
from specviz.loading import devices

_ALIGNMENT = 8  # cuBLAS is much slower on rows of any other multiple


def _rms_norm(x: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], eps=EPSILON)


class TorchHead:
    """A *column* stands for a token that can be guessed: the head's vocabulary, then one for each slot of the text."""

    @torch.no_grad()
    def __init__(self, head: Head, model: Model) -> None:
        self.device, self.size, self._num_heads = model.device, head.size, head.shape.attention_heads
        self.dtype = torch.bfloat16 if devices.has_bfloat16(model.device) else torch.float32  # drafts need not be exact
        self.vocabulary, self._embedding = head.vocabulary.to(self.device), model.embedding
        self._mean, self._spread = head.mean[:-1].to(self.device), head.spread[:-1].to(self.device)
        ours, scale = self._moved, HEAD_SIZE**-0.5

        read_token = head.read_token.weight / head.spread[-1]  # standardising the embedding, folded in
        token_bias = -read_token @ head.mean[-1]
        self._read_token, self._token_bias = ours(read_token), ours(token_bias)
        self._read_state, self._to_kv = ours(head.read_state.weight), ours(head.to_memory.weight)
        self._query, self._attention_out = ours(head.query.weight * scale), ours(head.attention_out.weight)
        self._gate_up, self._down = ours(head.gate_up.weight), ours(head.down.weight)
        # Each table by match length gains an entry for UNSEEN.
        self._match_bias = ours(functional.pad(head.match_bias.T, (0, 1), value=HIDDEN))

        # One product gives all that is read from the output: the next input's part, the pointer's query and gates,
        # and the logits.
        lm_head = head.lm_head(model.lm_head, head.vocabulary).float().cpu() / GUESS_TEMPERATURE
        parts = [
            (head.read_guess.weight, token_bias),
            (head.pointer_query.weight * scale, torch.zeros_like(head.pointer_query.weight[:, 0])),
            (
                functional.pad(head.pointer_gate.weight, (0, 0, 0, 1)),
                functional.pad(head.pointer_gate.bias, (0, 1), value=HIDDEN),
            ),
            (lm_head * head.output_gain, lm_head @ head.output_shift),
        ]
        self._output_sizes = [self.size, HEAD_SIZE, MAX_MATCH + 2, len(lm_head)]
        self._output_sizes.append(-sum(self._output_sizes) % _ALIGNMENT)
        weights, biases = zip(*parts, strict=True)
        self._output = ours(functional.pad(torch.cat(weights), (0, 0, 0, self._output_sizes[-1])))
        self._output_bias = ours(functional.pad(torch.cat(biases), (0, self._output_sizes[-1])))

        self._frequencies = torch.from_numpy(rotary_frequencies(HEAD_SIZE)).repeat(2).to(self.device)
        self._identity = torch.eye(HEAD_SIZE, device=self.device)
        self._quarter_turn = self._identity.roll(HEAD_SIZE // 2, 1)
        self._quarter_turn[HEAD_SIZE // 2 :] *= -1

    def _moved(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, self.dtype).contiguous()

    def new_kv_cache(self, num_slots: int) -> Tensor:
        """[key heads, the pointer's key, value heads; slots; HEAD_SIZE]"""
        return torch.zeros(2 * self._num_heads + 1, num_slots, HEAD_SIZE, dtype=self.dtype, device=self.device)

    def rotations(self, positions: Tensor) -> Tensor:
        """[positions, HEAD_SIZE, HEAD_SIZE]: rotary positions as matrices, so that applying one is a single product."""
        angles = positions[:, None, None] * self._frequencies
        return (angles.cos() * self._identity + angles.sin() * self._quarter_turn).to(self.dtype)

    def compute_kv(self, kv_cache: Tensor, hidden_states: Tensor, tokens: Tensor, positions: Tensor) -> Tensor:
        """Cache pairs of [rows, layers, width] hidden states and the tokens after them. Return [rows, size] inputs."""
        standardised = ((_rms_norm(hidden_states.float()) - self._mean) / self._spread).flatten(1).to(self.dtype)
        x = self.next_input(functional.linear(standardised, self._read_state, self._token_bias), tokens)
        entries = functional.linear(_rms_norm(x), self._to_kv).unflatten(1, (-1, HEAD_SIZE))
        keys, values = entries.split([self._num_heads + 1, self._num_heads], 1)
        kv_cache.index_copy_(1, positions, torch.cat([keys @ self.rotations(positions), values], 1).transpose(0, 1))
        return x

    def next_input(self, carried: Tensor, tokens: Tensor) -> Tensor:
        """[rows, size]: what a step carried over, joined by the token that was drafted from it."""
        embeddings = functional.embedding(tokens, self._embedding).to(self.dtype)
        return torch.addmm(carried, _rms_norm(embeddings), self._read_token.T)

    def step(
        self, kv_cache: Tensor, x: Tensor, rotation: Tensor, matches: Tensor, columns: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One draft for each row of x, all at the position of `rotation`.

        `matches` is [rows, slots] match lengths or UNSEEN, and `columns` has each slot's follower. Return what to
        carry over, the [rows, columns] probabilities, and the [rows, slots] part of those that comes from copying.
        """
        heads = self._num_heads
        queries = functional.linear(_rms_norm(x), self._query).view(-1, HEAD_SIZE) @ rotation
        queries = queries.unflatten(0, (-1, heads)).transpose(0, 1)  # [heads, rows, HEAD_SIZE]
        weights = torch.baddbmm(self._match_bias[:, matches], queries, kv_cache[:heads].mT).softmax(2)
        x = torch.addmm(x, (weights @ kv_cache[heads + 1 :]).transpose(0, 1).flatten(1), self._attention_out.T)
        gate, up = functional.linear(_rms_norm(x), self._gate_up).chunk(2, 1)
        x = torch.addmm(x, functional.silu(gate) * up, self._down.T)

        outputs = functional.linear(_rms_norm(x), self._output, self._output_bias)
        carried, pointer, gates, logits, _ = outputs.split(self._output_sizes, 1)
        copy_scores = torch.addmm(gates.gather(1, matches), pointer @ rotation, kv_cache[heads].T)
        # The head's own vocabulary competes with the slots as one more, of score 0.
        own, copied = functional.pad(copy_scores, (1, 0)).float().softmax(1).split([1, columns.shape[0]], 1)
        probs = functional.pad(logits.float().softmax(1) * own, (0, columns.shape[0]))
        return carried, probs.index_add_(1, columns, copied), copied
