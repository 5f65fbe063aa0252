"""The shipped byte-level model: training it, and saving it as an ordinary Llama with parallel heads."""

import random
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from experiments.multitoken import corpus
from experiments.multitoken.fitting import RATE, fit
from experiments.multitoken.network import MultiTokenModel
from specviz.backends.ops import EPSILON
from specviz.heads import store
from specviz.heads.layers import ROTARY_BASE, Layer, LayerShape
from specviz.loading import devices
from specviz.loading.checkpoint import load_model, quiet
from specviz.system import machine
from specviz.training import evaluate
from specviz.training.data import read
from specviz.training.writing import Writer

SHAPE, LAYERS, HEADS = LayerShape(width=128, attention_heads=2, mlp_size=320), 19, 8
CONTEXT, BATCH, STEPS = 256, 8, 3600
_PROMPT_BYTES, _REPORT_PROMPTS, _REPORT_BYTES = 96, 64, 64


def prompts(count: int, seed: int) -> list[str]:
    """Stretches of files that the model never saw. Each starts at the start of a line."""
    text, rng = "\n".join(corpus.documents(held_out=True)), random.Random(seed)
    starts = [text.rfind("\n", 0, rng.randrange(len(text) - _PROMPT_BYTES)) + 1 for _ in range(count)]
    return [text[start : start + _PROMPT_BYTES] for start in starts]


def train(steps: int) -> tuple[MultiTokenModel, dict[str, Any]]:
    """The model and its recipe."""
    devices.limit_threads()
    machine.keep_freed_memory()
    torch.manual_seed(0)
    device, started = devices.choose_device(None), time.monotonic()
    model, generator = MultiTokenModel(256, SHAPE, LAYERS, HEADS).to(device), torch.Generator().manual_seed(0)
    data = corpus.as_bytes(corpus.documents(held_out=False))
    for step, losses in enumerate(fit(model, lambda: corpus.windows(data, BATCH, CONTEXT, generator), steps), 1):
        if step % 100 == 0:
            print(f"step {step} of {steps}, loss by head:", *(f"{loss:.2f}" for loss in losses), flush=True)
    tokens, targets = corpus.windows(corpus.as_bytes(corpus.documents(held_out=True)), 256, CONTEXT, generator)
    with torch.no_grad():
        hidden_states = model.cpu().hidden_states(tokens)
        held_out_losses = [round(model.loss(hidden_states, targets, head).item(), 3) for head in range(HEADS)]
    return model, {
        "command": "python -m experiments.multitoken model",
        "text": corpus.CREDIT,
        "hardware": devices.describe(device),
        "minutes": round((time.monotonic() - started) / 60, 1),
        "steps": steps,
        "batch_tokens": BATCH * CONTEXT,
        "data_tokens": len(data),
        "rate": RATE,
        "held_out_loss_by_head": held_out_losses,
    }


def save(model: MultiTokenModel, recipe: dict[str, Any], folder: Path, heads_folder: Path) -> None:
    """The shared layers and the first head are the model. The other heads only draft."""
    with quiet():
        _as_llama(model).bfloat16().save_pretrained(folder)
        _byte_tokenizer().save_pretrained(folder)
    drafting = [head.state_dict() for head in list(model.heads)[1:]]
    stack = Layer(replace(model.shape, count=len(drafting)))
    stack.load_state_dict({name: torch.stack([head[name] for head in drafting]) for name in drafting[0]})
    loaded = replace(load_model(folder, "cpu"), name=folder.name)
    layer_ids = (loaded.model.middle_layer,)
    asked = [loaded.tokenizer.prompt(text) for text in prompts(_REPORT_PROMPTS, seed=1)]
    writer = Writer(loaded, layer_ids)
    texts = writer.write(asked, [0.0] * len(asked), _REPORT_BYTES)
    stored, report = evaluate.measure(stack, loaded, read(loaded.model, texts, layer_ids), layer_ids)
    heads_folder.mkdir(parents=True, exist_ok=True)
    store.save(stored, heads_folder, loaded, recipe, report)


def _as_llama(model: MultiTokenModel) -> Any:
    shape, layers = model.shape, list[Any]([*model.shared_layers, model.heads[0]])
    sizes: Any = {
        "vocab_size": 256,
        "hidden_size": shape.width,
        "intermediate_size": shape.mlp_size,
        "num_attention_heads": shape.attention_heads,
        "num_hidden_layers": len(layers),
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": EPSILON,
        "bos_token_id": None,
        "eos_token_id": None,
        "rope_parameters": {"rope_type": "default", "rope_theta": ROTARY_BASE},
        "specviz_trunk_layers": len(model.shared_layers),
    }
    llama: Any = LlamaForCausalLM(LlamaConfig(**sizes))  # its norms' gains start at 1, and stay there
    pairs = [(llama.model.embed_tokens, model.embedding.weight), (llama.lm_head, model.lm_head.weight)]
    for theirs, ours in zip(llama.model.layers, layers, strict=True):
        attention, mlp = theirs.self_attn, theirs.mlp
        pairs += zip((attention.q_proj, attention.k_proj, attention.v_proj), ours.qkv_weight.chunk(3), strict=True)
        pairs += zip((mlp.gate_proj, mlp.up_proj), ours.gate_up_weight.chunk(2), strict=True)
        pairs += [(attention.o_proj, ours.attention_out_weight), (mlp.down_proj, ours.down_weight)]
    for module, weight in pairs:
        module.weight.data.copy_(weight.data)
    return llama


def _byte_tokenizer() -> Any:
    """A token's id is its byte."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    # The byte-level format spells a printable byte as itself, and the others as the characters from 256 on.
    vocabulary = {chr(byte): byte for byte in printable} | {chr(256 + i): byte for i, byte in enumerate(others)}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer)
