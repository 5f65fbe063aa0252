"""The static backend with no GPU. The tests that take `engine` run it eagerly; these run it as CUDA would."""

import gc
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from transformers import AutoConfig, AutoModelForCausalLM

import specviz
from specviz import SpecvizError
from specviz.backends.sampling import Offer, Sampler
from specviz.backends.static import kv_cache, llama, ops
from specviz.backends.static.capture import Graph
from specviz.backends.static.graphs import PhaseClock
from specviz.backends.torch_ops import TorchOps
from specviz.decoding import speculation, timing
from specviz.decoding.costs import CostModel
from specviz.decoding.graph.policy import TREES
from specviz.decoding.graph.round import GraphText
from specviz.drafters.heads import _Device
from specviz.heads.chained import Head, Shape
from specviz.heads.chained_torch import TorchHead
from specviz.inputs.settings import Settings
from specviz.loading import backend_choice, devices
from specviz.loading.setup import LoadedModel
from specviz.training import evaluate
from tests import tiny
from tests.conftest import CHEAP, FIXTURES
from tests.replays import Tally

MODEL = FIXTURES / "model"
SAMPLING = {"temperature": 0.8, "top_k": 20, "top_p": 0.9, "repetition_penalty": 1.2, "seed": 5}


def load(heads="heads-1", **options):
    return specviz.load(MODEL, device="cpu", heads=FIXTURES / heads, draft_model=MODEL, **options)


@pytest.fixture
def cheap_drafts(monkeypatch):
    monkeypatch.setattr(CostModel, "of", lambda *_: (CHEAP, None))


@pytest.fixture
def by_default(monkeypatch):
    """The CPU chooses its backend as CUDA does."""
    tuned, static, fallback = backend_choice.BACKENDS
    monkeypatch.setitem(vars(static), "default_on", ("cpu",))
    monkeypatch.setattr(backend_choice, "BACKENDS", (static, tuned, fallback))


@pytest.mark.parametrize(
    ("heads", "drafter"),
    [("heads-1", name) for name in ("heads", "early-exit")]
    + [(f"heads-1-{kind}", "parallel") for kind in ("residual", "layers")],
)
def test_replays_draft_and_choose_as_the_tuned_backend_does(graphs, cheap_drafts, heads, drafter):
    static, tuned = load(heads, backend="static"), load(heads)
    static.runner.uses_graphs = False  # whose trees have shapes of their own
    ways = [{"draft_length": 3}, {"tree": True, **SAMPLING}, {"draft_length": 4, "rule": "rejection", **SAMPLING}]
    for prompt, way in zip(["abc abc " * 13, "b", "cab"], ways, strict=True):
        ours, theirs = (each.generate(prompt, drafter=drafter, max_new_tokens=25, **way) for each in (static, tuned))
        assert ours.token_ids == theirs.token_ids
        assert [round_.draft_ids for round_ in ours.rounds] == [round_.draft_ids for round_ in theirs.rounds]
    assert graphs.counts["replays"] > 100


def test_runs_that_take_turns_keep_their_own_caches_and_give_them_back(graphs, monkeypatch):
    engine, made, make = load(backend="static"), [], kv_cache.Slots.__init__
    monkeypatch.setattr(kv_cache.Slots, "__init__", lambda *args: made.append(make(*args)))
    alone = [engine.generate(prompt, draft_length=2, max_new_tokens=20).token_ids[1:] for prompt in ("abc", "cb")]
    for _ in range(3):
        runs = [engine.run(prompt, {"draft_length": 2, "max_new_tokens": 20}) for prompt in ("abc", "cb")]
        for _ in zip_longest(*(run.steps() for run in runs)):
            pass
        assert [run.trace().token_ids[1:] for run in runs] == alone
        gc.collect()
    assert 0 < len(made) <= 4


@pytest.mark.parametrize(
    ("way", "most_launches"),
    [({}, 8), ({"temperature": 0.7}, 16), (SAMPLING, 45), ({**SAMPLING, "rule": "rejection"}, 65)],
)
def test_in_the_reference_round_a_pass_and_a_draft_are_each_one_replay_and_one_small_transfer(
    graphs, monkeypatch, way, most_launches
):
    engine, counts, seen = load(backend="static"), graphs.counts, {"round": [], "plain": []}
    engine.runner.uses_graphs = False
    engine.generate("abc", draft_length=4, max_new_tokens=30, **way)  # captures
    tally = Tally(counts, monkeypatch)

    def counting(name, function):
        def counted(*args, **options):
            counts.clear()
            with tally:
                result = function(*args, **options)
            seen[name].append(dict(counts))
            return result

        return counted

    monkeypatch.setattr(speculation, "speculative_round", counting("round", speculation.speculative_round))
    monkeypatch.setattr(timing, "plain_step", counting("plain", timing.plain_step))
    trace = engine.generate("abc", draft_length=4, max_new_tokens=30, **way)
    for own in seen["plain"]:
        assert (own["replays"], own["transfers"], own["numbers"]) == (1, 1, 1)
        assert own["launches"] <= most_launches
    for round_, own in zip(trace.rounds, seen["round"], strict=True):
        drafts = len(round_.draft_ids)
        # The drafts, the pass, and the head taking in what was committed, which sends nothing back.
        assert (own["replays"], own["transfers"], own["numbers"]) == (drafts + 2, drafts + 1, 33 * drafts + 1)
        assert own["launches"] <= most_launches + 7 * (drafts + 1)


def test_a_value_baked_into_a_graph_is_caught_at_load(graphs, by_default, monkeypatch):
    forward, position = llama.StaticLlama.forward, {}
    step = kv_cache.StaticKVCache._forward

    def remembering(self, *args):
        position["now"] = self.length
        return step(self, *args)

    def baked(self, memory, places, *args):
        places = places.clone()
        places[:, 1] += position["now"] - places[0, 1]
        return forward(self, memory, places, *args)

    monkeypatch.setattr(kv_cache.StaticKVCache, "_forward", remembering)
    monkeypatch.setattr(llama.StaticLlama, "forward", baked)
    assert "results differ" in load().generate("abc", max_new_tokens=3).notes[0]
    monkeypatch.setattr(ops, "capture_for", lambda device: None)
    assert load().generate("abc", max_new_tokens=3).compute_path == "static"


@pytest.mark.parametrize("failing", [kv_cache.Slots.forward, _Device.step], ids=["the pass", "the head"])
def test_a_failed_capture_gives_way_with_a_note_unless_static_was_asked_for(graphs, by_default, monkeypatch, failing):
    call = ops.graphs.Graphs.__call__

    def capturing(self, function, *inputs):
        if function.__func__ is failing:
            raise RuntimeError("operation not permitted when stream is capturing")
        return call(self, function, *inputs)

    monkeypatch.setattr(ops.graphs.Graphs, "__call__", capturing)
    trace = load().generate("abc", max_new_tokens=9)
    assert (trace.compute_path, trace.summary.matches_plain) == ("transformers", True)
    assert "static backend is not usable here (operation not permitted" in trace.notes[0]
    with pytest.raises(SpecvizError, match="static backend is not usable"):
        load(backend="static")


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True}),
        ("mistral", {}),
        ("qwen2", {}),
        ("qwen3", {"head_dim": 16}),
    ],
)
@pytest.mark.parametrize("weights", [torch.float32, torch.bfloat16], ids=["whole", "split"])
def test_each_family_equals_transformers(graphs, cheap_drafts, tmp_path, monkeypatch, architecture, changes, weights):
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: weights == torch.bfloat16)
    folder = tiny.save_model(tmp_path, architecture, **changes)
    engine = specviz.load(folder, device="cpu", backend="static")
    trace = engine.generate("abc abc abc", drafter="early-exit", exit_layer=2, tree=True, max_new_tokens=24)
    assert (trace.dtype, engine.runner.model.lm_head.dtype) == ("float32", weights)
    assert trace.token_ids == tiny.naive_greedy(tiny.reference(folder), trace.prompt_token_ids, 24)
    assert any(round_.accepted != list(range(round_.num_accepted)) for round_ in trace.rounds)


def test_a_split_product_keeps_16_bits_where_bfloat16_keeps_8():
    x, weight = torch.randn(2, 30, 200, generator=torch.manual_seed(0))
    exact = x.double() @ weight.bfloat16().double().T
    split, half = (llama.linear(rows, weight.bfloat16()) - exact for rows in (x, x.bfloat16()))
    assert split.abs().max() < 2**-16 * exact.abs().max() < half.abs().max() / 50


def test_only_a_bfloat16_checkpoint_is_split_and_a_fallback_widens_it(by_default, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: True)
    wide = specviz.load(tiny.save_model(tmp_path, stored=torch.float16), device="cpu").runner.model
    split = specviz.load(MODEL, device="cpu").runner.model
    monkeypatch.setattr(llama, "linear", lambda x, weight, bias=None: x.to(weight.dtype).matmul(weight.T).float())
    fallback = specviz.load(MODEL, device="cpu").runner.model
    assert [(each.backend, each.lm_head.dtype) for each in (wide, split, fallback)] == [
        ("static", torch.float32),
        ("static", torch.bfloat16),
        ("transformers", torch.float32),
    ]
    assert split.bytes_per_token == wide.bytes_per_token


def test_cached_bytes_follow_the_key_heads(engine):
    assert engine.runner.model.bytes_per_token == 2 * 3 * 2 * 12 * 4  # layers, key heads, head size, float32


FAKES_CUDA = torch.backends.cuda.is_built() and torch.__version__ >= "2.11"
NEEDS_CUDA_WHEEL = pytest.mark.skipif(not FAKES_CUDA, reason="fake CUDA tensors need a recent default wheel of torch")


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=NEEDS_CUDA_WHEEL)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_on_fake_tensors_nothing_stays_on_the_host_or_waits_for_the_device(monkeypatch, dtype, device):
    fetched = []
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(PhaseClock, "mark", lambda *_: None)
    monkeypatch.setattr(ops, "capture_for", lambda device: lambda function: Graph(lambda: None, function()))
    monkeypatch.setattr(TorchOps, "fetch", lambda _, x: fetched.append(x.device.type) or np.zeros(x.shape, np.float32))
    config, head = AutoConfig.for_model("qwen3", **tiny.SIZES, **tiny.GATED), Head(Shape(48, 100)).requires_grad_(False)
    on_host = llama.StaticLlama(AutoModelForCausalLM.from_config(config))
    heads = evaluate.ready(head, LoadedModel("random", on_host, None, [], (), Path()))
    with FakeTensorMode(allow_non_fake_inputs=True):
        with torch.device(device):
            model = llama.StaticLlama(AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16), dtype)
        cache, layer_ids = model.new_kv_cache(32), (2, -1)
        hidden_states = cache.prefill([1, 2, 3], layer_ids).hidden_states
        logits = cache.forward([4, 5, 6], [-1, 0, 0], layer_ids).logits
        cache.keep([0, 2])
        sampler, branches = Sampler(Settings(**SAMPLING), 257), [(), (5,), (6,)]
        logits.choose(sampler, [1, 2, 3, 4], branches)
        logits.rejection_sample(sampler, [1, 2, 3, 4], branches, [Offer(5, np.array([5]), np.ones(1), 0.5, 0.5)] * 3)
        logits.top(4)

        heads.model, heads.network = model, TorchHead(head, model)
        drafter = heads.drafter(Settings(), 1, 32)
        drafter.observe(hidden_states, [2, 3, 4])
        drafter.guess([()])
        graph = GraphText(model, cache, sampler, heads)
        graph.begin([1, 2, 3, 4])
        graph.observe(hidden_states, [2, 3, 4])
        _, outputs = graph.speculate([1, 2, 3, 4], TREES[1])
        graph.plain([1, 2, 3, 4])
    assert {*fetched, *(each.device.type for each in outputs)} == {device}
