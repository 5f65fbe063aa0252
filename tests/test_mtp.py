"""A checkpoint's own multi-token layers, stored as each family stores them, against transformers' layers."""

import json
import re

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers.modeling_layers import MtpModel

import specviz
from specviz import SpecvizError
from specviz.heads.terms import GUESS_TEMPERATURE
from tests import rounds, tiny

EXPERTS = {"intermediate_size": 40, "moe_intermediate_size": 16, "num_experts_per_tok": 2}
ROUTED = {**EXPERTS, "n_routed_experts": 4, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 1}
SHARED = {**EXPERTS, "num_experts": 4, "shared_expert_intermediate_size": 16}
LATENT = {"q_lora_rank": 16, "kv_lora_rank": 16, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 12}
SLIDING = {"sliding_window": 6, "layer_types": ["sliding_attention", "sliding_attention", "full_attention"]}
HYBRID = {**tiny.DELTA, "layer_types": ["linear_attention", "linear_attention", "full_attention"]}
ERNIE = {"moe_intermediate_size": 16, "moe_num_experts": 4, "moe_k": 2, "num_mtp_layers": 1}
BAILING = {
    "num_local_experts": 4, "n_group": 1, "topk_group": 1, "num_key_value_heads": 4, "head_dim": 12,
    "layer_group_size": 3,
}  # fmt: skip
INKLING = {
    "n_routed_experts": 4, "swa_num_attention_heads": 4, "swa_num_key_value_heads": 2, "swa_head_dim": 12,
    "sliding_window_size": 6, "num_mtp_layers": 2, "mtp_local_layer_ids": [1], "logits_mup_width_multiplier": 1.0,
}  # fmt: skip
FOLLOWING = [
    (r"layers\.(\d)\.(mtp_block\.)?", lambda m: f"model.layers.{3 + int(m[1])}."),
    ("post_norm", "shared_head.norm"),
]
QWEN = [
    ("layers.0.mtp_block", "mtp.layers.0"), ("layers.0.eh_proj", "mtp.fc"), ("layers.0.post_norm", "mtp.norm"),
    ("layers.0.enorm", "mtp.pre_fc_norm_embedding"), ("layers.0.hnorm", "mtp.pre_fc_norm_hidden"),
]  # fmt: skip
APART = [
    ("layers.0.mtp_block", "model.mtp_block.0"), ("layers.0.eh_proj", "model.mtp_linear_proj.0"),
    ("layers.0.enorm", "model.mtp_emb_norm.0"), ("layers.0.hnorm", "model.mtp_hidden_norm.0"),
]  # fmt: skip
FAMILIES = {
    "deepseek": ("deepseek_v3", {**ROUTED, **LATENT, "num_key_value_heads": 4}, FOLLOWING),
    "glm": ("glm4_moe", {**tiny.GATED, **ROUTED}, FOLLOWING),
    "three layers": ("glm4_moe", {**tiny.GATED, **ROUTED, "num_nextn_predict_layers": 3}, FOLLOWING),
    "sliding": ("mellum", {**tiny.GATED, **EXPERTS, **SLIDING, "num_experts": 4, "num_mtp_layers": 1}, QWEN),
    "ernie": ("ernie4_5_moe", {**tiny.GATED, **ERNIE}, APART),
    "bailing": ("bailing_hybrid", {**EXPERTS, **LATENT, **BAILING}, FOLLOWING),
    "convolutions": ("inkling_text", {**tiny.GATED, **EXPERTS, **INKLING}, [("layers", "model.mtp.layers")]),
    "qwen3.5": ("qwen3_5_text", HYBRID, QWEN),
    "qwen3.5 experts": ("qwen3_5_moe_text", {**HYBRID, **SHARED}, QWEN),
}  # fmt: skip


def stored(network, renamings):
    """Checkpoints hold each expert apart."""
    for name, tensor in network.layers.state_dict(prefix="layers.").items():
        for old, new in renamings:
            name = re.sub(f"^{old}" if old.startswith("layers") else old, new, name)
        if not (fused := re.fullmatch(r"(.*experts)\.(\w+)_proj", name)):
            yield name, tensor
            continue
        for index, expert in enumerate(tensor):
            for part, rows in zip(parts := fused[2].split("_"), expert.chunk(len(parts)), strict=True):
                yield f"{fused[1]}.{index}.{part}_proj.weight", rows.clone()


@torch.no_grad()
def save(folder, family):
    """Return transformers' model and layers. As in GLM's checkpoints, the layers have a file of their own."""
    architecture, sizes, renamings = FAMILIES[family]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(tiny.ARCHITECTURES, architecture, {})
        model = tiny.reference(tiny.save_model(folder, architecture, **sizes))
    if family.startswith(("qwen", "bailing")):  # transformers' configuration does not describe their layer
        model.config.update(
            {"num_mtp_layers": 1, "mtp_layer_types": ["full_attention"], "mtp_mlp_layer_types": ["sparse"]}
        )
    network = MtpModel(model, model.config.num_mtp_layers).eval()
    for parameter in network.layers.parameters():
        parameter.copy_(0.15 * torch.randn_like(parameter) + (parameter.ndim == 1))
    if family == "ernie":  # it ends with the model's own norm
        del network.layers[0].post_norm
        vars(network.layers[0])["post_norm"] = model.model.norm
    save_file(dict(stored(network, renamings)), folder / "mtp.safetensors")
    (folder / "model.safetensors").rename(folder / "model-1.safetensors")
    names = {name: path.name for path in folder.glob("*.safetensors") for name in load_file(path)}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": names}))
    return model, network


@torch.no_grad()
def naive_logits(model, network, text, branch):
    """No cache. Each layer reads the whole text; past the last, its own output joins the states that it reads."""
    tokens, last = torch.tensor([[*text, *branch]]), len(network.layers) - 1
    hidden_states = model(torch.tensor([text[:-1]]), output_hidden_states=True, use_cache=False).hidden_states[-1]
    for depth in range(len(branch) + 1):
        index = min(depth, last)
        positions = torch.arange(hidden_states.shape[1])[None] + index + 1
        outputs = network.forward_layer(index, hidden_states, positions, None, input_ids=tokens[:, positions[0]])
        hidden_states = outputs if depth < last else torch.cat([hidden_states, outputs[:, -1:]], 1)
    return model.lm_head(outputs[0, -1])


@pytest.fixture(scope="module", params=FAMILIES)
def family(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mtp")
    return (*save(folder, request.param), specviz.load(folder, device="cpu"))


def assert_drafts_as_transformers(model, network, engine):
    text = rounds.greedy_text(model)
    answered = [
        pair for pair in zip(rounds.drafted(engine, "mtp", text), rounds.questions(text), strict=True) if pair[0]
    ]
    assert len(answered) == len(rounds.NUM_RIGHT) * (7 if engine.runner.drafters["mtp"].layers.supports_trees else 4)
    for guess, question in answered:
        logits, tokens = naive_logits(model, network, *question).topk(rounds.KEPT)
        rounds.assert_same_logits(guess, tokens, logits.numpy(), GUESS_TEMPERATURE)


def test_draft_logits_are_transformers(family):
    assert_drafts_as_transformers(*family)


def test_it_drafts_with_no_flag_and_keeps_the_text_under_every_rule(family, cheap_drafts):
    model, _, engine = family
    trace = engine.generate("a", draft_length=16, max_new_tokens=20, baseline=False)
    assert (trace.settings["drafter"], len(trace.rounds[0].draft_ids)) == ("mtp", 16)
    assert trace.token_ids == tiny.naive_greedy(model, trace.prompt_token_ids, 20)
    sampled = {"temperature": 0.8, "seed": 4, "max_new_tokens": 12, "baseline": False}
    drafted = engine.generate("abc", tree=engine.runner.model.supports_trees, **sampled)
    assert drafted.token_ids == engine.generate("abc", draft_length=0, **sampled).token_ids
    rejection = engine.generate("abc", rule="rejection", draft_length=2, **sampled)
    assert len(rejection.rounds[0].draft_ids) == 2


def test_first_drafts_are_those_of_transformers_own_loop(tmp_path, monkeypatch):
    save(tmp_path, "sliding")
    trace = specviz.load(tmp_path, device="cpu").generate("abc abc", draft_length=1, max_new_tokens=20)
    theirs, forward = [], MtpModel.forward
    monkeypatch.setattr(MtpModel, "forward", lambda *a, **k: theirs.append(forward(*a, **k)) or theirs[-1])
    tiny.reference(tmp_path).generate(torch.tensor([trace.prompt_token_ids]), use_mtp=True, max_new_tokens=20)
    assert [round_.draft_ids for round_ in trace.rounds[:10]] == [ids[0].tolist() for ids, *_ in theirs[:10]]


@pytest.mark.parametrize(("kept", "reason"), [(0, "comes with no multi-token layers"), (3, "cannot run.*missing")])
def test_a_checkpoint_that_lacks_the_layers_still_runs(tmp_path, kept, reason):
    save(tmp_path, "glm")
    tensors = load_file(tmp_path / "model-1.safetensors") | dict(
        [*load_file(tmp_path / "mtp.safetensors").items()][:kept]
    )
    save_file(tensors, tmp_path / "model.safetensors")
    (tmp_path / "mtp.safetensors").unlink()
    engine = specviz.load(tmp_path, device="cpu")
    assert engine.generate("abc", max_new_tokens=3).settings["drafter"] == "lookup"
    with pytest.raises(SpecvizError, match=reason):
        engine.generate("abc", drafter="mtp")


@pytest.mark.parametrize("family", ["qwen3.5", "ernie"])
def test_layers_are_found_in_a_file_that_the_index_leaves_out(tmp_path, family):
    model, network = save(tmp_path, family)
    names = dict.fromkeys(load_file(tmp_path / "model-1.safetensors"), "model-1.safetensors")
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": names}))
    assert_drafts_as_transformers(model, network, specviz.load(tmp_path, device="cpu"))


def test_qwen_as_published_is_a_text_model_inside_a_vision_model(tmp_path):
    model, network = save(tmp_path, "qwen3.5")
    tensors = load_file(tmp_path / "mtp.safetensors") | {
        name.replace("model.", "model.language_model."): tensor
        for name, tensor in load_file(tmp_path / "model-1.safetensors").items()
    }
    save_file(tensors, tmp_path / "model.safetensors")
    text_config = json.loads((tmp_path / "config.json").read_text()) | {"mtp_num_hidden_layers": 1}
    config = {"model_type": "qwen3_5", "architectures": ["Qwen3_5ForConditionalGeneration"], "text_config": text_config}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_drafts_as_transformers(model, network, specviz.load(tmp_path, device="cpu"))
