"""What makes a start quick must not make it wrong: kept timings, and kernels that are compiled in parts."""

import json
import re
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch
from huggingface_hub import constants

from specviz import api
from specviz.backends.tuned import chained_head, code_cache, compiling, eight_bits, forward, kernels, ops
from specviz.decoding import costs, speculation, timing
from specviz.decoding.kept_timings import NEWEST
from specviz.decoding.runner import Runner
from specviz.heads import store
from specviz.loading import checkpoint

QUIET = 0.01 * (1 + 0.03 * np.arange(costs.MAX_TREE_SIZE + 1))


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Time a large model's passes as a load does. Return the seconds, and how many sweeps that took."""
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(costs, "_REPEATS", 5)

    def timed(seconds=QUIET, **changes):
        sizes = {"num_layers": 30, "layer_bytes": 7e6, "kv_bytes_per_token": 46080, "context": 8192}
        sizes["waits_for_memory"] = True
        model, sweeps = SimpleNamespace(**{"backend": "tuned", "lm_head": torch.empty(9, 9), **sizes, **changes}), []
        monkeypatch.setattr(costs, "time_pass", lambda model, kv_cache, size: float(seconds[size - 1]))
        return costs.time_passes(model, SimpleNamespace(length=9), lambda: sweeps.append(1)), len(sweeps)

    return timed


def test_a_later_load_times_one_sweep_and_is_not_misled_by_it(load):
    assert load() == (pytest.approx(QUIET), 5)
    assert load(QUIET * np.linspace(1, 4, len(QUIET))) == (pytest.approx(QUIET), 1)


def test_one_size_that_met_a_moment_of_fast_memory_does_not_steepen_the_curve(load):
    load()
    assert load(np.array([QUIET[0] * 0.7, *QUIET[1:]]))[0] == pytest.approx(QUIET)


def test_timings_from_a_busy_first_load_give_way_to_a_quiet_one(load):
    busy = QUIET * np.linspace(1, 4, len(QUIET))
    assert load(busy)[0][-1] == pytest.approx(busy[-1])
    assert load()[0] == pytest.approx(QUIET)


def test_timings_from_a_machine_that_has_since_slowed_are_dropped(load):
    load()
    assert [load(2 * QUIET)[0] for _ in range(NEWEST)][-1] == pytest.approx(2 * QUIET)


@pytest.mark.parametrize("change", ["weights", "kernels", "threads", "backend"])
def test_timings_are_kept_for_one_model_on_one_machine(load, monkeypatch, change):
    load()
    if change == "kernels":
        monkeypatch.setattr(compiling, "VERSION", "another")
    if change == "threads":
        monkeypatch.setattr(torch, "get_num_threads", lambda: 99)
    assert load(**{"weights": {"layer_bytes": 14e6}, "backend": {"backend": "static"}}.get(change, {}))[1] == 5


@pytest.mark.parametrize(
    "damage", [lambda _: "", lambda text: text[:40], lambda _: "[]", lambda text: text.replace("0.01,", "0.0,")]
)
def test_damaged_timings_are_made_again(load, tmp_path, damage):
    load()
    (path,) = tmp_path.glob("specviz/*")
    path.write_text(damage(path.read_text()))
    assert load() == (pytest.approx(QUIET), 5)
    assert len(json.loads(path.read_text())["sweeps"]) == 5


def test_a_load_goes_on_where_timings_cannot_be_kept(load, tmp_path):
    (tmp_path / "specviz").touch()
    assert load() == load() == (pytest.approx(QUIET), 5)


def test_a_kernel_that_another_calls_is_optimised_only_with_its_caller():
    rows = numba.float32[:, ::1]
    caller = numba.njit((rows, numba.intp))(lambda x, width: kernels.silu_gate(x, width))
    vector_exponential = r"llvm\.floor\.v\d+f32"
    assert re.search(vector_exponential, *caller.inspect_llvm().values())
    assert not re.search(vector_exponential, kernels.silu_gate.part(rows, numba.intp).library.get_llvm_str())


@pytest.mark.parametrize("drafter", ["heads", "parallel", "model", "early-exit", "lookup"])
def test_every_kernel_that_runs_on_a_clock_has_run_before(tuned, parallel_heads, monkeypatch, drafter):
    """Or it would be compiled on that clock. Other tests have compiled them all, so calls are watched instead."""
    warm, cold, clocks = set(), set(), []

    def watch(kernel):
        (cell,) = kernel.__closure__

        def watched(*args, whole=cell.cell_contents):
            call = kernel.__name__, tuple(map(numba.typeof, args))
            (cold if clocks and call not in warm else warm).add(call)
            return whole(*args)

        monkeypatch.setattr(cell, "cell_contents", watched)

    def on_clock(owner, name):
        function = getattr(owner, name)

        def timed(*args, **options):
            clocks.append(name)
            result = function(*args, **options)
            clocks.pop()
            return result

        monkeypatch.setattr(owner, name, timed)

    modules = chained_head, eight_bits, forward, kernels, ops
    for kernel in {each for module in modules for each in vars(module).values() if hasattr(each, "whole")}:
        watch(kernel)
    on_clock(speculation, "speculative_round")
    on_clock(timing, "plain_step")
    checkpoint.load_model(tuned.runner.name, "cpu")
    monkeypatch.setattr(store, "shipped_for", lambda loaded: [parallel_heads])
    runner = Runner(tuned.runner.setup)
    for settings in {"draft_length": 3}, {"tree": True, "temperature": 1}, {"rule": "rejection", "temperature": 1}:
        api.Engine(runner).generate("abc", drafter=drafter, max_new_tokens=9, **settings)
    assert warm
    assert not cold


@pytest.mark.parametrize("damage", [lambda _: b"", lambda code: code[:-9], lambda code: code[:99] + b"?!" + code[101:]])
def test_damaged_machine_code_is_not_read(tmp_path, damage):
    kept = code_cache.CheckedFiles(str(tmp_path), "kernel")
    kept.save("types", bytes(200))
    assert (kept.load("types"), kept.load("other types")) == (bytes(200), None)
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert kept.load("types") is None
    assert isinstance(kernels.linear.whole._cache._cache_file, code_cache.CheckedFiles)
