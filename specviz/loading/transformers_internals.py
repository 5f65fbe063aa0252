"""What we need from transformers that has no public name. No other module uses such a name.

Each is looked up when it is needed, so a release that changes one stops only the feature named beside it.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import transformers
from torch import Tensor

from specviz.errors import SpecvizError

_RULES, _MTP = "the rules in this model's generation_config.json", "multi-token layers"


class Changed(SpecvizError):
    """The installed transformers lacks a name that one feature needs."""


def _find(owner: Any, name: str, feature: str) -> Any:
    """`owner` is an object, or the name of a module."""
    try:
        return getattr(import_module(owner) if isinstance(owner, str) else owner, name)
    except (ImportError, AttributeError) as error:
        raise Changed(
            f"transformers {transformers.__version__} has no {name}, which specviz needs for {feature}; "
            "upgrade specviz, or install an earlier transformers."
        ) from error


@contextmanager
def _replaced(module: str, name: str, stand_in: Any, feature: str) -> Iterator[None]:
    original = _find(module, name, feature)
    setattr(import_module(module), name, stand_in)
    try:
        yield
    finally:
        setattr(import_module(module), name, original)


def template_variables(template: str) -> frozenset[str]:
    """The variables that a chat template reads. Jinja alone cannot parse it, since transformers adds tags."""
    variables = _find("transformers.utils.chat_template_utils", "_get_template_variables", "chat_template_kwargs")
    return frozenset(variables(template))


def logits_processors(config: Any, prompt_ids: Tensor) -> list[Any]:
    """The processors that `generate` would make from this configuration, for a [1, tokens] prompt."""
    generator: Any = transformers.GenerationMixin()  # with no weights, which a backend may have packed and let go
    generator.config, device = transformers.PreTrainedConfig(), prompt_ids.device
    _find(generator, "_prepare_special_tokens", _RULES)(config, device=device)
    make = _find(generator, "_get_logits_processor", _RULES)
    return list(make(config, prompt_ids.shape[1], prompt_ids, device=device))


@contextmanager
def no_kernel_downloads() -> Iterator[None]:
    """RWKV fetches compiled code from the hub whatever `USE_HUB_KERNELS` says. When refused, it uses torch's ops."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise ImportError("specviz runs no kernels from the hub")

    with ExitStack() as stack:
        with suppress(Changed):  # every load comes this way, and the switch covers the other models
            stack.enter_context(_replaced("transformers.integrations.hub_kernels", "get_kernel", refuse, "RWKV"))
        yield


def read_mtp(source: Any, paths: Sequence[Path], patterns: Collection[str]) -> Any:
    """The `MtpModel` of a model, from these files. `source` is changed, so give a copy.

    Left alone, transformers reads only the files in the index, and only the weights that the model's class says it
    ignores. `patterns` match the names of further weights.
    """
    module, ignored = "transformers.modeling_layers", "_keys_to_ignore_on_load_unexpected"
    setattr(source, ignored, {*(_find(source, ignored, _MTP) or ()), *patterns})
    with _replaced(module, "_get_resolved_checkpoint_files", lambda **_: (paths, None), _MTP):
        return _find(module, "MtpModel", _MTP).from_pretrained(source, device_map={"": source.device})


def mtp_logits(network: Any, outputs: Tensor) -> Tensor:
    """The logits of an `MtpModel`'s outputs, with whatever scaling its family applies."""
    logits: Tensor = _find(network, "_project_to_logits", _MTP)(outputs)
    return logits
