"""A user's function as the drafter: in Python, on the command line and on a host's page."""

import itertools
import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from gradio_client import Client
from gradio_client.exceptions import AppError
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import specviz
from specviz import SpecvizError
from specviz.cli import main
from specviz.traces import reading
from tests import tiny
from tests.server import ROOT, serving

pytestmark = pytest.mark.usefixtures("cheap_drafts")

FILE = """
from neighbour import STEP
print("loaded")

def again(token_ids, count):
    print("called")
    return token_ids[-STEP:]

def broken(token_ids, count):
    return [token_ids[999]]

def lookup(token_ids, count):
    return []
"""


def again(token_ids, count):
    return token_ids[-2:]


@pytest.fixture(scope="module")
def plain(folder):
    return specviz.load(folder, device="cpu")


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "neighbour.py").write_text("STEP = 2")
    (tmp_path / "mine.py").write_text(FILE)
    return tmp_path / "mine.py"


@given(
    st.lists(st.lists(st.none() | st.integers(0, tiny.EOS), max_size=20), min_size=1, max_size=5),
    st.sampled_from([{"draft_length": 1}, {"draft_length": 5}, {"draft_length": 16}, {}, {"tree": True}]),
    st.sampled_from([{}, {"rule": "rejection"}, {"temperature": 1}, {"temperature": 0.5, "repetition_penalty": 1.3}]),
    st.sampled_from([list, tuple, iter, np.array, torch.tensor, lambda ids: list(torch.tensor(ids))]),
)
def test_whatever_it_returns_the_text_is_plain_decodings(plain, plans, drafting, sampling, wrap):
    how = {"max_new_tokens": 20, "seed": 1, **sampling, **({"rule": "coupled"} if "tree" in drafting else {})}
    expected, turns = plain.generate("abc", draft_length=0, baseline=False, **how), itertools.cycle(plans)

    def guesser(token_ids, count):
        """None in a plan stands for the right token. It spoils the list that it is given, too."""
        ahead = expected.token_ids[len(token_ids) - 3 :]
        assert token_ids[3:] + ahead == expected.token_ids
        token_ids.clear()
        return wrap([right if token is None else token for token, right in zip(next(turns), ahead, strict=False)])

    trace = plain.generate("abc", drafter=guesser, **drafting, **how)
    assert (trace.token_ids, trace.summary.matches_plain) == (expected.token_ids, True)
    assert reading.from_dict(json.loads(json.dumps(trace.to_dict(), allow_nan=False)), "trace") == trace


def test_under_rejection_its_tokens_follow_the_models_distribution(plain, naive):
    """It always guesses one token. Accepting that too often, or drawing it again after a rejection, would show."""
    how = {"temperature": 1, "top_k": 3, "rule": "rejection", "baseline": False, "draft_length": 1}
    start = plain.generate("abc", max_new_tokens=1, **how, seed=0)
    top = naive(torch.tensor([start.prompt_token_ids + start.token_ids])).logits[0, -1].detach().double().topk(3)
    tokens, chances = top.indices.tolist(), top.values.softmax(0).numpy()
    runs = [
        plain.generate(
            "abc",
            resume=replace(start, settings={**start.settings, "seed": seed}),
            drafter=lambda *_: tokens[1:2],
            max_new_tokens=3,
        )
        for seed in range(300)
    ]
    counts = Counter(run.token_ids[1] for run in runs)
    assert chisquare([counts[token] for token in tokens], 300 * chances).pvalue > 0.01
    assert sum(run.rounds[0].num_accepted for run in runs) == counts[tokens[1]]


def test_it_is_asked_once_a_round_for_what_fits_and_its_time_is_counted(plain, monkeypatch):
    counts, clock = [], [0]
    monkeypatch.setattr(type(plain.runner.model), "now", lambda self: clock[0])

    def endless(token_ids, count):
        counts.append(count)
        clock[0] += 7
        return itertools.repeat(0)

    trace = plain.generate("abc", drafter=endless, draft_length=3, max_new_tokens=7)
    assert [len(round_.draft_ids) for round_ in trace.rounds] == [*counts, 0] == [3, 3, 3, 2, 1, 0]
    assert [(round_.draft_seconds, round_.seconds) for round_ in trace.rounds] == [(7, 7)] * 5 + [(0, 0)]


def test_it_goes_by_its_name(plain):
    functions = [again, lambda *_: [], partial(again)]
    names = [plain.generate("a", drafter=each, max_new_tokens=3).settings["drafter"] for each in functions]
    assert names == ["again", "custom", "custom"]


def test_naming_the_drafters_imports_no_torch():
    """`--help` and `export` name them, and would wait five seconds for it."""
    code = "import sys, specviz.drafters.catalogue; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_resuming_needs_the_function_or_another_drafter(plain):
    whole = plain.generate("abc", drafter=again, draft_length=2, max_new_tokens=9)
    with pytest.raises(SpecvizError, match="the function again; pass it"):
        plain.generate("abc", resume=whole.until(2))
    for drafter, name in [(again, "again"), ("lookup", "lookup")]:
        resumed = plain.generate("abc", resume=whole.until(2).to_dict(), drafter=drafter)
        assert (resumed.token_ids, resumed.settings["drafter"]) == (whole.token_ids, name)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda: [257], "guessed 257; token ids are whole numbers, 0 to 256"),
        (lambda: [1, -1], "guessed -1"),
        (lambda: [1.0], "guessed 1.0"),
        (lambda: [True], "guessed True"),
        (lambda: ["a"], "guessed 'a'"),
        (lambda: np.ones((1, 2), int), r"guessed \[1, 1\]"),
        (lambda: None, "returned None"),
        (lambda: 5, "returned 5"),
        (lambda: "ab", "returned 'ab'"),
        (lambda: 1 / 0, r"failed \(ZeroDivisionError on line \d+: division by zero\)"),
        (lambda: (1 / 0 for _ in "a"), "failed .ZeroDivisionError"),
        (lambda: torch.ones(2) @ torch.ones(3), "failed .RuntimeError"),
        (sys.exit, "failed .SystemExit"),
    ],
)
def test_a_bad_guess_or_an_exception_names_the_function(plain, result, message):
    def mine(token_ids, count):
        return result()

    with pytest.raises(SpecvizError, match=f"The drafter mine {message}"):
        plain.generate("abc", drafter=mine, draft_length=2)
    assert len(plain.generate("abc", drafter=again, max_new_tokens=3).token_ids) == 3


def test_a_trace_or_a_setting_never_runs_a_file(plain, file, capsys):
    stored = plain.generate("abc", drafter=again, max_new_tokens=3).to_dict()
    stored["settings"]["drafter"] = f"{file}:again"
    for how in [{"drafter": f"{file}:again"}, {"resume": stored}]:
        with pytest.raises(SpecvizError, match="drafter"):
            plain.generate("abc", **how)
    assert "loaded" not in str(capsys.readouterr())


def test_the_commands_take_a_file_and_its_trace_exports_without_it(plain, file, capsys):
    def run(*arguments):
        main(
            [
                *arguments,
                "--model",
                plain.runner.name,
                "--device",
                "cpu",
                "--max-new-tokens",
                "12",
                "--draft-length",
                "2",
            ]
        )
        return capsys.readouterr()

    assert "drafted by again" in run("generate", "abc", "--drafter", f"{file}:again").err
    report = json.loads(run("bench", "--drafter", f"lookup,{file}:again", "--json", "--no-stock").out)
    assert [each["name"] for each in report["runs"]] == ["lookup, length 2", "again, length 2"]
    saved = file.with_suffix(".json")
    saved.write_text(run("generate", "abc", "--drafter", f"{file}:again", "--json").out)
    expected = plain.generate("abc", drafter=again, draft_length=2, max_new_tokens=12)
    assert [each["draft_ids"] for each in json.loads(saved.read_text())["rounds"]] == [
        round_.draft_ids for round_ in expected.rounds
    ]
    file.unlink()
    main(["export", str(saved), "-o", str(file.with_suffix(".html"))])
    assert '"drafter":"again"' in file.with_suffix(".html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("mine.py", "write it as FILE.py:NAME"),
        ("other.py:again", "There is no file"),
        ("mine.py:missing", "no function named missing"),
        ("mine.py:STEP", "no function named STEP"),
        ("mine.py:lookup", "name of a built-in drafter"),
        ("mine.py:broken", "broken failed (IndexError on line 10: list index out of range)"),
        ("typo.py:again", "(SyntaxError: '(' was never closed (typo.py, line 1))"),
        ("fails.py:again", "(ModuleNotFoundError on line 2: No module named 'absent')"),
    ],
)
def test_a_bad_file_exits_2_and_says_where(folder, file, capsys, place, message):
    file.with_name("typo.py").write_text("def again(")
    file.with_name("fails.py").write_text("\nimport absent")
    with pytest.raises(SystemExit, match="2"):
        main(["generate", "abc", "--model", folder, "--draft-length", "2", "--drafter", str(file.parent / place)])
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_no_function_on_the_command_line_is_silently_dropped(file, capsys):
    twin = file.with_name("twin.py")
    twin.write_text(FILE)
    for more, message in [(["--drafter", f"{twin}:again"], "same name"), (["generate", "a"], "after `generate`")]:
        with pytest.raises(SystemExit, match="2"):
            main(["--drafter", f"{file}:again", *more])
        assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_host_offers_its_function_and_a_visitor_cannot_name_a_file(plain, file):
    with serving("--model", plain.runner.name, "--device", "cpu", "--drafter", f"{file}:again") as (url, _):
        client, chat = Client(url, verbose=False, analytics_enabled=False), [{"role": "user", "content": "abc"}]
        trace = client.predict(chat, 2, 12, api_name="/generate")
        with pytest.raises(AppError, match="end with a user turn"):
            client.predict([{"role": "assistant", "content": "abc"}], 2, 12, api_name="/generate")
        request = {"kind": "run", "prompt": "abc", "settings": {"drafter": f"{file}:broken"}}
        (job := client.submit(request, api_name="/work")).result()
        (refusal,) = json.loads(job.outputs()[0])
    assert (trace["settings"]["drafter"], trace["prompt"], trace["messages"]) == ("again", "abc", chat)
    assert trace["token_ids"] == plain.generate("abc", max_new_tokens=12).token_ids
    assert refusal["text"].startswith("drafter must be one of again, ")
