import json
from itertools import pairwise

import pytest
import torch

from experiments.multitoken import planning, stars
from experiments.multitoken.network import MultiTokenModel
from specviz.player.resources import RECORDINGS


def test_a_paired_text_lists_each_edge_as_one_token():
    graphs = stars.random_stars(20, torch.Generator().manual_seed(0))
    (tokens, targets), (spelled, spelled_targets) = graphs.texts(paired=True), graphs.texts(paired=False)
    num_edges = stars.ARMS * stars.ARM_LENGTH
    edges = [
        [divmod(token - stars.VOCABULARY_SIZE, stars.LABELS) for token in text[:num_edges]] for text in tokens.tolist()
    ]
    assert torch.tensor(edges).equal(graphs.edges)
    assert tokens[:, num_edges:].equal(spelled[:, 3 * num_edges :])
    assert targets[:, num_edges:].equal(spelled_targets[:, 3 * num_edges :])


def test_a_seed_gives_the_same_shared_layers_whatever_the_number_of_linear_heads():
    def shared_layers(num_heads):
        torch.manual_seed(0)
        return MultiTokenModel(20, planning.SHAPE, 2, num_heads, linear_heads=True).shared_layers.state_dict()

    torch.testing.assert_close(shared_layers(1), shared_layers(3))


@pytest.mark.slow
def test_a_trial_learns_and_its_score_is_that_of_the_paths_it_writes(monkeypatch):
    for name, value in {"LAYERS": 2, "STEPS": 200, "TEST_EVERY": 100, "_TEST_GRAPHS": 200}.items():
        monkeypatch.setattr(planning, name, value)
    outcome, paths = planning.run_trial(num_heads=3, seed=0), planning._test_stars().paths.tolist()
    found = sum(written == path for written, path in zip(outcome.paths, paths, strict=True))
    assert len(outcome.curve) == 3
    assert outcome.curve[0] < outcome.curve[-1] == found / 200


def test_the_example_is_the_first_graph_on_which_the_models_differ_whichever_is_right():
    paths = planning._test_stars().paths.tolist()
    right = planning.Outcome([1.0], paths, 0, 0)
    wrong = planning.Outcome([0.0], [*paths[:5], *([0] * 4 for _ in paths[5:])], 0, 0)
    example = planning.recording([[right], [wrong]])["example"]
    assert (example["index"], example["path"], example["written"]) == (5, paths[5], [paths[5], [0] * 4])
    assert planning.recording([[right], [right]])["example"] is None


def test_the_recording_is_of_this_setting_and_shows_what_the_docs_say():
    recorded = json.loads((RECORDINGS / "planning.json").read_bytes())
    assert [recorded[key] for key in ("layers", "steps", "batch")] == [planning.LAYERS, planning.STEPS, planning.BATCH]
    one_head, three_heads = recorded["accuracy"]
    assert all(abs(share - recorded["chance"]) < 0.05 for share in one_head)
    assert min(three_heads) > 0.95
    assert {len(curve) for by_seed in recorded["curves"] for curve in by_seed} == {len(recorded["curve_steps"])}
    example = recorded["example"]
    assert example["edges"] == planning._test_stars().edges[example["index"]].tolist()
    assert all(list(edge) in example["edges"] for edge in pairwise(example["path"]))
