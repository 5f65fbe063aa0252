"""Hypothesis strategies for damaged files."""

import json

from hypothesis import strategies as st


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
