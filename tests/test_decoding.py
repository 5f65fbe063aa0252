import threading
from concurrent.futures import ThreadPoolExecutor

import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz import SpecvizError
from specviz.errors import shown
from specviz.traces import reading
from tests import tiny

pytestmark = pytest.mark.usefixtures("cheap_drafts")

DRAFTERS = ["heads", "parallel", "lookup", "early-exit", "model"]
prompts = st.text("ab c", min_size=1, max_size=30).filter(str.strip)
drafting = st.fixed_dictionaries({"drafter": st.sampled_from(DRAFTERS)}).flatmap(
    lambda chosen: st.one_of(
        st.integers(0, 16).map(lambda length: {**chosen, "draft_length": length}),
        st.booleans().map(lambda tree: {**chosen, "draft_length": "auto", "tree": tree}),
    )
)
sampling = st.fixed_dictionaries(
    {"temperature": st.floats(0.01, 2), "seed": st.integers(0, 2**63)},
    optional={"top_k": st.integers(0, 300), "top_p": st.floats(0.01, 1), "repetition_penalty": st.floats(0.5, 2)},
)


@hypothesis.settings(max_examples=25)  # for each backend
@given(prompts, drafting, st.integers(1, 30), st.sampled_from([None, 0.7, 1.3]))
def test_greedy_output_equals_a_naive_decoder(engine, naive, prompt, how, budget, penalty):
    trace = engine.generate(prompt, max_new_tokens=budget, repetition_penalty=penalty, **how)
    assert trace.token_ids == tiny.naive_greedy(naive, trace.prompt_token_ids, budget, penalty)
    assert trace.summary.matches_plain is True
    assert reading.from_dict(trace.to_dict(), "trace") == trace


@hypothesis.settings(max_examples=20)  # for each backend
@given(prompts, drafting, sampling)
def test_one_seed_gives_one_text_however_it_is_drafted(engine, prompt, how, settings):
    plain = engine.generate(prompt, draft_length=0, max_new_tokens=20, baseline=False, **settings)
    trace = engine.generate(prompt, max_new_tokens=20, **how, **settings)
    assert trace.token_ids == plain.token_ids
    assert trace.summary.matches_plain is True


@hypothesis.settings(max_examples=15)  # for each backend
@given(drafting, drafting, st.integers(0, 8), st.sampled_from([0, 0.8]))
def test_resuming_keeps_the_rounds_and_the_text(engine, first, second, kept, temperature):
    whole = engine.generate("abc abc ab", max_new_tokens=16, temperature=temperature, **first)
    resumed = engine.generate("abc abc ab", resume=whole.until(kept), **second)
    assert resumed.rounds[:kept] == whole.rounds[:kept]
    assert (resumed.token_ids, resumed.text) == (whole.token_ids, whole.text)
    assert all(round_.draft_length == second["draft_length"] for round_ in resumed.rounds[kept:])


def test_resume_refuses_another_prompt_and_too_small_a_budget(tuned):
    trace = tuned.generate("abc", max_new_tokens=9)
    with pytest.raises(SpecvizError, match="another prompt"):
        tuned.generate("abd", resume=trace)
    with pytest.raises(SpecvizError, match="raise max_new_tokens"):
        tuned.generate("abc", resume=trace, max_new_tokens=3)
    assert len(tuned.generate("abc", resume=trace.to_dict(), max_new_tokens=12).token_ids) == 12


@pytest.mark.parametrize("drafter", ["heads", "parallel", "model", "early-exit"])
def test_a_fixed_length_drafts_that_many_but_at_the_budget(engine, drafter):
    trace, written = engine.generate("abc", drafter=drafter, draft_length=5, max_new_tokens=21), 1
    for round_ in trace.rounds:
        size = min(5, 21 - written - 1)
        assert round_.draft_parents == list(range(-1, size - 1))
        written += len(round_.token_ids)
    assert trace.finish_reason == "length"


def test_a_drafter_that_is_always_right_has_every_draft_accepted(engine):
    summary = engine.generate("abc", drafter="model", draft_length=3, max_new_tokens=21).summary
    assert (summary.tokens_per_pass, summary.alpha, summary.acceptance_by_position) == (4, 1, [1, 1, 1])


def test_trees_branch_and_win_off_the_first_path(engine, naive):
    traces = [engine.generate(prompt, tree=True, max_new_tokens=50) for prompt in ("abc", "cab c", "b b a")]
    rounds = [round_ for trace in traces for round_ in trace.rounds]
    assert any(round_.accepted != list(range(round_.num_accepted)) for round_ in rounds)
    for trace in traces:
        assert trace.token_ids == tiny.naive_greedy(naive, trace.prompt_token_ids, 50)


def test_stream_yields_the_rounds_of_generate(tuned):
    streamed = [round_.token_ids for round_ in tuned.stream("abc", draft_length=3, max_new_tokens=20)]
    assert streamed == [round_.token_ids for round_ in tuned.generate("abc", draft_length=3, max_new_tokens=20).rounds]


def test_without_the_baseline_plain_times_are_null(tuned):
    trace = tuned.generate("abc", baseline=False, max_new_tokens=9)
    summary = trace.summary
    assert (summary.speedup, summary.plain_seconds, summary.matches_plain, trace.rounds[0].plain_seconds) == (None,) * 4


def test_the_baseline_really_runs_one_token_a_pass_on_its_own_cache(tuned, monkeypatch):
    cache_type, passes = type(tuned.runner.model.new_kv_cache(1)), []
    forward = cache_type.forward

    def spy(self, tokens, parents=None, layer_ids=()):
        passes.append((id(self), len(tokens), layer_ids))
        return forward(self, tokens, parents, layer_ids)

    monkeypatch.setattr(cache_type, "forward", spy)
    trace = tuned.generate("abc", draft_length=4, max_new_tokens=20)
    assert [(size, layer_ids) for cache, size, layer_ids in passes if cache != passes[0][0]] == [(1, ())] * (
        len(trace.token_ids) - 1
    )


def test_text_that_reaches_the_end_of_the_context_says_so(engine):
    trace = engine.generate("a" * (tiny.CONTEXT - 7), draft_length=16)
    assert (trace.finish_reason, len(trace.token_ids)) == ("context", 7)


def test_threads_may_share_an_engine(tuned):
    prompts, together = ["abc", "cab", "bca", "aaa"], threading.Barrier(4)

    def generate(prompt):
        together.wait()
        return tuned.generate(prompt, max_new_tokens=30).token_ids

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(generate, prompts)) == [tuned.generate(p, max_new_tokens=30).token_ids for p in prompts]


@pytest.mark.parametrize(
    ("prompt", "settings", "message"),
    [
        (" \n", {}, "prompt is empty"),
        (None, {}, "must be text"),
        ("a\ud800", {}, "broken character"),
        ("a" * tiny.CONTEXT, {}, "160-token context"),
        ("a" * 10**6, {}, "160-token context"),
        ("a", {"draft_length": 17}, "draft_length must be"),
        ("a", {"draft_length": 2.5}, "draft_length must be"),
        ("a", {"draft_length": True}, "draft_length must be"),
        ("a", {"max_new_tokens": 0}, "max_new_tokens must be"),
        ("a", {"max_new_tokens": float("inf")}, "max_new_tokens must be"),
        ("a", {"temperature": float("nan")}, "temperature must be"),
        ("a", {"temperature": -1}, "temperature must be"),
        ("a", {"top_p": 0}, "top_p must be"),
        ("a", {"top_k": -1}, "top_k must be"),
        ("a", {"repetition_penalty": 0}, "repetition_penalty must be"),
        ("a", {"seed": -1}, "seed must be"),
        ("a", {"stop": ["\ud83d"]}, "stop must be"),
        ("a", {"draft_length": 10**5000}, "draft_length must be .* not a huge number"),
        ("a", {"stop": [""]}, "stop must be"),
        ("a", {"drafter": "oracle"}, "drafter must be one of heads"),
        ("a", {"rule": "lenient"}, "rule must be"),
        ("a", {"temprature": 1}, "Unknown setting 'temprature'"),
        ("a", {"tree": True, "draft_length": 4}, "own size"),
        ("a", {"tree": True, "rule": "rejection"}, "not a tree"),
        ("a", {"exit_layer": 4}, "has 3 layers"),
        ("a", {"resume": "trace.json"}, "not a specviz trace"),
    ],
    ids=lambda value: ascii(shown(value))[:30],
)
def test_bad_input_names_its_cause_before_any_work(tuned, prompt, settings, message):
    with pytest.raises(SpecvizError, match=message):
        tuned.stream(prompt, **settings)
