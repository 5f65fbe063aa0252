"""Rotary scaling: contexts that it extends, and LongRoPE's switch."""

import pytest
import torch
from transformers import AutoConfig

import specviz
from specviz.backends import positions
from tests import tiny
from tests.conftest import BACKENDS

pytestmark = pytest.mark.usefixtures("cheap_drafts")
TEXT = "abc abd abe " * 10


def longrope(folder, architecture, switch):
    rope = {
        "rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": switch,
        "short_factor": [1.0] * 6, "long_factor": [2.0, 3.0, 4.0, 5.0, 6.0, 7.0],
    }  # fmt: skip
    more = {"original_max_position_embeddings": switch} if architecture == "phi3" else {}
    folder = tiny.save_model(folder, architecture, stored=torch.float32, rope_parameters=rope, **more)
    return specviz.load(folder, device="cpu", draft_model=folder), tiny.reference(folder)


@pytest.mark.parametrize("architecture", ["phi3", "llama"])
def test_longrope_writes_transformers_tokens_wherever_the_switch_falls(architecture, tmp_path):
    """In `generate`, Phi-3 reads its text again at the switch, and Llama does not."""
    engine, theirs = longrope(tmp_path, architecture, 48)
    ways = [{"draft_length": 0}, {"drafter": "model", "draft_length": 7}, {"drafter": "model", "tree": True}]
    for length, count in [(36, 30), (47, 5), (48, 5), (49, 5)]:
        expected = tiny.generated(theirs, engine.tokenizer.encode(TEXT[:length]), count)
        for way in ways:
            trace = engine.generate(TEXT[:length], max_new_tokens=count, **way)
            assert (trace.token_ids, trace.summary.matches_plain) == (expected, True)

    trace = engine.generate(TEXT[:40], max_new_tokens=16, draft_length=0)
    for num_rounds in 3, 7, 8, 11:
        resumed = engine.generate(TEXT[:40], resume=trace.until(num_rounds), drafter="early-exit", draft_length=2)
        assert resumed.token_ids == trace.token_ids


@pytest.mark.parametrize(("switch", "length"), [(4, 2), (100, 98), (100, 110)])
def test_longrope_with_a_switch_before_the_checks_end_or_after_the_first_chunk(switch, length, tmp_path):
    engine, theirs = longrope(tmp_path, "phi3", switch)
    trace = engine.generate(TEXT[:length], drafter="model", draft_length=4, max_new_tokens=12)
    assert trace.token_ids == tiny.generated(theirs, trace.prompt_token_ids, 12)


@pytest.mark.parametrize("backend", BACKENDS)
def test_yarn_extends_a_context_that_was_left_as_it_was(backend, tmp_path):
    rope = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 48}
    folder = tiny.save_model(tmp_path, "qwen2", max_position_embeddings=48, rope_parameters=rope)
    engine = specviz.load(folder, device="cpu", backend=backend)
    for prompt, count, reason in [(TEXT[:36], 30, "length"), ((TEXT * 2)[:185], 7, "context")]:
        trace = engine.generate(prompt, draft_length=3, max_new_tokens=30)
        assert trace.token_ids == tiny.generated(tiny.reference(folder), trace.prompt_token_ids, count)
        assert trace.finish_reason == reason


@pytest.mark.parametrize(
    ("stated", "rope", "expected"),
    [
        (48, {"rope_type": "yarn", "factor": 4.0}, 192),
        (192, {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 48}, 192),
        (48, {"rope_type": "linear", "factor": 2.0}, 96),
        (48, {"rope_type": "dynamic", "factor": 2.0}, 48),
        (48, {"rope_type": "default"}, 48),
    ],
)
def test_the_context_follows_the_scaling(stated, rope, expected):
    config = AutoConfig.for_model("llama", max_position_embeddings=stated, rope_parameters={"rope_theta": 1e4, **rope})
    assert positions.context(config) == expected
