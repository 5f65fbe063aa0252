"""The table that makes a run tunable: the drafts from every position of its text, and what each length costs.

A drafter's guesses depend only on the text before them, and no row of a pass sees a later one. So a round of length k
at any position is the first k of the longest chain from there, and the page can replay every length with no model.
"""

from collections.abc import Generator, Sequence
from statistics import median

import numpy as np

from specviz.backends.base import Branch, shared_length
from specviz.decoding.draft import ROOT, Draft
from specviz.decoding.policy import AutoChain, FixedChain
from specviz.decoding.prefill import Prefix
from specviz.decoding.recording import Recorder
from specviz.decoding.round import Outcome
from specviz.decoding.rules import Choice, rule_for
from specviz.decoding.runner import Runner
from specviz.decoding.text import Text
from specviz.drafters.base import DrafterFactory, Guess, NoDrafter
from specviz.inputs.settings import MAX_DRAFT_LENGTH, Settings
from specviz.traces.trace import Chain, DraftTable, Round

_STRIDE = 7
_LENGTHS = range(MAX_DRAFT_LENGTH + 1)
NUM_TIMED_ROUNDS = 5 * len(_LENGTHS)


def length_to_time(num_timed: int) -> int:
    """The next draft length to time. Long and short ones alternate, so that a slow spell favours neither."""
    return (MAX_DRAFT_LENGTH + _STRIDE * num_timed) % len(_LENGTHS)


class _Replayed(NoDrafter):
    """A drafter that repeats a chain's guesses, so that `auto` can be asked how many of them it would check."""

    def __init__(self, drafts: Sequence[Draft]) -> None:
        self._drafts = drafts

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        return [self._drafts[len(branch)].guess for branch in branches]


def draft_everywhere(
    runner: Runner, factory: DrafterFactory, settings: Settings, prefix: Prefix, whole: Text
) -> Generator[None, None, list[Chain] | None]:
    """The longest chain after each new token but the last, checked in one pass each. `prefix` holds the prompt.

    None if the model would not write this text, as when it was resumed from another machine's across a near-tie.
    """
    text, kv_cache = Text(whole.prompt, runner.tokenizer, settings, runner.model.context), prefix.kv_cache
    sampler = runner.setup.target.sampler(settings, len(text.prompt))
    rule, auto = rule_for(sampler, len(text.prompt)), AutoChain(runner.cost_model.of(factory, settings)[0])
    text.append(whole.new_tokens[0])
    recorder, chains = Recorder(runner.setup.target, sampler, text), []
    drafter = factory.drafter(settings, text.tokens[0], text.max_length)
    yield from prefix.show_to(drafter, text.tokens, runner.model)

    while upcoming := whole.tokens[len(text.tokens) :]:
        yield
        position, max_depth = len(text.tokens), min(text.num_remaining, kv_cache.max_advance) - 1
        drafts = FixedChain(MAX_DRAFT_LENGTH).draft(drafter, rule, position, max_depth)
        tokens = [draft.token for draft in drafts]
        verified = kv_cache.forward([text.tokens[-1], *tokens], range(ROOT, len(drafts)), factory.layer_ids)
        if rule.choose(verified.logits, text.tokens, drafts)(0).token != upcoming[0]:
            return None
        num_right = shared_length(tokens, upcoming)
        choices = [Choice(token) for token in upcoming[: num_right + 1]]
        checked = auto.draft(_Replayed(drafts), rule, position, len(drafts))
        auto.learn(checked, min(num_right, len(checked)), upcoming[0])
        outcome = Outcome(drafts, verified.logits, list(range(num_right)), choices)
        chains.append(recorder.chain(text.tokens, outcome, auto_length=len(checked)))

        kv_cache.keep([0])
        drafter.observe(verified.hidden_states_at([0]), upcoming[:1])
        text.append(upcoming[0])
    return chains


def table(chains: list[Chain], timed: Sequence[Round]) -> DraftTable:
    """Make the draft table. Each round's time is scaled by the plain steps beside it, which cancels slow spells."""
    plain_seconds = median(seconds for round_ in timed for seconds in round_.plain_token_seconds or ())
    by_size: dict[int, list[list[float]]] = {}
    for round_ in timed:
        parts = [round_.seconds - (round_.drafter_prefill_seconds or 0), round_.draft_seconds, round_.verify_seconds]
        scale = plain_seconds / median(round_.plain_token_seconds or ())
        by_size.setdefault(len(round_.draft_ids), []).append([seconds * scale for seconds in parts])
    sizes = sorted(by_size)
    medians = np.array([np.median(by_size[size], axis=0) for size in sizes])  # [sizes, parts]
    whole, drafting, verifying = (np.interp(_LENGTHS, sizes, column).tolist() for column in medians.T)
    return DraftTable(chains, whole, drafting, verifying, plain_seconds, timed[0].drafter_prefill_seconds or 0.0)
