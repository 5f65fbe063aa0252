"""Sampling is unchanged by speculation. Each statistical test is seeded, and shown to catch a wrong rule."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from transformers import (
    LogitsProcessorList,
    RepetitionPenaltyLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from specviz.backends.sampling import Offer, Sampler
from specviz.backends.torch_logits import TorchLogits
from specviz.backends.torch_ops import TorchOps
from specviz.backends.tuned.logits import HostLogits
from specviz.decoding import rules
from specviz.decoding.costs import CostModel
from specviz.decoding.draft import ROOT, Draft
from specviz.drafters.base import Guess
from specviz.heads.terms import GUESS_TEMPERATURE
from specviz.inputs.settings import Settings
from tests.conftest import CHEAP

WARPED = {"temperature": 0.7, "top_k": 3, "top_p": 0.9, "repetition_penalty": 1.2}


def transformers_probs(logits, text, temperature, top_k, top_p, repetition_penalty):
    steps = [RepetitionPenaltyLogitsProcessor(repetition_penalty), TemperatureLogitsWarper(temperature)]
    steps += [TopKLogitsWarper(top_k), TopPLogitsWarper(top_p)]
    return LogitsProcessorList(steps)(torch.tensor([text]), torch.as_tensor(logits)[None]).softmax(1)[0].numpy()


@given(st.integers(0, 99), st.floats(0.05, 3), st.integers(1, 60), st.floats(0.05, 0.99), st.floats(0.5, 2))
def test_settings_mean_what_they_do_in_transformers(seed, temperature, top_k, top_p, penalty):
    logits, text = 3 * np.random.default_rng(seed).standard_normal(50, dtype=np.float32), [3, 7, 7, 20]
    settings = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "repetition_penalty": penalty}
    sampler = Sampler(Settings(**settings), 50)
    ours = sampler.probs(sampler.process(logits, text))
    np.testing.assert_allclose(ours, transformers_probs(logits, text, **settings), atol=1e-4)


@torch.no_grad()
def exact_texts(model, text, length):
    """Every continuation of `length` tokens, with its probability."""
    if length == 0:
        return {(): 1.0}
    probs = transformers_probs(model(torch.tensor([text])).logits[0, -1], text, **WARPED)
    return {
        (token, *rest): probs[token] * chance
        for token in np.flatnonzero(probs).tolist()
        for rest, chance in exact_texts(model, [*text, token], length - 1).items()
    }


def p_value(engine, naive, **settings):
    traces = [
        engine.generate("abab", max_new_tokens=4, seed=seed, baseline=False, **WARPED, **settings)
        for seed in range(700)
    ]
    counts, exact = Counter(tuple(t.token_ids) for t in traces), exact_texts(naive, traces[0].prompt_token_ids, 4)
    assert sum(round_.num_accepted for trace in traces for round_ in trace.rounds) > 100
    assert any(round_.rejected for trace in traces for round_ in trace.rounds)
    if not counts.keys() <= exact.keys():
        return 0
    expected = np.array(list(exact.values()), np.float64)
    return chisquare([counts[text] for text in exact], expected / expected.sum() * len(traces)).pvalue


@pytest.mark.parametrize("rule", ["coupled", "rejection"])
@pytest.mark.parametrize("draft_length", [2, "auto"])
def test_whole_texts_follow_the_models_distribution(tuned, naive, rule, draft_length, monkeypatch):
    monkeypatch.setattr(CostModel, "of", lambda *_: (CHEAP, None))
    assert p_value(tuned, naive, rule=rule, draft_length=draft_length, drafter="early-exit", exit_layer=2) > 0.001


def test_that_test_catches_resampling_from_the_model_instead_of_the_residual(tuned, naive, monkeypatch):
    rejection_sample = HostLogits.rejection_sample

    def careless(self, sampler, text, branches, offers):
        token_at = rejection_sample(self, sampler, text, branches, offers)
        afresh = rejection_sample(
            self, sampler, text, branches, [replace(offers[-1], redraw=own.redraw) for own in offers]
        )
        return lambda row: offers[row].token if token_at(row) == offers[row].token else afresh(row)

    monkeypatch.setattr(HostLogits, "rejection_sample", careless)
    assert p_value(tuned, naive, rule="rejection", draft_length=2, drafter="early-exit", exit_layer=2) < 0.001


def one_position(model_logits, draft_probs, force=None, **settings):
    """Counts of the token that 4,000 rounds put out, with the drafter's q given as it is at temperature 1."""
    weights = np.array(draft_probs) ** (1 / GUESS_TEMPERATURE)
    guess, counts = Guess(np.arange(len(weights)), weights / weights.sum(), lambda _: None), np.zeros(len(weights))
    for seed in range(4000):
        rule = rules.rule_for(Sampler(Settings(seed=seed, **settings), len(weights)), 1)
        draft = rule.propose(guess, 1)[0][0] if force is None else force
        counts[
            rule.choose(HostLogits(np.float32([model_logits] * 2)), [0], [Draft((draft,), ROOT, guess)])(0).token
        ] += 1
    return counts


def test_the_draft_really_comes_from_the_q_it_is_judged_by():
    settings = {"temperature": 1, "rule": "rejection"}
    assert chisquare(one_position([0, 0], [0.6, 0.4], **settings)).pvalue > 0.001
    assert chisquare(one_position([0, 0], [0.6, 0.4], force=0, **settings)).pvalue < 0.001  # drafting by argmax


@pytest.mark.parametrize("rule", ["coupled", "rejection"])
def test_verification_honours_temperature_and_top_p(rule):
    logits = [1.0, 0.95, 0.9, 0.85, 0.0]
    counts = one_position(logits, [0.1, 0.15, 0.2, 0.25, 0.3], temperature=0.3, top_p=0.5, rule=rule)
    expected = transformers_probs(logits, [0], 0.3, 5, 0.5, 1.0).astype(np.float64)
    assert counts[2:].sum() == expected[2:].sum() == 0
    assert chisquare(counts[:2], expected[:2] / expected.sum() * counts.sum()).pvalue > 0.001


def test_a_seed_is_drawn_recorded_and_repeats_under_rejection_on_any_machine(tuned, monkeypatch):
    first = tuned.generate("abab", drafter="model", temperature=1, rule="rejection", top_k=1, max_new_tokens=60)
    assert first.summary.matches_plain is None
    assert first.summary.speedup > 0
    # On other machines, checking a draft is free or ruinous. Under `coupled` that changes what is drafted.
    sizes = {}
    for rule, extra in product(["rejection", "coupled"], [1e-9, 1e3]):
        monkeypatch.setattr(tuned.runner.cost_model, "pass_seconds", [1e3 * (1 + extra * size) for size in range(24)])
        monkeypatch.setattr(tuned.runner.cost_model, "_latest", None)
        again = tuned.generate("abab", **{**first.settings, "rule": rule})
        sizes[rule, extra] = [len(round_.draft_ids) for round_ in again.rounds]
    assert sizes["rejection", 1e-9] == sizes["rejection", 1e3] == [len(round_.draft_ids) for round_ in first.rounds]
    assert sum(sizes["coupled", 1e-9][:4]) > sum(sizes["coupled", 1e3][:4]) == 0
    sampled = tuned.generate("abab", temperature=1, rule="rejection", max_new_tokens=30)
    assert tuned.generate("abab", **sampled.settings).token_ids == sampled.token_ids


def on_both(logits):
    return HostLogits(logits), TorchLogits(torch.from_numpy(logits), TorchOps(torch.device("cpu")))


@given(
    st.integers(0, 2**40),
    st.sampled_from([0, 0.3, 1.5]),
    st.fixed_dictionaries(
        {}, optional={name: st.just(value) for name, value in WARPED.items() if name != "temperature"}
    ),
)
def test_a_device_chooses_what_the_host_does(seed, temperature, others):
    rng, text, branches = np.random.default_rng(seed), [3, 7, 7], [(), (5,), (5, 9), (2,)]
    sampler = Sampler(Settings(temperature=temperature, seed=seed, **others), 12)
    offers = [Offer(1, np.array([1, 4]), np.array([0.7, 0.3]), *rng.random(2)) for _ in range(3)]
    offers.append(Offer(0, np.zeros(0, int), np.zeros(0), 0, rng.random()))
    results = []
    for logits in on_both(2 * rng.standard_normal((4, 12), np.float32)):
        tokens = list(map(logits.choose(sampler, text, branches), range(4)))
        tokens += map(logits.rejection_sample(sampler, text, branches, offers), range(4)) if temperature else []
        chances = logits.chances(sampler, text, branches, [[1, 11]] * 4, 1)
        results.append((tokens, [value for row in chances for pair in row.items() for value in pair]))
    assert results[0][0] == results[1][0]
    assert results[0][1] == pytest.approx(results[1][1], abs=1e-5)


@pytest.mark.parametrize("logits", [[0, 0, 0, 0], [1, 0, 0, 0, 0, 0, -1], [0] * 50])
def test_top_p_cuts_through_a_tie_as_transformers_does(logits):
    logits, size = np.float32(logits), len(logits)
    expected, sampler = (
        transformers_probs(logits, [0], 1.0, size, 0.41, 1.0),
        Sampler(Settings(temperature=1, top_p=0.41), size),
    )
    assert size > 4 or np.count_nonzero(expected) == 2
    for own in on_both(logits[None]):
        (chances,) = own.chances(sampler, [0], [()], [list(range(size))], 1)
        ours = [chances[token] for token in range(size)]
        # Which of many tied tokens transformers keeps is an accident of its sort.
        assert (ours if size < 16 else sorted(ours)) == pytest.approx(list(expected) if size < 16 else sorted(expected))
