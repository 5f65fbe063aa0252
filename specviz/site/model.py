"""A model as a site holds it: its graphs, its tokenizer, and the manifest that tells the page of them."""

import json
from dataclasses import asdict, replace
from typing import Any, cast

import torch

from specviz.backends import family
from specviz.backends.static.llama import StaticLlama
from specviz.backends.transformers.model import TransformersModel
from specviz.decoding.recording import shape_of
from specviz.drafters.heads import Heads
from specviz.errors import SpecvizError
from specviz.heads import store
from specviz.heads.chained import HEAD_SIZE
from specviz.inputs.settings import Settings
from specviz.loading import checkpoint
from specviz.loading.setup import Progress, Setup, Spec
from specviz.loading.tokenizer import Tokenizer
from specviz.serving.host import Limits
from specviz.site import graphs, weights

MAX_PARAMETERS = 500e6  # WebAssembly addresses 4 GB, which must hold them in float32 while they are rearranged
_SETTINGS = "draft_length", "max_new_tokens", "temperature", "top_k", "top_p", "seed", "stop", "baseline"
_PROBE, _PROBE_TOKENS = "Why is the sky blue?", 8
_GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def load(spec: Spec, progress: Progress) -> tuple[Setup, Heads]:
    """Load a model and its chained heads, or say why no browser can run them."""
    setup = checkpoint.load_setup(replace(spec, device="cpu", backend="transformers"), progress)
    source = cast(TransformersModel, setup.target.model).source
    reason = family.unfit(source.config, tuned=False)
    if source.num_parameters() > MAX_PARAMETERS:
        reason = f"it takes up to {MAX_PARAMETERS / 1e6:.0f} million parameters"
    if setup.target.new_rules:
        reason = "it does not apply the rules in this model's generation_config.json"
    if reason:
        raise SpecvizError(f"A site cannot run {setup.target.name}: {reason}; choose another model.")
    setup = replace(setup, target=replace(setup.target, model=StaticLlama(source)))
    found = store.find(Heads.stored_as, setup.target, setup.heads)
    if spec.heads and not (found and found[1]):
        raise SpecvizError(f"A site drafts with chained heads, and {spec.heads} has none; `specviz train` makes some.")
    return setup, Heads(setup)


def export(setup: Setup, heads: Heads) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest, which sources/browser/manifest.js describes, and the files that a run needs."""
    model, tokenizer, limits = setup.target.model, setup.target.tokenizer, Limits()
    assert isinstance(model, StaticLlama)
    context = min(model.context, limits.max_prompt_tokens + len(tokenizer.template) + limits.max_new_tokens)
    drafting = {"observe": graphs.head_observe(model, heads), "step": graphs.head_step(model, heads)}
    files = weights.files_of(model.embedding, graphs.target_model(model, heads, context), **drafting)
    files["tokenizer.json"] = json.dumps(tokenizer_for_browser(tokenizer)).encode()
    offered = [*_SETTINGS, *(("system", "raw") if tokenizer.chats else ())]
    manifest = {
        "model": setup.target.name,
        "shape": asdict(shape_of(model)),
        "context": context,
        "kv_cache": [2 * model.num_layers, model.num_key_heads, model.head_size],
        "heads": {
            "kv_cache": [1, len(heads.network.new_kv_cache(1)), HEAD_SIZE],
            "vocabulary": heads.vocabulary.tolist(),
            "calibration": asdict(heads.calibration),
        },
        "limits": {"max_prompt_tokens": limits.max_prompt_tokens, "max_new_tokens": limits.max_new_tokens},
        "defaults": Settings(drafter=heads.name, tree=False, seed=0).to_dict(),
        "settings": {name: Settings.model_fields[name].description for name in offered},
        "probe": _probe(model, tokenizer),
    }
    return manifest, files


def _probe(model: StaticLlama, tokenizer: Tokenizer) -> dict[str, Any]:
    """What transformers writes for one prompt. A visitor's GPU is trusted only if it writes the same."""
    prompt_ids, token_ids = tokenizer.prompt(_PROBE), list[int]()
    while len(token_ids) < _PROBE_TOKENS and not tokenizer.eos_ids.intersection(token_ids):
        with torch.no_grad():
            token_ids.append(int(model.source(torch.tensor([prompt_ids + token_ids])).logits[0, -1].argmax()))
    return {"prompt_ids": prompt_ids, "token_ids": token_ids}


def tokenizer_for_browser(tokenizer: Tokenizer) -> dict[str, Any]:
    """The tokenizer as transformers has built it, which may differ from the checkpoint's tokenizer.json."""
    source = tokenizer.source
    built = json.loads(source.backend_tokenizer.to_str())
    return {
        "tokenizer": built | {"pre_tokenizer": _spelled_out(built["pre_tokenizer"])},
        "chat_template": source.get_chat_template() if tokenizer.chats else None,
        "special_tokens": source.special_tokens_map,
        "eos_ids": sorted(tokenizer.eos_ids),
        "stop_strings": tokenizer.stop_strings,
    }


def _spelled_out(step: Any) -> Any:
    """A pre-tokenizer with its patterns given. tokenizers.js's own have JavaScript's idea of white space and digits."""

    def split(pattern: str) -> dict[str, Any]:
        return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}

    match step:
        case {"type": "Sequence"}:
            return step | {"pretokenizers": [_spelled_out(each) for each in step["pretokenizers"]]}
        case {"type": "Digits"}:
            return split(r"\p{N}" if step["individual_digits"] else r"\p{N}+")
        case {"type": "ByteLevel", "use_regex": True, "add_prefix_space": False}:
            return {"type": "Sequence", "pretokenizers": [split(_GPT2_WORDS), step | {"use_regex": False}]}
    return step
