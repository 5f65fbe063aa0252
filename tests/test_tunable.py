"""A tunable run's table holds the rounds that the engine makes at every length."""

import json
from dataclasses import replace

import pytest

import specviz
from specviz import SpecvizError
from specviz.decoding.resuming import Resume
from specviz.decoding.run import Run
from specviz.traces import reading
from tests.conftest import FIXTURES, holds
from tests.test_cost_curve import assert_sound

PROMPT = "abc abc cab"
SAMPLED = {"temperature": 0.7, "top_p": 0.8, "repetition_penalty": 1.1, "seed": 3}


def replanned(trace, length):
    """Each round's drafts, tokens and the model's choices, as the page works them out."""
    index = 0
    while index < len(trace.token_ids) - 1:
        chain = trace.draft_table.chains[index]
        drafts = chain.draft_ids[:length]
        tokens = trace.token_ids[index + 1 :][: min(chain.num_accepted, length) + 1]
        yield drafts, tokens, [position.choice for position in chain.positions[: len(drafts)]]
        index += len(tokens)


def real(trace):
    for round_ in trace.rounds:
        yield round_.draft_ids, round_.token_ids, [each.choice for each in round_.positions[: len(round_.draft_ids)]]


def echo(token_ids, count):
    return token_ids[-3:][:count]


def assert_every_length(engine, lengths=range(17), **settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("specviz.decoding.round_timer.MIN_ROUNDS", 1)  # the costs are not looked at here
        trace = engine.generate(PROMPT, tunable=True, **settings)
    for length in lengths:
        again = engine.generate(PROMPT, draft_length=length, baseline=False, **settings)
        assert list(replanned(trace, length)) == list(real(again)), length
    return trace


@pytest.mark.parametrize("sampling", [{}, SAMPLED], ids=["greedy", "coupled"])
@pytest.mark.parametrize("drafter", ["heads", "parallel", "lookup", "early-exit", "model", echo])
def test_the_table_holds_the_engines_rounds_at_every_length(tuned, drafter, sampling):
    assert_every_length(tuned, drafter=drafter, max_new_tokens=19, **sampling)


@pytest.mark.parametrize("backend", ["static", "transformers"])
def test_on_the_other_backends_too(engines, backend):
    assert_every_length(engines[backend], (1, 5, 16), max_new_tokens=20, **SAMPLED)


def test_a_round_from_the_table_still_ends_at_a_stop_string(tuned):
    whole = tuned.generate(PROMPT, max_new_tokens=40)
    stop = next(text for text in whole.text[10:] if text.isascii())
    assert assert_every_length(tuned, drafter="model", max_new_tokens=40, stop=stop).finish_reason == "stop"


def test_a_finished_run_is_made_tunable_without_changing_its_rounds(tuned):
    plain = tuned.generate(PROMPT, max_new_tokens=12)
    trace = tuned.generate(PROMPT, resume=plain, tunable=True)
    assert (trace.rounds, trace.summary.speedup) == (plain.rounds, plain.summary.speedup)
    table = trace.draft_table
    assert (len(table.chains), len(table.seconds), trace.until(1).draft_table) == (11, 17, None)
    assert_sound(table.seconds, table.draft_seconds, table.verify_seconds)
    assert all(chain.auto_length <= len(chain.draft_ids) for chain in table.chains)
    assert reading.from_bytes(json.dumps(trace.to_dict()).encode(), "trace") == trace
    with pytest.raises(SpecvizError, match="draft table does not fit"):
        reading.from_dict(replace(trace, draft_table=replace(table, chains=table.chains[::-1])).to_dict(), "trace")


def test_it_is_refused_where_the_drafts_can_change_the_text(tuned, folder):
    with pytest.raises(SpecvizError, match="tunable does not go with the rejection rule"):
        tuned.generate(PROMPT, tunable=True, rule="rejection", temperature=1)
    with pytest.raises(SpecvizError, match="tunable needs float32"):
        specviz.load(folder, device="cpu", dtype="bfloat16").generate(PROMPT, tunable=True)


@pytest.mark.parametrize("change", [{"temperature": 0}, {"seed": 4}, {"top_k": 2}, {"rule": "rejection"}])
def test_a_resumed_trace_never_claims_settings_that_did_not_write_its_first_part(tuned, change):
    earlier = tuned.generate(PROMPT, max_new_tokens=20, **SAMPLED).until(3)
    with pytest.raises(SpecvizError, match=f"{next(iter(change))} was .* for the text to resume"):
        tuned.generate(PROMPT, resume=earlier, **change)


def test_resumed_rounds_keep_their_drafter_and_their_hardware(tuned):
    earlier = replace(tuned.generate(PROMPT, max_new_tokens=20, draft_length=1).until(2), hardware="an abacus")
    trace = tuned.generate(PROMPT, resume=earlier, drafter="lookup", seed=9)
    assert [round_.drafter for round_ in trace.rounds[:3]] == ["heads", "heads", "lookup"]
    assert trace.notes == ["The first 2 rounds were timed on an abacus."]


@pytest.mark.parametrize("cut", [{"top_p": 0.5}, {"top_k": 1}])
def test_under_coupled_a_draft_is_drawn_from_the_probabilities_that_the_trace_shows(tuned, cut):
    trace = tuned.generate(PROMPT, draft_length=4, temperature=1, seed=3, max_new_tokens=60, **cut)
    shown = [
        candidate.draft
        for round_ in trace.rounds
        for token, position in zip(round_.draft_ids, round_.positions, strict=False)
        for candidate in position.candidates
        if candidate.id == token
    ]
    assert len(shown) > 50
    assert min(shown) > 0


def test_a_text_that_the_model_would_not_write_gets_no_table(tuned):
    run = tuned.run(PROMPT, {"max_new_tokens": 4, "tunable": True})
    trace = Run(tuned.runner, run.prompt, run.settings, Resume([1, 2, 3, 4])).finish()
    assert (trace.draft_table, "not tunable" in trace.notes[0]) == (None, True)


def test_a_stored_tunable_trace_opens_whole():
    stored = (FIXTURES / "trace-1-tunable.json").read_bytes()
    trace = reading.from_bytes(stored, "trace")
    assert holds(trace.to_dict(), json.loads(stored))
    assert len(trace.draft_table.chains) == 4
