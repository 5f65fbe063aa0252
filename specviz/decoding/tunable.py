"""The table that makes a run tunable: the drafts from every position of its text, and what each length costs.

A drafter's guesses depend only on the text before them, and no row of a pass sees a later one. So a round of length k
at any position is the first k of the longest chain from there, and the page can replay every length with no model.
"""

import math
from collections.abc import Generator, Iterator, Sequence

from specviz.backends.base import Branch, shared_length
from specviz.decoding.decoder import Decoder
from specviz.decoding.draft import ROOT, Draft
from specviz.decoding.policy import AutoChain, FixedChain
from specviz.decoding.prefill import Prefix, PrefixCache
from specviz.decoding.recording import Recorder
from specviz.decoding.round import Outcome
from specviz.decoding.round_timer import RoundTimer
from specviz.decoding.rules import Choice, rule_for
from specviz.decoding.runner import Runner
from specviz.decoding.text import Text
from specviz.drafters.base import DrafterFactory, Guess, NoDrafter
from specviz.inputs.settings import MAX_DRAFT_LENGTH, Settings
from specviz.traces.trace import Chain, DraftTable


def tabulate(
    runner: Runner, factory: DrafterFactory, settings: Settings, whole: Text
) -> Generator[None, None, DraftTable | None]:
    """Make the table of a finished text, and yield between pieces of work.

    None if the model would not write this text, as when it was resumed from another machine's across a near-tie.
    """
    settings = settings.changed(draft_length=MAX_DRAFT_LENGTH, tree=False, baseline=True, tunable=False)
    start = Text(whole.prompt, runner.tokenizer, settings, runner.model.context)
    start.append(whole.new_tokens[0])
    prefix_cache = PrefixCache(max_bytes=math.inf)
    prefix = yield from Decoder(runner, factory, settings, start).prefill(prefix_cache)
    timer = RoundTimer(runner, factory, settings, start, prefix_cache)

    chains: list[Chain] = []
    num_chains = len(whole.new_tokens) - 1
    for chain in _draft_everywhere(runner, factory, settings, prefix, start.copy(), whole):
        yield
        if chain:
            chains.append(chain)
            # The timings are spread over the whole job, so that a slow spell of the machine holds few of them.
            yield from timer.catch_up(len(chains) / num_chains, num_chains)
    return timer.table(chains) if len(chains) == num_chains else None


class _Replayed(NoDrafter):
    """A drafter that repeats a chain's guesses, so that `auto` can be asked how many of them it would check."""

    def __init__(self, drafts: Sequence[Draft]) -> None:
        self._drafts = drafts

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        return [self._drafts[len(branch)].guess for branch in branches]


def _draft_everywhere(
    runner: Runner, factory: DrafterFactory, settings: Settings, prefix: Prefix, text: Text, whole: Text
) -> Iterator[Chain | None]:
    """Grow `text` into `whole`, and yield the longest chain after each token, or None after other work.

    Each chain is checked in one pass. It stops early where the model would choose another token.
    """
    kv_cache, sampler = prefix.kv_cache, runner.setup.target.sampler(settings, len(text.prompt))
    rule, auto = rule_for(sampler, len(text.prompt)), AutoChain(runner.cost_model.of(factory, settings)[0])
    recorder = Recorder(runner.setup.target, sampler, text)
    drafter = factory.drafter(settings, text.tokens[0], text.max_length)
    yield from prefix.show_to(drafter, text.tokens, runner.model)

    while upcoming := whole.tokens[len(text.tokens) :]:
        position, max_depth = len(text.tokens), min(text.num_remaining, kv_cache.max_advance) - 1
        drafts = FixedChain(MAX_DRAFT_LENGTH).draft(drafter, rule, position, max_depth)
        tokens = [draft.token for draft in drafts]
        verified = kv_cache.forward([text.tokens[-1], *tokens], range(ROOT, len(drafts)), factory.layer_ids)
        if rule.choose(verified.logits, text.tokens, drafts)(0).token != upcoming[0]:
            return
        num_right = shared_length(tokens, upcoming)
        choices = [Choice(token) for token in upcoming[: num_right + 1]]
        checked = auto.draft(_Replayed(drafts), rule, position, len(drafts))
        auto.learn(checked, min(num_right, len(checked)), upcoming[0])
        outcome = Outcome(drafts, verified.logits, list(range(num_right)), choices)
        yield recorder.chain(text.tokens, outcome, auto_length=len(checked))

        kv_cache.keep([0])
        drafter.observe(verified.hidden_states_at([0]), upcoming[:1])
        text.append(upcoming[0])
