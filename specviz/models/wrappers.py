"""Text models that are published inside a wrapper, beside an encoder of images or sound."""

from __future__ import annotations

from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoModelForMultimodalLM

from specviz.models import family


def auto_class(config: Any) -> Any:
    wrapped = type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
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
