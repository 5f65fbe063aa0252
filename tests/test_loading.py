import subprocess
import sys

import pytest
import torch

import specviz
from specviz import SpecvizError
from specviz.backends.tuned import forward
from specviz.loading import checkpoint as loading
from specviz.loading import devices
from specviz.system import machine
from tests import tiny

pytestmark = pytest.mark.usefixtures("cheap_drafts")


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_other_architectures_decode_as_transformers_does(architecture, tmp_path):
    folder = tiny.save_model(tmp_path, architecture, stored=torch.float32)
    engine, naive = specviz.load(folder, device="cpu", draft_model=folder), tiny.reference(folder)
    ways = [{"drafter": drafter, "draft_length": 5} for drafter in ("lookup", "early-exit", "model")]
    if engine.runner.model.supports_trees:
        ways.append({"drafter": "early-exit", "tree": True})
    else:
        with pytest.raises(SpecvizError, match="cannot check a tree"):
            engine.generate("abc", tree=True)
    traces = [engine.generate("abc abc abc", max_new_tokens=30, baseline=False, **way) for way in ways]
    expected = tiny.naive_greedy(naive, traces[0].prompt_token_ids, 30)
    assert [trace.token_ids for trace in traces] == [expected] * len(ways)
    assert traces[0].compute_path == ("tuned" if architecture in ("llama", "qwen2", "qwen3") else "transformers")


@pytest.mark.parametrize(("dtype", "backend"), [("float32", "tuned"), ("bfloat16", "static"), ("bfloat16", None)])
def test_no_tensor_is_made_on_the_default_device(folder, heads, dtype, backend):
    """With `meta` as the default, any tensor that forgets to follow the model's device fails."""
    with torch.device("meta"):
        engine = specviz.load(folder, device="cpu", dtype=dtype, heads=heads, backend=backend)
        ways = [{"draft_length": 3}, {"tree": True}, {"drafter": "early-exit"}, {"temperature": 1, "rule": "rejection"}]
        assert all(engine.generate("abc abc", max_new_tokens=20, seed=0, **way).rounds for way in ways)


@pytest.mark.parametrize("fault", ["fails to compile", "is wrong"])
def test_a_bad_kernel_gives_way_to_transformers_and_says_so(folder, naive, monkeypatch, fault):
    run = forward.run

    def faulty(weights, *args):
        return run(weights._replace(mlp_norm=1.1 * weights.mlp_norm), *args) if fault == "is wrong" else 1 / 0

    monkeypatch.setattr(forward, "run", faulty)
    trace = specviz.load(folder, device="cpu").generate("abc", max_new_tokens=9)
    assert trace.compute_path == "transformers"
    assert "tuned backend is not usable" in trace.notes[0]
    assert trace.token_ids == tiny.naive_greedy(naive, trace.prompt_token_ids, 9)


def test_a_gpu_that_fails_to_load_falls_back_and_says_so(folder, monkeypatch):
    read_weights = loading.read_weights

    def failing(name, device, dtype):
        if device.type == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory")
        return read_weights(name, device, dtype)

    monkeypatch.setattr(loading, "read_weights", failing)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: False)
    trace = specviz.load(folder, dtype="float16").generate("abc", max_new_tokens=4)
    assert (trace.device, trace.dtype) == ("cpu", "float32")
    assert "out of memory" in trace.notes[0]


@pytest.mark.parametrize(("cuda", "mps", "expected"), [(1, 1, "cuda"), (0, 1, "mps"), (0, 0, "cpu")])
def test_the_best_device_is_chosen(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert devices.choose_device(None).type == expected


def test_what_cannot_be_loaded_is_named(folder, tmp_path):
    other = tiny.save_model(tmp_path / "other", first_id=1)
    for arguments, message in [
        ({"model": tmp_path}, "Cannot load the model"),
        ({"model": ""}, "hub id or a folder"),
        ({"model": folder, "device": "abacus"}, "Unknown device"),
        ({"model": folder, "dtype": "int4"}, "Unknown dtype"),
        ({"model": folder, "backend": "fast"}, "Unknown backend"),
        ({"model": folder, "backend": "tuned", "dtype": "bfloat16"}, "float32 on a CPU only"),
        ({"model": tiny.save_model(tmp_path / "gpt2", "gpt2"), "backend": "static"}, "cannot run .* not gpt2"),
        ({"model": folder, "heads": tmp_path}, "no heads.json"),
        ({"model": folder, "draft_model": other}, "different tokenizers"),
    ]:
        with pytest.raises(SpecvizError, match=message):
            specviz.load(**arguments)


def test_without_heads_lookup_drafts_and_heads_say_how_to_train(folder):
    engine = specviz.load(folder, device="cpu")
    assert engine.generate("abc", max_new_tokens=2).settings["drafter"] == "lookup"
    with pytest.raises(SpecvizError, match="specviz train"):
        engine.generate("abc", drafter="heads")


@pytest.mark.parametrize(
    ("space", "quota", "expected"), [("", "max 100000", 64), ("2", "max 100000", 2), ("8", "300000 100000", 3)]
)
def test_threads_follow_the_containers_share(monkeypatch, tmp_path, space, quota, expected):
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setenv("CPU_CORES", space)
    (tmp_path / "cpu.max").write_text(quota)
    assert machine.cpu_share(tmp_path) == expected


def test_memory_follows_the_containers_limit(tmp_path):
    whole = machine.memory(tmp_path)
    for limit, expected in [("max", whole), (str(2 * whole), whole), ("1000000\n", 1_000_000)]:
        (tmp_path / "memory.max").write_text(limit)
        assert machine.memory(tmp_path) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("traces.reading", "torch gradio"), ("ui.app", "torch"), ("api", "gradio"), ("cli.arguments", "torch")],
)
def test_light_modules_leave_heavy_libraries_alone(module, unwanted):
    script = f"import sys, specviz.{module}; sys.exit(any(name in sys.modules for name in {unwanted.split()}))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
