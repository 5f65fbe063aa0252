"""Training's path for a GPU, run on a CPU and held to the CPU's own path."""

import json

import numpy as np
import pytest
import torch

import specviz
from specviz.backends.transformers import lockstep
from specviz.heads import store
from specviz.loading.checkpoint import load_model
from specviz.training import data, evaluate, recipe
from specviz.training.loss import Loss
from specviz.training.prompts import PromptWriter
from specviz.training.recipe import Recipe
from specviz.training.run import train
from specviz.training.writing import ShardWriter, Writer
from tests import tiny
from tests.conftest import interrupt_fitting

LAYER_IDS = (2, -1)
RNG = np.random.default_rng(0)
PROMPTS = [RNG.integers(256, size=length).tolist() for length in (9, 1, 30, 4, 4, 17, 2, 150, 12, 5, 6, 40)]


@pytest.fixture
def like_a_gpu(monkeypatch):
    """It has so little memory that writing and reading both take several batches."""
    monkeypatch.setattr(lockstep, "DEVICES", ("cpu",))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (4_000_000, 4_000_000))
    monkeypatch.setattr(data, "MAX_LOGITS", 257 * 300)


def greedy(loaded, prompts=PROMPTS):
    """One token in 16 ends an answer, so that rows finish at different times."""
    loaded.tokenizer.eos_ids = frozenset(range(0, 257, 16))
    return Writer(loaded, LAYER_IDS).write(prompts, [0.0] * len(prompts), 20)


@pytest.fixture(scope="module")
def on_cpu(folder):
    loaded = load_model(folder, "cpu")
    return loaded, greedy(loaded)


@pytest.fixture
def on_gpu(folder, like_a_gpu):
    loaded = data.load(folder, torch.device("cpu"))
    assert lockstep.supports(loaded.model)
    return loaded, greedy(loaded)


def test_both_paths_write_the_same_greedy_texts(on_cpu, on_gpu):
    (_, expected), (_, written) = on_cpu, on_gpu
    assert len({len(text.answer) for text in expected}) > 3
    assert [text.tokens.tolist() for text in written] == [text.tokens.tolist() for text in expected]
    assert {type(text) for text in written} == {data.Text}


@pytest.mark.parametrize("architecture", ["gpt2", "gemma2", "mistral", "bloom"])
def test_other_architectures_write_in_lockstep_what_they_write_alone(tmp_path, like_a_gpu, architecture):
    folder = tiny.save_model(tmp_path, architecture)
    loaded, reference = data.load(folder, torch.device("cpu")), tiny.reference(folder)
    assert lockstep.supports(loaded.model)
    texts = greedy(loaded, PROMPTS[:6])
    for text, prompt in zip(texts, PROMPTS, strict=False):
        assert text.answer.tolist() == tiny.naive_greedy(reference, prompt, len(text.answer))
    assert all(map(evaluate.is_greedy, data.read(loaded.model, texts, LAYER_IDS)))


def test_a_recurrent_model_keeps_to_the_cpus_path(tmp_path, like_a_gpu):
    loaded = data.load(tiny.save_model(tmp_path, "lfm2"), torch.device("cpu"))
    assert {type(text) for text in greedy(loaded, PROMPTS[:2])} == {data.Example}


@pytest.mark.parametrize("kind", ["heads", "parallel_heads"])
def test_reading_afresh_gives_the_cpus_examples_and_loss(on_cpu, on_gpu, kind, request):
    (cpu, cached), (gpu, texts) = on_cpu, on_gpu
    fresh = data.read(gpu.model, texts, LAYER_IDS)
    for ours, theirs in zip(fresh, cached, strict=True):
        torch.testing.assert_close(vars(ours), vars(theirs), atol=0.02, rtol=0.02)
    head = store.load(request.getfixturevalue(kind), cpu).head
    on_each = [Loss(head, own.model, torch.float32, Recipe())([group]) for own, group in ((cpu, cached), (gpu, fresh))]
    torch.testing.assert_close(*on_each, atol=0, rtol=1e-3)


def test_each_row_samples_at_its_own_temperature(on_gpu):
    loaded, (first, *_) = on_gpu
    texts = Writer(loaded, LAYER_IDS).write([PROMPTS[0]] * 6, [0.0, 1.0] * 3, 20)
    assert all(torch.equal(text.tokens, first.tokens) for text in texts[::2])
    assert len({tuple(text.answer.tolist()) for text in texts}) == 4
    assert not all(map(evaluate.is_greedy, data.read(loaded.model, texts[1::2], LAYER_IDS)))


def test_a_shard_mixes_the_kinds_of_prompt_in_proportion(on_gpu, monkeypatch):
    asked = {}
    for kind in ("chat", "free"):
        monkeypatch.setattr(
            PromptWriter, kind, lambda _, count, kind=kind: asked.update({kind: count}) or [kind] * count
        )
    writer = Writer(on_gpu[0], LAYER_IDS)
    texts = ShardWriter(writer, writer, recipe.parse(["prompts=chat,free,chat", "answer_tokens=2"])).write(0, 30)
    assert (asked, len(texts)) == ({"chat": 20, "free": 10}, 2)  # a prompt that came twice is answered once


def test_groups_keep_to_their_limits():
    lengths = [5, 50, 6, 7, 8, 200, 20]
    assert data.group_by_length(lengths, 100) == [[0, 2, 3, 4, 6], [1], [5]]
    assert data.group_by_length(lengths, 100, max_spread=10) == [[0, 2, 3, 4], [6], [1], [5]]


def test_a_whole_training_resumes_keeps_no_hidden_states_and_a_cpu_can_use_its_texts(folder, heads, tmp_path):
    changes = recipe.parse(["mlp_size=1024", "batch_tokens=300", "prompts=chat", f"start_from={heads}"])
    options = {"device": "cpu", "recipe": changes, "texts": tmp_path / "texts"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lockstep, "DEVICES", ("cpu",))
        patch.setattr(torch.cuda, "mem_get_info", lambda device: (10**9, 10**9))
        patch.setattr("specviz.training.fit._CHECKPOINT_SECONDS", 0)
        with pytest.raises(KeyboardInterrupt):
            train(folder, tmp_path / "gpu", 0.003, show=interrupt_fitting, **options)
        train(folder, tmp_path / "gpu", 0.003, **options)
    assert {path.suffix for path in (tmp_path / "texts").iterdir()} == {".json"}
    train(folder, tmp_path / "cpu", 0.003, **options)
    gpu, cpu = (json.loads((tmp_path / name / "heads.json").read_bytes())["recipe"] for name in ("gpu", "cpu"))
    assert (gpu["taps"], gpu["state_weight"], gpu["mlp_size"], cpu["taps"]) == ([2, 4], 0, 1024, [4])
    assert gpu["data_tokens"] == cpu["data_tokens"]
    engine = specviz.load(folder, device="cpu", heads=tmp_path / "gpu")
    assert engine.generate("abc", draft_length=3, max_new_tokens=16).summary.matches_plain
