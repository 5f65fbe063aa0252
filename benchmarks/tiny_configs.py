"""A tiny configuration of any architecture: its defaults, with every size that it has made small."""

from contextlib import suppress

from tests import tiny

LAYERS = 4
_DEPTHS = "num_hidden_layers num_layers n_layer n_layers decoder_layers encoder_layers num_decoder_layers num_blocks"
_SIZES = {
    32: "hidden_size d_model n_embd dim embed_dim emb_dim embedding_size word_embed_proj_dim lru_width mamba_d_ssm "
    "attention_hidden_size input_embedding_size output_embedding_size embedding_dim out_hidden_size output_proj_dims "
    "ple_embed_dim projection_dim hidden_size_global",
    48: "intermediate_size ffn_dim n_inner d_inner d_ff dff dim_ff ffn_hidden_size decoder_ffn_dim encoder_ffn_dim "
    "intermediate_size_mlp dense_intermediate_size mlp_intermediate_size feed_forward_size",
    16: "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size expert_ffn_hidden_size "
    "moe_shared_expert_intermediate_size kv_lora_rank q_lora_rank o_lora_rank head_dim global_head_dim swa_head_dim "
    "v_head_dim dim_head d_head kv_channels index_head_dim indexer_head_dim attention_head_size "
    "shared_experts_intermediate_size index_n_heads",  # with few heads, sparse attention's scores tie at zero
    8: "qk_rope_head_dim qk_nope_head_dim rotary_dim linear_key_head_dim linear_value_head_dim linear_head_dim "
    "state_size mamba_d_state ssm_state_size chunk_size mamba_chunk_size hidden_size_per_layer_input index_topk "
    "laurel_rank",
    6: "sliding_window attention_chunk_size window_size attention_window_size sliding_window_size",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts mamba_n_heads mamba_num_heads zero_expert_num",
    2: "num_attention_heads num_heads n_head n_heads decoder_attention_heads encoder_attention_heads attention_heads "
    "num_key_value_heads num_experts_per_tok num_experts_per_token moe_k moe_topk top_k_experts "
    "linear_num_key_heads linear_num_value_heads linear_num_heads swa_num_attention_heads swa_num_key_value_heads "
    "num_decoder_attention_heads num_encoder_attention_heads o_groups",
    1: "n_group topk_group n_groups mamba_n_groups pad_token_id first_k_dense_replace num_dense_layers depth",
    tiny.CONTEXT: "max_position_embeddings n_positions max_seq_len max_target_positions",
    tiny.EOS + 1: "vocab_size unpadded_vocab_size vocab_size_per_layer_input decoder_vocab_size",
    tiny.EOS: "eos_token_id bos_token_id decoder_start_token_id",
    0.15: "initializer_range init_std",
}
SIZES = {name: size for size, names in _SIZES.items() for name in names.split()}
SIZES |= {"is_decoder": True, **dict.fromkeys(_DEPTHS.split(), LAYERS)}

_MAMBA = {"mamba_d_head": 16}
_SHARED = {"layer_types": ["sliding_attention", "full_attention"] * 2, "num_kv_shared_layers": 2}
_INDEXED = {
    "ple_embed_dim": None,
    "indexer_n_heads": 16,
    "indexer_kv_heads": 1,
    "indexer_budget": 8,
    "indexer_compress_ratio": 2,
}
_THREE_AXES = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 2, 4]}}
_ZAMBA = {"attention_hidden_size": 64, "head_dim": None, "layers_block_type": ["linear_attention", "hybrid"] * 2}
SPECIAL = {
    "bailing_hybrid": {"n_group": 2, "head_dim": 16},
    "bamba": {**_MAMBA, "attn_layer_indices": [1, 3]},
    "blt": {"encoder_hash_byte_group_vocab": 64},
    "codegen": {"n_head": 4, "rotary_dim": 4},
    "cohere_compass_text": {
        "rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 2, 4]}}
    },
    "dbrx": {"attn_config": {"kv_n_heads": 1, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "dory": {"n_input_layers": 1, "n_output_layers": 1},
    "dots1": {"n_shared_experts": 1},
    "dots3_note_audio_encoder": {"adapter_input_size": 32, "adapter_out_dim": 32, "downsample_hidden_size": 8},
    "dots3_note_text": {"per_layer_config": {}, "head_dim": 16, "rope_parameters": None},
    "dots3_note_vision_encoder": {"adapter_in_dim": 32, "adapter_out_dim": 32},
    "emu3": {"vocabulary_map": {"<image>": 3, "<|extra_200|>": 4}},
    "emu3_vqgan": {"base_channels": 32, "codebook_size": 8, "channel_multiplier": (1, 1)},
    "falcon_h1": {"mamba_d_head": 8},
    "gemma3n_text": _SHARED,
    "gemma4_text": _SHARED,
    "gemma4_unified_text": _SHARED,
    "gpt_neo": {"attention_types": [[["global", "local"], 2]], "attention_layers": None},
    "granitemoehybrid": {**_MAMBA, "layer_types": ["linear_attention", "full_attention"] * 2},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "kolibri1_1": {
        "index_num_heads": 1,
        "index_layers": None,
        "kv_source_layers": None,
        "layer_types": None,
        "index_pool_size": 16,
        "index_compression": 2,
        "index_num_local_tokens": 2,
        "index_num_sink_tokens": 1,
    },
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "longcat_flash": {"head_dim": 8},
    "mamba2": {"num_heads": 4},
    "mimo_v2_flash": {"num_attention_heads": 4, "head_dim": 24},
    "mllama_text_model": {"cross_attention_layers": [1]},
    "moshi": {"sliding_window": tiny.CONTEXT},
    "qwen2_5_vl_text": _THREE_AXES,
    "qwen2_vl_text": _THREE_AXES,
    "qwen4_exp_text": _INDEXED,
    "reformer": {"axial_pos_embds": False},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128},
    "xmod": {"default_language": "en_XX"},
    "zamba": {**_ZAMBA, "n_mamba_heads": 2},
    "zamba2": {**_ZAMBA, "kv_channels": None, "hybrid_layer_ids": None},
    "zaya": {"num_experts_per_tok": 1},
}
"""What some architectures need besides, by model type. None leaves a field to be worked out."""


def config_for(kind):
    return kind(**_fields(kind()))


def _fields(default):
    stated = default.to_dict()
    fields = {name: SIZES[name] for name in stated if name in SIZES and not _is_derived(type(default), name)}
    num_layers = next((stated[name] for name in _DEPTHS.split() if stated.get(name)), 0)
    for name, value in stated.items():
        if isinstance(value, list) and len(value) == num_layers > LAYERS:
            fields[name] = [fields[name]] * LAYERS if name in fields else _each_kind(value)
    if stated.get("kv_lora_rank") and "qk_rope_head_dim" in stated:
        fields.pop("head_dim", None)
    for name in default.sub_configs:
        with suppress(AttributeError):  # an optional part that is absent
            inner = getattr(default, name)
            fields[name] = {**_fields(inner), **({"model_type": inner.model_type} if inner.model_type else {})}
    fields |= SPECIAL.get(default.model_type, {})
    return {name: value for name, value in fields.items() if value is not None}


def _is_derived(kind, name):
    return isinstance(getattr(kind, name, None), property)


def _each_kind(per_layer):
    kinds = [each for index, each in enumerate(per_layer) if each not in per_layer[:index]]
    return (kinds * LAYERS)[:LAYERS]
