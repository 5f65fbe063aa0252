import io
import json
import re
import shlex

import pytest

from specviz.cli import generate, main, train
from specviz.cli.arguments import parse
from specviz.loading.tokenizer import Tokenizer
from specviz.system.printing import printable
from tests.conftest import FIXTURES


@pytest.fixture
def run(capsys, folder, heads):
    def run_(*arguments):
        main([*map(str, arguments), "--model", folder, "--heads", str(heads), "--device", "cpu"])
        return capsys.readouterr()

    return run_


def test_generate_prints_json_alone(run, tuned):
    trace = json.loads(
        run("generate", "abc", "--json", "--draft-length", 3, "--max-new-tokens", 12, "--no-baseline").out
    )
    assert trace["token_ids"] == tuned.generate("abc", max_new_tokens=12).token_ids
    assert (trace["settings"]["draft_length"], trace["summary"]["speedup"]) == (3, None)


def test_generate_prints_the_text_with_escapes_spelled_out(run, monkeypatch):
    monkeypatch.setattr(Tokenizer, "decode", lambda self, tokens, **_: "\x1b[2J[bold]" * len(tokens))
    printed = run("generate", "abc", "--max-new-tokens", 3)
    assert printed.out == "\\x1b[2J[bold]" * 3 + "\n"
    assert "the speed of plain decoding" in printed.err


def test_generate_prints_to_an_output_that_cannot_take_every_character(run, monkeypatch):
    monkeypatch.setattr(Tokenizer, "decode", lambda self, tokens, **_: "日" * len(tokens))
    monkeypatch.setattr("sys.stdout", pipe := io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    run("generate", "abc", "--max-new-tokens", 2)
    assert pipe.buffer.getvalue().strip() == rb"\u65e5" * 2


def test_generate_ends_the_text_before_a_stop_string(run, monkeypatch):
    monkeypatch.setattr(Tokenizer, "decode", lambda self, tokens, **_: "one two three"[: len(tokens)])
    assert run("generate", "abc", "--stop", "tw").out == "one \n"


def test_tokens_are_coloured_by_their_fate(smol):
    trace = smol.generate("Why is the sky blue?", draft_length=4, max_new_tokens=24, baseline=False)
    painted = generate._paint(trace.first_text, trace.rounds, coloured=True)
    assert len({span.style for span in painted.spans}) == 3
    kept = "".join(painted.plain[span.start : span.end] for span in painted.spans if "strike" not in span.style)
    assert kept == printable(trace.text)


def test_bench_compares_lengths_and_recommends_one(run, tmp_path):
    prompts = tmp_path / "prompts.jsonl"
    prompts.write_text(
        "\n".join(json.dumps({"category": group, "turns": [group * 3]}) for group in ("ab", "ab", "[c]"))
    )
    printed = run(
        "bench", "--prompts", prompts, "--draft-length", "0,2,auto", "--tree", "--max-new-tokens", 12, "--out", tmp_path
    )
    report = json.loads((tmp_path / "bench.json").read_text())
    names = ["heads, length 0", "heads, length 2", "heads, auto", "heads, auto tree"]
    assert [each["name"] for each in report["runs"]] == names
    groups = report["runs"][0]["groups"]
    assert {name: row["matches_plain"] for name, row in groups.items()} == {"ab": 2, "[c]": 1, "all": 3}
    assert groups["all"]["tokens_per_pass"] == 1
    assert report["peers"][0]["groups"]["all"]["matches_ours"] == 3
    assert f"Recommended: {report['recommendation']['name']}" in printed.out
    assert (printed.out + printed.err).count(f"Read {prompts}") == 1
    assert "one request at a time" in printed.out
    assert "Plotly.newPlot" in (tmp_path / "bench.html").read_text()


def test_train_gives_no_figure_after_a_moment(capsys, folder, tmp_path):
    main(["train", folder, "--out", str(tmp_path), "--minutes", "0.02", "--device", "cpu"])
    printed = capsys.readouterr()
    assert re.search(r"No figure.*held-out tokens.*specviz bench .* --drafter heads,lookup", printed.out, re.DOTALL)
    assert json.loads((tmp_path / "heads.json").read_text())["report"]["tokens_per_pass"] is None
    assert "Writing data" in printed.err


@pytest.mark.parametrize(("ours", "loses"), [(1.25, True), (2.0, False)])
def test_train_says_when_lookup_does_better(ours, loses):
    report = {"held_out_tokens": 2000, "draft_length": 4, "acceptance_by_position": [0.5], "looping_answers": 2}
    said = "\n".join(train.findings(report | {"tokens_per_pass": ours, "lookup_tokens_per_pass": 1.4}))
    assert f"{ours:.2f} tokens per pass (lookup: 1.40)" in said
    assert ("Lookup does better" in said, "looped in 2 held-out answers" in said) == (loses, True)


def test_repeated_flags_add_up_where_a_command_takes_several():
    given = parse(shlex.split("--heads a bench --heads b --draft-length 1,2 --draft-length auto --seed 1 --seed 1"))
    assert (given.sets_of_heads, given.draft_length, given.seed, given.model) == (["a", "b"], [1, 2, "auto"], 1, None)
    assert parse(shlex.split("--model a --model b")).model == ["a", "b"]
    assert parse(shlex.split("--device cpu train m --out o")).device == "cpu"


def test_a_later_setting_overrides_an_earlier_and_says_so(capsys):
    given = parse(shlex.split("--device cpu bench --device mps --device cpu --seed 1 --seed 2 --top-k 3 --top-k 3"))
    assert (given.device, given.seed, given.top_k) == ("cpu", 2, 3)
    assert capsys.readouterr().err.splitlines() == [
        "--seed takes one value, so 2 overrides 1.",
        "--device takes one value, so cpu overrides mps.",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generate", ""], "prompt is empty"),
        (["generate", "a", "--draft-length", "many"], "draft_length must be"),
        (["generate", "a", "--temperature", "nan"], "temperature must be"),
        (["generate", "a", "--seed", "x"], "invalid int"),
        (["generate", "a", "--model", str(FIXTURES)], "Cannot load the model"),
        (["bench", "--prompts", "missing\x1b.txt"], "Cannot read missing\\x1b.txt"),
        (["bench", "--draft-length", "2,99"], "draft_length must be"),
        (["train", "m", "--out", "o", "--minutes", "0"], "minutes must be"),
        (["export", __file__, "-o", "o.html"], "not a specviz trace"),
        (["export", "-o", "o.html"], "either a TRACE or --lesson"),
        (["export", "--lesson", "-o", "o.gif"], "needs the whole page"),
        (["export", "--lesson", "--compact", "-o", "o.html"], "needs the whole page"),
        (["export", str(FIXTURES / "trace-1.json"), "-o", "no/such/folder.gif"], "Cannot write"),
        (["bench", "--column", "question"], "give that with --prompts"),
        (["export", "--lesson", "-o", "no/such/folder.html"], "Cannot write"),
        (["generate", "a", "--heads", "a", "--heads", "b"], "give --heads once"),
        (["--model", "a", "generate", "a", "--model", "b"], "give --model once"),
        (["--heads", "a", "train", "m", "--out", "o"], "takes no --heads"),
        (["bench", "--prompts", "a", "--prompts", "b"], "give --prompts once"),
        (["train", "m", "--out", "o", "--recipe", "depth=1", "--recipe", "depth=2"], "depth is both 1 and 2"),
        (["dance"], "invalid choice"),
    ],
)
def test_a_users_error_is_one_line_and_exit_2(capsys, arguments, message):
    with pytest.raises(SystemExit) as exit_:
        main(arguments)
    printed = capsys.readouterr()
    assert (exit_.value.code, printed.out, printed.err.count("\n")) == (2, "", 1)
    assert message in printed.err
