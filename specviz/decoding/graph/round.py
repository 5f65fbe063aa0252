"""A round as tensor ops alone: draft, verify, keep. No shape depends on the text.

The host says only where the text ends, and hears only what was committed. Everything written lies past that end, so
running a round twice does no harm, and the host may keep fewer tokens than it is given.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from specviz.backends.base import MAX_PASS_TOKENS, KVCache
from specviz.backends.ops import Array
from specviz.backends.sampling import Sampler
from specviz.backends.static.graphs import PhaseClock
from specviz.backends.static.kv_cache import StaticKVCache
from specviz.backends.static.llama import StaticLlama
from specviz.backends.torch_logits import penalise, sampling_probs
from specviz.decoding.graph.beam import Beam, TreeShape
from specviz.drafters.heads import Heads
from specviz.errors import first_line
from specviz.inputs.settings import Settings
from specviz.loading import devices


class GraphFailure(RuntimeError):
    """A graph for a run with these settings could not be captured or replayed. `round.py` may still do the run."""

    def __init__(self, settings: Settings, cause: str) -> None:
        super().__init__(cause)
        self.settings = settings


class GraphRound:
    """The tensors that a round's graphs point into. They are pooled with the KV cache, since the graphs hold both."""

    def __init__(self, model: StaticLlama, kv_cache: Tensor, heads: Heads | None) -> None:
        self._model, self._kv_cache, self.layer_ids = model, kv_cache, heads.layer_ids if heads else ()
        self._slots = torch.arange(kv_cache.shape[2], device=model.device)
        self.text = self._slots.new_zeros(len(self._slots) + 1)
        self.graphs, self.clock = model.ops.replay(), PhaseClock(model.device)
        if heads:
            self.beam = Beam(heads, len(self._slots))

    def speculate(self, end: Tensor, noise: Tensor, shape: TreeShape, settings: Settings) -> tuple[Tensor, ...]:
        """`end` holds the position of the text's last token, and that token. `noise` is [depth + 1, vocabulary].

        Return the number of tokens committed, then the rows that chose them and the tokens, each padded to
        depth + 1. The other outputs are for display.
        """
        last = end[:1]
        self.clock.mark("start")
        self.text.index_copy_(0, last, end[1:])

        # Draft.
        tree, shown = self.beam.draft(self.text, last, shape, noise, settings)
        self.clock.mark("draft")

        # Verify. A node's position is its depth, and it sees the text and its own path.
        depths, slots = tree.ancestors.sum(1) - 1, last + self._slots[: shape.size]
        positions = (last + depths).clamp(max=self._model.context - 1)  # the host drops any draft that far on
        mask = (self._slots < last).repeat(shape.size, 1).index_copy_(1, slots, tree.ancestors)
        places = torch.stack([tree.tokens, positions, slots], 1)
        logits, hidden_states = self._model.forward(self._kv_cache, places, mask, self.layer_ids, True)
        self.text.index_copy_(0, slots, tree.tokens)
        choices = self._choose(logits, mask, noise[depths] if settings.temperature else noise, settings)
        self.clock.mark("verify")

        # Keep: accept the deepest node whose whole path is what the model chose.
        wrong = ((tree.tokens != choices[tree.parents]) | ~tree.possible) & (depths > 0)
        fallen = (tree.ancestors & wrong).any(1)
        path = tree.ancestors[depths.masked_fill(fallen, -1).argmax(0, keepdim=True)][0]
        rows = (~path).to(torch.uint8).argsort(stable=True)[: shape.depth + 1]

        # Then commit that path. Rows beyond the path write what no mask will show.
        slots, tokens = slots[: len(rows)], choices[rows]
        self._kv_cache.index_copy_(2, slots, self._kv_cache.index_select(2, last + rows))
        self.text.index_copy_(0, slots + 1, tokens)
        self.beam.compute_kv(hidden_states[rows], tokens, slots)
        committed = torch.cat([path.sum(0, keepdim=True), rows, tokens])
        self.clock.mark("keep")
        return committed, logits, tree.tokens, tree.parents, tree.possible, tree.beam_rows, *shown

    def plain(self, end: Tensor, noise: Tensor, settings: Settings) -> tuple[Tensor, Tensor]:
        """Plain decoding: the next token, and its logits."""
        last, token = end[:1], end[1:]
        self.text.index_copy_(0, last, token)
        mask = (self._slots <= last)[None]
        (logits,) = self._model.forward(self._kv_cache, torch.stack([token, last, last], 1), mask, (), True)
        return self._choose(logits, mask, noise, settings), logits

    def observe(self, hidden_states: Tensor, slots: Tensor) -> tuple[()]:
        """The head reads a chunk of the prompt."""
        self.beam.compute_kv(hidden_states, self.text[slots + 1], slots)
        return ()

    def _choose(self, logits: Tensor, mask: Tensor, noise: Tensor, settings: Settings) -> Tensor:
        """The model's token for each row. A row is penalised for the tokens in the slots that it sees."""
        logits = logits.float()
        if settings.repetition_penalty:
            logits = penalise(logits, torch.where(mask, self.text[:-1], self.text[:1]), settings.repetition_penalty)
        return (sampling_probs(logits, settings) / noise if settings.temperature else logits).argmax(1)


class GraphText:
    """Runs one text on a `GraphRound`: it sends each replay its inputs, and reads back the result."""

    def __init__(self, model: StaticLlama, kv_cache: KVCache, sampler: Sampler, heads: Heads | None = None) -> None:
        assert isinstance(kv_cache, StaticKVCache)
        self.kv_cache, self._ops, self._sampler = kv_cache, model.ops, sampler
        if heads not in kv_cache.slots.companions:
            kv_cache.slots.companions[heads] = GraphRound(model, kv_cache.slots.tensor, heads)
        self.round: GraphRound = kv_cache.slots.companions[heads]
        self.layer_ids, self._num_observed = self.round.layer_ids, 0
        if heads:
            self.round.beam.kv_cache.zero_()  # a mask hides any number that another text left, but not a NaN
        given = sampler.settings
        self._settings = Settings(seed=0, repetition_penalty=sampler.penalty)
        """Only what a graph depends on, since each value has its own."""
        if given.temperature:
            self._settings = self._settings.changed(temperature=given.temperature, top_k=given.top_k, top_p=given.top_p)

    def begin(self, tokens: list[int]) -> None:
        self.round.text[: len(tokens)] = self._ops.upload(tokens)

    def observe(self, hidden_states: Tensor, tokens: Sequence[int]) -> None:
        """The head reads the next chunk of the text that `begin` was given."""
        slots = np.arange(self._num_observed, self._num_observed + len(tokens))
        self._num_observed += len(tokens)
        with self._may_fail():
            self.round.graphs(self.round.observe, self._ops.padded(hidden_states), self._ops.padded(slots))

    def speculate(self, tokens: list[int], shape: TreeShape) -> tuple[Array, tuple[Tensor, ...]]:
        """What was committed, and outputs for display that last only until the next replay. The caller commits."""
        with self._may_fail():
            committed, *outputs = self.round.graphs.in_place(
                self.round.speculate, *self._inputs(tokens, shape.depth), shape, self._settings
            )
            return self._ops.fetch(committed), tuple(outputs)

    def plain(self, tokens: list[int]) -> tuple[int, Tensor]:
        """The next token, and logits that last only until the next replay."""
        with self._may_fail():
            token, logits = self.round.graphs.in_place(self.round.plain, *self._inputs(tokens, 0), self._settings)
            self.kv_cache.length += 1
            return self._ops.fetch(token).item(), logits

    @contextmanager
    def _may_fail(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if devices.is_out_of_memory(error):  # which is no fault of the graph's
                raise
            raise GraphFailure(self._sampler.settings, first_line(error)) from error

    def _inputs(self, tokens: list[int], depth: int) -> tuple[Array, Tensor | None]:
        if len(tokens) + MAX_PASS_TOKENS > len(self.round.text):
            raise IndexError("the KV cache is full")  # on a GPU, a bad index would end the process's use of it
        end, sampler = np.array([len(tokens) - 1, tokens[-1]]), self._sampler
        if sampler.greedy:
            return end, None
        sampler.forget_before(len(tokens))
        return end, torch.stack([sampler.noise(len(tokens) + ahead, self._ops.upload) for ahead in range(depth + 1)])
