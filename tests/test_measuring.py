import json
import shutil
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from specviz.bench import lossless, ranking, sweep
from specviz.bench.peers.lineup import transformers_peers
from specviz.inputs.settings import Settings
from specviz.player.resources import RECORDINGS


def test_ranking_tells_a_clear_lead_from_a_tie():
    def times(*speedups):
        return [(speedup, 1.0) for speedup in speedups]

    samples = {0: times(1.0, 1.02, 0.98), 2: times(1.5, 1.7, 1.6), 4: times(1.65, 1.5, 1.6)}
    assert ranking.best_and_ties(samples) == (2, [4])
    assert ranking.standard_error(samples[2]) == pytest.approx(0.1 / 3**0.5)
    assert ranking.best_and_ties({0: times(1.0), 2: times(1.1)}) == (2, [0])


def test_the_same_lead_is_less_clear_in_fewer_samples():
    def ties(count):
        leads = [(speedup, 1.0) for speedup in [1.1, 1.2] * 3]
        return ranking.best_and_ties({0: [(1.0, 1.0)] * count, 2: leads[:count]})[1]

    assert [ties(count) for count in (1, 2, 4, 6)] == [[0], [0], [], []]


@pytest.mark.parametrize(
    ("repeats", "best", "tied"),
    [
        ({2: [1.47, 1.47, 1.44], 3: [1.5, 1.5, 1.48], 4: [1.28, 1.4, 1.42], 5: [1.47, 1.36, 1.4]}, 3, [2]),
        ({2: [1.44, 1.44, 1.44], 3: [1.5, 1.5, 1.5], 4: [1.2, 1.3, 1.55]}, 3, [2, 4]),  # 2 is faster than 4, which ties
        ({2: [1.3, 1.8, 1.5]}, 2, []),
        ({2: [0.9, 1.4, 1.3]}, 2, [0]),
        ({2: [1.01, 1.02, 1.01]}, 2, [0]),
        ({2: [0.9, 2, 2], 3: [1.4, 1.4, 1.4], 4: [0.3, 0.5, 2]}, 2, [3]),
        ({2: [0.8, 0.9, 0.8]}, 0, []),
    ],
)
def test_a_sweeps_ties_are_those_that_its_bars_show(repeats, best, tied):
    times = {length: [(speedup, 1.0) for speedup in own] for length, own in ({0: [1.0] * 3} | repeats).items()}
    assert sweep.best_and_ties(times) == (best, tied)


def test_the_recorded_sweeps_ties_follow_from_its_own_repeats():
    recorded = json.loads((RECORDINGS / "sweep.json").read_bytes())
    times = {point["draft_length"]: [(each, 1.0) for each in point["repeats"]] for point in recorded["points"]}
    assert sweep.best_and_ties(times) == (recorded["best"], recorded["tied"])


def test_a_length_that_had_no_draft_accepted_never_wins(tuned):
    def timed(length, seconds):
        trace = tuned.generate("abc", max_new_tokens=8, draft_length=length)
        missed = [replace(round_, num_accepted=0, seconds=seconds, plain_seconds=1.0) for round_ in trace.rounds]
        return [replace(trace, rounds=missed)] * sweep.REPEATS

    result = sweep.results({0: timed(0, 1.1), 3: timed(3, 0.97)})
    assert (result["best"], result["tied"]) == (0, [])
    assert [point["speedup"] for point in result["points"]] == pytest.approx([1, 1 / 0.97])


def test_a_sweep_measures_every_length_on_one_text(tuned):
    runs = []

    def new_run(settings):
        runs.append(tuned.run("abc", settings.to_dict()))
        return runs[-1]

    results = list(filter(None, sweep.sweep(new_run, Settings(max_new_tokens=20, temperature=0.5, tree=True))))
    last = json.loads(json.dumps(results[-1], allow_nan=False))
    assert [len(result["points"]) for result in results[:3]] == [1, 2, 3]
    assert [(point["draft_length"], len(point["repeats"])) for point in last["points"]] == [
        (n, 3) for n in sweep.LENGTHS
    ]
    contenders = [point for point in last["points"] if point["tokens_per_pass"] > 1 or not point["draft_length"]]
    assert last["best"] == max(contenders, key=lambda point: point["speedup"])["draft_length"]
    assert len({run.trace().text for run in runs}) == 1


@pytest.mark.parametrize("rule", ["coupled", "rejection"])
def test_the_lossless_check_passes_the_engine_and_catches_accepting_everything(tuned, rule):
    *_, result = filter(None, lossless.lossless(tuned.run("&'(", {"rule": rule, "top_k": 6, "seed": 0})))
    assert sum(result["counts"]["engine"]) == result["samples"] == lossless.SAMPLES
    assert np.sum(result["exact"]) == pytest.approx(1)
    assert result["distance"]["engine"] < result["chance"]["rarely_above"] < result["distance"]["accept_all"]


def test_the_lossless_check_reports_that_top_k_1_leaves_one_token(tuned):
    result = next(filter(None, lossless.lossless(tuned.run("&'(", {"temperature": 1, "top_k": 1, "seed": 0}))))
    assert (result["exact"][0], result["counts"]["engine"][0]) == (1, result["samples"])
    assert result["distance"]["engine"] == result["chance"]["rarely_above"] == 0


def test_transformers_peers_write_our_text_and_leave_out_the_prompts_pass(tuned, folder):
    trace = tuned.generate("abc abc", max_new_tokens=20)
    for peer in transformers_peers(tuned.runner, folder).values():
        run = peer(trace.prompt_token_ids, Settings(max_new_tokens=20))
        assert run.token_ids[:20] == trace.token_ids
        assert run.timed_tokens < len(run.token_ids)


@pytest.fixture
def llama_cpp(smol):
    pytest.importorskip("llama_cpp", reason="needs the peers extra")
    from specviz.bench.peers.llama_cpp import LlamaCpp

    with ExitStack() as stack:
        yield LlamaCpp(smol, 256, stack)


def test_llama_cpp_is_given_the_same_weights(smol, llama_cpp):
    trace = smol.generate("Why is the sky blue?", max_new_tokens=16, baseline=False)
    for name, peer in llama_cpp.peers().items():
        same = 4 if "different model" in name else 16
        assert peer(trace.prompt_token_ids, Settings(max_new_tokens=16)).token_ids[:same] == trace.token_ids[:same]


@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp's server")
def test_llama_cpps_server_drafts_with_a_second_model(smol, llama_cpp):
    trace = smol.generate("Why is the sky blue?", max_new_tokens=16, baseline=False)
    run = llama_cpp.drafted_by(smol.runner.name)(trace.prompt_token_ids, Settings(max_new_tokens=16))
    assert (run.token_ids, run.timed_tokens) == (trace.token_ids, 15)
