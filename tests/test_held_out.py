"""A training gives figures only from enough held-out text that does not loop."""

import pytest
import torch

from specviz.backends.base import LAST
from specviz.heads import store
from specviz.training import data, evaluate
from specviz.training.data import Example, Text


def answer(tokens, prompt=(1, 2)):
    return Text(torch.tensor([*prompt, *tokens]), len(prompt), is_answer=True)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (answer([*range(30), *list(range(50, 69)) * 6]), 49),
        (answer([7] * 40), 1),
        (answer([*range(100), *range(20)]), 120),
        (answer(range(100), prompt=range(100)), 100),
        (answer([5]), 1),
    ],
    ids=["a loop", "one token", "one repeat", "quoting the prompt", "short"],
)
def test_an_answer_is_cut_where_it_begins_to_loop(text, kept):
    example = Example(text.tokens, text.prompt_length, True, text.tokens[:-1], text.answer, text.answer)
    cut = evaluate.before_loop(example)
    assert cut.answer.tolist() == cut.top_ids.tolist() == cut.top_logits.tolist() == text.answer[:kept].tolist()
    assert cut.hidden_states.tolist() == cut.tokens[:-1].tolist()


@pytest.mark.parametrize(("num_sound", "length", "has_figures"), [(4, 25, True), (4, 24, False), (3, 40, False)])
def test_figures_come_from_enough_text_that_does_not_loop(tuned, heads, monkeypatch, num_sound, length, has_figures):
    monkeypatch.setattr(evaluate, "MIN_TOKENS", 100)
    loaded = tuned.runner.setup.target
    head = store.load(heads, loaded).head
    layer_ids = tuple(dict.fromkeys([*evaluate.ready(head, loaded).layer_ids, LAST]))
    drawn = torch.randint(3, 20, (num_sound, length), generator=torch.Generator().manual_seed(0)).tolist()
    texts = [*map(answer, drawn), answer([3, 4, 5]), answer([3, 4, 5] * 20)]
    *sound, once, looping = data.read(loaded.model, texts, layer_ids)
    _, report = evaluate.measure_fairly(head, loaded, [*sound, looping], layer_ids)
    assert (report["held_out_tokens"], report["looping_answers"]) == (num_sound * length + 3, 1)
    _, without = evaluate.measure(head, loaded, [*sound, once], layer_ids)
    for figure in ("tokens_per_pass", "acceptance_by_position", "lookup_tokens_per_pass"):
        assert report[figure] == (without[figure] if has_figures else None)
