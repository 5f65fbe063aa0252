"""llama.cpp as a peer, on the same weights at F16. Needs the `peers` extra."""

from __future__ import annotations

import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import torch
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

from specviz.engine.engine import Engine
from specviz.errors import SpecvizError
from specviz.measuring.peers import Peer, PeerRun
from specviz.models.loading import read_weights
from specviz.settings import Settings

_LOOKUP_TOKENS = 2  # what its binding advises on a CPU; the default of 10 is for a GPU


def llama_cpp_peers(engine: Engine, context: int) -> dict[str, Peer]:
    target = engine.setup.parts.target
    source, threads = read_weights(engine.name, torch.device("cpu"), "auto"), torch.get_num_threads()
    if source.config.model_type != "llama" or source.config.rope_parameters["rope_type"] != "default":
        raise SpecvizError(f"only plain Llama models are converted for it, and {engine.name} is not one")

    def peer(path: Path, drafter: Any) -> Peer:
        model = llama_cpp.Llama(
            str(path), n_ctx=context, n_threads=threads, n_threads_batch=threads, draft_model=drafter,
            logits_all=drafter is not None, n_gpu_layers=0 if target.model.device.type == "cpu" else -1,
            use_mmap=False, verbose=False,
        )  # fmt: skip

        def run(prompt: list[int], settings: Settings) -> PeerRun:
            model.reset()
            model.set_seed(settings.seed % 2**31)
            tokens, stamps = [], []
            stream = model.generate(
                prompt, temp=settings.temperature, top_k=settings.top_k or 0, top_p=settings.top_p or 1.0, min_p=0,
                repeat_penalty=settings.repetition_penalty or 1.0,
            )  # fmt: skip
            for token in islice(stream, settings.max_new_tokens):
                tokens.append(token)
                stamps.append(time.perf_counter())
                if token in target.tokenizer.eos_ids:
                    break
            return PeerRun(tokens, len(tokens) - 1, stamps[-1] - stamps[0])

        return run

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.gguf"
        _write_gguf(source, path)
        lookup = LlamaPromptLookupDecoding(num_pred_tokens=_LOOKUP_TOKENS)
        return {"llama.cpp F16": peer(path, None), "llama.cpp F16, prompt lookup": peer(path, lookup)}


def _write_gguf(source: Any, path: Path) -> None:
    """The peer is fed our token ids, so its vocabulary is only placeholders."""
    config = source.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([f"<0x{i:02X}>" if i < 256 else f"t{i}" for i in range(config.vocab_size)])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in source.named_parameters():
        tensor = weight.detach()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, not halves
            tensor = tensor.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        tensor = tensor.half() if tensor.ndim == 2 else tensor.float()
        writer.add_tensor(str(names.get_name(name, try_suffixes=(".weight", ".bias"))), tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
