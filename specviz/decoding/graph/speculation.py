"""The host's side of graph rounds: choosing a shape, hearing what was committed, and describing it for the trace."""

from collections.abc import Generator

import numpy as np
import torch
from torch import Tensor

from specviz.backends import checks
from specviz.backends.base import MAX_PASS_TOKENS, KVCache, Logits, Model
from specviz.backends.sampling import Sampler
from specviz.backends.static.llama import StaticLlama
from specviz.backends.torch_logits import TorchLogits
from specviz.decoding.draft import ROOT, Draft
from specviz.decoding.graph.beam import TreeShape
from specviz.decoding.graph.policy import CHAINS, TREES, ShapePolicy
from specviz.decoding.graph.round import GraphText
from specviz.decoding.prefill import Prefix
from specviz.decoding.round import Outcome
from specviz.decoding.rules import Choice
from specviz.decoding.text import Text
from specviz.drafters.base import DrafterFactory
from specviz.drafters.heads import Heads
from specviz.inputs.settings import Settings

_CHECKED_ROUNDS = 3


class GraphSpeculation:
    """It stands in for `Speculation`. With no `heads` it is plain decoding, one graph a token."""

    def __init__(self, model: Model, heads: DrafterFactory | None, sampler: Sampler) -> None:
        assert isinstance(model, StaticLlama)
        self._model, self._sampler, settings = model, sampler, sampler.settings
        self._heads = heads if isinstance(heads, Heads) else None
        self.first_guesses = 0, 0
        """How many rounds' first guesses were right, and how many there were."""
        if settings.draft_length == "auto":
            self._policy = ShapePolicy([TreeShape.chain(0), *(TREES if settings.tree else CHAINS)], Heads.typical_cost)
        else:
            self.set_length(settings.draft_length)

    def set_length(self, length: int) -> None:
        self._policy = ShapePolicy([TreeShape.chain(length)], Heads.typical_cost)

    def attach(self, text: Text, kv_cache: KVCache) -> None:
        self._graph = GraphText(self._model, kv_cache, self._sampler, self._heads)
        self._graph.begin(text.tokens)

    def begin(self, text: Text, prefix: Prefix) -> Generator[None, None, float]:
        """Have the head read the text, a chunk at a time. Return the seconds, which only speculation pays."""
        self.attach(text, prefix.kv_cache)
        if self._heads is None:
            return 0.0
        return (yield from prefix.show_to(self._graph, text.tokens, self._model))

    def plain_step(self, text: Text) -> tuple[Choice, Logits]:
        token, logits = self._graph.plain(text.tokens)
        return Choice(token), TorchLogits(logits, self._model.ops)

    def next_round(self, text: Text) -> tuple[Outcome, dict[str, float]]:
        """Extend the text by one round. Return what happened, and the seconds of each phase."""
        model, started = self._model, self._model.now()
        if self._heads is None:
            token, logits = self._graph.plain(text.tokens)
            text.append(token)
            seconds = {"draft": 0.0, "verify": model.now() - started}
            return Outcome([], TorchLogits(logits.clone(), model.ops), [], [Choice(token)]), seconds

        shape, length, max_depth = self._policy.choose(), len(text.tokens), text.num_remaining - 1
        committed, outputs = self._graph.speculate(text.tokens, shape)
        rows, tokens = committed[1:].reshape(2, -1)[:, : committed[0]].tolist()
        for token in tokens:
            if text.finish_reason is None:
                text.append(token)
        self._graph.kv_cache.length = len(text.tokens) - 1
        seconds = self._graph.round.clock.shares()
        self._policy.learn(shape, len(rows) - 1, seconds)
        total = model.now() - started

        outcome = self._outcome(self._heads, outputs, text.tokens[:length], text.tokens[length:], rows, max_depth)
        return outcome, {phase: share * total for phase, share in seconds.items()}

    def _outcome(
        self,
        heads: Heads,
        outputs: tuple[Tensor, ...],
        text: list[int],
        new: list[int],
        rows: list[int],
        max_depth: int,
    ) -> Outcome:
        """Fetch what the page shows. Neither clock runs."""
        ops, (logits, *tree), (token_of, *levels) = self._model.ops, outputs[:5], outputs[5:]
        tokens, parents, possible, beam_rows = ops.fetch(torch.stack([each.long() for each in tree])).tolist()
        if levels:
            top = ops.fetch(ops.top(torch.cat(levels[0::2]), heads.num_candidates))
            guesses = heads.guesses(top, ops.fetch(token_of), torch.cat(levels[1::2]), np.array(text[1:]))
            num_right, num_guesses = self.first_guesses
            self.first_guesses = num_right + int(guesses[0].token_ids[0] == new[0]), num_guesses + 1
        drafts, index_of = list[Draft](), {0: ROOT}
        for node in range(1, len(tokens)):
            parent = index_of.get(parents[node])
            if parent is None or not possible[node]:
                continue
            branch = (*(drafts[parent].branch if parent != ROOT else ()), tokens[node])
            if len(branch) <= max_depth:
                index_of[node] = len(drafts)
                drafts.append(Draft(branch, parent, guesses[beam_rows[parents[node]]]))
        accepted = [index_of[row] for row in rows[1 : len(new) + 1] if row in index_of]
        return Outcome(drafts, TorchLogits(logits[list(index_of)], ops), accepted, [Choice(token) for token in new])


def require_agreement(model: Model, heads: DrafterFactory | None, prompt: list[int]) -> None:
    """At load: replayed rounds and plain steps must choose what an ordinary pass over the same text does."""
    assert isinstance(model, StaticLlama)
    heads = heads if isinstance(heads, Heads) else None
    shape, capacity = TREES[1], len(prompt) + 2 * MAX_PASS_TOKENS
    tokens, kv_cache = prompt[: model.context // 4], model.new_kv_cache(capacity)
    hidden_states = kv_cache.prefill(tokens[:-1], heads.layer_ids if heads else ()).hidden_states
    graph, start = GraphText(model, kv_cache, Sampler(Settings(), len(model.lm_head)), heads), len(tokens)
    graph.begin(tokens)
    if heads:
        graph.observe(hidden_states, tokens[1:])
        for _ in range(_CHECKED_ROUNDS):
            committed, _ = graph.speculate(tokens, shape)
            tokens += committed[1:].reshape(2, -1)[1, : committed[0]].tolist()
        graph.round.clock.shares()
    for _ in range(_CHECKED_ROUNDS):
        tokens.append(graph.plain(tokens)[0])
    logits = model.new_kv_cache(capacity).forward(tokens[:-1]).logits.on_host()[start - 1 :]
    shortfall = logits.max(1) - logits[range(len(logits)), tokens[start:]]
    if not shortfall.max() <= checks.tolerance(model.dtype) * np.abs(logits).max():
        raise ArithmeticError("its tokens differ from an ordinary pass's")
