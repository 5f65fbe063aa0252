"""Formats that people have to hand and that specviz does not read. Each is refused by name, with what to do."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import list_repo_files

from specviz.errors import SpecvizError

_GGUF = (
    "is in llama.cpp's GGUF format, which specviz does not read; "
    "give the hub id or folder of the safetensors model that it was made from"
)
_LORA = (
    "is a LoRA adapter, not a whole model; merge it into its base model with PEFT's `merge_and_unload()`, "
    "save that with its tokenizer, and give the folder as the model"
)
_MEDUSA = (
    "holds Medusa heads, which specviz does not read; load their base model, "
    "and make heads of the same kind with `specviz train --drafter parallel`"
)
_GGUF_NAME = re.compile(r"gguf(:\w+)?$", re.IGNORECASE)
_SPARE_WEIGHT = re.compile(
    r"""(^|\.)(
        (mtp|nextn|medusa|eagle)\w*\.  # layers that only draft
        | (v_head|value_head|score|classifier|pooler|seq_relationship|multiple_choice_head)\.  # heads for other tasks
        | \w*(vision|visual|image|audio|speech|multi_modal|mm_projector|vqmodel)\w*(\.|$)  # for images and sound
        | (inv_freq|position_ids|masked_bias|causal_mask|attn\.bias|attention\.bias)$  # constants that were once saved
    )""",
    re.VERBOSE,
)


def refuse_name(name: str) -> None:
    """Refuse, before any download, a single file, or one of the hub's GGUF files as llama.cpp and Ollama spell them."""
    path = Path(name).expanduser()
    with suppress(OSError, ValueError):  # `fetch` explains a name that is no path
        if path.is_file():
            with path.open("rb") as file:
                gguf = file.read(4) == b"GGUF"
            found = _GGUF if gguf else _format([path.name], _config(path.parent))
            raise SpecvizError(f"{name} {found or 'is a file; give the folder that holds it'}.")
        if not path.exists() and _GGUF_NAME.search(name):
            raise SpecvizError(f"{name} {_GGUF}.")


def refuse_folder(name: str, folder: Path, *, as_model: bool) -> None:
    """Refuse what was fetched for `name`, unless it also holds a whole model or our own heads."""
    files, config = [path.name for path in folder.glob("*")], _config(folder)
    has_weights = any(file.startswith("model") and file.endswith(".safetensors") for file in files)
    if "heads.json" in files or (as_model and has_weights and config.get("model_type", "medusa") != "medusa"):
        return
    if not has_weights and Path(name).expanduser() != folder and not _format(files, config):
        with suppress(Exception):  # only the files that we read were fetched; the hub may be out of reach
            files = list_repo_files(name)
    if found := _format(files, config):
        raise SpecvizError(f"{name} {found}.")


def refuse_weights(name: str, unused: Collection[str]) -> None:
    """Of the checkpoint's weights that the model has no place for, refuse any that its text could depend on."""
    mtp_layers = tuple(key.removesuffix("eh_proj.weight") for key in unused if key.endswith(".eh_proj.weight"))
    if needed := [key for key in unused if not (_SPARE_WEIGHT.search(key) or key.startswith(mtp_layers))]:
        raise SpecvizError(
            f"{name} has the weight {min(needed)}, which its architecture in transformers has no place for, so its "
            "text would be wrong; if it is quantised or modified, give the model that it was made from."
        )


def _format(files: list[str], config: dict[str, Any]) -> str | None:
    if "medusa" in f"{files} {list(config)} {config.get('model_type')} {config.get('architectures')}".lower():
        return _MEDUSA
    if any(file.startswith(("adapter_config.", "adapter_model.")) for file in files):
        return _LORA
    usable = any(file.endswith(".safetensors") for file in files)
    return _GGUF if not usable and any(file.lower().endswith(".gguf") for file in files) else None


def _config(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):  # whoever reads it in earnest explains that
        return {**json.loads((folder / "config.json").read_bytes())}
    return {}
