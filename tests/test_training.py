import copy
import json
import random
import shutil
import socket
import subprocess
import sys
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import specviz
from experiments import ablation
from specviz import SpecvizError
from specviz.heads import store
from specviz.inputs.settings import Settings
from specviz.loading.checkpoint import load_model
from specviz.training import evaluate, fit, loss, starting
from specviz.training.data import Example
from specviz.training.material import Material
from specviz.training.recipe import Recipe
from specviz.training.run import train
from specviz.training.team import Team
from specviz.training.writing import ShardWriter, Writer
from tests import tiny
from tests.conftest import interrupt_fitting
from tests.server import ROOT

TAPS = (2, -1)
MOMENT = 0.003  # minutes: a shard or two, and a few steps


def shard(loaded, index, size, material=None):
    writer = Writer(loaded, TAPS)
    return ShardWriter(writer, writer, Recipe(answer_tokens=24), material).write(index, size)


def example(model, tokens):
    """The last five tokens are the answer, and each is its own only candidate."""
    hidden_states = model.new_kv_cache(len(tokens)).prefill(tokens[:-1], TAPS).hidden_states
    outputs = torch.as_tensor(hidden_states), torch.tensor(tokens[-5:])[:, None], torch.zeros(5, 1)
    return Example(torch.tensor(tokens), len(tokens) - 5, True, *outputs), hidden_states


@pytest.fixture
def trained_probs(monkeypatch):
    """The [rows, candidates] probabilities that the loss scores, depth by depth."""
    seen, cross_entropy = [], loss._cross_entropy
    monkeypatch.setattr(loss, "GO_ON_ABOVE", -1)
    monkeypatch.setattr(
        loss, "_cross_entropy", lambda probs, logits: seen.append(probs) or cross_entropy(probs, logits)
    )
    return seen


@pytest.fixture(scope="module")
def loaded(folder):
    return load_model(folder, "cpu")


def test_heads_record_their_model_recipe_and_report(heads):
    manifest = json.loads((heads / "heads.json").read_text())
    assert (manifest["format"], manifest["model"]) == (2, "tests/fixtures/model")
    assert manifest["recipe"]["steps"] > 0
    assert manifest["report"]["held_out_tokens"] > 0
    assert {path.name for path in heads.iterdir()} == {"heads.json", *manifest["files"]}


def test_written_data_is_the_models_own(engine, naive):
    for text in [text for index in (0, 2, 3) for text in shard(engine.runner.setup.target, index, 2)]:
        output = naive(text.tokens[None, :-1], output_hidden_states=True)
        logits = output.logits[0, text.prompt_length - 1 :].log_softmax(1).gather(1, text.top_ids)
        np.testing.assert_allclose(text.top_logits, logits.detach(), atol=0.1)
        np.testing.assert_allclose(text.hidden_states[:, 1].float(), output.hidden_states[-1][0].detach(), atol=0.15)


def test_training_scores_the_very_drafts_that_inference_makes(engine, loaded, heads, trained_probs, monkeypatch):
    """The loss runs whole texts at once, padded to the longest, and a drafter one step at a time."""
    head, model = store.load(heads, loaded).head, engine.runner.model
    tokens, longer = map(engine.runner.tokenizer.encode, ("abcab abcab abc", "another, longer text: abcab abc"))
    text, hidden_states = example(model, tokens)
    loss.Loss(head, model, torch.float32, Recipe())([[example(model, longer)[0], text]])

    monkeypatch.setattr("specviz.drafters.heads.NUM_CANDIDATES", 1000)
    drafter = evaluate.ready(head, engine.runner.setup.target).drafter(Settings(), tokens[0], len(tokens))
    drafter.observe(hidden_states[:-4], tokens[1:-4])
    for depth, truth in enumerate(tokens[-4:]):
        (guess,) = drafter.guess([tuple(tokens[-4:][:depth])])
        _, own_rows = trained_probs[depth].chunk(2)
        assert guess.probs[guess.token_ids == truth] == pytest.approx(own_rows[0].item(), rel=1e-2)


def test_parallel_heads_are_trained_on_the_very_drafts_that_they_make(
    engine, loaded, parallel_heads, trained_probs, monkeypatch
):
    head, model = store.load(parallel_heads, loaded).head, engine.runner.model
    tokens = engine.runner.tokenizer.encode("abcab abcab abc")
    text, hidden_states = example(model, tokens)
    loss.Loss(head, model, torch.float32, Recipe())([[text]])

    monkeypatch.setattr("specviz.drafters.parallel.NUM_CANDIDATES", 1000)
    drafter = evaluate.ready(head, engine.runner.setup.target).drafter(Settings(), tokens[0], len(tokens))
    drafter.observe(hidden_states[:-4, 1:], tokens[1:-4])
    for depth, truth in enumerate(tokens[-4:]):
        (guess,) = drafter.guess([(0,) * depth])  # whatever was drafted before
        assert guess.probs[guess.token_ids == truth] == pytest.approx(trained_probs[depth][0].item(), rel=1e-2)


def test_padding_changes_neither_the_loss_nor_its_gradient(loaded, heads):
    texts, results = shard(loaded, 0, 4), []
    texts += Writer(loaded, TAPS).write([[7]], [0.0], 1)  # too short to draft in
    for groups in ([texts], [[text] for text in texts]):
        head = store.load(heads, loaded).head.requires_grad_()
        value = loss.Loss(head, loaded.model, torch.float32, Recipe(state_weight=0))(groups)
        results.append((value, torch.autograd.grad(value, list(head.parameters()))))
    assert len({len(text.tokens) for text in texts}) > 2
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


def test_given_heads_are_the_default_drafter_whatever_their_kind(folder, parallel_heads):
    engine = specviz.load(folder, device="cpu", heads=parallel_heads)
    assert engine.generate("abc", max_new_tokens=4).settings["drafter"] == "parallel"
    with pytest.raises(SpecvizError, match=r"make some .* Or use parallel"):
        engine.generate("abc", drafter="heads")


def test_the_ablations_head_cannot_copy(loaded):
    texts = shard(loaded, 0, 4)
    tokens = loaded.tokenizer.encode("abc abc abc ab")
    hidden_states, sources = loaded.model.new_kv_cache(len(tokens)).prefill(tokens[:-1], TAPS).hidden_states, []
    for change in (lambda head: head, ablation.without_copying):
        head = store.as_stored(change(starting.new_head(loaded.model, texts, "heads", Recipe())))
        drafter = evaluate.ready(head, loaded).drafter(Settings(), tokens[0], len(tokens))
        drafter.observe(hidden_states, tokens[1:])
        sources.append(drafter.guess([()])[0].source_of(tokens[2]))
    assert sources[0] in (2, 6, 10)
    assert sources[1] is None


def test_calibration_finds_an_overconfident_drafter():
    rng = np.random.default_rng(0)
    odds = np.exp(rng.normal(0, 2, 20000))
    right = rng.random(20000) < 1 / (1 + odds**-0.5)
    calibration = evaluate.Replay(candidates=list(zip(odds / (1 + odds), right.tolist(), strict=True))).calibration()
    assert (calibration.slope, calibration.shift) == pytest.approx((0.5, 0), abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("drafter", ["heads", "parallel"])
def test_training_beats_an_untrained_head_on_unseen_text(loaded, drafter, tmp_path, monkeypatch):
    """The clock ticks once a step, so that a slow machine trains as much as a quick one."""
    writer = Writer(loaded, TAPS)
    prompts = np.random.default_rng(0).integers(256, size=(400, 3)).tolist()
    texts = writer.write(prompts, [0.0] * len(prompts), 16)
    training, held_out = texts[:360], texts[360:]
    head = starting.new_head(loaded.model, training, drafter, Recipe())
    before = evaluate.measure(copy.deepcopy(head), loaded, held_out, TAPS)[1]["tokens_per_pass"]
    monkeypatch.setattr(fit, "time", SimpleNamespace(monotonic=count().__next__))
    losses = list(
        fit.Fitter(head, loaded.model, Recipe(batch_tokens=256), tmp_path / "checkpoint", Team("cpu")).run(training, 50)
    )
    assert (len(losses), losses[-1] < losses[0]) == (50, True)
    assert evaluate.measure(head, loaded, held_out, TAPS)[1]["tokens_per_pass"] > before + 0.05


def test_whole_prompts_of_the_users_are_trained_on_as_they_are(loaded):
    material = Material([], ["zebra one\nzebra two", [{"role": "user", "content": "zebra one\nzebra two"}]])
    texts = shard(loaded, 0, 8, material)[:6]
    assert {loaded.tokenizer.decode(text.tokens[: text.prompt_length].tolist()) for text in texts} == {
        "zebra one\nzebra two"
    }


def test_an_interrupted_training_goes_on_from_its_checkpoint(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(fit, "time", SimpleNamespace(monotonic=count(step=0.02).__next__))
    with pytest.raises(KeyboardInterrupt):
        train(folder, tmp_path, MOMENT, device="cpu", show=interrupt_fitting)
    assert not (tmp_path / "heads.json").exists()
    shown = []
    train(folder, tmp_path, MOMENT, device="cpu", show=lambda share, text: shown.append(text))
    assert not any(text.startswith("Writing") for text in shown)
    steps = json.loads((tmp_path / "heads.json").read_text())["recipe"]["steps"]
    assert steps == 1 + sum(text.startswith("Fitting") for text in shown)


@pytest.mark.parametrize(("architecture", "dtype"), [("gpt2", None), ("gemma2", None), ("llama", "bfloat16")])
def test_other_architectures_and_half_precision_train(tmp_path, architecture, dtype):
    model = tiny.save_model(tmp_path / "model", architecture)
    train(model, tmp_path / "heads", MOMENT, device="cpu", dtype=dtype, recipe=Recipe(answer_tokens=16))
    weights = store.load(tmp_path / "heads", load_model(model, "cpu")).head.down.weight  # these start at zero
    assert weights.isfinite().all()
    assert weights.any()
    trace = specviz.load(model, device="cpu", heads=tmp_path / "heads").generate(
        "abc abc", draft_length=3, max_new_tokens=24
    )
    assert (trace.settings["drafter"], trace.summary.matches_plain) == ("heads", True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_training_text_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "clean").write_bytes("Première ligne\n  indented 🦙".encode())
    (tmp_path / "saved").write_bytes("\r\nPremière ligne \r\n\r\n  indented 🦙\r\n\r\n".encode(encoding))
    clean, saved = (Material.read([tmp_path / name]) for name in ("clean", "saved"))
    assert saved.digest == clean.digest
    excerpts = {saved.excerpt(random.Random(seed), 100) for seed in range(9)}
    assert excerpts == {"Première ligne\n  indented 🦙", "  indented 🦙"}


def test_most_prompts_come_from_the_users_text(loaded):
    texts = shard(loaded, 0, 8, Material(["zebra one\nzebra two"]))
    prompts = [text.tokens[: text.prompt_length].tolist() for text in texts if text.is_answer]
    assert [loaded.tokenizer.decode(prompt).startswith("zebra") for prompt in prompts] == [True] * 6 + [False] * 2


def test_unusable_or_changed_text_is_refused(folder, tmp_path):
    notes, out = tmp_path / "notes.txt", tmp_path / "out"
    with pytest.raises(SpecvizError, match="Cannot read"):
        train(folder, out, MOMENT, material=Material.read([notes]))
    notes.write_text(" \n\n")
    with pytest.raises(SpecvizError, match="holds no text"):
        train(folder, out, MOMENT, material=Material.read([notes]))
    notes.write_text("one line")
    with pytest.raises(KeyboardInterrupt):
        train(folder, out, MOMENT, material=Material.read([notes]), device="cpu", show=interrupt_fitting)
    with pytest.raises(SpecvizError, match="other --text"):
        train(folder, out, MOMENT, device="cpu")
    assert train(folder, out, MOMENT, material=Material.read([notes]), device="cpu")["held_out_tokens"] > 0


@pytest.mark.slow
def test_two_processes_train_one_head(folder, heads, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    # `--multi_gpu` is accelerate's name for starting several processes, whatever they run on.
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    command = ["-m", "specviz", "train", folder, "--out", tmp_path, "--minutes", "0.03", "--device", "cpu", "--json"]
    command += ["--recipe", "size=32", "basis_rate=2"]
    printed = subprocess.check_output([*launch, "--main_process_port", port, *command], cwd=ROOT, timeout=600)
    manifest = json.loads((tmp_path / "heads.json").read_text())
    assert json.loads(printed) == manifest["report"]  # once
    assert (manifest["recipe"]["processes"], manifest["recipe"]["batch_tokens"]) == (2, 2 * Recipe().batch_tokens)
    assert not (tmp_path / "unfinished").exists()
    assert specviz.load(folder, device="cpu", heads=tmp_path).generate("abc", draft_length=3).summary.matches_plain


def test_finished_heads_are_not_overwritten_unasked(folder, heads):
    with pytest.raises(SpecvizError, match="--overwrite"):
        train(folder, heads, 1)


def test_heads_are_refused_on_another_model_of_the_same_shape(heads, tmp_path):
    with pytest.raises(SpecvizError, match="were trained on"):
        specviz.load(tiny.save_model(tmp_path, seed=1), device="cpu", heads=heads)


def test_large_heads_are_split_and_come_back_whole(heads, loaded, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_SHARD_BYTES", 60_000)
    stored = store.load(heads, loaded)
    store.save(stored, tmp_path, loaded, {}, {})
    assert 60_000 < max(path.stat().st_size for path in tmp_path.iterdir()) < 62_000
    torch.testing.assert_close(store.load(tmp_path, loaded).head.state_dict(), stored.head.state_dict())


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("*.safetensors", lambda data: data[:-9], "damaged"),
        ("*.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        ("*.json", lambda data: data[:50], "damaged"),
        ("*.json", lambda data: b"[]", "damaged"),
        ("*.json", lambda data: data.replace(b'"width": 48', b'"width": 64'), "damaged"),
        ("*.json", lambda data: data.replace(b'"attention_heads": 6', b'"attention_heads": 0'), "above 0"),
        ("*.json", lambda data: data.replace(b'"taps": [', b'"taps": [7,'), "read a layer"),
        ("*.json", lambda data: data.replace(b'"format": 2', b'"format": 3'), "newer format"),
    ],
)
def test_damaged_heads_are_refused(heads, loaded, tmp_path, pattern, damage, message):
    (path,) = shutil.copytree(heads, tmp_path / "copy").glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(SpecvizError, match=message):
        store.load(path.parent, loaded)
