"""Faults that other implementations shipped. Those about distributions are in test_sampling.py."""

import numpy as np
import pytest

import specviz
from specviz.backends.tuned import llama
from specviz.loading.tokenizer import Detokenizer
from tests import tiny

ALWAYS_RIGHT = {"drafter": "model", "draft_length": 8}


def test_an_eos_inside_an_accepted_draft_ends_the_text(engine, monkeypatch):
    tokens = engine.generate("abc", max_new_tokens=12).token_ids
    end = next(index for index in range(2, 8) if tokens[index] not in tokens[:index])
    monkeypatch.setattr(engine.runner.tokenizer, "eos_ids", {tokens[end]})
    trace = engine.generate("abc", **ALWAYS_RIGHT)
    assert (trace.token_ids, trace.finish_reason) == (tokens[: end + 1], "eos")
    (round_,) = trace.rounds
    assert (len(round_.draft_ids), round_.num_accepted, round_.rejected) == (8, end, False)


@pytest.mark.parametrize("drafter", ["lookup", "heads", "model"])
def test_the_budget_is_not_overshot(engine, drafter):
    trace = engine.generate("a b a b a b", drafter=drafter, draft_length=3, max_new_tokens=2)
    assert (len(trace.token_ids), trace.finish_reason) == (2, "length")


def test_a_stop_string_inside_a_round_ends_the_text(smol):
    prompt = "Repeat exactly: " + ", ".join(map(str, range(1, 21)))
    whole = smol.generate(prompt, draft_length=8, max_new_tokens=60, baseline=False)
    trace = smol.generate(prompt, draft_length=8, stop=["5"])
    assert (trace.text, trace.finish_reason) == (whole.text[: whole.text.index("5")], "stop")
    assert trace.rounds[-1].texts[-1].endswith("5")
    assert len(trace.rounds[-1].token_ids) < len(whole.rounds[len(trace.rounds) - 1].token_ids)


def test_the_penalty_sees_every_token_of_a_round(engine, naive):
    how = {"drafter": "model", "draft_length": 6, "max_new_tokens": 100, "baseline": False}
    trace = engine.generate("ha ha ha", repetition_penalty=1.3, **how)
    assert trace.token_ids == tiny.naive_greedy(naive, trace.prompt_token_ids, 100, 1.3)
    assert trace.token_ids != tiny.naive_greedy(naive, trace.prompt_token_ids, 100)
    assert max(round_.num_accepted for round_ in trace.rounds) > 1


def test_half_precision_runs_on_the_transformers_backend_and_reports_truthfully(folder, heads):
    engine = specviz.load(folder, device="cpu", dtype="bfloat16", heads=heads)
    plain = engine.generate("abc", draft_length=0, max_new_tokens=150)
    trace = engine.generate("abc", draft_length=4, max_new_tokens=150)
    assert (trace.dtype, trace.compute_path) == ("bfloat16", "transformers")
    assert trace.summary.matches_plain == (trace.token_ids == plain.token_ids)


def test_a_flipped_near_tie_is_reported_with_its_place_and_margin(tuned, monkeypatch):
    plain, forward = tuned.generate("abc", draft_length=0, max_new_tokens=12), llama.TunedKVCache.forward

    def rounding_differently(self, tokens, parents=None, layer_ids=()):
        result = forward(self, tokens, parents, layer_ids)
        logits = result.logits.on_host()
        if len(tokens) > 1 and self.length == 3:
            best, second = np.argsort(-logits[0])[:2]
            margins.append(logits[0, best] - logits[0, second])
            logits[0, second] += 1.01 * margins[0]
        return result

    margins = []
    monkeypatch.setattr(llama.TunedKVCache, "forward", rounding_differently)
    trace = tuned.generate("abc", draft_length=2, max_new_tokens=12)
    assert trace.token_ids[1] != plain.token_ids[1]
    assert (trace.summary.matches_plain, trace.summary.divergence.position) == (False, 1)
    assert trace.summary.divergence.margin == pytest.approx(margins[0])
    assert all(round_.plain_seconds for round_ in trace.rounds)


@pytest.mark.parametrize("drafter", ["heads", "model", "early-exit", "lookup"])
@pytest.mark.parametrize("how", [{"draft_length": 4}, {"tree": True}], ids=["chain", "tree"])
def test_guessed_states_do_not_stay_in_the_drafter(engine, drafter, how, monkeypatch, cheap_drafts):
    kind, made = engine.runner.drafters[drafter], []
    new_drafter = kind.drafter
    monkeypatch.setattr(kind, "drafter", lambda *args: made.append(new_drafter(*args)) or made[-1])
    for rounds in range(1, 8):
        run = engine.run("abc abc", {"drafter": drafter, "baseline": False, "temperature": 0.3, "seed": 1, **how})
        steps = filter(None, run.steps())
        for _ in range(rounds):
            next(steps)
        text = run.prompt.token_ids + run.trace().token_ids
        fresh = new_drafter(run.settings, text[0], tiny.CONTEXT)
        fresh.observe(kind.model.new_kv_cache(len(text)).prefill(text[:-1], kind.layer_ids).hidden_states, text[1:])
        (used,), (expected,) = made[-1].guess([()]), fresh.guess([()])
        assert (used is None) == (expected is None)
        if used is not None:
            np.testing.assert_array_equal(used.token_ids[:3], expected.token_ids[:3])
            np.testing.assert_allclose(used.probs[:3], expected.probs[:3], rtol=1e-3)


def test_a_character_split_over_tokens_is_never_shown_broken(smol):
    trace = smol.generate("Repeat: 🦙日本語", draft_length=4, max_new_tokens=8)
    pieces = [trace.first_text, *(text for round_ in trace.rounds for text in round_.texts)]
    assert "日本語" in "".join(pieces)
    assert "" in pieces
    assert "\ufffd" not in str(trace.rounds) + trace.first_text


def test_pieces_of_four_byte_characters_add_up(tuned):
    tokenizer, text = tuned.runner.tokenizer, "🦙🦙🦙🦙 日本語 é"
    tokens = tokenizer.encode(text)
    assert "".join(Detokenizer(tokenizer).add(tokens, final=False)) == text


def test_no_work_goes_on_after_a_stream_is_closed(tuned, monkeypatch):
    passes, run = [], llama.forward.run
    monkeypatch.setattr(llama.forward, "run", lambda *args, **options: passes.append(1) or run(*args, **options))
    stream = tuned.stream("abc", draft_length=2, baseline=False)
    first = [next(stream).token_ids, next(stream).token_ids]
    stream.close()
    assert len(passes) == 3  # the prompt and two rounds
    assert [round_.token_ids for round_ in tuned.generate("abc", draft_length=2).rounds[:2]] == first
