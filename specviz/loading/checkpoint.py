"""From a hub id or a folder to a checked model on the best device and backend."""

import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from accelerate import init_empty_weights
from transformers import AutoConfig, AutoTokenizer

from specviz.backends.base import Model
from specviz.errors import SpecvizError, first_line, shown
from specviz.loading import backend_choice, devices, foreign, generation_config, hub, transformers_internals, wrappers
from specviz.loading.setup import LoadedModel, Location, Progress, Setup, Spec
from specviz.loading.tokenizer import Tokenizer
from specviz.system.assets import LARGER_MODEL, SMALL_MODEL

_KERNELS_SWITCH = "USE_HUB_KERNELS"


def default_model(device: str | None = None) -> str:
    """The larger model writes better and gains more, but is slow to watch on a CPU."""
    return SMALL_MODEL if devices.choose_device(device).type == "cpu" else LARGER_MODEL


def load_setup(spec: Spec, progress: Progress) -> Setup:
    name = default_model(spec.device) if spec.model is None else spec.model
    heads = fetch_heads(spec.heads)
    target = load_model(name, spec.device, spec.dtype, progress, spec.weights, backend=spec.backend)
    if spec.draft_model is None:
        return Setup(target, heads)
    backend = spec.backend if spec.backend == backend_choice.FALLBACK.name else None
    small = load_model(spec.draft_model, target.model.device, target.model.dtype, progress, backend=backend)
    return Setup(target, heads, replace(small, model=small.model.quantized(drafting=True)))


def fetch_heads(heads: Location | None) -> Path | None:
    if heads is None:
        return None
    if not isinstance(heads, str | os.PathLike):
        raise SpecvizError(f"heads must be a folder or a hub id, not {shown(heads)}.")
    foreign.refuse_name(str(heads))
    folder = hub.fetch(str(heads), ["*.json", "*.safetensors"])
    foreign.refuse_folder(str(heads), folder, as_model=False)
    return folder


def load_model(
    name: Location,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    progress: Progress = lambda _: None,
    weights: Any = None,
    half_above: float = math.inf,
    backend: str | None = None,
) -> LoadedModel:
    """`weights` is the transformers model itself, where it had to be put on its device beforehand.

    With no `dtype`, a GPU takes a model of more than `half_above` parameters in half precision even if float32 fits.
    """
    if not isinstance(name, str | os.PathLike) or not str(name).strip():
        raise SpecvizError(f"The model must be a hub id or a folder, not {name!r}.")
    device = "cpu" if backend == "tuned" and device in (None, "auto") else device
    name, target, precision = os.path.expanduser(name), devices.choose_device(device), devices.parse_dtype(dtype)
    devices.limit_threads()
    asked = backend_choice.named(backend)
    # Entering a device slows every torch op, those of any work that `progress` does included.
    with quiet(), nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu"):
        foreign.refuse_name(name)
        folder = hub.fetch(name, progress=lambda done, total: progress(f"Downloading: {done / total:.0%}"))
        foreign.refuse_folder(name, folder, as_model=True)
        with _explained(name):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            if config.is_encoder_decoder:
                raise SpecvizError(f"{name} is an encoder-decoder model; choose a causal language model.")
            tokenizer = _read_tokenizer(folder)

        def on(device: torch.device, dtype: torch.dtype) -> tuple[Any, Model, list[str]]:
            def read(read_as: torch.dtype | str) -> Any:
                progress("Reading the weights")
                return read_weights(name, device, read_as) if weights is None else weights

            return backend_choice.build(name, asked, wrappers.inner_config(config), device, dtype, read, progress)

        if weights is not None:
            source, model, notes = on(weights.device, precision or torch.float32)
        elif target.type == "cpu":
            source, model, notes = on(target, precision or torch.float32)
        else:
            try:
                held = backend_choice.weights_dtype(wrappers.inner_config(config), torch.float32)
                exact_bytes = (torch.float32 if asked is backend_choice.FALLBACK else held).itemsize
                precision = precision or devices.widest_that_fits(target, _size(config), half_above, exact_bytes)
                source, model, notes = on(target, precision)
            except (RuntimeError, AssertionError, SpecvizError) as error:
                if asked and not devices.is_out_of_memory(error.__cause__ or error):
                    raise
                reason = first_line(error.__cause__ or error)
                source, model, notes = on(torch.device("cpu"), torch.float32)
                notes.insert(0, f"The {target.type} device failed to load the model ({reason}), so it runs on the CPU.")
        ours = Tokenizer(tokenizer, _eos_ids(source, tokenizer, folder), source.generation_config.stop_strings)
        new_rules = generation_config.read(name, source.generation_config, model, ours.eos_ids)
        return LoadedModel(name, model, ours, _fingerprint(source), tuple(notes), folder, new_rules)


def _read_tokenizer(folder: Path) -> Any:
    # We check lengths against the model's context. The tokenizer's own limit would only add a warning.
    tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, model_max_length=sys.maxsize)
    if not tokenizer.chat_template:
        with suppress(Exception):  # a wrapper may keep its template with its processor; some take no plain text
            template = json.loads((folder / "chat_template.json").read_bytes())["chat_template"]
            turns = [{"role": "user", "content": "A question?"}]
            if turns[0]["content"] in tokenizer.apply_chat_template(turns, chat_template=template, tokenize=False):
                tokenizer.chat_template = template
    return tokenizer


def _eos_ids(source: Any, tokenizer: Any, folder: Path) -> list[int]:
    """A chat model with no generation_config.json, such as Qwen3.5, names its end of turn in its tokenizer alone."""
    eos = source.generation_config.eos_token_id
    unstated = tokenizer.chat_template and not (folder / "generation_config.json").exists()
    given = [*(eos if isinstance(eos, list) else [eos]), tokenizer.eos_token_id if unstated else None]
    return [token for token in given if token is not None]


def read_weights(name: str, device: torch.device, dtype: torch.dtype | str) -> Any:
    with quiet(), _explained(name):
        source, found = wrappers.read(
            hub.fetch(name), dtype=dtype, device_map={"": device}, use_safetensors=True, output_loading_info=True
        )
    if found["missing_keys"]:
        missing = min(found["missing_keys"])
        raise SpecvizError(f"{name} lacks the weight {missing}; choose a whole causal language model.")
    foreign.refuse_weights(name, found["unexpected_keys"])
    return wrappers.unwrap(source).eval()


def _size(config: Any) -> int:
    with init_empty_weights():
        return int(wrappers.auto_class(config).from_config(wrappers.to_build(config)).num_parameters())


def _fingerprint(source: Any) -> list[float]:
    matrices = [weight for _, weight in sorted(source.named_parameters()) if weight.ndim == 2]
    chosen = matrices[:: len(matrices) // 16 + 1]
    return [round(value, 5) for matrix in chosen for value in matrix[len(matrix) // 2, :4].tolist()]


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except SpecvizError:
        raise
    except Exception as error:  # transformers, the hub client and safetensors each have their own
        remedy = "it must be a causal language model with safetensors weights and no code of its own"
        raise SpecvizError(f"Cannot load the model {name} ({first_line(error)}); {remedy}.") from error


@contextmanager
def quiet() -> Iterator[None]:
    """Use transformers with no warnings, no progress bars and no compiled code from the hub.

    Left alone, it swaps layers for downloaded kernels on CUDA.
    """
    logging: Any = transformers.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    users_switch = {name: value for name, value in os.environ.items() if name == _KERNELS_SWITCH}
    os.environ[_KERNELS_SWITCH] = "0"
    try:
        with transformers_internals.no_kernel_downloads():
            yield
    finally:
        os.environ.pop(_KERNELS_SWITCH, None)
        os.environ.update(users_switch)
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
