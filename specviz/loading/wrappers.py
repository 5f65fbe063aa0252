"""Text models that are published inside a wrapper, beside an encoder of images or sound."""

from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForMultimodalLM

from specviz.backends import family


def read(folder: Path, **options: Any) -> Any:
    """`from_pretrained`, of whichever class takes this checkpoint."""
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if (built := to_build(config)) is not config:
        options["config"] = built
    return auto_class(config).from_pretrained(folder, trust_remote_code=False, use_kernels=False, **options)


def to_build(config: Any) -> Any:
    """Gemma 3n's wrapper needs timm, for images, and its text model can be read without it."""
    return config.text_config if config.model_type == "gemma3n" else config


def auto_class(config: Any) -> Any:
    # Emu3 has a causal class, but that does not find its weights in the wrapper's checkpoint.
    wrapped = type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or config.model_type == "emu3"
    known = type(config) in transformers.MODEL_FOR_MULTIMODAL_LM_MAPPING
    return AutoModelForMultimodalLM if wrapped and known else AutoModelForCausalLM


def inner_config(config: Any) -> Any:
    """The configuration of what `unwrap` gives."""
    text = config.get_text_config(decoder=True)
    if auto_class(config) is AutoModelForCausalLM or text.model_type not in family.MEMBERS:
        return config
    return config if getattr(config, "quantization_config", None) else text


def unwrap(source: Any) -> Any:
    """A text model that our own backends know comes out of its wrapper. Any other runs inside it, given text alone."""
    if (config := inner_config(source.config)) is source.config:
        return source
    with torch.device("meta"):
        text = AutoModelForCausalLM.from_config(config)
    text.model, text.lm_head = source.get_decoder(), source.get_output_embeddings()
    text.generation_config = source.generation_config
    return text
