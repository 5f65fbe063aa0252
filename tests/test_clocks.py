"""What each clock holds, on a pretend clock that only known pieces of work move."""

from types import SimpleNamespace

import pytest

from specviz.backends.base import KVCache
from specviz.decoding import recording, round_timer
from specviz.drafters.lookup import Lookup, LookupDrafter

PROMPT = "abc " * 30  # two chunks
READ, PASS, ROW, MAKE, OBSERVE, GUESS, DISPLAY = 10_000, 1000, 100, 7, 0.5, 30, 10**6


@pytest.fixture
def clock(tuned, monkeypatch):
    clock = SimpleNamespace(now=0.0, guess=GUESS)

    def charge(owner, name, price):
        work = getattr(owner, name)

        def charged(self, *args, **options):
            clock.now += price(*args, **options)
            return work(self, *args, **options)

        monkeypatch.setattr(owner, name, charged)

    tuned.generate("abc", drafter="lookup", max_new_tokens=3)  # so that it has been timed
    monkeypatch.setattr(tuned.runner.model, "now", lambda: clock.now)
    monkeypatch.setattr(tuned.runner.cost_model, "pass_seconds", [PASS + ROW * size for size in range(1, 25)])
    monkeypatch.setattr(tuned.runner.cost_model, "_latest", None)
    charge(KVCache, "prefill", lambda *_, **__: READ)
    charge(KVCache, "forward", lambda tokens, *_, **__: PASS + ROW * len(tokens))
    charge(Lookup, "drafter", lambda *_: MAKE)
    charge(LookupDrafter, "observe", lambda hidden_states, tokens: OBSERVE * len(tokens))
    charge(LookupDrafter, "guess", lambda branches: clock.guess)
    charge(recording.Recorder, "record", lambda *_: DISPLAY)
    return clock


def generate(engine, **settings):
    return engine.generate(PROMPT, **{"drafter": "lookup", "draft_length": 1, "max_new_tokens": 30, **settings})


def test_each_clock_holds_its_own_work_and_nothing_else(tuned, clock):
    trace, reading = generate(tuned), MAKE + OBSERVE * len(PROMPT)
    assert trace.prefill_seconds == 2 * READ
    assert trace.drafter_prefill_seconds == trace.to_dict()["drafter_prefill_seconds"] == reading
    for number, round_ in enumerate(trace.rounds):
        assert round_.draft_seconds == GUESS or round_ is trace.rounds[-1]  # the last may have no room to draft
        assert round_.verify_seconds == PASS + ROW * (1 + len(round_.draft_ids))
        work = round_.draft_seconds + round_.verify_seconds + OBSERVE * len(round_.token_ids)
        assert round_.seconds == work + reading * (number == 0)
        assert round_.plain_token_seconds == [PASS + ROW] * len(round_.token_ids)
    assert trace.summary.speedup == 29 * (PASS + ROW) / sum(round_.seconds for round_ in trace.rounds)


def test_length_0_pays_for_no_drafter(tuned, clock):
    summary = generate(tuned, draft_length=0).summary
    assert (summary.speedup, summary.drafter_prefill_seconds) == (1, 0)


def test_moving_the_slider_pays_for_the_prompt_once(tuned, clock):
    drafted, plain = generate(tuned), generate(tuned, draft_length=0)
    assert (
        generate(tuned, resume=drafted.until(3), draft_length=5).drafter_prefill_seconds
        == drafted.drafter_prefill_seconds
    )
    assert generate(tuned, resume=drafted.until(0)).drafter_prefill_seconds == drafted.drafter_prefill_seconds
    late = generate(tuned, resume=plain.until(3))
    assert [round_.drafter_prefill_seconds for round_ in late.rounds[2:5]] == [0, MAKE + OBSERVE * (len(PROMPT) + 3), 0]


def test_auto_stops_asking_a_drafter_that_has_become_dear(tuned, clock, monkeypatch):
    monkeypatch.setitem(tuned.runner.cost_model._draft_seconds, ("lookup", None), GUESS)

    def asked_late():
        rounds = tuned.generate("abc", drafter="lookup", max_new_tokens=150).rounds[-48:]
        return sum(round_.draft_seconds > 0 for round_ in rounds)

    cheap, clock.guess = asked_late(), 2 * PASS
    assert asked_late() <= 4 < cheap / 2


def test_a_draft_table_holds_what_its_rounds_cost(tuned, clock):
    table = generate(tuned, tunable=True).draft_table
    assert table.plain_seconds == PASS + ROW
    assert table.drafter_prefill_seconds == MAKE + OBSERVE * len(PROMPT)
    assert table.verify_seconds == pytest.approx([PASS + ROW * (1 + size) for size in range(17)], rel=0.01)
    assert table.seconds[1:] == pytest.approx([PASS + ROW + (ROW + GUESS) * size for size in range(1, 17)], rel=0.02)


def test_a_draft_tables_timings_cover_a_long_text_and_the_whole_job(tuned, monkeypatch):
    work, record, chain = [], recording.Recorder.record, recording.Recorder.chain
    finished = generate(tuned, max_new_tokens=40)
    monkeypatch.setattr(round_timer, "MIN_ROUNDS", 4)
    monkeypatch.setattr(recording.Recorder, "chain", lambda *args, **more: work.append(0) or chain(*args, **more))
    monkeypatch.setattr(recording.Recorder, "record", lambda *args: work.append(len(args[1].tokens)) or record(*args))
    tuned.generate(PROMPT, resume=finished, tunable=True)
    assert max(work) == len(PROMPT) + 40
    assert any(work[:10])
    assert any(work[-20:])
