"""Training by a recipe: kept texts, narrow heads, and starting from another model's head."""

import json
import random
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import specviz
from specviz import SpecvizError
from specviz.heads import store
from specviz.loading.checkpoint import load_model
from specviz.training import evaluate, recipe, starting
from specviz.training.data import ExampleWriter, read
from specviz.training.library import Library
from specviz.training.prompts import PromptWriter
from specviz.training.recipe import Recipe
from specviz.training.run import train
from tests import tiny
from tests.conftest import BACKENDS, FIXTURES


def trained(model, out, texts, *changes):
    """The account of a short training, and the first word of each thing that it did."""
    shown = []
    options = {"recipe": recipe.parse(changes), "texts": texts, "show": lambda _, text: shown.append(text.split()[0])}
    train(model, out, 0.02, device="cpu", overwrite=True, **options)
    return json.loads((out / "heads.json").read_text()), shown


def test_kept_texts_are_used_again_and_read_again_for_other_layers(folder, tmp_path):
    texts = tmp_path / "texts"
    first, shown = trained(folder, tmp_path / "heads", texts, "taps=2,4")
    assert "Writing" in shown
    for changes, reads in [(["taps=2"], 0), (["taps=0,2", "rate=0.01"], len(list(texts.glob("*.json"))))]:
        again, shown = trained(folder, tmp_path / "heads", texts, *changes)
        assert (shown.count("Writing"), shown.count("Reading") - 1) == (0, reads)  # the one is "Reading the weights"
        assert again["recipe"]["data_tokens"] == first["recipe"]["data_tokens"]
    assert (again["shape"]["taps"], again["recipe"]["rate"]) == ([0, 1, -1], 0.01)
    assert again["recipe"]["command"].endswith("--recipe taps=0,2 rate=0.01")
    with pytest.raises(SpecvizError, match="holds texts by"):
        trained(tiny.save_model(tmp_path / "other", seed=1), tmp_path / "heads", texts)


@pytest.mark.parametrize(("name", "remedy"), [("states-00000.safetensors", "Reading"), ("texts-00000.json", "Writing")])
def test_a_truncated_shard_is_made_again(tmp_path, name, remedy):
    texts = shutil.copytree(FIXTURES / "texts-1", tmp_path / "texts")
    trained(str(FIXTURES / "model"), tmp_path / "heads", texts, "data_share=0")
    whole = (texts / name).read_bytes()
    (texts / name).write_bytes(whole[: len(whole) // 2])
    _, shown = trained(str(FIXTURES / "model"), tmp_path / "heads", texts, "data_share=0")
    assert shown[1:].count(remedy) == 1
    assert len((texts / name).read_bytes()) > len(whole) // 2


def test_format_1_texts_open_whole():
    (shard,) = Library(FIXTURES / "texts-1", load_model(FIXTURES / "model", "cpu"), None).shards().values()
    assert json.loads(shard.model_dump_json()) == json.loads((FIXTURES / "texts-1/texts-00000.json").read_bytes())


def test_reading_a_text_gives_what_writing_it_gave(engine):
    target = engine.runner.setup.target
    (written,) = ExampleWriter(target.model, target.tokenizer, (1, -1), 0).write([list(range(40, 140))], [0.7], 50)
    again = read(target.model, written.tokens.tolist(), written.prompt_length, (1, -1))
    torch.testing.assert_close(vars(again), vars(written), atol=0.02, rtol=0.02)


@pytest.mark.parametrize("backend", BACKENDS)
def test_format_2_heads_draft_as_they_did(backend):
    engine = specviz.load(FIXTURES / "model", device="cpu", heads=FIXTURES / "heads-2", backend=backend)
    trace = engine.generate("abc", draft_length=3, max_new_tokens=24)
    assert [round_.draft_ids for round_ in trace.rounds] == json.loads((FIXTURES / "heads-2/drafts.json").read_bytes())


@pytest.fixture(scope="module")
def examples(folder):
    loaded, prompts = load_model(folder, "cpu"), np.random.default_rng(0).integers(256, size=(60, 3)).tolist()
    return loaded, ExampleWriter(loaded.model, loaded.tokenizer, (1, 2, -1), 0).write(prompts, [0.0] * 60, 24)


def test_a_narrow_head_can_express_most_of_the_models_logits(examples):
    loaded, texts = examples
    head, table = (
        starting.new_head(loaded.model, texts, "heads", Recipe(taps=(2, 4), size=32)),
        loaded.model.lm_head,
    )
    hidden_states = torch.cat([text.hidden_states[:, -1] for text in texts]).float()
    true = (hidden_states @ table[head.vocabulary].float().T).log_softmax(1)
    narrow = hidden_states @ starting.narrowing(head, loaded.model).T @ head.lm_head(table, head.vocabulary).float().T
    assert head.read_guess.weight.shape == (32, 32)
    assert (narrow.log_softmax(1) - true).var() < 0.15 * true.var()  # any 32 of 48 directions would lose a third


def test_a_head_starts_with_what_its_donor_has_learnt(examples, heads):
    """Here the donor's model is the same, so reading a further layer should cost nothing."""
    (loaded, texts), layer_ids = examples, (1, 2, -1)
    donor = starting.load_donor(str(heads), loaded)
    head = starting.new_head(loaded.model, texts, "heads", Recipe(taps=(2, 4)), donor)
    ours, theirs = (
        evaluate.replay(evaluate.ready(store.as_stored(own), loaded), texts[:9], layer_ids) for own in (head, donor[0])
    )
    assert head.read_state.weight.shape == (48, 3 * 48)
    assert np.mean([prob for prob, _ in ours.candidates]) == pytest.approx(
        np.mean([p for p, _ in theirs.candidates]), rel=0.15
    )
    assert ours.tokens_per_pass == pytest.approx(theirs.tokens_per_pass, abs=0.1)


def test_a_wider_model_starts_from_a_narrower_ones_head_and_prompts(folder, heads, tmp_path):
    wide = tiny.save_model(tmp_path / "wide", hidden_size=64)
    manifest, _ = trained(wide, tmp_path / "heads", None, f"start_from={heads}", f"prompts_by={folder}")
    assert (manifest["shape"]["width"], manifest["shape"]["size"]) == (64, 48)
    assert (
        specviz.load(wide, device="cpu", heads=tmp_path / "heads").generate("abc", draft_length=3).summary.matches_plain
    )
    with pytest.raises(SpecvizError, match="same tokenizer"):
        trained(tiny.save_model(tmp_path / "other", first_id=1), tmp_path / "more", None, f"start_from={heads}")


def test_the_recipe_says_what_each_batch_asks_for(folder, tmp_path, monkeypatch):
    asked = []
    for kind in ("chat", "short", "stubs", "long"):
        monkeypatch.setattr(PromptWriter, kind, lambda _, count, kind=kind: asked.append(kind) or ["abc", "de"] * count)
    manifest, _ = trained(folder, tmp_path / "heads", None, "prompts=chat,long")
    assert asked
    assert asked == (["chat", "long"] * len(asked))[: len(asked)]
    assert "prompts=chat,long" in manifest["recipe"]["command"]


def test_chat_prompts_are_one_sentence_each():
    tokenizer = SimpleNamespace(chats=True, in_template=lambda messages: messages[0]["content"])
    writer = PromptWriter(tokenizer, lambda texts, _: [" this? And that."] * len(texts), random.Random(0))
    prompts = writer.chat(20)
    assert len(set(prompts)) > 10
    assert all(prompt.endswith(" this?") for prompt in prompts)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("rate=0", "rate is wrong"),
        ("taps=9", "taps is"),
        ("speed", "has no speed"),
        ("prompts=own", "prompts is wrong.*chat"),
        ("prompts=", "prompts is wrong"),
    ],
)
def test_a_bad_recipe_names_its_cause(change, message):
    with pytest.raises(SpecvizError, match=message):
        recipe.parse([change])
