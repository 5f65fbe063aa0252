from dataclasses import replace

import numpy as np
import pytest

from specviz.backends import base
from specviz.backends.sampling import Sampler
from specviz.decoding.costs import MAX_TREE_SIZE, Costs
from specviz.decoding.policy import AutoChain, AutoTree
from specviz.decoding.rules import Greedy
from specviz.drafters.base import Guess
from specviz.inputs.settings import Settings

RULE = Greedy(Sampler(Settings(), 4))


class Confident:
    def __init__(self, *probs):
        self.probs, self.calls = np.array(probs), 0

    def guess(self, branches):
        self.calls += 1
        return [Guess(np.arange(len(self.probs)), self.probs, lambda _: None) for _ in branches]


def costs(extra_token, draft=0.02):
    return Costs(tuple(1 + extra_token * size for size in range(MAX_TREE_SIZE + 1)), draft)


@pytest.mark.parametrize("policy", [AutoChain, AutoTree])
def test_auto_drafts_more_when_surer_and_when_checking_is_cheaper(policy):
    def size(chance, extra_token):
        return len(policy(costs(extra_token)).draft(Confident(chance), RULE, 0, 99))

    assert size(0.95, 0.05) > size(0.5, 0.05) > size(0.02, 0.05) == 0
    assert size(0.7, 0.01) > size(0.7, 0.2) > size(0.7, 1.0) == 0


@pytest.mark.parametrize("policy_type", [AutoChain, AutoTree])
def test_auto_backs_off_from_a_drafter_that_is_sure_and_wrong_but_tries_again(policy_type):
    policy, drafter, calls = policy_type(costs(0.1, draft=0.3)), Confident(0.9), []
    for _ in range(120):
        drafter.calls = 0
        policy.learn(policy.draft(drafter, RULE, 0, 99), num_accepted=0, next_token=9)
        calls.append(drafter.calls)
    assert calls[0] > 1
    assert 0 < sum(calls[60:]) <= 20


@pytest.mark.parametrize("policy_type", [AutoChain, AutoTree])
@pytest.mark.parametrize(("start", "pays"), [(0.9, True), (9, False)])
def test_a_cost_paid_once_is_weighed_against_the_whole_draft(policy_type, start, pays):
    policy = policy_type(replace(costs(0.03, draft=0), start=start))
    assert bool(policy.draft(Confident(0.7), RULE, 0, 99)) == pays


@pytest.mark.parametrize("policy_type", [AutoChain, AutoTree])
@pytest.mark.parametrize(("chance", "pays"), [(0.8, True), (0.4, False)])
def test_where_a_second_token_doubles_the_pass_only_a_long_draft_is_checked(policy_type, chance, pays):
    policy = policy_type(Costs((1, *(2 + 0.03 * size for size in range(MAX_TREE_SIZE))), draft=0.001))
    assert bool(policy.draft(Confident(chance), RULE, 0, 99)) == pays


@pytest.mark.parametrize("policy_type", [AutoChain, AutoTree])
def test_auto_goes_on_drafting_while_its_rounds_pay_better_than_a_typical_chain_would(policy_type):
    policy, easy, hard = policy_type(replace(costs(0.1, draft=0), start=0.7)), Confident(0.98), Confident(0.02)
    for drafter in [easy, hard] * 20:
        drafts = policy.draft(drafter, RULE, 0, 6)
        policy.learn(drafts, len(drafts), next_token=0)
        assert len(drafts) == (6 if drafter is easy else 0)


def test_a_sure_branch_grows_by_taking_the_place_of_weak_siblings():
    class SureAfterTheFirst:
        def guess(self, branches):
            return [Guess(np.arange(3), np.array([0.98, 0.01, 0.01] if each else [0.7, 0.2, 0.1])) for each in branches]

    dear_after_three = Costs(tuple(1 + 0.02 * size + max(size - 3, 0) for size in range(MAX_TREE_SIZE + 1)), 0.02)
    drafts = AutoTree(dear_after_three).draft(SureAfterTheFirst(), RULE, 0, 99)
    assert [draft.branch for draft in drafts] == [(0,), (0, 0), (0, 0, 0)]


def test_on_a_cpu_auto_drafts_a_tree_by_default_once_the_model_waits_for_memory(tuned, monkeypatch):
    def is_tree(**settings):
        return tuned.generate("abc", max_new_tokens=4, **settings).settings["tree"]

    assert not is_tree()
    monkeypatch.setattr(base, "_CACHED_BYTES", 100)
    assert is_tree()
    assert is_tree(temperature=0.7)
    for chain in [{"tree": False}, {"draft_length": 3}, {"rule": "rejection"}, {"drafter": lambda tokens, count: [1]}]:
        assert not is_tree(**chain)


def test_a_tree_lists_parents_first_and_takes_one_call_for_each_depth():
    drafter = Confident(0.5, 0.3, 0.15)
    drafts = AutoTree(costs(0.03)).draft(drafter, RULE, 0, 3)
    assert [draft.branch for draft in drafts[:3]] == [(0,), (1,), (0, 0)]
    for index, draft in enumerate(drafts):
        assert draft.parent < index
        assert draft.branch[:-1] == (drafts[draft.parent].branch if draft.parent >= 0 else ())
    assert drafter.calls == max(len(draft.branch) for draft in drafts) == 3
