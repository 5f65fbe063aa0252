"""From a prompt to rounds on one model, with both clocks, in steps small enough to take turns with other runs."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

from specviz.decoding import prefixes
from specviz.decoding.costs import Prices
from specviz.decoding.policy import AutoChain, AutoTree, FixedChain, Policy
from specviz.decoding.prefixes import Prefix, Prefixes
from specviz.decoding.recording import Recorder
from specviz.decoding.round import speculative_round
from specviz.decoding.rules import Rule, rule_for
from specviz.decoding.text import Text
from specviz.decoding.timing import Baseline, Stopwatch
from specviz.drafters.base import Drafter, Guess, Kind
from specviz.models.base import Branch, Taps
from specviz.models.ops import Rows
from specviz.models.sampling import Sampler
from specviz.models.tokenizer import Speller, Tokenizer
from specviz.settings import Settings
from specviz.trace import Round


class _NoDrafter:
    """Stands in at draft length 0, where plain decoding must not pay for a drafter's upkeep."""

    taps = ()

    def observe(self, states: Rows, tokens: Sequence[int]) -> None:
        pass

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        return [None] * len(branches)


@dataclass(frozen=True)
class Started:
    """The model has read the prompt, and the text has its first new token."""

    prefill_seconds: float


@dataclass(frozen=True)
class Decoder:
    kind: Kind
    tokenizer: Tokenizer
    prices: Prices
    prefixes: Prefixes
    taps: Taps
    """For the prompt: what any of the model's drafters reads, so that one reading serves them all."""

    def steps(self, text: Text, settings: Settings, drafter_has_paid: bool) -> Iterator[Started | Round | None]:
        """Extend `text` to its end. Yield None between pieces of work on the prompt.

        `drafter_has_paid` says that an earlier round was charged for the drafter's pass over the prompt.
        """
        model = self.kind.model
        sampler = Sampler(settings, len(model.unembedding))
        rule, policy = rule_for(sampler, len(text.tokens)), self._policy(settings)
        prefix = yield from self._prefill(text, rule)
        yield Started(prefix.seconds)
        if text.finish_reason:
            return

        drafter: Drafter = _NoDrafter()
        owed = 0.0
        if settings.draft_length:
            drafter, seconds = yield from self._drafter(text, settings, prefix)
            owed = 0.0 if drafter_has_paid else seconds
        baseline = None
        if settings.baseline:
            own_rule = rule_for(Sampler(settings, len(model.unembedding)), len(text.tokens))
            cache = prefix.cache.copy(text.capacity)
            baseline = Baseline(model, text.copy(), cache, own_rule, settings.repeats_plain_text)
        recorder, speller = Recorder(self.tokenizer, sampler, text.prompt, str(model.device)), Speller(self.tokenizer)
        speller.add(text.new_tokens, final=False)
        yield None

        while not text.finish_reason:
            watch = Stopwatch(model)
            outcome = speculative_round(text, prefix.cache, drafter, policy, rule, watch.lap)
            policy.pay(watch.laps)
            watch.lap("reckon")
            tokens = [choice.token for choice in outcome.choices]
            plain = baseline.follow(tokens) if baseline else None
            yield recorder.record(
                text.tokens, outcome, speller.add(tokens, bool(text.finish_reason)), watch, plain, owed
            )
            owed = 0.0

    def _policy(self, settings: Settings) -> Policy:
        if settings.draft_length == 0:
            return FixedChain(0)
        costs, meter = self.prices.of(self.kind, settings)  # which also warms the drafter up
        if settings.draft_length != "auto":
            return FixedChain(settings.draft_length)
        return AutoTree(costs, meter) if settings.tree else AutoChain(costs, meter)

    def _prefill(self, text: Text, rule: Rule) -> Generator[None, None, Prefix]:
        """Bring the model up to the text's last token, choosing it if the text is new."""
        model = self.kind.model
        prefix = yield from self.prefixes.read(model, text.capacity, text.prompt, self.taps)
        if not text.new_tokens:
            text.append(rule.choose(prefix.logits, text.tokens, [])(0).token)
        elif resumed := text.new_tokens[:-1]:
            more = yield from prefixes.read(model, prefix.cache, resumed, self.taps)
            return Prefix(more.cache, prefix.chunks + more.chunks, more.logits, prefix.seconds + more.seconds)
        return prefix

    def _drafter(self, text: Text, settings: Settings, prefix: Prefix) -> Generator[None, None, tuple[Drafter, float]]:
        """A drafter that has read the text, and the seconds that this took: only speculation pays them."""
        model, own = self.kind.model, [self.taps.index(tap) for tap in self.kind.taps]
        started = model.now()
        drafter, seen = self.kind.drafter(settings, text.tokens[0], text.max_length), 1
        seconds = model.now() - started
        for count, states in prefix.chunks:
            yield
            started = model.now()
            drafter.observe(states[:, own] if own else None, text.tokens[seen : (seen := seen + count)])
            seconds += model.now() - started
        return drafter, seconds
