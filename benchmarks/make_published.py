"""Makes tests/fixtures/published: tiny random heads, saved by their makers' code, and the logits that it drafts.

The makers' packages need an older transformers than ours, so this runs apart:

    pip install torch speculators==0.9.0 dflash==0.1.0
    python -m benchmarks.make_published FOLDER
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

import dflash.model
import torch
from safetensors.torch import load_file, save_file
from speculators import SpeculatorsConfig, VerifierConfig
from speculators.convert.eagle.eagle3_converter import Eagle3Converter
from speculators.models.dflash import DFlashDraftModel, DFlashSpeculatorConfig
from speculators.models.eagle3 import Eagle3DraftModel, Eagle3SpeculatorConfig
from speculators.proposals.greedy import GreedyTokenProposalConfig
from transformers import LlamaConfig, Qwen3Config

from tests import rounds, tiny

LAYER = {
    "hidden_size": 32, "intermediate_size": 40, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 12,
    "vocab_size": 257, "rms_norm_eps": 1e-3, "max_position_embeddings": 160, "num_hidden_layers": 1,
}  # fmt: skip
LLAMA3 = {
    "rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}  # fmt: skip
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 40}
MIXED = {"num_hidden_layers": 2, "layer_types": ["sliding_attention", "full_attention"], "use_sliding_window": True}
NUM_DRAFT_TOKENS, BLOCK, MASK = 96, 5, 250


def randomise(head):
    for name, parameter in head.named_parameters():
        if "embed_tokens" not in name:
            values = 1 + 0.2 * torch.randn_like(parameter) if "norm" in name else 0.15 * torch.randn_like(parameter)
            parameter.copy_(values.bfloat16())
    return head


def save(head, folder):
    """In bfloat16, as they are published. The copy of the makers' code stays behind."""
    head.bfloat16().save_pretrained(folder)
    for path in folder.iterdir():
        if path.name not in ("config.json", "model.safetensors"):
            path.unlink()


def from_speculators(network, config_class, layer, **options):
    verifier = VerifierConfig(name_or_path="model", architectures=["Qwen3ForCausalLM"])
    about = SpeculatorsConfig(
        algorithm=config_class.model_fields["speculators_model_type"].default, verifier=verifier,
        proposal_methods=[GreedyTokenProposalConfig()], default_proposal_method="greedy",
    )  # fmt: skip
    head = network(
        config_class(
            transformer_layer_config=layer, draft_vocab_size=NUM_DRAFT_TOKENS, speculators_config=about, **options
        )
    )
    kept = torch.randperm(257)[:NUM_DRAFT_TOKENS].sort().values
    head.load_vocab_mappings(torch.isin(torch.arange(257), kept), kept - torch.arange(NUM_DRAFT_TOKENS))
    head.load_verifier_weights()
    return randomise(head)


def reopened(network, folder):
    config = network.config_class.from_pretrained(folder)
    config.transformer_layer_config._attn_implementation = "eager"
    return network.from_pretrained(folder, config=config, dtype=torch.float32).eval()


def by_layer(model, head, text):
    hidden_states = model(torch.tensor([text]), output_hidden_states=True).hidden_states
    return torch.cat([hidden_states[layer] for layer in head.target_layer_ids], -1)


def widened(head, logits):
    """To the model's vocabulary."""
    return torch.full((257,), -torch.inf).index_copy(0, torch.arange(len(logits)) + head.d2t, logits)


def eagle3_logits(model, head, text, branch):
    """Training feeds each step the text's next token, so a text that ends with the branch drafts along it."""
    tokens, logits = [*text, *branch], []
    hook = head.lm_head.register_forward_hook(lambda module, inputs, output: logits.append(output))
    inputs = torch.tensor([tokens[1:]])
    head(by_layer(model, head, tokens[:-1]), inputs, torch.zeros_like(inputs), ttt_steps=len(branch) + 1)
    hook.remove()
    return widened(head, logits[-1][0, len(text) - 2])


def speculators_dflash_logits(model, head, text, branch):
    tokens = torch.tensor([[*text, *[0] * BLOCK]])
    anchor = torch.arange(tokens.shape[1])[None] == len(text) - 1
    hidden_states = by_layer(model, head, tokens[0].tolist())
    logits = head._backbone_forward(
        hidden_states, tokens, anchor, hidden_states[..., :32], torch.zeros_like(tokens), max_anchors=1
    )[1]
    return widened(head, logits[0, len(branch) + (not head.config.sample_from_anchor)])


def dflash_logits(model, head, text):
    """The makers' own loop, with its cache. Its drafts are overruled, so that the rounds go as the script says."""
    blocks, compute, script = {}, head.compute_logits, iter(rounds.script(text))

    def overruled(hidden, output_head):
        length, right = next(script, (0, 0))
        blocks[length] = compute(hidden, output_head)[0]
        drafts = [token if i < right else rounds.wrong(token) for i, token in enumerate(text[length:][: BLOCK - 1])]
        return torch.nn.functional.one_hot(torch.tensor([drafts]), 257).float()[:, : hidden.shape[1]]

    with mock.patch.object(head, "compute_logits", overruled):
        written = head.spec_generate(model, torch.tensor([rounds.PROMPT]), len(text) - len(rounds.PROMPT), None)
    assert written[0].tolist() == text
    return lambda text, branch: blocks[len(text)][len(branch)]


def original_eagle3(folder):
    """The first release's names and flat configuration, with no embedding. The makers' converter reads it."""
    shutil.copytree("eagle3", folder)
    tensors = load_file(folder / "model.safetensors")
    del tensors["embed_tokens.weight"]
    save_file(
        {name.replace("layers.0", "midlayer"): each for name, each in tensors.items()}, folder / "model.safetensors"
    )
    config = {**LAYER, "architectures": ["LlamaForCausalLM"], "model_type": "llama", "rope_theta": 300.0}
    (folder / "config.json").write_text(json.dumps({**config, "draft_vocab_size": NUM_DRAFT_TOKENS}, indent=1))
    with tempfile.TemporaryDirectory() as converted:
        Eagle3Converter().convert(folder, converted, "model", validate=False)
        head = reopened(Eagle3DraftModel, converted)
    head._load_verifier_weights(overwrite_embed_tokens=True)  # loading leaves a missing one uninitialised
    return head


def main():
    model = tiny.reference(tiny.save_model(Path("model"), "qwen3", hidden_size=32, num_hidden_layers=8))
    text, logits_of = rounds.greedy_text(model), {}

    for name, layer, options in [
        ("eagle3", LlamaConfig(**LAYER, rope_parameters=LLAMA3), {"norm_before_residual": True}),
        ("eagle3-biases", LlamaConfig(**LAYER, attention_bias=True, mlp_bias=True), {"norm_before_fc": True}),
        (
            "eagle3-two-layers", Qwen3Config(**{**LAYER, "num_hidden_layers": 2}),
            {"fc_norm": True, "norm_output": True, "eagle_aux_hidden_state_layer_ids": [1, 3, 6, 7]},
        ),
    ]:  # fmt: skip
        save(from_speculators(Eagle3DraftModel, Eagle3SpeculatorConfig, layer, **options), Path(name))
        head = reopened(Eagle3DraftModel, name)
        logits_of[name] = lambda text, branch, head=head: eagle3_logits(model, head, text, branch)
    converted = original_eagle3(Path("eagle3-original"))
    logits_of["eagle3-original"] = lambda text, branch: eagle3_logits(model, converted, text, branch)

    scales = {"input_embedding_scale": 2.0, "output_multiplier": 1.5, "final_logit_softcapping": 3.0}
    for name, layer, options in [
        ("dflash", {"num_hidden_layers": 3, "block_size": BLOCK}, {"target_layer_ids": [1, 3, 6]}),
        ("dflash-sliding", {**MIXED, "sliding_window": 7, "rope_parameters": YARN}, {"block_size": BLOCK, **scales}),
    ]:
        config = Qwen3Config(
            **{**LAYER, **layer}, num_target_layers=8, dflash_config={"mask_token_id": MASK, **options}
        )
        save(randomise(dflash.model.DFlashDraftModel(config)), Path(name))
        head = dflash.model.DFlashDraftModel.from_pretrained(name, dtype=torch.float32)
        logits_of[name] = dflash_logits(model, head, text)
    options = {"block_size": BLOCK, "mask_token_id": MASK, "aux_hidden_state_layer_ids": [2, 5]}
    layer = Qwen3Config(**{**LAYER, **MIXED}, sliding_window=128)
    save(from_speculators(DFlashDraftModel, DFlashSpeculatorConfig, layer, **options), Path("dflash-speculators"))
    block = reopened(DFlashDraftModel, "dflash-speculators")
    logits_of["dflash-speculators"] = lambda text, branch: speculators_dflash_logits(model, block, text, branch)

    drafts = {}
    for name, logits in logits_of.items():
        rows = torch.stack([logits(*question) for question in rounds.questions(text)])
        drafts[f"{name}.logits"], drafts[f"{name}.tokens"] = rows.topk(rounds.KEPT)
    save_file({**drafts, "text": torch.tensor(text)}, "drafts.safetensors")


if __name__ == "__main__":
    torch.manual_seed(0)
    with chdir(sys.argv[1]), torch.no_grad():
        main()
