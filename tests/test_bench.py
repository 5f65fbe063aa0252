"""`engine.bench`, and the report that it shares with the command."""

import json
import re
import shutil

import numpy as np
import pytest
import torch

import specviz
from specviz import SpecvizError
from specviz.advice import advise
from specviz.bench import measure
from specviz.bench.chart import chart, figure
from specviz.bench.peers.lineup import transformers_peers
from specviz.bench.plan import Plan, Workload, variants
from specviz.bench.stock import Stock
from specviz.cli import main
from specviz.inputs.settings import Settings
from specviz.system.assets import BYTE_MODEL

SHORT = {"max_new_tokens": 16}
GROUPS = {"all": ["abc abc", "a b a b"], "<b>$\x1b[c]": ["cab cab"]}
RELEASED = {"prompts", "tokens", "tokens_per_pass", "acceptance_rate", "alpha", "speedup", "speedup_error"}
RELEASED |= {"tokens_per_second", "plain_tokens_per_second", "stock_tokens_per_second", "plain_over_stock"}
RELEASED |= {"speculative_over_stock", "matches_plain", "prefill_seconds"}


def again(token_ids, count):
    return token_ids[-1:] * count


@pytest.fixture(scope="module")
def plain(folder):
    return specviz.load(folder, device="cpu", draft_model=folder)


@pytest.fixture(scope="module")
def report(plain):
    return plain.bench(GROUPS, drafter=["model", again], draft_length=[2, 4], **SHORT)


def names(report):
    return [run["name"] for run in report.to_dict()["runs"]]


def test_every_drafter_runs_at_every_length_and_a_category_named_all_keeps_its_row(report):
    assert names(report) == ["model, length 2", "model, length 4", "again, length 2", "again, length 4"]
    groups = report.to_dict()["runs"][1]["groups"]
    assert {name: row["prompts"] for name, row in groups.items()} == {"all (category)": 2, "<b>$\x1b[c]": 1, "all": 3}
    assert groups["all"].keys() == RELEASED | {"acceptance_by_position"}
    assert groups["all"]["acceptance_by_position"] == [1, 1, 1, 1]


def test_a_prompts_row_is_its_traces_summary(plain, report):
    rows = json.loads(json.dumps(report.to_dict(), allow_nan=False))["runs"][3]["prompts"]
    assert [(row["line"], row["group"]) for row in rows] == [
        (1, "all (category)"),
        (2, "all (category)"),
        (3, "<b>$\x1b[c]"),
    ]
    for row in rows:
        trace = plain.generate(row["prompt"], drafter=again, draft_length=4, **SHORT)
        assert row["text"] == trace.text
        for name in ("tokens_per_pass", "acceptance_by_position", "alpha", "matches_plain"):
            assert row[name] == getattr(trace.summary, name)


def test_a_comparison_is_one_table_in_a_terminal_and_in_a_notebook(report):
    text, page = repr(report), report._repr_html_()
    assert (text.count("per pass"), page.count("<table")) == (1, 1)
    assert len(re.findall(r"^  model, length 4 +5\.00 +100% ", text, re.MULTILINE)) == 3
    assert max(len(line) for line in text.splitlines() if "length 4  " in line) <= 80
    assert ("<b>$\\x1b[c]" in text, "&lt;b&gt;$\\x1b[c]" in page) == (True, True)


def test_columns_with_nothing_in_them_are_left_out(plain):
    report = plain.bench(["abc"], draft_length=0, baseline=False, **SHORT)
    assert re.findall("<th>([^<]+)", report._repr_html_()) == ["tokens per pass", "tokens/s"]
    assert not re.search("speedup|±| - ", repr(report))


def test_answers_of_one_token_have_a_table_and_a_chart(plain):
    report = plain.bench(["abc", "cab"], draft_length=[1, 2], max_new_tokens=1, stock=True)
    assert "2/2" in repr(report)
    assert "Plotly.newPlot" in chart(report.to_dict())


def test_the_chart_plots_each_runs_own_speedup_and_the_acceptance_of_the_longest(report):
    data = report.to_dict()
    totals, plots = [run["groups"]["all"] for run in data["runs"]], figure(data).data
    speedups = [plot for plot in plots if plot.xaxis == "x" and plot.x]
    assert [(plot.name, plot.x) for plot in speedups] == [("model", (2, 4)), ("again", (2, 4))]
    assert [y for plot in speedups for y in plot.y] == [row["speedup"] for row in totals]
    assert [error for plot in speedups for error in plot.error_y.array] == [row["speedup_error"] for row in totals]
    rates = [list(plot.y) for plot in plots if plot.xaxis == "x2"]
    assert rates == [totals[1]["acceptance_by_position"], totals[3]["acceptance_by_position"]]


def test_with_no_baseline_the_chart_plots_tokens_per_pass_and_its_error(plain):
    data = plain.bench(["abc abc", "cab"], drafter="early-exit", draft_length=3, baseline=False, **SHORT).to_dict()
    traces = [plain.generate(prompt, drafter="early-exit", draft_length=3, **SHORT) for prompt in ("abc abc", "cab")]
    first, second = (trace.summary.tokens_per_pass for trace in traces)
    plots = figure(data)
    assert plots.data[0].y == (data["runs"][0]["groups"]["all"]["tokens_per_pass"],)
    assert plots.data[0].error_y.array[0] == pytest.approx(abs(first - second) / 2)
    assert plots.layout.yaxis.title.text.startswith("tokens per pass")


@pytest.mark.parametrize(
    ("speedups", "recommended"),
    [({1: 0.98, 2: 0.7}, 0), ({2: 0.7}, 0), ({0: 1.2, 2: 0.7}, 0), ({0: 1.2, 1: 0.9, 2: 1.1}, 2), ({2: 1.5}, None)],
    ids=range(5),
)
def test_plain_decoding_is_recommended_when_no_draft_pays(plain, monkeypatch, speedups, recommended):
    monkeypatch.setattr(measure, "_times", lambda answers, name: [(speedups[int(name[-1])], 1.0)] * len(answers))
    report = plain.bench(["abc", "cab"], drafter="model", draft_length=list(speedups), max_new_tokens=6)
    assert (report.to_dict()["recommendation"] or {}).get("draft_length") == recommended
    for shown in (repr(report), report._repr_html_(), figure(report.to_dict()).layout.title.subtitle.text or ""):
        assert ("no draft pays" in shown) == (recommended == 0)


def test_each_set_of_heads_runs_under_its_folders_name(folder, heads, parallel_heads, tmp_path, capsys):
    (prompts := tmp_path / "prompts.txt").write_text("abc abc")
    flags = f"--model {folder} --device cpu --prompts {prompts} --draft-length 3 --max-new-tokens 16 --no-stock --json"
    sets = [shutil.copytree(heads, tmp_path / "a/same"), shutil.copytree(heads, tmp_path / "b/same"), parallel_heads]
    main(["bench", *flags.split(), *(f"--heads={each}" for each in sets), "--drafter", "lookup,heads,parallel"])
    runs = json.loads(capsys.readouterr().out)["runs"]
    assert [(run["name"].removesuffix(", length 3"), run["settings"]["drafter"]) for run in runs] == [
        (str(sets[0]), "heads"),
        (str(sets[1]), "heads"),
        ("parallel", "parallel"),
        ("lookup", "lookup"),
    ]
    alone = specviz.load(folder, device="cpu", heads=parallel_heads).generate("abc abc", draft_length=3, **SHORT)
    assert runs[2]["prompts"][0]["acceptance_by_position"] == alone.summary.acceptance_by_position
    with pytest.raises(SystemExit):
        main(["bench", *flags.split(), f"--heads={heads}", f"--heads={parallel_heads}", "--drafter", "heads"])
    assert f"No drafter named uses the heads in {parallel_heads}; add parallel" in capsys.readouterr().err


def test_rows_run_with_their_own_settings_unless_overridden(plain, tmp_path):
    stop = plain.generate("abc", **SHORT).text[-2:]
    own = [{"max_new_tokens": 5}, {"temperature": 1.5, "top_p": 0.9}, {"stop": [stop]}]
    path = tmp_path / "requests.jsonl"
    path.write_text("\n".join(json.dumps({"id": 1, "prompt": "abc", **settings}) for settings in own))
    report = plain.bench(path, draft_length=2, stock=True).to_dict()
    for row, settings in zip(report["runs"][0]["prompts"], own, strict=True):
        trace = plain.generate("abc", draft_length=2, seed=0, **settings)
        assert (row["settings"], row["tokens"] + 1) == (settings, len(trace.token_ids))
        assert (row["finish_reason"], row["alpha"]) == (trace.finish_reason, trace.summary.alpha)
    assert f"Read {path}: 3 prompts, JSON, field prompt; left out id." in report["notes"]
    assert "Rows ran with their own max_new_tokens, stop, temperature, top_p." in report["notes"]
    overridden = plain.bench(path, max_new_tokens=2, temperature=0).to_dict()["runs"][0]["prompts"]
    assert [row["settings"] for row in overridden[:2]] == [{"max_new_tokens": 2}, {"temperature": 0, "top_p": 0.9}]
    path.write_text('{"prompt": "a"}\n{"prompt": "b", "temperature": "hot"}')
    with pytest.raises(SpecvizError, match="Line 2 of the prompts: temperature must be"):
        plain.bench(path)


def test_a_peer_ends_where_a_stop_string_does(plain, monkeypatch):
    stock, written = Stock.run, []

    def watched(*arguments):
        written.append(stock(*arguments))
        return written[-1]

    monkeypatch.setattr(Stock, "run", watched)
    stop = plain.generate("abc", **SHORT).text[-2:]
    plain.bench(["abc"], stop=stop, stock=True)
    assert written[-1].token_ids == plain.generate("abc", stop=stop).token_ids


def test_peers_keep_a_checkpoints_rules_and_not_its_strategy(plain, folder, tmp_path):
    first = plain.generate("abc", **SHORT).token_ids[0]
    path = shutil.copytree(folder, tmp_path / "model") / "generation_config.json"
    stored = json.loads(path.read_text()) | {"suppress_tokens": [first]}
    strategy = {"num_beams": 3, "stop_strings": ["never"], "repetition_penalty": 5.0, "max_time": 1e-9}
    path.write_text(json.dumps(stored | strategy))
    engine = specviz.load(path.parent, device="cpu", backend="transformers")
    trace = engine.generate("abc", **SHORT)
    assert first not in trace.token_ids
    for peer in transformers_peers(engine.runner, str(path.parent)).values():
        assert peer(trace.prompt_token_ids, Settings(**SHORT)).token_ids[:16] == trace.token_ids
    assert "1/1" in repr(engine.bench(["abc"], stock=True, **SHORT))


@pytest.mark.parametrize(
    ("tree", "shapes"),
    [(None, ["length 2", "auto tree"]), (False, ["length 2", "auto"]), (True, ["length 2", "auto", "auto tree"])],
)
def test_names_say_where_auto_branches_on_cuda(plain, monkeypatch, tree, shapes):
    monkeypatch.setattr(plain.runner.model, "device", torch.device("cuda"))
    given = {"drafter": "lookup", "draft_length": [2, "auto"], "tree": tree}
    plan = Plan.make(plain.runner, Workload.of(["abc"]), variants(given), given)
    branches = {name: plan.questions[0].under(each.settings).tree for name, each in plan.entrants.items()}
    assert branches == {f"lookup, {shape}": shape == "auto tree" for shape in shapes}


def test_functions_that_share_a_name_each_have_a_row(plain):
    report = plain.bench(["abc"], drafter=[lambda *_: [], lambda *_: [1], again, again], draft_length=np.arange(1, 2))
    assert names(report) == ["custom, length 1", "custom 2, length 1", "again, length 1"]


def test_the_command_writes_what_python_returns_and_advise_reads_it(plain, tmp_path, capsys):
    def untimed(value):
        if isinstance(value, dict):
            timed = re.compile("second|speedup|stock|recommendation")
            return {key: untimed(item) for key, item in value.items() if not timed.search(key)}
        return [untimed(item) for item in value] if isinstance(value, list) else value

    path = tmp_path / "prompts.csv"
    path.write_text('id,category,prompt\n1,all,"abc\nabc"\n2,qa,a b a b\n')
    flags = f"--model {plain.runner.name} --device cpu --drafter early-exit --draft-length 3 --max-new-tokens 16"
    main(["bench", "--prompts", str(path), "--out", str(tmp_path), *flags.split()])
    assert capsys.readouterr().out.count("tokens/s") == 2  # ours and plain, in one header
    written = (tmp_path / "bench.json").read_text()
    returned = plain.bench(path, drafter="early-exit", draft_length=3, stock=True, **SHORT).to_dict()
    assert untimed(json.loads(written)) == untimed(returned)
    total, advice = returned["runs"][0]["groups"]["all"], advise(written)
    assert advice["acceptance_by_position"] == total["acceptance_by_position"]
    assert advice["tokens_per_pass"][3] == pytest.approx(total["tokens_per_pass"])


def test_the_byte_model_is_measured_on_those_of_our_prompts_that_fit(capsys):
    main(["bench", "--model", BYTE_MODEL, "--device", "cpu", "--max-new-tokens", "6", "--no-stock"])
    printed = capsys.readouterr().out
    assert re.search(r"all .* 15/15", printed)
    assert "Left out 3 prompts of our own" in printed


@pytest.mark.parametrize(
    ("prompts", "settings", "message"),
    [
        ("Why?", {}, "put a single prompt in a list"),
        (5, {}, "prompts must be a list"),
        ({"role": "user", "content": "Why?"}, {}, "prompts must be a list"),
        ([], {}, "no prompts"),
        (["a", " "], {}, "Prompt 2: The prompt is empty"),
        (["a" * 200], {}, "Prompt 1: .* 160-token context"),
        (["a"], {"drafter": []}, "drafter is an empty list"),
        (["a"], {"drafter": ["lookup", "heads"]}, "Or use"),
        (["a"], {"draft_length": [2, 99]}, "draft_length must be"),
        (["a"], {"draft_length": [2, 4], "tree": "yes"}, "tree must be"),
        (["a"], {"temperature": [0, 1]}, "temperature must be"),
    ],
    ids=range(11),
)
def test_bad_input_is_refused(plain, prompts, settings, message):
    with pytest.raises(SpecvizError, match=message):
        plain.bench(prompts, **settings)
