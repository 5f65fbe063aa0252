"""The round that is one CUDA graph, held to `round.py`. Replays are imitated on the CPU."""

from collections import Counter

import pytest
import torch
from torch.nn import functional

import specviz
from specviz.decoding.graph.beam import Beam, TreeShape
from specviz.decoding.graph.policy import CHAINS, TREES, ShapePolicy
from specviz.decoding.graph.round import GraphRound, GraphText
from specviz.decoding.graph.speculation import GraphSpeculation
from specviz.decoding.policy import Policy
from specviz.decoding.round import speculative_round
from specviz.decoding.rules import rule_for
from specviz.drafters.base import NoDrafter
from specviz.inputs.settings import Settings
from specviz.loading import devices
from specviz.traces import reading
from tests import tiny
from tests.replays import Tally
from tests.test_tunable import PROMPT, assert_every_length

SAMPLED = {"temperature": 0.8, "top_k": 20, "top_p": 0.9, "repetition_penalty": 1.2, "seed": 5}
WAYS = pytest.mark.parametrize("way", [{}, SAMPLED], ids=["greedy", "coupled"])


@pytest.fixture
def static(graphs, folder, heads):
    engine = specviz.load(folder, device="cpu", heads=heads, backend="static")
    assert (engine.runner.uses_graphs, engine.runner.notes) == (True, [])
    return engine


class Given(Policy):
    def __init__(self, drafts):
        super().__init__()
        self.drafts = drafts

    def draft(self, *_, **__):
        return self.drafts


@WAYS
@pytest.mark.parametrize("shape", [TREES[1], TREES[3], CHAINS[1], TreeShape.chain(0)], ids=str)
def test_its_drafts_through_the_reference_round_give_the_same_tokens_and_kv_cache(static, monkeypatch, way, shape):
    next_round, branched = GraphSpeculation.next_round, []

    def compared(self, text):
        ours, their_text = self._graph.kv_cache, text.copy()
        theirs = ours.copy(text.capacity)
        outcome, seconds = next_round(self, text)
        rule = rule_for(self._sampler, len(their_text.tokens))
        reference = speculative_round(their_text, theirs, NoDrafter(), Given(outcome.drafts), rule, lambda _: None)
        assert (text.tokens, outcome.accepted, ours.length) == (their_text.tokens, reference.accepted, theirs.length)
        torch.testing.assert_close(*(each.slots.tensor[:, :, : ours.length] for each in (ours, theirs)))
        torch.testing.assert_close(outcome.logits.on_host(), reference.logits.on_host(), atol=1e-4, rtol=0)
        branched.append(outcome.accepted != list(range(len(outcome.accepted))))
        return outcome, seconds

    monkeypatch.setattr(GraphSpeculation, "next_round", compared)
    monkeypatch.setattr(ShapePolicy, "choose", lambda self: shape)
    trace = static.generate(PROMPT, tree=True, max_new_tokens=30, **way)
    assert trace.summary.matches_plain
    assert any(branched) == (shape.width > 1)
    assert reading.from_dict(trace.to_dict(), "trace") == trace


@WAYS
def test_a_chain_is_the_reference_rounds_down_to_what_the_page_shows(static, tuned, way):
    ours, theirs = (each.generate(PROMPT * 10, draft_length=5, **way) for each in (static, tuned))
    assert (ours.token_ids, ours.finish_reason) == (theirs.token_ids, theirs.finish_reason)
    for own, other in zip(ours.rounds, theirs.rounds, strict=True):
        assert (own.draft_ids, own.accepted, own.draft_sources) == (
            other.draft_ids,
            other.accepted,
            other.draft_sources,
        )
        shown = [{each.id: each.draft for each in round_.positions[0].candidates} for round_ in (own, other)]
        assert shown[0] == pytest.approx(shown[1], abs=2e-3)


def test_it_stops_at_the_context_at_a_stop_string_and_resumes(static, tuned):
    prompt = "ab" * (tiny.CONTEXT // 2 - 8)
    whole = static.generate(prompt, tree=True)
    assert (whole.token_ids, whole.finish_reason) == (tuned.generate(prompt).token_ids, "context")
    assert static.generate(prompt, resume=whole.until(2), draft_length=0).token_ids == whole.token_ids
    stop = next(text for text in tuned.generate(PROMPT).text[10:] if text.isascii())
    assert static.generate(PROMPT, tree=True, stop=stop).token_ids == tuned.generate(PROMPT, stop=stop).token_ids


def test_a_tunable_run_holds_the_graphs_rounds(static):
    assert_every_length(static, (0, 2, 16), max_new_tokens=12, **SAMPLED)


def test_a_sliding_window_and_split_products(graphs, tmp_path, heads, monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: True)
    monkeypatch.setattr("specviz.loading.setup.LoadedModel.is_the_model_of", lambda *_: True)
    monkeypatch.setattr("specviz.heads.store.shipped_for", lambda _: [])
    folder = tiny.save_model(tmp_path, "mistral")
    engine = specviz.load(folder, device="cpu", heads=heads, backend="static")
    trace = engine.generate(PROMPT, tree=True, max_new_tokens=30)
    assert (engine.runner.uses_graphs, engine.runner.drafters["heads"].network.dtype) == (True, torch.bfloat16)
    assert trace.token_ids == tiny.naive_greedy(tiny.reference(folder), trace.prompt_token_ids, 30)
    assert trace.summary.tokens_per_pass > 1


@pytest.mark.parametrize(("way", "most_launches"), [({}, 1), (SAMPLED, 12)], ids=["greedy", "coupled"])
@pytest.mark.parametrize("how", [{"tree": True}, {"draft_length": 4}], ids=["tree", "chain"])
def test_a_round_and_a_plain_token_are_each_one_replay_and_one_small_transfer(
    static, graphs, monkeypatch, way, how, most_launches
):
    tally, seen = Tally(graphs.counts, monkeypatch), {"speculate": [], "plain": []}

    def counting(name):
        work = getattr(GraphText, name)

        def counted(*args):
            graphs.counts.clear()
            with tally:
                result = work(*args)
            seen[name].append(Counter(graphs.counts))
            return result

        monkeypatch.setattr(GraphText, name, counted)

    for name in seen:
        counting(name)
    trace = static.generate(PROMPT, max_new_tokens=20, **way, **how)
    assert (len(seen["speculate"]), len(seen["plain"])) == (len(trace.rounds), 19)
    for own in seen["speculate"] + seen["plain"]:
        assert (own["replays"], own["transfers"]) == (1, 1)
        assert own["numbers"] <= 27
    assert min(own["launches"] for own in seen["speculate"]) <= most_launches  # the first also captures


@pytest.mark.parametrize(("way", "most"), [({}, 40), ({"temperature": 0.7}, 60)], ids=["greedy", "coupled"])
def test_a_level_of_the_tree_is_few_ops(folder, heads, monkeypatch, way, most):
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(functional, "rms_norm", lambda x, *_, **__: x.clone())  # one kernel on CUDA, several on a CPU
    runner = specviz.load(folder, device="cpu", heads=heads, backend="transformers").runner
    beam = Beam(runner.drafters["heads"], 128)
    text, last, noise, launches = torch.arange(129), torch.tensor([9]), torch.ones(9, 257), []
    for depth in (6, 7):
        with Tally(counts := Counter(), monkeypatch):
            beam.draft(text, last, TreeShape(depth, 8, 48), noise, Settings(**way))
        launches.append(counts["launches"])
    assert launches[1] - launches[0] <= most


@pytest.mark.parametrize("fault", ["raises", "is wrong"])
def test_a_graph_round_that_fails_its_check_gives_way_with_a_note(graphs, folder, heads, naive, monkeypatch, fault):
    choose = GraphRound._choose

    def faulty(*args):
        if fault == "raises":
            raise RuntimeError("operation not permitted when stream is capturing")
        return (choose(*args) + 1) % 257

    monkeypatch.setattr(GraphRound, "_choose", faulty)
    trace = specviz.load(folder, device="cpu", heads=heads, backend="static").generate("abc", max_new_tokens=9)
    assert (trace.compute_path, trace.token_ids) == ("static", tiny.naive_greedy(naive, trace.prompt_token_ids, 9))
    assert "cannot run as one graph" in trace.notes[0]


def test_the_policy_goes_as_deep_as_drafts_stand_and_stops_drafting_when_none_does():
    def settled(num_right):
        policy, depths = ShapePolicy([TreeShape.chain(0), *TREES], 0.06), []
        for _ in range(60):
            shape = policy.choose()
            policy.learn(shape, min(num_right, shape.depth), {"draft": 0.06 * shape.depth, "verify": 1, "keep": 0})
            depths.append(shape.depth)
        return Counter(depths[30:]).most_common(1)[0][0]

    assert [settled(num_right) for num_right in (1, 4, 16)] == [2, 4, 12]
    assert settled(0) <= 2


def test_on_cuda_auto_branches_unless_it_may_not(tuned, monkeypatch):
    def tree(**settings):
        return tuned.runner.completed(Settings(**settings)).tree

    assert tree() is False
    monkeypatch.setattr(tuned.runner.model, "device", torch.device("cuda"))
    assert [tree(), tree(tree=False), tree(draft_length=4), tree(rule="rejection")] == [True, False, False, False]
