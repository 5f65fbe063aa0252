"""A script of rounds, with rejections and partial acceptance, along which two drafters can be compared."""

import numpy as np
import torch

PROMPT = [(7 + 31 * i) % 256 for i in range(11)]
NUM_RIGHT = [0, 2, 4, 0, 0, 1, 3, 4, 1]
DEPTH = 4
KEPT = 20
"""How many of each row's logits the fixtures keep."""


def wrong(token):
    return (token + 1) % 256


@torch.no_grad()
def greedy_text(model):
    text = list(PROMPT)
    for _ in range(sum(NUM_RIGHT) + len(NUM_RIGHT) + 2 * DEPTH):
        text.append(int(model(torch.tensor([text]), use_cache=False).logits[0, -1].argmax()))
    return text


def script(text):
    """For each round, the length of the text before it and how many of its drafts are right."""
    length = len(PROMPT) + 1
    for right in NUM_RIGHT:
        yield length, right
        length += right + 1


def levels(text, length, right):
    """The branches that a round asks about, by depth: the one that is right for a while, beside a wrong one."""
    main = [token if i < right else wrong(token) for i, token in enumerate(text[length:][:DEPTH])]
    other = [wrong(wrong(token)) for token in main]
    return [[()], *([tuple(other[:depth]), tuple(main[:depth])] for depth in range(1, DEPTH))], main


def questions(text):
    """Each text and branch, in the order that they are asked about."""
    for length, right in script(text):
        yield from ((text[:length], branch) for level in levels(text, length, right)[0] for branch in level)


def drafted(engine, name, text):
    """Play the script through a real cache, as a round does. Return our guess for each of `questions`."""
    kind, guesses = engine.runner.drafters[name], []
    cache, drafter = kind.model.new_kv_cache(len(text) + DEPTH), kind.drafter(None, text[0], len(text))
    for start, end in ((0, 1), (1, len(PROMPT))):
        drafter.observe(cache.prefill(text[start:end], kind.layer_ids).hidden_states, text[start + 1 : end + 1])
    for length, right in script(text):
        asked, drafts = levels(text, length, right)
        guesses += [guess for level in asked for guess in drafter.guess(level)]
        verified = cache.forward([text[length - 1], *drafts], layer_ids=kind.layer_ids)
        cache.keep(rows := list(range(right + 1)))
        drafter.observe(verified.hidden_states_at(rows), text[length : length + right + 1])
    return guesses


def assert_same_logits(guess, tokens, logits, temperature):
    """A guess holds the likeliest tokens' probabilities, which give their logits but for a constant."""
    theirs = dict(zip(tokens.tolist(), logits.tolist(), strict=True))
    ours = temperature * np.log(guess.probs)
    np.testing.assert_allclose(ours - ours[0], logits[: len(ours)] - logits[0], atol=5e-4)
    np.testing.assert_allclose([theirs[token] for token in guess.token_ids], logits[: len(ours)], atol=5e-4)
