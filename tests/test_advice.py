"""`specviz advise`. The server's lines are made here, in the forms that vLLM and llama.cpp write."""

import contextlib
import io
import json
import subprocess
import sys
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz import SpecvizError
from specviz.advice import advise
from specviz.cli import main
from specviz.player.resources import RECORDINGS
from tests import strategies
from tests.conftest import FIXTURES

RATES = [0.844, 0.599, 0.385, 0.271]


def log_line(rates, rounds=1000, drafted=None):
    accepted, drafted = round(rounds * sum(rates)), drafted or rounds * len(rates)
    return (
        f"\x1b[36m(APIServer pid=1)\x1b[0m INFO 01-02 03:04:05 [metrics.py:101] SpecDecoding metrics: "
        f"Mean acceptance length: {1 + sum(rates):.2f}, Accepted throughput: 9.00 tokens/s, "
        f"Drafted throughput: 20.00 tokens/s, Accepted: {accepted} tokens, Drafted: {drafted} tokens, "
        f"Per-position acceptance rate: {', '.join(f'{rate:.3f}' for rate in rates)}, "
        f"Avg Draft acceptance rate: {accepted / drafted:.1%}\nINFO Engine 000: Running: 1 reqs\n"
    )


def scrape(rounds, accepted, engine=0, model="m", drafted=None):
    labels, name = f'engine="{engine}",model_name="{model}"', "vllm:spec_decode_num"
    lines = [f"# TYPE {name}_drafts_total counter", f"{name}_drafts_total{{{labels}}} {rounds:e}"]
    lines.append(f"{name}_drafts_created{{{labels}}} 1.7e+09")
    lines.append(f"{name}_draft_tokens_total{{{labels}}} {drafted or rounds * len(accepted):.1f}")
    lines.append(f"{name}_accepted_tokens_total{{{labels}}} {sum(accepted):.1f}")
    for position, count in sorted(enumerate(accepted), key=lambda pair: str(pair[0])):
        series = f'{{{labels},position="{position}"}}'
        lines.append(f"{name}_accepted_tokens_per_pos_total{series} {count:.1f}")
        lines.append(f"{name}_accepted_tokens_per_pos_created{series} 1.7e+09")
    return "\n".join(lines) + "\n"


def bench_run(drafter, length, rates, tree=False, by_position=True):
    row = {"tokens": 900, "tokens_per_pass": 1 + sum(rates), "acceptance_rate": sum(rates) / (len(rates) or 1)}
    return {
        "name": f"{drafter}, {length}",
        "settings": {"drafter": drafter, "draft_length": length, "tree": tree},
        "groups": {"all": row | ({"acceptance_by_position": rates} if by_position else {})},
    }


def bench(*runs, recommended=None):
    return json.dumps({"model": "m", "runs": runs, "recommendation": recommended and {"name": recommended}})


def trace_of(outcomes, tree=False):
    """A stored trace with other rounds. Each outcome is the length asked for, the drafts made and those accepted."""
    trace = json.loads((FIXTURES / "trace-1.json").read_bytes())
    any_round = trace["rounds"][0]
    trace["settings"] |= {"tree": tree, "draft_length": "auto", "rule": "coupled"}
    trace["rounds"] = []
    for length, drafts, kept in outcomes:
        drafted = {"draft_length": length, "draft_ids": [0] * drafts, "draft_parents": list(range(-1, drafts - 1))}
        drafted |= {"draft_texts": [""] * drafts, "draft_sources": [None] * drafts}
        verified = {"positions": any_round["positions"][:1] * (drafts + 1), "accepted": list(range(kept))}
        committed = {"token_ids": [0] * (kept + 1), "texts": [""] * (kept + 1), "num_accepted": kept}
        trace["rounds"].append(any_round | drafted | verified | committed | {"plain_token_seconds": [0.1] * (kept + 1)})
    trace["token_ids"] = [0] * (1 + sum(kept + 1 for *_, kept in outcomes))
    return json.dumps(trace)


def by_position(text):
    return pytest.approx(advise(text)["acceptance_by_position"], abs=1e-9)


def notes(text):
    return " ".join(advise(text)["notes"])


def test_the_positions_give_tokens_per_pass_and_the_last_conditional_rate_carries_on():
    advice = advise(log_line(RATES))
    assert (advice["acceptance_by_position"], advice["measured_length"], advice["rounds"]) == (RATES, 4, 1000)
    assert len(advice["tokens_per_pass"]) == 17
    assert advice["tokens_per_pass"][:6] == pytest.approx([1, 1.844, 2.443, 2.828, 3.099, 3.099 + 0.271**2 / 0.385])
    assert advice["speedup"][4] == pytest.approx(3.099 / 1.4)
    assert (advice["draft_cost"], advice["assumed"]) == (0.05, ["draft_cost", "verify_cost"])
    assert advise(log_line([0.5]))["tokens_per_pass"][:4] == [1, 1.5, 1.75, 1.875]


@pytest.mark.parametrize(("cost", "best", "longer"), [(0, 4, 16), (0.02, 4, 8), (0.2, 3, None), (0.844, 0, None)])
def test_the_best_length_is_a_measured_one_and_falls_as_costs_rise(cost, best, longer):
    advice = advise(log_line(RATES), draft_cost=cost / 2, verify_cost=cost / 2)
    assert (advice["best_length"], advice["assumed"]) == (best, [])
    assert f"length {longer} " in advice["hint"] if longer else advice["hint"] is None
    assert advice["flags"]["llama.cpp"] == f"--spec-draft-n-max {best}" if best else advice["flags"] is None


@pytest.mark.parametrize("cost", [-0.1, float("nan"), float("inf"), "0.1", True])
def test_a_bad_cost_is_refused(cost):
    with pytest.raises(SpecvizError, match="verify cost must be"):
        advise(log_line(RATES), verify_cost=cost)


def test_log_lines_are_weighed_by_their_rounds():
    assert by_position(log_line([0.9, 0.8], 300) + log_line([0.5, 0.0], 100)) == [0.8, 0.6]
    short_drafts = log_line([0.9, 0.8], 300) + log_line([0.5, 0.0], 100, drafted=110)
    assert advise(short_drafts)["acceptance_by_position"] == pytest.approx([0.8, 0.6], abs=1e-3)


def test_a_round_cost_is_paid_once_by_any_draft():
    advice = advise(log_line(RATES), draft_cost=0, verify_cost=0.1, round_cost=0.5)
    assert [advice["speedup"][k] for k in (0, 1, 4)] == pytest.approx([1, 1.844 / 1.6, 3.099 / 1.9])


def test_an_assumed_verify_cost_gives_a_length_for_an_idle_server_and_for_a_busy_one():
    advice = advise(log_line(RATES))
    assert (advice["best_length"], advice["busy"]["best_length"]) == (4, 2)
    assert advice["busy"]["speedup"][2] == pytest.approx(2.443 / 1.7)
    assert advise(log_line(RATES), verify_cost=0.05)["busy"] is None


def test_positions_that_a_server_never_drafted_are_not_measured():
    assert by_position(log_line([0.8, 0.6, 0, 0], drafted=2000)) == [0.8, 0.6]
    assert by_position(scrape(100, [80, 60, 0, 0], drafted=200)) == [0.8, 0.6]
    assert by_position(log_line([0.8, 0.6, 0, 0])) == [0.8, 0.6, 0, 0]
    assert "fewer guesses" in notes(log_line(RATES, drafted=2900))


def folded(text, width):
    return "\n".join(line[at : at + width] for line in text.split("\n") for at in range(0, len(line), width))


def word_wrapped(text, width):
    return "\n".join(textwrap.fill(line, width) for line in text.split("\n"))


LLAMA = "0.06.896.015 I slot print_timing: id  0 | task 7 | "
LLAMA_TOTALS = LLAMA + "draft acceptance = 0.70000 (  280 accepted /   400 generated), mean "
LLAMA_METRICS = "llamacpp:spec_decode_num_drafts_total 200\n" + "".join(
    f'llamacpp:spec_decode_num_accepted_tokens_per_pos_total{{position="{at}"}} {count}\n'
    for at, count in enumerate([160, 120])
)
SERVERS = {
    "vLLM's log": log_line([0.9, 0.8], 150).replace("Spec", "\x1b[01;31m\x1b[KSpec\x1b[m") + log_line([0.5, 0], 50),
    "vLLM's /metrics": scrape(200, [160, 120]),
    "llama.cpp's log": LLAMA_TOTALS + "acceptance length =  2.40, acceptance rate per position = (0.800, 0.600)\n",
    "llama.cpp's log, 1 line": f"{LLAMA_TOTALS}len =  2.40\n{LLAMA}     acc per pos = (0.800, 0.600)\n",
    "llama.cpp's /metrics": LLAMA_METRICS,
}


@pytest.mark.parametrize("wrap", [folded, word_wrapped])
@pytest.mark.parametrize("source", SERVERS)
def test_a_servers_text_reads_the_same_at_every_width_of_terminal(source, wrap):
    for width in range(40, 241):
        advice = advise(wrap(SERVERS[source], width))
        assert (advice["source"].startswith(source), advice["rounds"]) == (True, 200)
        assert advice["acceptance_by_position"] == pytest.approx([0.8, 0.6])


def test_a_line_with_any_stretch_missing_is_read_rightly_or_refused():
    line = log_line([*RATES, 0.0])
    for start in range(len(line)):
        for damaged in (line[:start], line[:start] + line[start + 7 :]):
            with contextlib.suppress(SpecvizError):
                assert advise(damaged)["acceptance_by_position"] == [*RATES, 0.0]


@pytest.mark.parametrize("prefix", ["[pod/{}/vllm] 2026-01-02T03:04:0{}Z ", "{}-1  | ", "{}.log:{}:"])
def test_servers_in_one_log_add_up_only_if_their_rates_are_alike(prefix):
    def log(*servers):
        return "".join(prefix.format(name, at) + log_line(rates) for at, (name, rates) in enumerate(servers))

    assert by_position(log(("a", [0.82]), ("b", [0.78]))) == [0.8]
    assert by_position(log(("a", [0.9]), ("a", [0.3]))) == [0.6]
    for width in (80, 120, 999):
        with pytest.raises(SpecvizError, match=r"mixes servers .*large-70b.* and .*small-8b"):
            advise(folded(log(("large-70b", [0.9]), ("small-8b", [0.3])), width))


def test_replicas_with_the_same_labels_add_up():
    busy, quiet = scrape(300, [270, 240]), scrape(100, [50, 0])
    for text in (busy + quiet, quiet.replace("1.7e+09", "1.8e+09") + busy):
        assert (by_position(text), advise(text)["rounds"]) == ([0.8, 0.6], 400)
    assert advise(LLAMA_METRICS * 2)["rounds"] == 400


def test_a_line_may_be_wrapped_or_in_json_and_one_cut_short_is_left_out():
    line = log_line(RATES)
    assert by_position(line.replace(" ", "\r\n")) == RATES
    assert by_position(json.dumps({"log": line})) == RATES
    cut = line + line[: line.index(", 0.385")]
    assert (by_position(cut), "1 of 2 lines" in notes(cut)) == (RATES, True)


def test_engines_add_up_and_a_later_scrape_replaces_an_earlier():
    assert by_position(scrape(10, [1, 1]) + scrape(300, [270, 240]) + scrape(100, [50, 0], engine=1)) == [0.8, 0.6]


def test_positions_are_ordered_as_numbers_and_end_at_sixteen():
    assert by_position(scrape(100, range(90, 70, -1))) == [count / 100 for count in range(90, 74, -1)]


@pytest.mark.parametrize("path", [FIXTURES / "trace-1.json", RECORDINGS / "ordinary.json"], ids=["stored", "recorded"])
def test_a_trace_gives_its_summarys_rates(path):
    text = path.read_text(encoding="utf-8")
    assert advise(text)["acceptance_by_position"] == json.loads(text)["summary"]["acceptance_by_position"]


def test_an_accepted_end_token_adds_no_token_after_it():
    trace = json.loads(trace_of([(2, 2, 0), (2, 2, 1), (2, 2, 1)]))
    for tokens in (trace["token_ids"], *map(trace["rounds"][-1].get, ["token_ids", "texts", "plain_token_seconds"])):
        tokens.pop()
    run = bench_run("heads", 2, [2 / 3, 0])
    run["groups"]["all"]["tokens_per_pass"] = 4 / 3
    for text in (json.dumps(trace), bench(run)):
        assert by_position(text) == [2 / 3, 0]
        assert advise(text)["tokens_per_pass"][:3] == pytest.approx([1, 4 / 3, 4 / 3])
        assert "ends on an accepted draft" in notes(text)
    assert "ends on an accepted draft" not in notes(trace_of([(2, 2, 1)]))


def test_the_flags_come_with_each_servers_rule_about_lengths():
    assert ("multiple of it" in notes(log_line(RATES)), "--spec-ngram-*" in notes(log_line(RATES))) == (True, True)
    assert "--spec-ngram" not in notes(log_line([0.01]))


def test_a_benchmark_of_two_sets_of_heads_gives_the_recommended_sets_rates():
    runs = [bench_run("heads", 2, [0.3, 0.1]) | {"name": "a, 2"}, bench_run("heads", 2, [0.7, 0.5]) | {"name": "b, 2"}]
    assert by_position(bench(*runs, recommended="b, 2")) == [0.7, 0.5]


def test_a_trace_prefers_its_rounds_of_fixed_length():
    mixed = trace_of([("auto", 1, 0), (0, 0, 0), (2, 2, 2), (2, 2, 1), (1, 1, 0), (1, 1, 1)])
    assert (by_position(mixed), advise(mixed)["rounds"]) == ([0.75, 0.375], 4)
    assert "at `auto` were left out" in notes(mixed)
    assert "fewer guesses" not in notes(mixed)


def test_positions_that_were_not_always_drafted_are_owned_up_to():
    rounds = [("auto", 1, 1), ("auto", 2, 2)]
    assert by_position(trace_of(rounds)) == [1, 0.5]
    assert "lower than a fixed length's" in notes(trace_of(rounds))
    assert "rough guide" in notes(trace_of(rounds, tree=True))
    assert "fewer guesses" in notes(trace_of([(2, 0, 0), (2, 2, 2)]))


def test_a_trace_whose_prompt_quotes_a_log_is_still_a_trace():
    assert by_position(json.dumps(json.loads(trace_of([(1, 1, 1)])) | {"prompt": log_line(RATES)})) == [1]


def test_a_benchmark_gives_the_longest_chain_of_its_recommended_drafter():
    runs = [bench_run("lookup", 8, [0.1] * 8), bench_run("heads", 0, []), bench_run("heads", 2, [0.7, 0.5])]
    runs += [bench_run("heads", 4, RATES), bench_run("heads", "auto", [0.9] * 6, tree=True)]
    assert by_position(bench(*runs, recommended="heads, 2")) == RATES
    assert "This is for lookup" in notes(bench(*runs))
    assert "rough guide" in notes(bench(runs[-1]))


def test_an_older_benchmark_is_taken_to_have_one_conditional_rate():
    older = bench(bench_run("heads", 2, [0.6, 0.15], by_position=False))
    assert (by_position(older), "is assumed to have one" in notes(older)) == ([0.5, 0.25], True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no acceptance rates"),
        ("vllm:num_requests_running 1.0", "no acceptance rates"),
        ("SpecDecoding metrics: Draft acceptance rate: 52.5%, Accepted: 6 tokens", "Per-position"),
        (log_line([0.3, 0.6]), "falling"),
        (log_line([0.2]) + log_line([0.8, 0.6]), "mixes draft lengths 1 and 2"),
        (log_line(RATES).replace("0.599", "0.799"), "add up"),
        (log_line(RATES, 5000).replace("0.599", "0.799") + log_line(RATES), "1 of 2 lines .* too little"),
        (log_line(RATES)[:150] + log_line(RATES, 10), "too little"),
        (LLAMA_TOTALS + "len =  2.40", "llama.cpp's .* trace verbosity.* --log-verbosity 4.* /metrics"),
        (f"{LLAMA_TOTALS}len =  2.40\n{LLAMA} acc per pos = (0.800,", "copy the lines to their ends"),
        ("[TP0] Decode batch, #running-req: 2, accept len: 2.50, accept rate: 0.50", "SGLang's"),
        (scrape(10, [5]) + scrape(10, [5, 4], engine=1), "mixes draft lengths"),
        (scrape(10, [5]) + scrape(20, [5, 4]), "mixes draft lengths"),
        (scrape(1000, [800, 600]).partition(" 600.0")[0] + " 6", "do not add up"),
        (scrape(0, [0, 0]), "not drafted yet"),
        (scrape(10, []), "whole /metrics"),
        (scrape(10, [20]), "do not add up"),
        (scrape(10, [5]) + scrape(10, [5], model="other"), "several models"),
        (trace_of([(0, 0, 0)]), "nothing was drafted"),
        (trace_of([(1, 1, 1)])[:-9], "cut short"),
        (bench(bench_run("heads", "auto", RATES, by_position=False)), "--draft-length 8"),
        (bench({"name": "x"}), r"runs\.0\.settings"),
    ],
    ids=range(22),
)
def test_a_file_without_usable_rates_names_the_cause(text, message):
    with pytest.raises(SpecvizError, match=message):
        advise(text)


_JSON = [trace_of([(2, 2, 1), ("auto", 1, 0)]), bench(bench_run("heads", 4, RATES), recommended="heads, 4")]
_JSON.append(bench(bench_run("heads", 2, [0.6, 0.1], by_position=False)))


@settings(max_examples=200)
@given(
    st.binary()
    | strategies.spliced([log_line(RATES), *SERVERS.values()])
    | strategies.with_a_value_replaced(_JSON, strategies.json_values(["auto", "all"]))
)
def test_any_bytes_give_advice_or_are_refused(data):
    with contextlib.suppress(SpecvizError):
        advice = json.loads(json.dumps(advise(data), allow_nan=False))
        assert 0 <= advice["best_length"] <= advice["measured_length"] <= 16
        assert advice["tokens_per_pass"] == sorted(advice["tokens_per_pass"])


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        ("", "SpecDecoding metrics:"),
        ("", "["),
        ("SpecDecoding metrics: Per-position", " "),
        ("SpecDecoding metrics: Per-position acceptance rate: ", "0.500, "),
        ("vllm:spec_decode_num_drafts_total{", "} 1"),
    ],
)
def test_a_long_repetition_ends(start, piece):
    """Long enough that a reader of quadratic time would hang."""
    with contextlib.suppress(SpecvizError):
        assert advise(start + piece * (500_000 // len(piece)))["measured_length"] <= 16


def test_the_command_marks_what_is_extrapolated_and_prints_the_flags(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(log_line(RATES).encode())))
    main(["advise", "-", "--draft-cost", "0.15", "--round-cost", "0.01"])
    printed = capsys.readouterr().out
    assert printed.count("extrapolated") == 12
    assert """--speculative-config '{"num_speculative_tokens": 3}'""" in printed
    assert "assumed for the verify cost," in printed
    assert "busy, k drafts cost 1 + 0.01 + k(0.15 + 0.3) passes.\nBest length that the data covers: 2," in printed


def test_the_command_prints_json_alone_and_never_imports_torch(tmp_path):
    (log := tmp_path / "vllm.log").write_text(log_line(RATES), encoding="utf-16")
    program = "import sys, specviz.cli; specviz.cli.main(); assert not {'torch', 'pandas'} & sys.modules.keys()"
    printed = subprocess.check_output([sys.executable, "-c", program, "advise", log, "--json"])
    assert json.loads(printed) == advise(log_line(RATES))
