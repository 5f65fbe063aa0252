"""`engine.hidden_states`, and a drafter that names `hidden_state`, against what transformers' lm_head reads."""

import itertools
import json
import sys
from functools import partial

import numpy as np
import pytest
import torch

import specviz
from specviz import SpecvizError
from specviz.backends.base import KVCache
from specviz.cli import main
from specviz.loading import devices
from tests import tiny

pytestmark = pytest.mark.usefixtures("cheap_drafts")

TEXT = [(11 + 29 * index) % 256 for index in range(tiny.CONTEXT)]
LONG_PROMPT = "abcdefghij" * 10  # more than one chunk


def read_by_lm_head(reference, token_ids):
    read = []
    hook = reference.get_output_embeddings().register_forward_pre_hook(lambda _, inputs: read.append(inputs[0][0]))
    with torch.no_grad(), hook:
        reference(torch.tensor([token_ids]), use_cache=False)
    return read[0].numpy()


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=2e-4)


class Spy:
    """Keeps what it is given. It knows the answer, and guesses 0, 1, 2, 3, 0 ... tokens of it before a wrong one."""

    def __init__(self, trace):
        self.whole, self.calls = trace.prompt_token_ids + trace.token_ids, []

    def __call__(self, token_ids, count, hidden_state):
        self.calls.append((token_ids, hidden_state))
        return [*self.whole[len(token_ids) :][: len(self.calls) % 4], 0]

    def check(self, rows):
        assert len(self.calls) > 2
        for token_ids, hidden_state in self.calls:
            assert (type(hidden_state), hidden_state.dtype) == (np.ndarray, np.float32)
            close(hidden_state, rows[len(token_ids) - 2])


@pytest.fixture(scope="module")
def bare(folder):
    """With no heads, so that nothing else asks its passes for hidden states."""
    return specviz.load(folder, device="cpu")


@pytest.mark.parametrize("length", [1, 2, 97, tiny.CONTEXT])
def test_the_rows_are_what_the_lm_head_reads(engine, naive, length):
    rows = engine.hidden_states(TEXT[:length])
    assert (type(rows), rows.dtype, rows.shape) == (np.ndarray, np.float32, (length, 48))
    close(rows, read_by_lm_head(naive, TEXT[:length]))


@pytest.mark.parametrize("architecture", ["gpt2", "opt", "gemma2", "mamba"])
def test_on_other_architectures_too(architecture, tmp_path):
    """OPT's lm_head is narrower than its layers, and Mamba reads a long text in smaller chunks."""
    folder = tiny.save_model(tmp_path, architecture, stored=torch.float32)
    engine, reference = specviz.load(folder, device="cpu"), tiny.reference(folder)
    close(engine.hidden_states(TEXT[:140]), read_by_lm_head(reference, TEXT[:140]))
    spy = Spy(engine.generate("abc", draft_length=0, max_new_tokens=10))
    engine.generate("abc", drafter=spy, draft_length=4, max_new_tokens=10)
    spy.check(read_by_lm_head(reference, spy.whole))


@pytest.mark.parametrize("backend", ["static", "transformers"])
def test_half_precision_still_gives_float32(folder, naive, backend):
    engine, given = specviz.load(folder, device="cpu", dtype="bfloat16", backend=backend), []
    engine.generate("abc", drafter=lambda *_, hidden_state: given.append(hidden_state) or [], max_new_tokens=3)
    rows = engine.hidden_states(TEXT[:9])
    assert (rows.dtype, given[0].dtype) == (np.float32, np.float32)
    np.testing.assert_allclose(rows, read_by_lm_head(naive, TEXT[:9]), atol=0.2)


def test_replayed_graphs_overwrite_nothing_that_was_handed_out(folder, naive, graphs):
    engine = specviz.load(folder, device="cpu", backend="static")
    rows, spy = engine.hidden_states(TEXT), Spy(engine.generate("abc", draft_length=0, max_new_tokens=12))
    engine.generate("abc", drafter=spy, draft_length=4, max_new_tokens=12)
    spy.check(engine.hidden_states(spy.whole))
    close(rows, read_by_lm_head(naive, TEXT))


@pytest.mark.parametrize("wrap", [tuple, iter, np.array, torch.tensor, lambda ids: list(torch.tensor(ids))])
def test_ids_may_come_in_any_container(bare, wrap):
    assert np.array_equal(bare.hidden_states(wrap(TEXT[:5])), bare.hidden_states(TEXT[:5]))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "no token ids"),
        (np.zeros(0, int), "no token ids"),
        ([1, 257], r"token_ids\[1\] is 257; token ids are whole numbers, 0 to 256"),
        ([-1], r"token_ids\[0\] is -1"),
        ([1.0], "is 1.0"),
        (np.ones(2), "is 1.0"),
        ([True], "is True"),
        ([torch.tensor(True)], r"is tensor\(True\)"),
        (["a"], "is 'a'"),
        ([None], "is None"),
        ([[1, 2]], "not a batch"),
        (torch.ones(1, 2, dtype=int), "not a batch"),
        ([torch.ones(1, dtype=int)], "not a batch"),
        ("abc", "engine.tokenizer.encode"),
        (b"abc", "list of token ids"),
        ({"input_ids": [1]}, "list of token ids"),
        ({1, 2}, "list of token ids"),
        (5, "list of token ids, not 5"),
        (None, "list of token ids, not None"),
        ([*TEXT, 1], "do not fit the 160-token context"),
        (itertools.repeat(1), "do not fit"),
    ],
)
def test_bad_ids_are_refused_with_the_cause(bare, given, message):
    with pytest.raises(SpecvizError, match=message):
        bare.hidden_states(given)


def test_a_failed_gpu_gives_way_to_the_cpu(folder, naive, monkeypatch):
    def fail(*_):
        raise RuntimeError("CUDA error: illegal memory access")

    engine = specviz.load(folder, device="cpu")
    engine.runner.model.device, engine.runner.model.logits = torch.device("cuda"), fail
    monkeypatch.setattr(devices, "responds", lambda device: False)
    for _ in range(2):
        close(engine.hidden_states(TEXT[:5]), read_by_lm_head(naive, TEXT[:5]))


@pytest.mark.parametrize(
    "how",
    [
        {"draft_length": 4},
        {"tree": True},
        {"draft_length": 4, "temperature": 1, "seed": 1},
        {"draft_length": 4, "tunable": True},
    ],
)
def test_a_function_is_given_the_row_that_chose_its_last_token(engine, naive, how):
    plain = engine.generate(
        LONG_PROMPT, max_new_tokens=14, **{**how, "draft_length": 0, "tree": False, "tunable": False}
    )
    spy = Spy(plain)
    trace = engine.generate(LONG_PROMPT, drafter=spy, max_new_tokens=14, **how)
    assert trace.token_ids == plain.token_ids
    assert {round_.num_accepted for round_ in trace.rounds} >= {0, 1, 2}
    spy.check(engine.hidden_states(spy.whole))
    if "temperature" not in how:
        lm_head = naive.lm_head.weight.detach().numpy()
        assert all((lm_head @ hidden_state).argmax() == token_ids[-1] for token_ids, hidden_state in spy.calls)
    if "tunable" in how:
        assert {len(token_ids) for token_ids, _ in spy.calls} == set(range(101, 113))


@pytest.mark.parametrize("num_rounds", [0, 1, 3])
def test_a_resumed_run_gives_it_too(bare, num_rounds):
    whole = bare.generate("abc", draft_length=0, max_new_tokens=14)
    spy = Spy(whole)
    assert bare.generate("abc", resume=whole.until(num_rounds), drafter=spy, draft_length=4).text == whole.text
    spy.check(bare.hidden_states(spy.whole))


def test_a_benchmark_gives_it_after_a_drafter_that_reads_none(bare):
    spy = Spy(bare.generate("abc", draft_length=0, max_new_tokens=14))
    bare.bench(["abc"], drafter=["lookup", spy], draft_length=[2, 4], max_new_tokens=14)
    spy.check(bare.hidden_states(spy.whole))


def test_it_costs_no_pass(engine, monkeypatch):
    sizes, add_pending = [], KVCache._add_pending
    monkeypatch.setattr(KVCache, "_add_pending", lambda *call: sizes.append(call[1]) or add_pending(*call))
    engine.generate("abc", drafter=lambda *_, hidden_state: [0], draft_length=1, max_new_tokens=5, baseline=False)
    assert sizes == [3, 2, 2, 2, 1]


def test_the_parameter_is_found_however_it_is_written(bare):
    given = []

    def note(hidden_state):
        given.append(hidden_state)
        return []

    class Head(torch.nn.Module):
        def forward(self, token_ids, count, hidden_state):
            return note(hidden_state)

    naming = [
        lambda token_ids, count, hidden_state=None: note(hidden_state),
        lambda token_ids, count, other=1, *, hidden_state: note(hidden_state),
        lambda token_ids, count, hidden_state, /: note(hidden_state),
        partial(lambda first, token_ids, count, hidden_state: note(hidden_state), 1),
        torch.no_grad()(lambda token_ids, count, hidden_state: note(hidden_state)),
        Head(),
    ]
    silent = [lambda token_ids, count, other=None: note(other), lambda *_, **options: note(options or None)]
    for function in naming + silent:
        bare.generate("abc", drafter=function, draft_length=1, max_new_tokens=3)
    close(given[: len(naming)], np.tile(bare.hidden_states(bare.tokenizer.encode("abc"))[-1], (len(naming), 1)))
    assert given[len(naming) :] == [None, None]


def test_a_function_may_spoil_its_vector(bare):
    firsts = []

    def spoiler(token_ids, count, hidden_state):
        firsts.append(hidden_state.copy())
        hidden_state[:] = 0
        return []

    bare.bench(["abc"], drafter=spoiler, draft_length=[1, 2], max_new_tokens=3)  # the two share one prefill
    close(firsts, np.tile(bare.hidden_states(bare.tokenizer.encode("abc"))[-1], (2, 1)))


def test_a_function_in_a_file_is_given_it(bare, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (file := tmp_path / "mine.py").write_text("def mine(ids, count, hidden_state):\n    return [hidden_state.argmax()]")
    flags = ["--device", "cpu", "--max-new-tokens", "6", "--draft-length", "1", "--json"]
    main(["generate", "abc", "--model", bare.runner.name, "--drafter", f"{file}:mine", *flags])
    trace = json.loads(capsys.readouterr().out)
    rows = bare.hidden_states(trace["prompt_token_ids"] + trace["token_ids"])
    assert [each["draft_ids"] for each in trace["rounds"][:4]] == rows[2:6].argmax(1)[:, None].tolist()
