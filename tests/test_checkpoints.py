"""Checkpoints as people have them: wrapped, paired with a near relative, or in a format that we do not read."""

import json
import shutil
from itertools import cycle

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, Gemma3nConfig, Gemma3nForCausalLM, Gemma3nTextConfig

import specviz
from benchmarks import tiny_configs
from specviz import SpecvizError
from specviz.backends.transformers import model as stock
from specviz.inputs.settings import Settings
from specviz.loading import foreign, hub
from specviz.loading.checkpoint import load_model
from tests import tiny
from tests.conftest import BACKENDS

pytestmark = pytest.mark.usefixtures("cheap_drafts")
TEMPLATE = "{% for turn in messages %}[{{ turn.content }}]{% endfor %}"


def assert_equal_to_transformers(engine, folder, prompt="abc abc", **way):
    trace = engine.generate(prompt, max_new_tokens=12, **way)
    assert trace.token_ids == tiny.generated(tiny.reference(folder), trace.prompt_token_ids, 12)
    return trace


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_text_model_comes_out_of_its_vision_wrapper(backend, tmp_path):
    folder = tiny.save_model(tmp_path, "mistral3")
    engine = specviz.load(folder, device="cpu", backend=backend, draft_model=folder)
    assert_equal_to_transformers(engine, folder, drafter="model", tree=True)
    assert assert_equal_to_transformers(engine, folder, drafter="early-exit", draft_length=2).compute_path == backend


def test_any_other_text_model_runs_inside_its_wrapper_with_the_processors_template(tmp_path):
    folder = tiny.save_model(tmp_path, "mistral3", model_type="ministral", sliding_window=6)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    engine = specviz.load(folder, device="cpu")
    trace = assert_equal_to_transformers(engine, folder, drafter="early-exit", draft_length=2)
    assert engine.tokenizer.decode(trace.prompt_token_ids) == "[abc abc]"


def test_gemma_3n_runs_without_the_library_that_its_images_need(tmp_path):
    config = tiny_configs.config_for(Gemma3nTextConfig)
    torch.manual_seed(0)
    theirs = Gemma3nForCausalLM(config).eval()
    weights = {name.replace("model.", "model.language_model."): each for name, each in theirs.state_dict().items()}
    del weights["lm_head.weight"]  # tied
    save_file({**weights, "model.vision_tower.weight": torch.ones(1)}, tmp_path / "model.safetensors")
    Gemma3nConfig(text_config=config.to_dict()).save_pretrained(tmp_path)
    tiny.save_tokenizer(tmp_path)
    trace = specviz.load(tmp_path, device="cpu").generate("abc abc", draft_length=2, max_new_tokens=8)
    assert trace.token_ids == tiny.generated(theirs, trace.prompt_token_ids, 8)


def test_a_chat_model_with_no_generation_config_ends_at_its_tokenizers_end(tmp_path):
    folder = tiny.save_model(tmp_path, "gpt2", eos_token_id=3)
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    (tmp_path / "generation_config.json").unlink()
    assert specviz.load(folder, device="cpu").runner.tokenizer.eos_ids == {3, tiny.EOS}


def test_gemma_4_exits_early_before_and_among_its_shared_layers(tmp_path):
    folder = tiny.save_model(tmp_path, "gemma4_text", stored=torch.float32)
    engine = specviz.load(folder, device="cpu")
    for layer in 1, None, 3:
        assert_equal_to_transformers(engine, folder, drafter="early-exit", draft_length=2, exit_layer=layer)


def test_early_exit_is_not_offered_where_the_first_layers_cannot_run_alone(folder, monkeypatch):
    monkeypatch.setattr(stock, "cut_layers", lambda *_: torch.ones(2).view(3))
    engine = specviz.load(folder, device="cpu", backend="transformers")
    assert "early-exit" not in engine.runner.drafters
    with pytest.raises(SpecvizError, match=r"first layers alone \(shape.*Or use lookup"):
        engine.generate("abc", drafter="early-exit")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_draft_model_may_lack_an_added_token_or_have_one(backend, folder, tmp_path):
    larger = tiny.save_model(tmp_path, vocab_size=258)
    tokenizer = AutoTokenizer.from_pretrained(larger)
    tokenizer.add_tokens(["<tool>"])
    tokenizer.save_pretrained(larger)
    for target, draft in (larger, folder), (folder, larger):
        engine = specviz.load(target, device="cpu", draft_model=draft, backend=backend)
        trace = assert_equal_to_transformers(engine, target, "<tool>a<tool>", drafter="model", draft_length=2)
        assert (257 in trace.prompt_token_ids) == (target == larger)
        assert trace.rounds[0].draft_length == 2


def with_generation_config(folder, tmp_path, **fields):
    path = shutil.copytree(folder, tmp_path / "model") / "generation_config.json"
    path.write_text(json.dumps({"eos_token_id": tiny.EOS, **fields}))
    return path.parent


RULES = [
    lambda plain: {"suppress_tokens": plain[1:4], "do_sample": True, "top_k": 2, "min_p": 0.9},
    lambda plain: {"begin_suppress_tokens": plain[:1], "forced_eos_token_id": 7},
    lambda plain: {"bad_words_ids": [plain[2:4]]},
    lambda plain: {"sequence_bias": [[plain[:1], -1.0], [[plain[1], 97], 9.0], [[98], 3.0]]},
    lambda plain: {"no_repeat_ngram_size": 1, "remove_invalid_values": True},
    lambda plain: {"eos_token_id": plain[1], "min_new_tokens": 5, "min_length": 99},
    lambda plain: {"eos_token_id": plain[1], "min_length": 12},
    lambda plain: {"exponential_decay_length_penalty": [2, 3.0]},
    lambda plain: {"encoder_repetition_penalty": 50.0},
]


@pytest.mark.parametrize(("rule", "backend"), list(zip(RULES, cycle(BACKENDS))))
def test_the_rules_of_generation_config_give_transformers_tokens(rule, backend, folder, naive, tuned, tmp_path):
    plain = tiny.generated(naive, tuned.tokenizer.encode("abc abc"), 12)
    folder = with_generation_config(folder, tmp_path, **rule(plain))
    engine, theirs = specviz.load(folder, device="cpu", backend=backend, draft_model=folder), tiny.reference(folder)
    assert assert_equal_to_transformers(engine, folder, drafter="model", tree=True).token_ids != plain
    theirs.generation_config.repetition_penalty = 2.0
    trace = engine.generate("abc abc", max_new_tokens=12, drafter="model", draft_length=3, repetition_penalty=2)
    assert trace.token_ids == tiny.generated(theirs, trace.prompt_token_ids, 12)
    assert trace.summary.matches_plain


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_suppressed_token_is_sampled(backend, folder, tmp_path):
    folder = with_generation_config(folder, tmp_path, suppress_tokens=list(range(8, 257)))
    engine = specviz.load(folder, device="cpu", backend=backend)
    for rule in "coupled", "rejection":
        how = {"drafter": "early-exit", "draft_length": 2, "max_new_tokens": 48}
        trace = engine.generate("abc", temperature=2, rule=rule, seed=0, **how)
        assert set(trace.token_ids) == set(range(8))


def test_sampling_defaults_search_and_rules_that_are_off_are_no_rules(folder, tmp_path):
    off = {"suppress_tokens": [], "min_length": 0, "guidance_scale": 1.0, "renormalize_logits": True}
    folder = with_generation_config(folder, tmp_path, **off, do_sample=True, repetition_penalty=2.0, num_beams=2)
    assert load_model(folder, "cpu", backend="transformers").sampler(Settings(), 1).rules is None


@pytest.mark.parametrize(
    "field", [{"guidance_scale": 2.0}, {"watermarking_config": {"bias": 2.0}}, {"bad_words_ids": [-1]}], ids=str
)
def test_a_rule_that_cannot_be_applied_is_refused_by_name(field, folder, tmp_path):
    with pytest.raises(SpecvizError, match=f"{min(field)}.*generation_config.json"):
        specviz.load(with_generation_config(folder, tmp_path, **field), device="cpu", backend="transformers")


def test_the_checkpoints_stop_strings_end_the_text(folder, tuned, tmp_path):
    stop = tuned.generate("abc", max_new_tokens=20).text.replace("\ufffd", "")[3]
    engine = specviz.load(with_generation_config(folder, tmp_path, stop_strings=stop), device="cpu")
    ours, asked = engine.generate("abc"), tuned.generate("abc", stop=stop)
    assert (ours.token_ids, ours.text, ours.finish_reason) == (asked.token_ids, asked.text, "stop")


def test_a_weight_with_no_place_is_refused_unless_the_text_cannot_depend_on_it(folder, tmp_path):
    spare = "model.layers.0.self_attn.rotary_emb.inv_freq", "v_head.summary.bias", "model.layers.3.eh_proj.weight"
    weights = load_file(f"{folder}/model.safetensors") | {name: torch.ones(1) for name in spare}
    path = shutil.copytree(folder, tmp_path / "model") / "model.safetensors"
    save_file(weights, path)
    assert_equal_to_transformers(specviz.load(path.parent, device="cpu"), folder)
    for name in "model.layers.0.mlp.up_proj.weight_scale", "model.layers.4.mlp.up_proj.weight", "model.norm.bias":
        save_file({**weights, name: torch.ones(1)}, path)
        with pytest.raises(SpecvizError, match=f"{name}, which its architecture.*no place"):
            specviz.load(path.parent, device="cpu")


MEDUSA = json.dumps({"base_model_name_or_path": "base", "medusa_num_heads": 2})
FOREIGN = [
    ({"model-q4.gguf": "GGUF"}, "GGUF format.*safetensors model"),
    ({"model-q4.gguf": "GGUF", "config.json": '{"model_type": "llama"}'}, "GGUF format.*safetensors model"),
    ({"adapter_model.safetensors": "", "adapter_config.json": "{}"}, "LoRA adapter.*merge_and_unload"),
    ({"medusa_lm_head.pt": "", "config.json": MEDUSA}, "Medusa heads.*specviz train"),
    ({"model.safetensors": "", "config.json": '{"model_type": "medusa"}'}, "Medusa heads.*specviz train"),
]


@pytest.mark.parametrize(("files", "message"), FOREIGN)
@pytest.mark.parametrize("role", ["model", "draft_model", "heads"])
def test_a_foreign_format_is_refused_by_name(files, message, role, folder, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (fetched := tmp_path / "snapshot").mkdir()
    for name in [name for name in files if name.endswith(".json")]:
        (fetched / name).write_text(files[name])
    monkeypatch.setattr(hub, "_fetched", {})
    monkeypatch.setattr(hub, "snapshot_download", lambda *_, **__: fetched)
    monkeypatch.setattr(foreign, "list_repo_files", lambda _: list(files))
    for given in tmp_path, tmp_path / next(iter(files)), "someone/thing":
        with pytest.raises(SpecvizError, match=message):
            specviz.load(**{"model": folder, role: given}, device="cpu", backend="transformers")


def test_other_files_and_folders_are_told_what_is_wanted(folder, tmp_path):
    (tmp_path / "blob").write_bytes(b"GGUF\x03")
    for arguments, message in [
        ({"model": tmp_path / "blob"}, "GGUF format"),
        ({"model": "someone/thing-GGUF:Q4_K_M"}, "GGUF format"),
        ({"model": f"{folder}/model.safetensors"}, "is a file; give the folder"),
        ({"model": folder, "heads": tmp_path}, "specviz train.*EAGLE-3 or DFlash"),
    ]:
        with pytest.raises(SpecvizError, match=message):
            specviz.load(**arguments, device="cpu", backend="transformers")


def test_a_whole_model_loads_whatever_lies_beside_it(tmp_path):
    folder = tiny.save_model(tmp_path, "gpt2", medusa_num_heads=2)
    (tmp_path / "model-q4.gguf").write_bytes(b"GGUF")
    assert_equal_to_transformers(specviz.load(folder, device="cpu"), folder)
