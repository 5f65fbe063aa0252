from itertools import pairwise

import numpy as np
import pytest
import torch

import specviz
from experiments.multitoken import byte_model, corpus, experiment, speed, stars
from experiments.multitoken.fitting import fit
from experiments.multitoken.network import IGNORE, MultiTokenModel, backward_at_once, backward_in_turn
from specviz.heads import store
from specviz.heads.layers import LayerShape
from specviz.inputs.settings import Settings
from specviz.loading.checkpoint import load_model
from specviz.training import evaluate
from tests.conftest import BACKENDS

SHAPE = LayerShape(width=24, attention_heads=2, mlp_size=38)


def random_model(num_heads):
    """Weights that bfloat16 holds exactly, and none of them zero as some are at the start of training."""
    torch.manual_seed(0)
    model = MultiTokenModel(256, SHAPE, num_layers=7, num_heads=num_heads)
    for weight in model.parameters():
        weight.data = (0.2 * torch.randn_like(weight)).bfloat16().float()
    return model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, folder = random_model(4), tmp_path_factory.mktemp("joint")
    byte_model.save(model, {}, folder / "model", folder / "heads")
    return model, folder / "model", folder / "heads"


@pytest.mark.parametrize("num_heads", [1, 4])
def test_running_the_heads_in_turn_gives_the_naive_gradients(num_heads):
    tokens, gradients = torch.randint(256, (3, 12), generator=torch.Generator().manual_seed(0)), []
    for backward in (backward_in_turn, backward_at_once):
        model = random_model(num_heads)
        backward(model, tokens[:, :-1], tokens[:, 1:])
        gradients.append({name: weight.grad for name, weight in model.named_parameters()})
    torch.testing.assert_close(*gradients)
    assert all(gradient.any() for gradient in gradients[0].values())


def test_the_number_of_heads_leaves_the_parameters_equal():
    assert len({sum(weight.numel() for weight in random_model(n).parameters()) for n in (1, 2, 4)}) == 1


def test_each_head_learns_its_own_distance():
    torch.manual_seed(0)
    model, counting = MultiTokenModel(8, SHAPE, num_layers=4, num_heads=3), torch.arange(25)[None] % 8
    *_, losses = fit(model, lambda: (counting[:, :-1], counting[:, 1:]), steps=120)
    assert [model.logits(model.hidden_states(counting), head)[0, 9].argmax() for head in range(3)] == [2, 3, 4]
    assert max(losses) < 0.5


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_saved_model_and_its_batched_heads_are_the_trained_network(saved, backend):
    model, folder, heads = saved
    loaded = load_model(folder, "cpu", backend=backend)
    tokens = list("def é(x):\n\treturn x + 1  # and a little more".encode())
    assert (loaded.model.backend, loaded.tokenizer.prompt(bytes(tokens).decode())) == (backend, tokens)
    factory = evaluate.ready(store.load(heads, loaded).head, loaded)
    with torch.no_grad():
        first, *others = (model.logits(model.hidden_states(torch.tensor([tokens])), head)[0, -1] for head in range(4))
    result = loaded.model.new_kv_cache(len(tokens)).prefill(tokens, factory.layer_ids, logits=True)
    np.testing.assert_allclose(result.logits.on_host()[0], first, atol=1e-3)

    drafter = factory.drafter(Settings(), tokens[0], len(tokens))
    for hidden_states in (result.hidden_states[:19], result.hidden_states[19:]):
        drafter.observe(hidden_states, [0] * len(hidden_states))
    for depth, logits in enumerate(others):
        (guess,) = drafter.guess([(0,) * depth])
        best = (logits / 0.6).softmax(0).topk(len(guess.probs))
        assert guess.token_ids.tolist() == best.indices.tolist()
        np.testing.assert_allclose(guess.probs, best.values, rtol=1e-2)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_layer_heads_make_no_tensor_on_the_default_device(saved, dtype):
    _, folder, heads = saved
    with torch.device("meta"):
        trace = specviz.load(folder, device="cpu", dtype=dtype, heads=heads).generate("abc", draft_length=6)
    assert (len(trace.rounds[0].draft_ids), len(trace.token_ids)) == (6, 128)


def test_a_star_graphs_answer_is_the_path_from_its_centre_to_its_goal():
    tokens, targets = stars.graphs(50, torch.Generator().manual_seed(0))
    num_edges, first_edges = stars.ARMS * stars.ARM_LENGTH, set()
    for text, answer in zip(tokens.tolist(), targets.tolist(), strict=True):
        edges = [(text[3 * i + 1], text[3 * i + 2]) for i in range(num_edges)]
        goal, centre = text[3 * num_edges + 1 :][:2]
        path = [centre, *(target for target in answer if target != IGNORE)]
        assert set(pairwise(path)) <= set(edges)
        assert (len(path), path[-1]) == (stars.ARM_LENGTH + 1, goal)
        first_edges.add(edges.index((centre, path[1])))
    assert len(first_edges) == num_edges  # the order gives nothing away


def test_held_out_files_are_not_trained_on():
    training, held_out = corpus.documents(held_out=False), corpus.documents(held_out=True)
    assert len(training) > len(held_out) > 10
    assert set(training).isdisjoint(held_out)


@pytest.mark.parametrize(("task", "enough"), [("text", 20), pytest.param("stars", 300, marks=pytest.mark.slow)])
def test_a_trial_repeats_and_learns(task, enough, monkeypatch):
    monkeypatch.setattr(experiment, "LAYERS", 3)
    monkeypatch.setattr(experiment, "_TEST_WINDOWS", 8)
    monkeypatch.setattr(experiment, "_TEST_GRAPHS", 500)
    first, again, longer = (experiment.run_trial(experiment.Trial(task, 2, 0, n))[0] for n in (2, 2, enough))
    assert first == again
    assert longer < first if task == "text" else longer > first


def test_only_text_before_the_first_loop_counts(tuned):
    assert speed.loop_start(b"start: " + b"the same again, " * 5) == len(b"start: the same again,")
    assert speed.loop_start(range(100)) == 100 - speed.LOOP + 1
    trace = tuned.generate("abc", drafter="model", draft_length=4, max_new_tokens=60)
    counted = 1 + sum(len(round_.token_ids) for round_ in speed.before_the_loop(trace))
    assert 0 <= speed.loop_start(trace.token_ids) - counted < 5
