"""A model's weights in llama.cpp's format. Needs the `peers` extra."""

from pathlib import Path

import gguf
import torch

from specviz.errors import SpecvizError
from specviz.loading.checkpoint import read_weights

_KINDS = gguf.GGMLQuantizationType


def write(model: str, path: Path, eos_id: int | None, eight_bits: bool = False) -> Path:
    """At F16, or with `eight_bits` at Q8_0. The peer is fed our token ids, so its vocabulary is only placeholders."""
    source = read_weights(model, torch.device("cpu"), "auto")
    config = source.config
    if config.model_type != "llama" or config.rope_parameters["rope_type"] != "default":
        raise SpecvizError(f"only plain Llama models are converted for it, and {model} is not one")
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
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0 if eight_bits else gguf.LlamaFileType.MOSTLY_F16)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([f"<0x{i:02X}>" if i < 256 else f"t{i}" for i in range(config.vocab_size)])
    if eos_id is not None:
        writer.add_eos_token_id(eos_id)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in source.named_parameters():
        tensor = weight.detach()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, not halves
            tensor = tensor.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        kind = _KINDS.F32 if tensor.ndim < 2 else _KINDS.Q8_0 if eight_bits and not tensor.shape[1] % 32 else _KINDS.F16
        theirs = str(names.get_name(name, try_suffixes=(".weight", ".bias")))
        writer.add_tensor(theirs, gguf.quantize(tensor.float().numpy(), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
