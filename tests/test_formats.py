"""Traces as people save them. What is in fixtures/ was stored by a release: never remake it."""

import contextlib
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import specviz
from specviz import SpecvizError
from specviz.player.resources import RECORDINGS
from specviz.system import files
from specviz.traces import reading
from specviz.traces.trace import summarise
from tests.conftest import FIXTURES, holds

STORED = (FIXTURES / "trace-1.json").read_bytes()
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


def test_a_format_1_trace_opens_whole():
    assert holds(reading.from_bytes(STORED, "trace").to_dict(), json.loads(STORED))


def test_format_1_heads_draft_as_they_did():
    stored = json.loads(STORED)
    engine = specviz.load(FIXTURES / "model", device="cpu", heads=FIXTURES / "heads-1")
    trace = engine.generate(stored["prompt"], **stored["settings"])
    assert [round_.draft_ids for round_ in trace.rounds] == [round_["draft_ids"] for round_ in stored["rounds"]]


@pytest.mark.parametrize("kind", ["residual", "layers"])
def test_format_1_parallel_heads_draft_as_they_did(kind):
    folder = FIXTURES / f"heads-1-{kind}"
    engine = specviz.load(FIXTURES / "model", device="cpu", heads=folder)
    trace = engine.generate("abc", draft_length=3, max_new_tokens=24)
    assert [round_.draft_ids for round_ in trace.rounds] == json.loads((folder / "drafts.json").read_bytes())


@pytest.mark.parametrize(
    "name",
    [
        "opening",
        "ordinary",
        "great",
        "loses",
        "plain",
        "chain",
        "vote",
        "sampled",
        "gpt2",
        "problem",
        "function",
        "story",
        "notice",
    ],
)
def test_recordings_are_sound_traces(name):
    assert reading.from_bytes((RECORDINGS / f"{name}.json").read_bytes(), name).summary.speedup > 0


def test_only_a_trace_with_a_replanned_round_is_called_estimated():
    measured = reading.from_bytes(STORED, "trace")
    rounds = [replace(round_, seconds=1, plain_seconds=2.28) for round_ in measured.rounds]
    measured = replace(measured, rounds=rounds)
    estimated = replace(measured, rounds=[*rounds[:-1], replace(rounds[-1], replanned=True)])
    assert [each.to_dict()["summary"]["estimated"] for each in (measured, estimated)] == [False, True]
    assert "2.28x the speed of plain decoding>" in repr(measured)
    assert "about 2.3x the speed of plain decoding (estimated)" in repr(estimated)
    assert not estimated.until(len(rounds) - 1).summary.estimated


def test_a_new_trace_has_the_bytes_that_its_backend_reads(engine, naive):
    trace = engine.generate("abc", max_new_tokens=2)
    shape, tuned = trace.model_shape, trace.compute_path == "tuned"
    assert (shape.num_layers, shape.width, shape.vocab_size) == (3, 48, 257)
    assert shape.kv_bytes_per_token == 2 * 3 * 2 * 12 * 4  # layers, key heads, head size, float32
    in_float32 = sum(weight.nbytes for weight in naive.model.layers[0].parameters())
    # The tuned backend keeps bfloat16 weights as they are, and pads each matrix to whole panels.
    for ours, theirs in (shape.layer_bytes, in_float32), (shape.lm_head_bytes, naive.lm_head.weight.nbytes):
        assert theirs / 2 <= ours < 0.7 * theirs if tuned else ours == theirs
    assert reading.from_dict(trace.to_dict(), "trace").model_shape == shape


@pytest.mark.parametrize(
    "change", [{"num_layers": 0}, {"num_layers": 10**9}, {"width": -1}, {"layer_bytes": 0}, {"kv_bytes_per_token": -1}]
)
def test_an_impossible_model_shape_is_refused(change):
    stored = json.loads((RECORDINGS / "sampled.json").read_bytes())
    assert reading.from_dict(stored, "trace").model_shape.num_layers == 30
    with pytest.raises(SpecvizError, match="model shape"):
        reading.from_dict(stored | {"model_shape": stored["model_shape"] | change}, "trace")


def test_the_summary_follows_its_definitions():
    any_round = reading.from_bytes(STORED, "trace").rounds[0]

    def round_of(num_accepted):
        drafts = {"draft_ids": [0] * 4, "draft_parents": [-1, 0, 1, 2], "accepted": list(range(num_accepted))}
        times = {"seconds": 2, "plain_seconds": num_accepted + 1}
        return replace(any_round, num_accepted=num_accepted, token_ids=[0] * (num_accepted + 1), **drafts, **times)

    summary = summarise([round_of(0), round_of(1), round_of(4)])
    assert (summary.tokens_per_pass, summary.acceptance_rate, summary.alpha) == (8 / 3, 5 / 12, 5 / 7)
    assert (summary.acceptance_by_position, summary.speedup) == ([2 / 3, 1 / 3, 1 / 3, 1 / 3], 8 / 6)
    empty = summarise([])
    assert (empty.speedup, empty.tokens_per_pass, empty.acceptance_rate, empty.alpha) == (None,) * 4


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_trace_opens_however_it_was_saved(encoding):
    text = "\n\n" + json.dumps(json.loads(STORED), indent=2, sort_keys=True, ensure_ascii=False) + "\n\n"
    data = text.replace("\n", "\r\n").encode(encoding)
    assert reading.from_bytes(data, "trace") == reading.from_bytes(STORED, "trace")


@given(st.integers(1, len(STORED.strip()) - 1))
def test_a_trace_cut_anywhere_is_called_cut_short(length):
    with pytest.raises(SpecvizError, match="cut short"):
        reading.from_bytes(STORED[:length], "trace")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (STORED.replace(b'"format": 1', b'"format": 2'), "newer trace format"),
        (STORED.replace(b'"num_accepted": ', b'"num_accepted": 1'), "round 1 does not add up"),
        (STORED.replace(b'"rounds"', b'"turns"'), "damaged trace .rounds: field required"),
        (b"", "not a specviz trace"),
        (b'{"name": "x"}', "not a specviz trace"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a specviz trace"),
        (b'{"a":' + b"[" * 100_000, "not a specviz trace"),
    ],
    ids=range(7),
)
def test_a_bad_trace_says_which_kind_of_bad(data, message):
    with pytest.raises(SpecvizError, match=message):
        reading.from_bytes(data, "trace")


@given(st.data(), json_values)
def test_a_trace_with_any_value_replaced_opens_or_is_refused(data, value):
    trace = parent = json.loads(STORED)
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not (isinstance(parent[key], dict | list) and parent[key] and data.draw(st.integers(0, 4))):
            break
        parent = parent[key]
    parent[key] = value
    with contextlib.suppress(SpecvizError):
        opened = reading.from_bytes(json.dumps(trace).encode(), "trace").until(1)
        assert reading.from_bytes(json.dumps(opened.to_dict(), allow_nan=False).encode(), "trace") == opened


@given(st.binary() | json_values.map(lambda value: json.dumps(value).encode()))
def test_other_bytes_are_refused(data):
    with pytest.raises(SpecvizError):
        reading.from_bytes(data, "trace")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(UnicodeEncodeError):
        files.write_text(path, "new \ud800")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("kept.txt", "old")]
