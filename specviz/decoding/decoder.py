"""Decoding one text on one device: the prefill, then round after round, with plain decoding beside them."""

from collections.abc import Generator
from dataclasses import replace

from specviz.decoding.graph.speculation import GraphSpeculation
from specviz.decoding.prefill import Prefix, PrefixCache, prefill
from specviz.decoding.recording import Recorder
from specviz.decoding.rules import rule_for
from specviz.decoding.runner import Runner
from specviz.decoding.speculation import Speculation
from specviz.decoding.text import Text
from specviz.decoding.timing import Baseline
from specviz.drafters.base import DrafterFactory
from specviz.drafters.heads import Heads
from specviz.inputs.settings import Settings
from specviz.traces.trace import Round


class Decoder:
    """Extends `text`. Call `prefill`, then `prefill_drafter`, and then `next_round` until the text has ended.

    The two prefills are generators, which yield between chunks so that other runs get their turn.
    """

    speculation: Speculation | GraphSpeculation

    def __init__(self, runner: Runner, factory: DrafterFactory, settings: Settings, text: Text) -> None:
        self.text, self._runner, self._factory, self._settings = text, runner, factory, settings
        self._sampler = runner.setup.target.sampler(settings, len(text.prompt))
        self._rule = rule_for(self._sampler, len(text.tokens))
        # On CUDA a plain token is one graph, and so is a round that the chained heads draft.
        possible = runner.uses_graphs and settings.repeats_plain_text and self._sampler.rules is None
        self._graphs = possible and not runner.graph_note(settings)

    def prefill(self, prefix_cache: PrefixCache) -> Generator[None, None, Prefix]:
        """The target model reads the prompt and chooses the first token, or reads all but the last resumed token."""
        model, text = self._runner.model, self.text
        layer_ids = tuple(dict.fromkeys([*self._runner.layer_ids, *self._factory.layer_ids]))
        prefix = prefix_cache.get(model, text.prompt, layer_ids, text.capacity)
        if prefix is None:
            prefix = yield from prefill(model, model.new_kv_cache(text.capacity), text.prompt, layer_ids)
            prefix_cache.put(model, text.prompt, prefix)
        if not text.new_tokens:
            text.append(self._rule.choose(prefix.logits, text.tokens, [])(0).token)
        if len(text.new_tokens) == 1:
            return prefix
        more = yield from prefill(model, prefix.kv_cache, text.new_tokens[:-1], layer_ids)
        return replace(more, chunks=prefix.chunks + more.chunks, seconds=prefix.seconds + more.seconds)

    def prefill_drafter(self, prefix: Prefix) -> Generator[None, None, float]:
        """Start both sides from `prefix`. Return the seconds of the drafter's prefill, which only speculation pays."""
        target, settings, text = self._runner.setup.target, self._settings, self.text
        self._baseline = Baseline(target, text, prefix.kv_cache, settings, self._graphs) if settings.baseline else None
        self._recorder = Recorder(target, self._sampler, text)
        if self._graphs and (settings.draft_length == 0 or isinstance(self._factory, Heads)):
            heads = self._factory if settings.draft_length else None
            self.speculation = GraphSpeculation(target.model, heads, self._sampler)
        else:
            self.speculation = Speculation(self._runner, self._factory, settings, self._rule)
        return (yield from self.speculation.begin(text, prefix))

    def next_round(self, drafter_prefill_seconds: float = 0.0) -> Round:
        """One round, and plain decoding of the same tokens. The round is charged any seconds that are given."""
        outcome, seconds = self.speculation.next_round(self.text)
        plain = self._baseline.follow([choice.token for choice in outcome.choices]) if self._baseline else None
        return self._recorder.record(self.text, outcome, seconds, plain, drafter_prefill_seconds)
