"""Training by a recipe: kept texts, narrow heads, and starting from another model's head."""

import json
import random
import re
import shlex
import shutil
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import specviz
from specviz import SpecvizError
from specviz.heads import store
from specviz.loading.checkpoint import load_model
from specviz.training import evaluate, fit, recipe, starting
from specviz.training.data import Text, read
from specviz.training.fit import Fitter
from specviz.training.library import Library, shards_in
from specviz.training.prompts import PromptWriter
from specviz.training.recipe import Recipe
from specviz.training.run import train
from specviz.training.team import Team
from specviz.training.writing import Writer
from tests import tiny
from tests.conftest import BACKENDS, FIXTURES
from tests.server import ROOT


def trained(model, out, texts, *changes):
    """The account of a short training, and the first two words of each thing that it did."""
    shown = []
    options = {"recipe": recipe.parse(changes), "texts": texts, "show": lambda _, text: shown.append(text)}
    train(model, out, 0.003, device="cpu", overwrite=True, **options)
    return json.loads((out / "heads.json").read_text()), [" ".join(text.split()[:2]) for text in shown]


def test_kept_texts_are_used_again_and_read_again_for_other_layers(folder, tmp_path):
    texts = tmp_path / "texts"
    first, shown = trained(folder, tmp_path / "heads", texts, "taps=2,4")
    assert "Writing data:" in shown
    for changes, reads in [(["taps=2"], 0), (["taps=0,2", "rate=0.01"], len(list(texts.glob("*.json"))))]:
        again, shown = trained(folder, tmp_path / "heads", texts, *changes)
        assert (shown.count("Writing data:"), shown.count("Reading batch")) == (0, reads)
        assert again["recipe"]["data_tokens"] == first["recipe"]["data_tokens"]
    assert (again["shape"]["taps"], again["recipe"]["rate"]) == ([0, 1, -1], 0.01)
    assert again["recipe"]["command"].endswith("--recipe taps=0,2 rate=0.01")
    with pytest.raises(SpecvizError, match="holds texts by"):
        trained(tiny.save_model(tmp_path / "other", seed=1), tmp_path / "heads", texts)


@pytest.mark.parametrize(
    ("name", "remedy"), [("states-00000.safetensors", "Reading batch"), ("texts-00000.json", "Writing data:")]
)
def test_a_truncated_shard_is_made_again(tmp_path, name, remedy):
    texts = shutil.copytree(FIXTURES / "texts-1", tmp_path / "texts")
    trained(str(FIXTURES / "model"), tmp_path / "heads", texts, "data_share=0")
    whole = (texts / name).read_bytes()
    (texts / name).write_bytes(whole[: len(whole) // 2])
    _, shown = trained(str(FIXTURES / "model"), tmp_path / "heads", texts, "data_share=0")
    assert shown.count(remedy) == 1
    assert len((texts / name).read_bytes()) > len(whole) // 2


def test_format_1_texts_open_whole():
    (shard,) = Library(FIXTURES / "texts-1", load_model(FIXTURES / "model", "cpu"), None).shards().values()
    assert json.loads(shard.model_dump_json()) == json.loads((FIXTURES / "texts-1/texts-00000.json").read_bytes())


def test_reading_a_text_gives_what_writing_it_gave(engine):
    target = engine.runner.setup.target
    (written,) = Writer(target, (1, -1)).write([list(range(40, 140))], [0.7], 50)
    (again,) = read(target.model, [Text(written.tokens, written.prompt_length, True)], (1, -1))
    torch.testing.assert_close(vars(again), vars(written), atol=0.02, rtol=0.02)


@pytest.mark.parametrize("backend", BACKENDS)
def test_format_2_heads_draft_as_they_did(backend):
    engine = specviz.load(FIXTURES / "model", device="cpu", heads=FIXTURES / "heads-2", backend=backend)
    trace = engine.generate("abc", draft_length=3, max_new_tokens=24)
    assert [round_.draft_ids for round_ in trace.rounds] == json.loads((FIXTURES / "heads-2/drafts.json").read_bytes())


@pytest.fixture(scope="module")
def examples(folder):
    loaded, prompts = load_model(folder, "cpu"), np.random.default_rng(0).integers(256, size=(60, 3)).tolist()
    return loaded, Writer(loaded, (1, 2, -1)).write(prompts, [0.0] * 60, 24)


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


@pytest.mark.parametrize(("basis_rate", "learns"), [(0, False), (2, True)])
def test_a_narrow_heads_basis_learns_if_asked_and_is_in_the_checkpoint(examples, tmp_path, basis_rate, learns):
    (loaded, texts), narrow = examples, Recipe(taps=(2, 4), size=32, basis_rate=basis_rate, batch_tokens=100)
    head, resumed = (starting.new_head(loaded.model, texts, "heads", narrow) for _ in range(2))
    list(Fitter(head, loaded.model, narrow, tmp_path / "checkpoint", Team("cpu")).run(texts, seconds=1e-9))
    assert torch.equal(head.basis_weight, resumed.basis_weight) != learns
    resumed.basis_weight.neg_()  # another device may find the same directions with other signs
    again = Fitter(resumed, loaded.model, narrow, tmp_path / "checkpoint", Team("cpu"))
    assert again.progress.steps == 1
    table = loaded.model.lm_head
    expected = table[head.vocabulary] if learns else head.lm_head(table, head.vocabulary)
    torch.testing.assert_close(again._loss.lm_head.float(), expected.float())
    torch.testing.assert_close(resumed.state_dict(), head.state_dict(), atol=0, rtol=0)


def test_another_models_texts_come_first_and_are_left_as_they_are(folder, tmp_path, monkeypatch):
    theirs, other = shutil.copytree(FIXTURES / "texts-1", tmp_path / "theirs"), tiny.save_model(tmp_path / "m", seed=1)
    their_texts, from_theirs = [text.tokens.tolist() for text in shards_in(theirs)[0].as_texts()], []

    def reading(model, texts, layer_ids):
        from_theirs.append(all(text.tokens.tolist() in their_texts for text in texts))
        return read(model, texts, layer_ids)

    monkeypatch.chdir(ROOT)  # the texts name their model by a relative path
    monkeypatch.setattr(fit, "read", reading)
    monkeypatch.setattr(fit, "time", SimpleNamespace(monotonic=count(step=0.02).__next__))  # four steps
    trained(other, tmp_path / "heads", None, f"first_texts={theirs}", "first_share=0.5")
    assert (from_theirs[0], from_theirs[-1], from_theirs.count(True)) == (True, False, len(from_theirs) // 2)
    assert [path.name for path in theirs.iterdir()] == ["texts-00000.json"]
    with pytest.raises(SpecvizError, match="same tokenizer"):
        trained(tiny.save_model(tmp_path / "shifted", first_id=1), tmp_path / "a", None, f"first_texts={theirs}")
    with pytest.raises(SpecvizError, match="holds no texts"):
        trained(folder, tmp_path / "b", None, f"first_texts={tmp_path / 'missing'}")


def test_a_cache_of_other_texts_is_not_used(examples, tmp_path):
    (loaded, texts), layer_ids = examples, (1, 2, -1)
    library = Library(tmp_path, loaded, None)
    library.add(0, texts[:2], layer_ids, seconds=1)
    assert [len(library.examples(0, wanted, layer_ids)) for wanted in (texts[:2], texts[2:4])] == [2, 0]


@pytest.mark.parametrize("size", ["135M", "360M", "1.7B"])
def test_the_documented_commands_have_the_shipped_heads_recipes(size):
    docs = (ROOT / "docs/training.md").read_text().replace("\\\n", "")
    (command,) = re.findall(rf"specviz train \S+-{size}-Instruct --out heads-{size} .*", docs)
    documented = recipe.parse(shlex.split(command.partition("--recipe")[2])).for_gpu().model_dump(mode="json")
    shipped = json.loads((ROOT / f"assets/heads/SmolLM2-{size}-Instruct/heads.json").read_bytes())["recipe"]
    shared = shipped.keys() & documented.keys() - {"prompts_by"}  # their prompts were written beforehand
    assert len(shared) >= 10
    assert {name: documented[name] for name in shared} == {name: shipped[name] for name in shared}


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


def test_free_prompts_continue_an_empty_user_turn():
    tokenizer = SimpleNamespace(chats=True, in_template=lambda messages: f"<user>{messages[0]['content']}</user>")
    writer = PromptWriter(tokenizer, lambda texts, _: [f"What is {text}? And" for text in texts], random.Random(0))
    assert writer.free(2) == ["What is <user>?"] * 2


@pytest.mark.parametrize("kind", ["chat", "free", "short", "stubs", "long"])
@pytest.mark.parametrize("chats", [True, False])
def test_every_kind_of_prompt_is_filled_in(kind, chats):
    tokenizer = SimpleNamespace(chats=chats, in_template=lambda messages: messages[0]["content"])
    prompts = getattr(PromptWriter(tokenizer, lambda texts, _: [" more."] * len(texts), random.Random(0)), kind)(200)
    assert len(prompts) == 200
    assert all("more." in prompt and "{" not in prompt for prompt in prompts)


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
