"""A GPU that fails in mid-run, played by a CPU model that calls itself `cuda`."""

from dataclasses import replace
from itertools import count

import pytest
import torch

import specviz
from specviz.decoding.prefill import PrefixCache
from specviz.decoding.run import Run
from specviz.inputs.settings import Settings
from specviz.loading import checkpoint, devices
from tests import tiny

OUT_OF_MEMORY, STICKY = torch.OutOfMemoryError("CUDA out of memory"), RuntimeError("CUDA error: illegal memory access")
SETTINGS = {"draft_length": 2, "max_new_tokens": 30}


@pytest.fixture
def failing(folder, monkeypatch):
    """An engine whose passes of these numbers raise."""

    def engine_that(error, passes):
        engine = specviz.load(folder, device="cpu")
        model, numbers, run = engine.runner.model, count(), engine.runner.model.logits

        def failing_run(*args):
            if next(numbers) in passes:
                raise error
            return run(*args)

        model.device, model.logits = torch.device("cuda"), failing_run
        return engine

    return engine_that


def whole(trace, naive):
    assert trace.token_ids == tiny.naive_greedy(naive, trace.prompt_token_ids, 30)
    assert trace.token_ids[1:] == [token for round_ in trace.rounds for token in round_.token_ids]
    assert trace.summary.matches_plain
    return trace


def test_memory_is_freed_and_the_gpu_tried_again(failing, naive):
    engine = failing(OUT_OF_MEMORY, {9})
    prefix_cache, settings = PrefixCache(1e9), Settings(**SETTINGS)
    Run(
        engine.runner, engine.runner.encode("cab", settings), Settings(max_new_tokens=1), None, None, prefix_cache
    ).finish()
    trace = whole(
        Run(engine.runner, engine.runner.encode("abc abc", settings), settings, None, None, prefix_cache).finish(),
        naive,
    )
    assert ({round_.device for round_ in trace.rounds}, trace.notes) == ({"cuda"}, [])
    assert [list(prompt) for *_, prompt in prefix_cache._entries] == [trace.prompt_token_ids]


def test_only_the_run_that_does_not_fit_moves_and_its_earlier_rounds_keep_their_label(failing, naive):
    engine = failing(OUT_OF_MEMORY, {9, 10})
    trace = whole(engine.generate("abc abc", **SETTINGS), naive)
    moved = [round_.device for round_ in trace.rounds].index("cpu")
    assert (trace.device, trace.rounds[moved - 1].device, trace.summary.speedup) == ("cuda", "cuda", None)
    assert f"from round {moved + 1} on, this run used the CPU" in trace.notes[0]
    later = whole(engine.generate("abc abc", **SETTINGS), naive)
    assert (later.device, later.rounds[-1].device, later.notes) == ("cuda", "cuda", [])


def test_a_run_that_never_got_going_on_the_gpu_is_a_cpu_run(failing, naive):
    trace = whole(failing(OUT_OF_MEMORY, {0, 1}).generate("abc abc", **SETTINGS), naive)
    assert trace.device == "cpu"
    assert trace.summary.speedup > 0


def test_a_gpu_that_stops_answering_is_not_used_again(failing, naive, monkeypatch):
    monkeypatch.setattr(devices, "responds", lambda device: False)
    engine = failing(STICKY, range(9, 10**6))
    assert "stopped answering" in whole(engine.generate("abc abc", **SETTINGS), naive).notes[0]
    later = whole(engine.generate("abc abc", **SETTINGS), naive)
    assert (later.device, later.notes) == ("cpu", [f"{engine.runner.gpu_lost}, so the model runs on the CPU."])


def test_an_error_that_leaves_the_gpu_well_is_not_blamed_on_it(failing, monkeypatch):
    monkeypatch.setattr(devices, "responds", lambda device: True)
    engine = failing(RuntimeError("shapes differ"), {3})
    with pytest.raises(RuntimeError, match="shapes differ"):
        engine.generate("abc abc", **SETTINGS)
    assert engine.generate("abc abc", **SETTINGS).device == "cuda"


def test_a_draft_models_fallback_is_reported(folder, tmp_path, monkeypatch):
    small, load_model = tiny.save_model(tmp_path), checkpoint.load_model

    def noting(name, *args, **options):
        loaded = load_model(name, *args, **options)
        return replace(loaded, notes=("It runs on the CPU.",)) if name == small else loaded

    monkeypatch.setattr(checkpoint, "load_model", noting)
    trace = specviz.load(folder, device="cpu", draft_model=small).generate("abc", max_new_tokens=2)
    assert trace.notes == ["Draft model: It runs on the CPU."]
