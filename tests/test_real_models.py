"""The models that users get, downloaded from the hub."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import specviz
from specviz.backends.tuned import tile
from specviz.heads import store
from specviz.inputs.settings import Settings
from specviz.system.assets import ASSETS, BYTE_MODEL, LARGER_MODEL, SMALL_MODEL
from specviz.training import evaluate
from tests import tiny

GPT2, DISTILGPT2 = "openai-community/gpt2", "distilbert/distilgpt2"
PROMPTS = ["Give me three tips for a rainy day.", "Repeat this: the quick brown fox jumps over the lazy dog. " * 12]


def transformers_greedy(model, trace):
    prompt = torch.tensor([trace.prompt_token_ids])
    output = model.generate(prompt, do_sample=False, max_new_tokens=trace.settings["max_new_tokens"])
    return output[0, prompt.shape[1] :].tolist()


def test_smollm_equals_transformers_token_for_token(smol):
    """A text is the greedy one if each of its tokens is the likeliest after those before, which one pass can tell."""
    model = tiny.reference(SMALL_MODEL)
    short_ways = [{}, {"tree": True}, {"drafter": "parallel"}]
    long_ways = [{"draft_length": 16}, {"drafter": "lookup"}]  # on a prompt of two chunks, which can be copied from
    for prompt, ways in zip(PROMPTS, [short_ways, long_ways], strict=True):
        first, *others = (smol.generate(prompt, max_new_tokens=24, baseline=False, **way) for way in ways)
        with torch.no_grad():
            text = torch.tensor([first.prompt_token_ids + first.token_ids[:-1]])
            theirs = model(text, use_cache=False, logits_to_keep=len(first.token_ids)).logits[0].argmax(1).tolist()
        assert [trace.token_ids for trace in (first, *others)] == [theirs] * len(ways)
        assert len(theirs) == 24 or theirs[-1] == model.generation_config.eos_token_id
        assert (first.compute_path, first.settings["drafter"], first.notes) == ("tuned", "heads", [])
        assert smol.tokenizer.decode(first.prompt_token_ids).endswith(f"{prompt}<|im_end|>\n<|im_start|>assistant\n")


def test_the_shipped_heads_draft_better_than_lookup(smol):
    heads, lookup = (
        smol.generate(PROMPTS[0], drafter=drafter, draft_length=4, max_new_tokens=48, baseline=False).summary
        for drafter in ("heads", "lookup")
    )
    assert heads.tokens_per_pass > lookup.tokens_per_pass + 0.2


@pytest.mark.skipif(not tile.HAS_BYTE_DOT, reason="this CPU does not multiply bytes")
def test_a_head_in_8_bits_guesses_nearly_as_stored_and_format_1_exactly(smol, monkeypatch):
    loaded = smol.runner.setup.target
    head, tokens = store.find(["chained"], loaded, None)[0].head, loaded.tokenizer.encode(PROMPTS[0])

    def chances():
        kind = evaluate.ready(head, loaded)
        drafter = kind.drafter(Settings(), tokens[0], len(tokens))
        drafter.observe(
            loaded.model.new_kv_cache(len(tokens)).prefill(tokens[:-1], kind.layer_ids).hidden_states, tokens[1:]
        )
        guesses = [drafter.guess([branch])[0] for branch in [(), (100,), (100, 200)]]
        return np.array([guess.probs for guess in guesses])

    quantized = chances()
    with monkeypatch.context() as patch:
        patch.setattr("specviz.heads.chained_tuned.HAS_BYTE_DOT", False)
        exact = chances()
    assert 0 < abs(quantized - exact).max() < 0.04
    head.shape = replace(head.shape, size=None)
    np.testing.assert_array_equal(chances(), exact)


@pytest.mark.slow
def test_the_larger_model_has_heads_and_can_be_drafted_for_by_the_smaller():
    engine = specviz.load(LARGER_MODEL, device="cpu", draft_model=SMALL_MODEL)
    for drafter in ("heads", "model"):
        summary = engine.generate(PROMPTS[0], drafter=drafter, draft_length=3, max_new_tokens=32).summary
        assert summary.matches_plain
        assert summary.tokens_per_pass > 1.2


def test_the_byte_model_drafts_with_its_own_heads():
    trace = specviz.load(BYTE_MODEL, device="cpu").generate("def parse(line):\n", draft_length=7, max_new_tokens=64)
    assert trace.prompt_token_ids == list(b"def parse(line):\n")
    assert trace.token_ids == transformers_greedy(tiny.reference(ASSETS / "models" / BYTE_MODEL), trace)
    assert trace.settings["drafter"] == "parallel"
    assert trace.summary.tokens_per_pass > 2


@pytest.mark.parametrize(("name", "small"), [(GPT2, DISTILGPT2), (DISTILGPT2, None)])
@pytest.mark.slow
def test_gpt2_equals_transformers(name, small):
    engine, drafter = specviz.load(name, device="cpu", draft_model=small), "model" if small else None
    trace = engine.generate("The capital of France is", drafter=drafter, draft_length=3, max_new_tokens=16)
    assert len(trace.prompt_token_ids) == 5  # no chat template
    assert trace.token_ids == transformers_greedy(tiny.reference(name), trace)
