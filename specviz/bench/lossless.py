"""Is it really lossless? Sample one real position thousands of times through the engine's accept rule."""

from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

import numpy as np

from specviz.backends.base import Logits
from specviz.backends.ops import Array
from specviz.decoding.draft import ROOT, Draft
from specviz.decoding.prefill import prefill
from specviz.decoding.rules import rule_for
from specviz.decoding.run import Run
from specviz.drafters.base import Guess
from specviz.errors import SpecvizError
from specviz.inputs.settings import Settings

SAMPLES = 4000
_REPORT_EVERY, _YIELD_EVERY = 250, 25  # samples
_BARS, _DRAFT_BARS = 8, 2  # for the model's likeliest tokens, and the drafter's
_VISIBLE = 1e-3  # of the tallest bar
_CHANCE_TRIALS = 2000
_MAX_SEARCH = 48  # tokens
_OPEN_ENOUGH = 0.45  # the probability of the runners-up at which the search ends


def lossless(run: Run) -> Iterator[dict[str, Any] | None]:
    """Yield None after each step, and now and then the counts of the rule's tokens and of the drafts themselves."""
    settings, tokenizer = run.settings.changed(temperature=run.settings.temperature or 1.0), run.runner.tokenizer
    text, logits, guess = yield from _open_position(run, settings)
    new_sampler = partial(run.runner.setup.target.sampler, prompt_length=len(run.prompt.token_ids))
    sampler = new_sampler(settings)
    exact = sampler.probs(sampler.process(logits.on_host()[0], text)).astype(np.float64)  # [vocabulary]
    likeliest = [token for token in np.argsort(-exact)[:_BARS].tolist() if exact[token] >= exact.max() * _VISIBLE]
    bars = list(dict.fromkeys([*likeliest, *guess.token_ids[:_DRAFT_BARS].tolist()]))
    bar_of = np.full(len(exact), len(bars))  # the last bar gathers all other tokens
    bar_of[bars] = np.arange(len(bars))
    expected = np.bincount(bar_of, exact, len(bars) + 1) / exact.sum()

    counts = {"engine": np.zeros(len(expected), int), "accept_all": np.zeros(len(expected), int)}
    accepted = 0
    for sample in range(1, SAMPLES + 1):
        rule = rule_for(new_sampler(settings.changed(seed=settings.seed * SAMPLES + sample)), len(text))
        draft, _ = rule.propose(guess, len(text))[0]
        token = rule.choose(logits, text, [Draft((draft,), ROOT, guess)])(0).token
        counts["engine"][bar_of[token]] += 1
        counts["accept_all"][bar_of[draft]] += 1  # what a rule that accepts everything would write
        accepted += token == draft
        if sample % _REPORT_EVERY == 0:
            by_chance = distance(np.random.default_rng(0).multinomial(sample, expected, _CHANCE_TRIALS), expected)
            yield {
                "model": run.runner.name,
                "hardware": run.runner.hardware,
                "settings": settings.to_dict(),
                "before": tokenizer.decode(text[len(run.prompt.token_ids) :]),
                "labels": [tokenizer.label(token) for token in bars],
                "exact": expected.tolist(),
                "samples": sample,
                "total": SAMPLES,
                "accepted": accepted,
                "counts": {name: own.tolist() for name, own in counts.items()},
                "distance": {name: float(distance(own, expected)) for name, own in counts.items()},
                "chance": {"typical": float(np.median(by_chance)), "rarely_above": float(np.quantile(by_chance, 0.99))},
            }
        elif sample % _YIELD_EVERY == 0:
            yield None


def distance(counts: Array, probs: Array) -> Array:
    """Total variation: the share of samples that would have to move for the bars to match."""
    return np.abs(counts / counts.sum(-1, keepdims=True) - probs).sum(-1) / 2


def _open_position(run: Run, settings: Settings) -> Generator[None, None, tuple[list[int], Logits, Guess]]:
    """Follow the greedy answer to a place with several plausible tokens: with only one, any rule looks right.

    The logits are those of a round that drafted the guess, so they have a second row.
    """
    prompt, factory, model = run.prompt.token_ids, run.factory, run.runner.model
    text, capacity = list(prompt), min(len(prompt) + _MAX_SEARCH, model.context)
    kv_cache = model.new_kv_cache(capacity)
    drafter = factory.drafter(settings.changed(draft_length=1), prompt[0], capacity)
    sampler, found = run.runner.setup.target.sampler(settings, len(prompt)), []
    prefix = yield from prefill(model, kv_cache, prompt, factory.layer_ids)
    text.append(int(sampler.process(prefix.logits.on_host()[0], text).argmax()))
    yield from prefix.show_to(drafter, text, model)
    while len(text) < capacity and kv_cache.max_advance > 1 and text[-1] not in run.runner.tokenizer.eos_ids:
        (guess,) = drafter.guess([()])
        result = kv_cache.forward([text[-1], 0], layer_ids=factory.layer_ids)
        kv_cache.keep([0])
        row = sampler.process(result.logits.on_host()[0], text)
        if guess is not None:
            others = float(np.sort(sampler.probs(row))[-_BARS:-1].sum())
            found.append((others, list(text), result.logits, guess))
            if others > _OPEN_ENOUGH:
                break
        text.append(int(row.argmax()))
        drafter.observe(result.hidden_states_at([0]), text[-1:])
        yield
    if not found:
        raise SpecvizError("The drafter made no guess in this answer; try a longer one, or another drafter.")
    return max(found, key=lambda position: position[0])[1:]
