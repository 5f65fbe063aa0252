"""One round of speculative decoding: draft, verify, keep.

Between rounds the KV cache holds the whole text but its last token. That token is fed with the drafts,
so the pass gives the model's own choice after it and after every draft.
"""

from collections.abc import Callable
from dataclasses import dataclass

from specviz.backends.base import KVCache, Logits
from specviz.decoding.draft import ROOT, Draft
from specviz.decoding.policy import Policy
from specviz.decoding.rules import Choice, Rule
from specviz.decoding.text import Text
from specviz.drafters.base import Drafter


@dataclass(frozen=True)
class Outcome:
    drafts: list[Draft]
    logits: Logits
    """Row 0 follows the text, and row i + 1 follows draft i."""
    accepted: list[int]
    """Indices into `drafts`."""
    choices: list[Choice]
    """One for each committed token: the accepted drafts, then the model's own."""


def speculative_round(
    text: Text, kv_cache: KVCache, drafter: Drafter, policy: Policy, rule: Rule, phase_done: Callable[[str], None]
) -> Outcome:
    # Draft: guess the next tokens cheaply, leaving room for the model's own.
    drafts = policy.draft(
        drafter, rule, position=len(text.tokens), max_depth=min(text.num_remaining, kv_cache.max_advance) - 1
    )
    phase_done("draft")

    # Verify: one pass over all of them, for little more than the price of one token.
    verified = kv_cache.forward(
        tokens=[text.tokens[-1], *(draft.token for draft in drafts)],
        parents=[ROOT, *(draft.parent + 1 for draft in drafts)],
        layer_ids=drafter.layer_ids,
    )
    choice_at = rule.choose(verified.logits, list(text.tokens), drafts)
    phase_done("verify")

    # Keep: accept the drafts for as long as the model chooses them. Where it does not, or where
    # they run out, its choice is still a good token: the correction, or the bonus token.
    accepted: list[int] = []
    choices: list[Choice] = []
    while text.finish_reason is None:
        here = accepted[-1] if accepted else ROOT
        offered = {draft.token: index for index, draft in enumerate(drafts) if draft.parent == here}
        choice = choice_at(here + 1)
        choices.append(choice)
        text.append(choice.token)
        if choice.token not in offered:
            break
        accepted.append(offered[choice.token])

    # Then commit the rows that led to those tokens, and forget the rest.
    rows = [0, *(index + 1 for index in accepted)][: len(choices)]
    kv_cache.keep(rows)
    drafter.observe(verified.hidden_states_at(rows), [choice.token for choice in choices])
    policy.learn(drafts, len(accepted), choices[0].token)
    phase_done("keep")
    return Outcome(drafts, verified.logits, accepted, choices)


def plain_step(text: Text, kv_cache: KVCache, rule: Rule) -> tuple[Choice, Logits]:
    """Plain decoding, for comparison: one pass, one token. The caller appends it."""
    logits = kv_cache.step(text.tokens[-1])
    return rule.choose(logits, text.tokens, [])(0), logits
