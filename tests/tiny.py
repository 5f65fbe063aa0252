"""Tiny random models with a byte-level tokenizer, and the naive decoder that they are checked against."""

from functools import lru_cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, PreTrainedTokenizerFast

EOS = 256
CONTEXT = 160
SIZES = {
    "hidden_size": 48, "num_hidden_layers": 3, "num_attention_heads": 4, "max_position_embeddings": CONTEXT,
    "vocab_size": 257, "eos_token_id": EOS, "bos_token_id": EOS, "pad_token_id": EOS, "initializer_range": 0.12,
}  # fmt: skip
GATED = {"intermediate_size": 70, "num_key_value_heads": 2, "head_dim": 12}
ARCHITECTURES = {
    "llama": GATED,
    "qwen2": GATED,
    "mistral": {**GATED, "sliding_window": 6},
    "gemma2": {**GATED, "sliding_window": 6},
    "qwen3": GATED,
    "gpt2": {},
    "gpt_neox": {"intermediate_size": 70},
    "opt": {"ffn_dim": 70, "word_embed_proj_dim": 32, "init_std": 0.12},
    "bloom": {},
}
DELTA = {
    **GATED, "head_dim": 16, "linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2,
    "linear_num_value_heads": 4, "layer_types": ["linear_attention", "full_attention", "linear_attention"],
}  # fmt: skip
RECURRENT = {
    "qwen3_5_text": DELTA,
    "qwen3_5": DELTA,
    "mamba": {"state_size": 8},
    "mamba2": {"state_size": 8, "num_heads": 8, "head_dim": 12, "n_groups": 2, "chunk_size": 8},
    "rwkv": {"attention_hidden_size": 48, "intermediate_size": 70},
    "lfm2": {**GATED, "layer_types": ["conv", "full_attention", "conv"]},
    "falcon_h1": {**GATED, "mamba_d_ssm": 48, "mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 8},
}
OTHERS = {
    "phi3": {"intermediate_size": 70},
    "mistral3": {**GATED, "model_type": "mistral", "sliding_window": None},
    "gemma4_text": {
        **GATED, "global_head_dim": 16, "sliding_window": 6, "num_hidden_layers": 4, "num_kv_shared_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"] * 2, "vocab_size_per_layer_input": 257,
        "hidden_size_per_layer_input": 8,
    },
}  # fmt: skip
WRAPPERS = {
    "qwen3_5": {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 48},
    "mistral3": {"num_hidden_layers": 1, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2},
}
"""The vision models of those that hold their text model inside, as they are published."""


def save_tokenizer(folder, first_id=0):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {character: (index + first_id) % 256 for index, character in enumerate(alphabet)}
    tokenizer = Tokenizer(models.BPE({**vocabulary, "<end>": EOS}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>").save_pretrained(folder)


def save_model(folder, architecture="llama", seed=0, stored=torch.bfloat16, first_id=0, **changes):
    save_tokenizer(folder, first_id)
    torch.manual_seed(seed)
    sizes = {**SIZES, **(ARCHITECTURES | RECURRENT | OTHERS)[architecture], **changes}
    if vision := WRAPPERS.get(architecture):
        config = AutoConfig.for_model(architecture, text_config=sizes, vision_config=dict(vision))
        model = AutoModelForImageTextToText.from_config(config)
    else:
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **sizes))
    unsettle(model)
    model.to(stored).save_pretrained(folder)
    return str(folder)


@torch.no_grad()
def unsettle(model):
    """Norms start at one and biases at zero, which would hide a mistake in either."""
    for parameter in model.parameters():
        if parameter.ndim == 1 and parameter.is_floating_point():
            parameter += 0.1 * torch.randn_like(parameter)


def reference(folder):
    wrapped = AutoConfig.from_pretrained(folder).model_type in WRAPPERS
    auto = AutoModelForImageTextToText if wrapped else AutoModelForCausalLM
    return auto.from_pretrained(folder, dtype=torch.float32).eval()


def generated(model, prompt_ids, max_new_tokens):
    """What transformers' own greedy `generate` writes."""
    ids = torch.tensor([prompt_ids])
    output = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=max_new_tokens, do_sample=False)
    return output[0, len(prompt_ids) :].tolist()


def naive_greedy(model, prompt_ids, max_new_tokens, repetition_penalty=None):
    """No KV cache and no drafts: the whole text through the model for every token."""
    return list(_naive_greedy(model, tuple(prompt_ids), max_new_tokens, repetition_penalty))


@lru_cache  # each backend is held to the same texts
@torch.no_grad()
def _naive_greedy(model, prompt_ids, max_new_tokens, repetition_penalty):
    text = list(prompt_ids)
    while len(text) < min(len(prompt_ids) + max_new_tokens, CONTEXT):
        logits = model(torch.tensor([text]), use_cache=False).logits[0, -1]
        for token in set(text) if repetition_penalty else ():
            logits[token] *= repetition_penalty if logits[token] < 0 else 1 / repetition_penalty
        text.append(int(logits.argmax()))
        if text[-1] == EOS:
            break
    return text[len(prompt_ids) :]
