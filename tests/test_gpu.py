"""These need a GPU, and nothing from the network or from conftest.py. `make gpu` runs them."""

from functools import cache
from pathlib import Path

import pytest
import torch

import specviz
from specviz.system.assets import BYTE_MODEL

CUDA = torch.cuda.is_available()
FIXTURES = Path(__file__).parent / "fixtures"
SAMPLING = {"temperature": 0.8, "top_k": 20, "top_p": 0.9, "repetition_penalty": 1.2, "seed": 5}
pytestmark = pytest.mark.skipif(not (CUDA or torch.backends.mps.is_available()), reason="needs a GPU")


@cache
def load(heads="heads-1", **options):
    return specviz.load(FIXTURES / "model", heads=FIXTURES / heads, draft_model=FIXTURES / "model", **options)


@pytest.mark.parametrize("backend", ["static", "transformers"])
@pytest.mark.parametrize("way", [{"draft_length": 4}, {"tree": True, **SAMPLING}, {"rule": "rejection", **SAMPLING}])
@pytest.mark.parametrize(
    ("heads", "drafter"),
    [("heads-1", name) for name in ("heads", "lookup", "early-exit", "model")]
    + [(f"heads-1-{kind}", "parallel") for kind in ("residual", "layers")],
)
def test_a_gpu_decodes_as_the_cpu_does(backend, way, heads, drafter):
    engines = load(heads, backend=backend), load(heads, device="cpu", backend="transformers")
    ours, theirs = (engine.generate("abc abc " * 13, drafter=drafter, max_new_tokens=40, **way) for engine in engines)
    assert (ours.device != "cpu", ours.dtype, ours.compute_path) == (True, "float32", backend)
    assert engines[0].runner.notes == []  # a run's own may depend on the clock, which decides how often `auto` guesses
    if CUDA and drafter == "heads":  # they draft in bfloat16 there, so a near-tie may flip
        assert ours.summary.matches_plain is not False
        assert ours.token_ids == theirs.token_ids or "rule" in way
        return
    assert ours.token_ids == theirs.token_ids
    if "tree" not in way:  # whose shape follows the clock
        assert [round_.draft_ids for round_ in ours.rounds] == [round_.draft_ids for round_ in theirs.rounds]


@pytest.mark.skipif(not CUDA, reason="needs CUDA")
@pytest.mark.parametrize("way", [{}, SAMPLING])
def test_by_default_cuda_splits_products_and_drafts_a_tree_in_one_graph(way):
    engine, on_cpu = load("trained/heads"), load("trained/heads", device="cpu", backend="transformers")
    ours, theirs = (each.generate("abc abc cab", max_new_tokens=60, **way) for each in (engine, on_cpu))
    assert (engine.runner.uses_graphs, engine.runner.model.lm_head.dtype) == (True, torch.bfloat16)
    assert (ours.settings["tree"], ours.dtype, ours.token_ids) == (True, "float32", theirs.token_ids)
    assert ours.summary.tokens_per_pass > 1
    assert all(0 < round_.verify_seconds < round_.seconds for round_ in ours.rounds)


@pytest.mark.parametrize("backend", ["static", "transformers"])
@pytest.mark.parametrize("heads", ["eagle3", "dflash"])
def test_published_heads_draft_on_a_gpu_much_as_on_the_cpu(backend, heads):
    """A GPU keeps their matrices in bfloat16, so a near-tie may flip."""
    folder, drafts = FIXTURES / "published", []
    for options in ({"backend": backend}, {"device": "cpu", "backend": "transformers"}):
        trace = specviz.load(folder / "model", heads=folder / heads, **options).generate(
            "abc", draft_length=1, max_new_tokens=40
        )
        assert trace.summary.matches_plain
        drafts.append([round_.draft_ids for round_ in trace.rounds])
    assert sum(ours == theirs for ours, theirs in zip(*drafts, strict=False)) > 0.7 * len(drafts[1])


@pytest.mark.skipif(not CUDA, reason="needs CUDA")
def test_static_is_cudas_default_and_survives_a_larger_cache():
    engine = specviz.load(BYTE_MODEL)
    trace = engine.generate("def parse(line):\n", draft_length=7)
    assert (trace.compute_path, trace.notes, trace.summary.matches_plain) == ("static", [], True)
    small, large = (engine.runner.model.new_kv_cache(size).forward(trace.token_ids[:5]).logits for size in (16, 4000))
    assert small.on_host() == pytest.approx(large.on_host(), abs=1e-3)


@pytest.mark.parametrize("backend", ["static", "transformers"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_in_half_precision_a_run_says_truly_whether_it_matched(backend, dtype):
    engine = load(backend=backend, dtype=dtype)
    plain, trace = (engine.generate("abc abc", draft_length=length) for length in (0, 4))
    assert trace.summary.matches_plain == (trace.token_ids == plain.token_ids)
