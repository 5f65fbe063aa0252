"""EAGLE-3 and DFlash. A wrongly wired head still gives the right text, so it is the draft logits that are compared."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoTokenizer

import specviz
from specviz import SpecvizError, cli
from specviz.backends.static import ops
from specviz.decoding import speculation
from specviz.drafters import published
from specviz.drafters.base import Guess
from specviz.drafters.dflash import DFlashDrafter
from specviz.heads.terms import GUESS_TEMPERATURE
from tests import rounds, tiny
from tests.conftest import BACKENDS, FIXTURES
from tests.replays import Tally

PUBLISHED = FIXTURES / "published"
MODEL = PUBLISHED / "model"
MAKERS = {name: tensor.numpy() for name, tensor in load_file(PUBLISHED / "drafts.safetensors").items()}
TEXT = MAKERS["text"].tolist()
LAYOUTS = [name.removesuffix(".logits") for name in MAKERS if name.endswith(".logits")]
FACTORIES = ["eagle3", "dflash"]


def load(heads, model=MODEL, **options):
    return specviz.load(model, device="cpu", heads=PUBLISHED / heads, **options)


@pytest.fixture
def edited(tmp_path):
    def edit(heads, tensors=None, **config):
        folder = shutil.copytree(PUBLISHED / heads, tmp_path / heads)
        (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | config))
        changed = load_file(PUBLISHED / heads / "model.safetensors") | (tensors or {})
        save_file({name: each for name, each in changed.items() if each is not None}, folder / "model.safetensors")
        return folder

    return edit


def assert_drafts_as_the_makers(engine, layout):
    guesses = rounds.drafted(engine, layout.split("-")[0], TEXT)
    for row in zip(guesses, MAKERS[f"{layout}.tokens"], MAKERS[f"{layout}.logits"], strict=True):
        rounds.assert_same_logits(*row, GUESS_TEMPERATURE)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_draft_logits_are_the_makers(graphs, layout, backend):
    assert_drafts_as_the_makers(load(layout, backend=backend), layout)


def nested(*layers):
    return {"eagle_config": {"eagle_aux_hidden_state_layer_ids": list(layers)}}


@pytest.mark.parametrize("config", [nested(1, 3, 4), nested(2, 4, 5), {"num_hidden_layers": 8}], ids=str)
def test_eagle3_drafts_the_same_however_its_makers_describe_it(edited, config):
    assert_drafts_as_the_makers(load(edited("eagle3-original", **config)), "eagle3-original")


def test_deepspecs_eagle3_reads_five_layers_counted_from_the_first_layers_output(edited):
    fuse = load_file(PUBLISHED / "eagle3-original/model.safetensors")["fc.weight"]
    wider = {"fc.weight": torch.nn.functional.pad(fuse, (32, 32))}
    folder = edited("eagle3-original", wider, architectures=["Qwen3Eagle3Model"], target_layer_ids=[0, 1, 3, 4, 6])
    assert_drafts_as_the_makers(load(folder), "eagle3-original")


@pytest.mark.parametrize("backend", BACKENDS)
@torch.no_grad()
def test_ids_that_end_at_the_models_depth_read_its_last_layer_before_the_norm(edited, backend):
    factory = load(edited("eagle3-original", **nested(4, 6, 8)), backend=backend).runner.drafters["eagle3"]
    theirs = tiny.reference(MODEL)(torch.tensor([TEXT]), output_hidden_states=True, tie_last_hidden_states=False)
    ours = factory.model.new_kv_cache(len(TEXT)).prefill(TEXT, factory.layer_ids).hidden_states
    np.testing.assert_allclose(ours, torch.stack(theirs.hidden_states[4::2], 2)[0], atol=1e-4)


@pytest.mark.parametrize(("fitted_to", "backend"), [((2, 4, 5), "static"), ((3, 5, 6), "tuned")])
@torch.no_grad()
def test_of_two_numberings_the_one_that_drafts_better_is_kept(graphs, edited, monkeypatch, fitted_to, backend):
    """These heads pass the hidden state through, to an lm_head that is fitted to the trial under one numbering."""
    monkeypatch.setattr(published, "_TRIAL_TEXTS", ["abcdefghijklmnopqrstuvwxyz"])
    text = AutoTokenizer.from_pretrained(MODEL).encode(published._TRIAL_TEXTS[0])
    output = tiny.reference(MODEL)(torch.tensor([text]), output_hidden_states=True)
    features = torch.nn.functional.rms_norm(output.hidden_states[fitted_to[0]][0, :-1], [32])
    lm_head = torch.linalg.pinv(features) @ (10 * torch.eye(257)[output.logits[0, 1:].argmax(1)])
    tensors = {"fc.weight": torch.eye(32, 96), "norm.weight": torch.ones(32), "d2t": None}
    tensors |= {"midlayer.self_attn.o_proj.weight": torch.zeros(32, 48), "lm_head.weight": lm_head.T.contiguous()}
    tensors |= {"midlayer.mlp.down_proj.weight": torch.zeros(32, 40)}
    folder = edited("eagle3-original", tensors, draft_vocab_size=257, **nested(2, 4, 5))
    assert load(folder, backend=backend).runner.drafters["eagle3"].layer_ids == fitted_to


FULL = {"layer_types": ["full_attention"] * 2}
DFLASH_VARIANTS = {
    "transformers": ({}, 1, lambda distance: distance < 999),
    "deepspec": ({**FULL, "architectures": ["Qwen3DSparkModel"], "markov_rank": 0}, 0, lambda distance: distance < 999),
    "jetspec": ({**FULL, "dflash_config": {"causal_head": True}}, 1, lambda distance: distance >= 0),
    "use_swa": ({**FULL, "dflash_config": {"use_swa": True, "swa_window_size": 7}}, 1, lambda distance: distance < 7),
}
"""What each maker's configuration says, the row of its first draft, and which keys a row sees."""


@pytest.mark.parametrize("variant", DFLASH_VARIANTS)
@torch.no_grad()
def test_dflash_drafts_from_its_makers_row_and_under_their_mask(tmp_path, variant):
    changes, first_row, sees = DFLASH_VARIANTS[variant]
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.15}
    block = {"block_size": 5, "mask_token_id": 250, "target_layer_ids": [1, 7]}
    torch.manual_seed(0)
    head = AutoModel.from_config(AutoConfig.for_model("muse_glimmer_assistant", **sizes, **tiny.GATED, **block)).eval()
    head.save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(json.loads((tmp_path / "config.json").read_text()) | changes))
    model, guesses = tiny.reference(MODEL), rounds.drafted(load(tmp_path), "dflash", TEXT)
    for guess, (text, branch) in zip(guesses, rounds.questions(TEXT), strict=True):
        hidden_states = model(torch.tensor([text[:-1]]), output_hidden_states=True).hidden_states
        masks = model.model.embed_tokens(torch.tensor([[text[-1], 250, 250, 250, 250]]))
        positions = torch.arange(len(text) + 4)
        attention_mask = {"sliding_attention": sees(positions[-5:, None] - positions)[None, None]}
        outputs = head(masks, torch.cat([hidden_states[2], hidden_states[8]], -1), attention_mask).last_hidden_state
        logits, tokens = model.lm_head(outputs[0, len(branch) + first_row]).topk(rounds.KEPT)
        rounds.assert_same_logits(guess, tokens, logits.numpy(), GUESS_TEMPERATURE)


def test_dflash_is_tried_with_and_without_gemmas_embedding_scale(tmp_path, monkeypatch):
    gemma = tiny.save_model(tmp_path, "gemma2", hidden_size=32, num_hidden_layers=8)
    monkeypatch.setattr(published.PublishedFactory, "_acceptance", lambda _, head, texts: head.input_scale)
    scales = [load(name, gemma).runner.drafters["dflash"].head.input_scale for name in ("dflash", "dflash-sliding")]
    assert scales == pytest.approx([32**0.5, 2])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", FACTORIES)
def test_given_heads_are_the_default_and_keep_the_text_under_every_rule(cheap_drafts, kind, backend):
    engine = load(kind, backend=backend)
    sampled = {"temperature": 0.8, "seed": 3, "max_new_tokens": 10, "baseline": False}
    trace = engine.generate("a" * 140, draft_length=16)  # in two chunks, and up to the context's end
    assert (trace.settings["drafter"], trace.finish_reason) == (kind, "context")
    assert trace.token_ids == tiny.naive_greedy(tiny.reference(MODEL), trace.prompt_token_ids, 128)
    assert len(trace.rounds[0].draft_ids) == {"eagle3": 16, "dflash": 4}[kind]
    tree = engine.generate("a", tree=True, **sampled)
    assert tree.token_ids == engine.generate("a", draft_length=0, **sampled).token_ids
    assert any(round_.depth < len(round_.draft_ids) for round_ in tree.rounds)
    first, second = (engine.generate("a", rule="rejection", draft_length=3, **sampled) for _ in range(2))
    assert first.token_ids == second.token_ids
    assert len(first.rounds[0].draft_ids) == 3


@pytest.mark.parametrize(("kind", "num_steps"), [("eagle3", 3), ("dflash", 1)])
def test_a_step_is_one_replay_and_one_small_transfer(graphs, monkeypatch, kind, num_steps):
    engine, seen, speculative_round = load(kind, backend="static"), [], speculation.speculative_round
    tally = Tally(graphs.counts, monkeypatch)

    def counted(*args):
        graphs.counts.clear()
        with tally:
            outcome = speculative_round(*args)
        seen.append(dict(graphs.counts))
        return outcome

    monkeypatch.setattr(speculation, "speculative_round", counted)
    engine.generate("abc", draft_length=3, max_new_tokens=12)
    for own in seen[:3]:  # the steps, the pass, and the head taking in what was committed
        assert (own["replays"], own["transfers"]) == (num_steps + 2, num_steps + 1)
        assert own["numbers"] < 150


@pytest.mark.parametrize("layout", ["eagle3", "dflash"])
def test_in_half_precision_no_matrix_is_widened_and_the_models_tables_are_shared(monkeypatch, layout):
    made = {"matrix": [], "lookup": []}
    for name, tensors in made.items():
        call = getattr(ops.TorchOps, name)
        spy = lambda self, *args, call=call, tensors=tensors: tensors.append((args[0], out := call(self, *args))) or out  # noqa: E731
        monkeypatch.setattr(ops.TorchOps, name, spy)
    engine = load(layout, dtype="bfloat16", backend="static")
    model = engine.runner.model
    assert {matrix.dtype for _, matrix in made["matrix"]} == {torch.bfloat16}
    assert [table.data_ptr() for table, _ in made["lookup"]] == [model.embedding.data_ptr()]
    assert any(matrix is model.lm_head for _, matrix in made["matrix"]) == (layout == "dflash")
    best = [guess.token_ids[0] for guess in rounds.drafted(engine, layout, TEXT)]
    assert np.mean(best == MAKERS[f"{layout}.tokens"][:, 0]) > 0.7


@pytest.mark.parametrize(
    ("heads", "changes", "reason"),
    [
        ("eagle3", {"hidden_size": 48}, "a width of 32, and it has 48"),
        ("eagle3", {"vocab_size": 300}, "257 tokens, and it has 300"),
        ("eagle3", {"seed": 1}, "made for model"),
        ("eagle3", {"architecture": "llama"}, "made for model"),
        ("eagle3-two-layers", {"num_hidden_layers": 5}, "made for model"),
        ("eagle3-original", {"num_hidden_layers": 2}, "it has 2 layers"),
        ("dflash", {"num_hidden_layers": 9}, "8 layers, and it has 9"),
    ],
)
def test_heads_for_another_model_are_refused(tmp_path, heads, changes, reason):
    other = tiny.save_model(tmp_path, **{"architecture": "qwen3", "hidden_size": 32, "num_hidden_layers": 8, **changes})
    with pytest.raises(SpecvizError, match=f"for another model.*{reason}"):
        load(heads, other, backend="transformers")


def test_the_same_model_under_another_name_is_not_refused(tmp_path):
    assert_drafts_as_the_makers(load("eagle3", shutil.copytree(MODEL, tmp_path / "mirror")), "eagle3")


@pytest.mark.parametrize(
    ("heads", "tensors", "config", "reason"),
    [
        ("eagle3", {"fc.weight": torch.zeros(32, 64)}, {}, r"fc.weight has the shape \[32, 64\], where \[32, 96\]"),
        ("eagle3", {"d2t": None}, {}, "lack the weight d2t"),
        ("eagle3", {"d2t": torch.full([96], 200)}, {}, "d2t does not map"),
        ("eagle3", {"norm.weight": torch.full([32], torch.nan)}, {}, "not finite"),
        ("eagle3", {"fc.weight": torch.zeros(32, 96, dtype=torch.int8)}, {}, "quantised"),
        ("eagle3", {}, {"speculators_model_type": "peagle"}, "their design is peagle"),
        ("dflash", {}, {"architectures": ["Qwen3DSparkModel"], "markov_rank": 8}, "their design is DSpark"),
        ("dflash", {}, {"architectures": ["NovelDraftModel"]}, "their design is NovelDraftModel"),
        ("dflash", {}, {"dflash_config": {"attention_value_scale": 0.6}}, "asks for attention_value_scale"),
        ("eagle3-original", {}, {"hidden_act": "gelu"}, "activation is gelu"),
        ("eagle3-original", {}, {"rope_scaling": {"type": "dynamic", "factor": 2.0}}, "rotary positions"),
        ("eagle3-original", {}, {"rope_scaling": {"rope_type": "spiral"}}, "rotary positions"),
        ("eagle3-original", {}, {"num_attention_heads": "four"}, "Cannot run the heads"),
        ("dflash", {}, {"dflash_config": {}}, "config.json lacks 'mask_token_id'"),
        ("dflash", {}, {"block_size": 1}, "block_size"),
        ("dflash", {"extra.weight": torch.zeros(1)}, {"auto_map": {}}, "extra.weight, and their own code is never run"),
    ],
)
def test_heads_of_another_design_are_refused(edited, heads, tensors, config, reason):
    with pytest.raises(SpecvizError, match=reason):
        load(edited(heads, tensors, **config), backend="transformers")


def test_pickles_and_damaged_files_are_refused(edited):
    folder = edited("eagle3-original")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(SpecvizError, match="Cannot run the heads"):
        load(folder)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(SpecvizError, match=r"pickle.*never loaded"):
        load(folder)


def test_code_that_comes_with_the_heads_is_ignored(edited):
    folder = edited("dflash", auto_map={"AutoModel": "own.Model", "AutoConfig": "own.Config"})
    (folder / "own.py").write_text("raise SystemExit")
    assert_drafts_as_the_makers(load(folder), "dflash")


def test_without_their_heads_these_drafters_say_what_to_load():
    with pytest.raises(SpecvizError, match="needs DFlash heads"):
        load("eagle3").generate("abc", drafter="dflash")


@pytest.mark.parametrize("kind", FACTORIES)
@pytest.mark.parametrize("draft_length", ["auto", 2])
def test_heads_that_are_never_right_get_a_note(kind, draft_length):
    trace = load(kind).generate("abc", draft_length=draft_length, baseline=False)
    assert ["may not match this model" in note for note in trace.notes] == [True]


def test_there_is_no_such_note_without_evidence(monkeypatch):
    engine = load("dflash")
    for settings in ({"max_new_tokens": 5}, {"drafter": "lookup"}, {"temperature": 5.0}, {"draft_length": 0}):
        assert engine.generate("abc", **{"draft_length": 1, "max_new_tokens": 40, **settings}).notes == []
    trace = engine.generate("abc", max_new_tokens=40)
    text = [*trace.prompt_token_ids, *trace.token_ids]
    monkeypatch.setattr(DFlashDrafter, "guess", lambda own, _: [Guess(np.array([text[own._length + 1]]), np.ones(1))])
    assert engine.generate("abc", draft_length=1, max_new_tokens=40).notes == []


@pytest.mark.parametrize("kind", FACTORIES)
def test_the_commands_take_published_heads(kind, tmp_path, capsys):
    loading = ["--model", str(MODEL), "--heads", str(PUBLISHED / kind), "--device", "cpu", "--draft-length", "2"]
    cli.main(["generate", "abc", *loading, "--max-new-tokens", "40"])
    assert "may not match this model" in " ".join(capsys.readouterr().err.split())
    (prompts := tmp_path / "prompts.txt").write_text("abc\n")
    cli.main(["bench", "--prompts", str(prompts), *loading, "--max-new-tokens", "8", "--no-stock", "--json"])
    assert [run["settings"]["drafter"] for run in json.loads(capsys.readouterr().out)["runs"]] == [kind]
