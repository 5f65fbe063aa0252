"""Graphs are dropped, captures fail and leases are short. `tests/replays.py` has the rules that CUDA has."""

import gc
from dataclasses import replace

import numpy as np
import pytest
import torch

import specviz
from specviz.backends import checks
from specviz.backends.static import graphs as static_graphs
from specviz.backends.static.ops import StaticOps
from specviz.decoding import round_timer
from specviz.decoding.graph import speculation
from specviz.decoding.graph.beam import Beam
from specviz.decoding.graph.round import GraphRound
from specviz.inputs.settings import Settings
from specviz.serving import lease
from specviz.serving.host import Host
from specviz.serving.messages import Request

CPU = torch.device("cpu")
SHORT = {"max_new_tokens": 10}
SAMPLED = {"temperature": 0.8, "seed": 5, **SHORT}


def times(x, factor):
    return (x * factor,)


def product(replay, x, factor):
    return replay(times, np.array([x]), factor)[0].item()


@pytest.fixture
def load(graphs, folder, heads):
    return lambda: specviz.load(folder, device="cpu", heads=heads, backend="static")


def needing_the_host(monkeypatch, owner, name, when=lambda *_: True):
    """This method now works eagerly, but spoils a capture."""
    work = getattr(owner, name)

    def spoiling(*args):
        if when(*args):
            torch.ones(1).item()
        return work(*args)

    monkeypatch.setattr(owner, name, spoiling)


def test_graphs_past_the_limit_are_freed_and_harm_no_other(graphs):
    ops = StaticOps(CPU)
    steady, busy = ops.replay(), ops.replay()
    for factor in range(4 * static_graphs._MAX_GRAPHS):
        assert (product(busy, 2, factor), product(steady, factor, 3)) == (2 * factor, 3 * factor)
        assert graphs.num_alive <= 2 * static_graphs._MAX_GRAPHS + 2
    assert graphs.num_captures < 4 * static_graphs._MAX_GRAPHS + 5


def test_a_spare_cache_that_is_let_go_takes_no_other_graph_with_it(graphs):
    ops = StaticOps(CPU)
    steady, owners = ops.replay(), [set() for _ in range(6)]
    product(steady, 1, 3)
    for owner in owners:
        product(ops.borrow(owner, "cache", ops.replay), 1, 2)
    del owner, owners
    assert product(steady, 2, 3) == 6


def test_no_two_models_share_a_stream(graphs):
    steady = StaticOps(CPU).replay()
    for x in range(40):
        assert product(steady, x, 3) == 3 * x
        product(StaticOps(CPU).replay(), 1, 2)


def test_freeing_memory_frees_every_graph_and_a_run_in_progress_goes_on(load, graphs, tuned):
    engine = load()
    run = engine.run("abc abc", {"draft_length": 2, **SHORT})
    next(rounds := run.rounds())
    engine.runner.free_memory()
    num_alive = graphs.num_alive
    list(rounds)
    assert run.trace().token_ids == tuned.generate("abc abc", **SHORT).token_ids
    assert (num_alive, run.trace().summary.matches_plain, run.trace().notes) == (0, True, [])


def test_the_collector_rests_in_every_capture_and_only_there(graphs):
    assert gc.isenabled()
    assert (product(StaticOps(CPU).replay(), 2, 3), gc.isenabled()) == (6, True)


def test_the_fallback_works_after_a_capture_has_failed_at_load(load, tuned, monkeypatch):
    needing_the_host(monkeypatch, GraphRound, "_choose")
    trace = load().generate("abc abc", draft_length=3, **SHORT)
    assert (trace.compute_path, trace.token_ids) == ("static", tuned.generate("abc abc", **SHORT).token_ids)
    assert "cannot run as one graph" in trace.notes[0]


def test_a_sampling_graph_that_fails_in_a_run_gives_way_for_sampled_runs_alone(load, graphs, tuned, monkeypatch):
    needing_the_host(monkeypatch, Beam, "_with_noise")
    engine, expected = load(), tuned.generate("abc abc", **SAMPLED).token_ids
    first = engine.generate("abc abc", draft_length=3, **SAMPLED)
    monkeypatch.setattr(Beam, "_with_noise", lambda *_: pytest.fail("the graph was tried again"))
    for trace in first, engine.generate("abc abc", draft_length=3, **SAMPLED):
        assert (trace.token_ids, trace.summary.matches_plain, len(trace.notes)) == (expected, True, 1)
        assert trace.notes[0].startswith("A sampled chain cannot run as one graph here (operation failed")
    graphs.counts.clear()
    greedy = engine.generate("abc abc", draft_length=3, baseline=False, **SHORT)
    assert (greedy.notes, graphs.counts["replays"]) == ([], 2 + len(greedy.rounds))  # with the two prefills


def test_a_chain_that_fails_in_the_table_costs_a_trees_run_nothing(load, monkeypatch):
    monkeypatch.setattr(round_timer, "MIN_ROUNDS", 5)
    needing_the_host(monkeypatch, Beam, "draft", lambda beam, text, last, shape, *_: shape.width == 1 and shape.depth)
    trace = load().generate("abc abc", tree=True, tunable=True, max_new_tokens=6)
    assert trace.token_ids[1:] == [token for round_ in trace.rounds for token in round_.token_ids]
    assert len(trace.draft_table.chains) == 5
    assert [note[:27] for note in trace.notes] == ["A greedy chain cannot run a"]


def test_a_visitors_lease_checks_nothing_and_captures_only_what_it_asked_time_for(graphs, folder, heads, monkeypatch):
    def parked():
        fresh = lease.Parked(Host((folder,), device="cpu", backend="static", heads=heads))
        fresh.park(folder)
        return fresh

    findings = parked().study(folder)
    assert findings.uses_graphs
    monkeypatch.setattr(speculation, "require_agreement", lambda *_: pytest.fail("the graphs were checked again"))
    monkeypatch.setattr(round_timer, "MIN_ROUNDS", 20)  # enough to write the text twice
    visitors, graphs.num_captures = parked(), 0
    settings = Settings(max_new_tokens=20, tree=True, tunable=True)
    for message in visitors.run(Request("run", folder, "abc abc", settings), findings):
        if message and message["type"] == "round":
            before_table = graphs.num_captures
    assert len(message["trace"]["draft_table"]["chains"]) == 19
    assert graphs.num_captures - before_table <= lease.TABLE_CAPTURES


def test_a_draft_model_on_transformers_does_not_have_the_targets_graphs_checked_again(folder, tuned, monkeypatch):
    host = Host((folder,), device="cpu", backend="transformers", draft_model=folder)
    studied, visitors = lease.Parked(host), lease.Parked(host)
    for each in studied, visitors:
        each.park(folder)
    findings = replace(studied.study(folder), backend="static")
    monkeypatch.setattr(checks, "_replays_work", lambda *_: pytest.fail("the graphs were checked again"))
    *_, last = visitors.run(Request("generate", folder, "abc", Settings(drafter="model", **SHORT)), findings)
    trace = last["result"]
    assert (trace["compute_path"], trace["token_ids"]) == ("static", tuned.generate("abc", **SHORT).token_ids)
