"""Llama and its near relatives: the architectures whose forward pass our own two backends write out."""

from typing import Any

import torch
from torch import Tensor

MEMBERS = ("llama", "mistral", "qwen2", "qwen3")


def unfit(config: Any, *, tuned: bool) -> str | None:
    """Why the static backend, or the tuned one, would not compute exactly this model."""
    if config.model_type not in MEMBERS:
        return f"it runs Llama, Mistral, Qwen2 and Qwen3, not {config.model_type}"
    if config.hidden_act != "silu" or hasattr(config, "quantization_config"):
        return "it takes plain weights and SiLU only"
    if (rope := config.rope_parameters["rope_type"]) not in ("default", "linear", "llama3", "yarn"):
        return f"its rotary positions are a fixed table, which {rope} ones are not"
    if len(set(getattr(config, "layer_types", None) or ())) > 1 or (tuned and window(config)):
        return "it lacks this model's sliding window"
    if tuned and (getattr(config, "attention_bias", False) or getattr(config, "mlp_bias", False)):
        return "it lacks this model's biases"
    return None


def window(config: Any) -> int | None:
    """How far back every layer sees."""
    sliding = "full_attention" not in (getattr(config, "layer_types", None) or ()) and config.model_type != "llama"
    return config.sliding_window if sliding else None


def linears(block: Any) -> list[list[Any]]:
    """A layer's products, grouped by their input: qkv, attention's output, gate and up, down."""
    attention, mlp = block.self_attn, block.mlp
    qkv = [attention.q_proj, attention.k_proj, attention.v_proj]
    return [qkv, [attention.o_proj], [mlp.gate_proj, mlp.up_proj], [mlp.down_proj]]


def qk_norm(block: Any) -> Tensor | None:
    """Qwen3's gains, as [query heads + key heads, head size]."""
    attention = block.self_attn
    if not hasattr(attention, "q_norm"):
        return None
    pairs = (attention.q_norm, attention.q_proj), (attention.k_norm, attention.k_proj)
    return torch.cat(
        [norm.weight.expand(len(linear.weight) // len(norm.weight), -1) for norm, linear in pairs]
    ).detach()


def rotary_tables(source: Any, length: int) -> tuple[Tensor, Tensor]:
    """Cosines and sines in float32, as [length, head size / 2]."""
    device = source.device
    cos, sin = source.model.rotary_emb(torch.zeros(1, device=device), torch.arange(length, device=device)[None])
    return cos[0].chunk(2, -1)[0], sin[0].chunk(2, -1)[0]
