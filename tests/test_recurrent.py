"""Models whose layers keep a running state, which a rejected draft must not change."""

import numpy as np
import pytest
import torch

import specviz
from specviz.backends.base import LAST
from specviz.inputs.settings import MAX_DRAFT_LENGTH
from tests import tiny

pytestmark = pytest.mark.usefixtures("cheap_drafts")


@pytest.fixture(scope="module", params=tiny.RECURRENT)
def pair(request, tmp_path_factory):
    """Our engine, with the model as its own draft model, and transformers' model."""
    folder = tiny.save_model(tmp_path_factory.mktemp(request.param), request.param, stored=torch.float32)
    return specviz.load(folder, device="cpu", draft_model=folder), tiny.reference(folder)


@pytest.mark.parametrize("prompt", ["a", "abc abd " * 14], ids=["one token", "two chunks"])
def test_every_drafter_writes_transformers_tokens(pair, prompt):
    engine, theirs = pair
    expected = tiny.generated(theirs, engine.tokenizer.encode(prompt), 20)
    for drafter, length in [("lookup", 0), ("lookup", 3), ("early-exit", 2), ("model", MAX_DRAFT_LENGTH)]:
        trace = engine.generate(prompt, drafter=drafter, draft_length=length, max_new_tokens=20, baseline=length == 3)
        assert trace.token_ids == expected
        assert trace.summary.matches_plain is (length == 3 or None)  # plain decoding is the same beside each drafter


def test_a_draft_can_be_rejected_at_any_depth_and_resumed(pair):
    engine, theirs = pair
    prompt = engine.tokenizer.encode("abc")
    expected = tiny.generated(theirs, prompt, 40)

    def right_at_first(token_ids, count):
        guesses, wrong = expected[len(token_ids) - len(prompt) :][:count], len(token_ids) % 5
        return [(token + (depth == wrong)) % 256 for depth, token in enumerate(guesses)]

    trace = engine.generate("abc", drafter=right_at_first, draft_length=6, max_new_tokens=40, baseline=False)
    assert trace.token_ids == expected
    assert engine.generate("abc", resume=trace.until(3), drafter="early-exit", draft_length=1).token_ids == expected


def test_several_passes_roll_back_as_one(pair):
    """A draft model takes a pass for each draft before it hears which were right."""
    engine, theirs = pair
    tokens, cache = list(range(40, 52)), engine.runner.model.new_kv_cache(20)
    cache.prefill(tokens[:1])
    for start, kept in [(1, 1), (2, 3), (5, 4), (9, 0)]:
        for some in tokens[start : start + 2], tokens[start + 2 : start + 3], tokens[start + 3 : start + 4] or [7]:
            cache.forward(some)
        cache.keep(range(kept))
    expected = theirs(torch.tensor([tokens]), use_cache=False).logits[0, -1:].detach()
    np.testing.assert_allclose(cache.prefill(tokens[9:], logits=True).logits.on_host(), expected, atol=1e-4)


def test_a_training_batch_pads_and_drops_rows(pair):
    engine, theirs = pair
    prompts = [[5, 6, 7, 8, 9, 10], [11, 12]]
    batch = engine.runner.model.new_batch(prompts, 4, (1, LAST))
    batch.step([0, 1], [10, 12])
    expected = theirs(torch.tensor([[11, 12, 13]]), use_cache=False).logits[0, -1:].detach()
    np.testing.assert_allclose(batch.step([1], [13]).logits.on_host(), expected, atol=1e-4)


def test_a_recurrent_state_counts_towards_a_caches_memory(tmp_path):
    model = specviz.load(tiny.save_model(tmp_path, "mamba"), device="cpu").runner.model
    layers, channels, kernel, state = 3, 96, 4, 8
    assert model.cache_bytes(0) == layers * channels * (kernel + state) * 4
