"""Hypothesis strategies for damaged files and requests."""

import json

from hypothesis import strategies as st

from specviz.inputs.settings import NAMES


def json_values(words):
    """Any JSON, often with `words` as its keys and strings, so that a reader gets past its first check."""
    strings = st.sampled_from(words) | st.text(max_size=5)
    return st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | strings,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=3),
        max_leaves=8,
    )


@st.composite
def spliced(draw, samples):
    """One of the sample texts, with a stretch replaced."""
    text = draw(st.sampled_from(samples))
    start = draw(st.integers(0, len(text)))
    end = draw(st.integers(start, min(start + 12, len(text))) | st.just(len(text)))
    return (text[:start] + draw(st.text('09.,;e-"\t\n {}[]:x', max_size=5)) + text[end:]).encode()


@st.composite
def with_a_value_replaced(draw, samples, values):
    """One of the sample JSON texts, with a value at any depth replaced."""
    whole = parent = json.loads(draw(st.sampled_from(samples)))
    while True:
        key = draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not (isinstance(parent[key], dict | list) and parent[key] and draw(st.integers(0, 5))):
            parent[key] = draw(values)
            return json.dumps(whole).encode()
        parent = parent[key]


def requests():
    """Mostly what the page sends, with any part of it replaced by anything."""
    words = [*NAMES, "auto", "lookup", "early-exit", "rejection", "role", "content", "user", "\ud83d", "9" * 5000]
    anything = json_values(words) | st.sampled_from([0, 1, 3, 0.5, True, -1, 1e20, 2**64 - 1, 10**400])

    def usually(*values):
        return st.integers(0, 7).flatmap(lambda roll: st.sampled_from(values) if roll < 7 else anything)

    given = st.dictionaries(st.sampled_from(NAMES), anything, max_size=2).map(lambda own: {"max_new_tokens": 6, **own})
    return st.fixed_dictionaries(
        {
            "kind": usually("run", "run", "generate", "prepare"),
            "prompt": usually("abc", "é🦙", "<end>", [{"role": "user", "content": "abc"}]),
            "settings": given,
        },
        optional={name: usually(None) for name in ("model", "prefill_charged", "visitor")}
        | {"resume": usually([1, 2], [256, 1])},
    )
