"""What goes wrong around a run gets one clear line, and costs no more than it must."""

import contextlib
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import specviz
from specviz import SpecvizError
from specviz.advice import advise
from specviz.heads import store
from specviz.traces import reading
from specviz.training import fit
from specviz.training.run import train
from tests.conftest import FIXTURES, interrupt_fitting
from tests.strategies import json_values

TRACE = json.loads((FIXTURES / "trace-1.json").read_bytes())
ROUND = TRACE["rounds"][0]
MANY = 60_000


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rounds": [{}] * MANY}, "rounds.0.draft_length: field required"),
        ({"rounds": [{**ROUND, "positions": [{}] * MANY}]}, "rounds.0.positions.0.choice"),
        ({"rounds": [{**ROUND, "positions": [{"choice": 1, "candidates": [{}] * MANY}]}]}, "candidates.0.id"),
        ({"token_ids": [None] * MANY}, "token_ids.0"),
        ({"messages": [{str(key): 0 for key in range(MANY)}]}, "lacks a role"),
        ({"rounds": [{}] * 10 * MANY}, "not a specviz trace"),
    ],
    ids=range(6),
)
def test_a_trace_is_refused_at_its_first_fault(changes, message):
    data = json.dumps({**TRACE, **changes}).encode()

    def read():
        with pytest.raises(SpecvizError, match=message):
            reading.from_bytes(data, "trace")

    assert peak_bytes(read) < 20e6


def test_a_benchmark_is_refused_at_its_first_fault():
    data = json.dumps({"model": "m", "runs": [{}] * MANY}).encode()

    def read():
        with pytest.raises(SpecvizError, match=r"runs\.0\.name"):
            advise(data)

    assert peak_bytes(read) < 20e6


def with_a_chain_of(size):
    position = ROUND["positions"][0]
    round_ = {
        **ROUND, "draft_ids": [0] * size, "draft_parents": list(range(-1, size - 1)), "draft_texts": [""] * size,
        "draft_sources": [None] * size, "positions": [position] * (size + 1), "accepted": [], "num_accepted": 0,
        "token_ids": [1], "texts": [""], "plain_token_seconds": [1.0],
    }  # fmt: skip
    return {**TRACE, "rounds": [round_], "token_ids": [1, 1]}


def test_a_round_has_a_largest_size():
    largest = reading.from_dict(with_a_chain_of(reading.MAX_DRAFTS), "trace")
    assert largest.summary.acceptance_by_position == [0] * reading.MAX_DRAFTS
    with pytest.raises(SpecvizError, match="round 1 has more than 256 drafts"):
        reading.from_dict(with_a_chain_of(reading.MAX_DRAFTS + 1), "trace")


@pytest.mark.parametrize(
    "changes",
    [{"text": "\ud83d"}, {"prefill_seconds": float("nan")}, {"prompt_token_ids": [10**30]}, {"token_ids": ["1"]}],
    ids=range(4),
)
def test_a_trace_holds_only_what_a_browser_can_take(changes):
    with pytest.raises(SpecvizError, match=f"damaged trace .{next(iter(changes))}"):
        reading.from_bytes(json.dumps({**TRACE, **changes}).encode(), "trace")


@pytest.mark.parametrize("damaged", ["states-00000", "checkpoint-heads"])
def test_training_makes_a_truncated_file_again(folder, tuned, tmp_path, monkeypatch, damaged):
    monkeypatch.setattr(fit, "_CHECKPOINT_SECONDS", 0)

    with pytest.raises(KeyboardInterrupt):
        train(folder, tmp_path, 0.01, device="cpu", show=interrupt_fitting)
    os.truncate(tmp_path / "unfinished" / f"{damaged}.safetensors", 100)
    shown = []
    assert train(folder, tmp_path, 0.01, device="cpu", show=lambda share, text: shown.append(text))
    assert ("Reading batch 1 again" in shown) == damaged.startswith("states")


def test_heads_of_zero_size_are_refused(tmp_path):
    heads = shutil.copytree(FIXTURES / "heads-1", tmp_path / "heads")
    manifest = json.loads((heads / store.MANIFEST).read_bytes())
    (heads / store.MANIFEST).write_text(json.dumps({**manifest, "shape": dict.fromkeys(manifest["shape"], 0)}))
    with pytest.raises(SpecvizError, match="damaged"):
        specviz.load(FIXTURES / "model", device="cpu", heads=heads)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a file that is always full")
@pytest.mark.parametrize("flags", [["--json"], []])
def test_a_full_disk_is_one_line(flags):
    command = [sys.executable, "-m", "specviz", "advise", FIXTURES / "trace-1.json", *flags]
    with open("/dev/full", "w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "No space left" in result.stderr


inherited = {}


def use(name):
    return inherited[name]()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems spawn")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_engine_in_a_forked_pool_says_what_to_do(folder, tuned):
    begun = tuned.stream("abc")
    inherited.update(generate=lambda: tuned.generate("abc"), stream=begun.__next__, load=lambda: specviz.load(folder))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for name in inherited:
            with pytest.raises(SpecvizError, match="forked after a model was loaded"):
                pool.apply_async(use, [name]).get(timeout=60)
    assert next(begun).token_ids


@pytest.mark.parametrize("spelling", ["{}/", "./{}", "{}/../{}", "link"])
def test_a_trace_resumes_on_its_folder_spelled_another_way(folder, tuned, tmp_path, monkeypatch, spelling):
    (tmp_path / "link").symlink_to(folder)
    monkeypatch.chdir(tmp_path if spelling == "link" else os.path.dirname(folder))
    name, whole = os.path.basename(folder), tuned.generate("abc", max_new_tokens=20)
    stored = {**whole.until(2).to_dict(), "model": spelling.format(name, name)}
    assert tuned.generate("abc", resume=stored).token_ids == whole.token_ids
    with pytest.raises(SpecvizError, match="was made by"):
        tuned.generate("abc", resume={**stored, "model": "other"})


roles, contents = st.sampled_from(["user", "user", "assistant", "system", "tool", "x"]), st.text(max_size=4)
odd = json_values(["role", "content", "user", "\ud83d", "<end>", "{{ 1 / 0 }}"])


@given(st.lists(st.fixed_dictionaries({"role": roles, "content": contents | contents | odd}), max_size=3) | odd)
def test_any_messages_are_answered_or_refused(tuned, messages):
    with contextlib.suppress(SpecvizError):
        trace = tuned.generate(messages, max_new_tokens=2)
        assert reading.from_bytes(json.dumps(trace.to_dict()).encode(), "trace") == trace
