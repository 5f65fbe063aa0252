"""The rules in a checkpoint's generation_config.json that change which token is chosen, such as `suppress_tokens`.

transformers' own logits processors apply them. Its sampling defaults and its search strategy are ignored.
"""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from specviz.backends.base import Model
from specviz.backends.ops import Rows
from specviz.errors import SpecvizError, first_line
from specviz.inputs.settings import Settings
from specviz.loading import transformers_internals

_UNSUPPORTED = "guidance_scale", "watermarking_config", "token_healing", "dola_layers", "force_words_ids", "constraints"
_NOT_RULES = {
    "bos_token_id", "eos_token_id", "pad_token_id", "stop_strings", "max_length", "max_new_tokens", "use_cache",
    "temperature", "top_k", "top_p", "repetition_penalty", "transformers_version",
}  # fmt: skip
"""The fields that most checkpoints have. transformers is asked for its rules only if another is set."""


def read(name: str, generation_config: Any, model: Model, eos_ids: Collection[int]) -> Any:
    """What makes the `Rules` for a text, or None if there is no rule. One that we cannot apply is refused."""
    config = copy.copy(generation_config)
    config.do_sample, config.renormalize_logits, config.eos_token_id = False, False, sorted(eos_ids) or None
    vars(config).update({field: None for field, value in vars(config).items() if value == []})
    if config.guidance_scale == 1:
        config.guidance_scale = None
    if config.min_new_tokens is not None:
        config.min_length = None  # as in `generate`
    remedy = "remove that from its generation_config.json"
    if asked := [field for field in _UNSUPPORTED if getattr(config, field) not in (None, False)]:
        raise SpecvizError(f"{name} asks for {asked[0]}, which specviz does not apply; {remedy}.")
    stated = {field for field, value in vars(config).items() if value is not None and value is not False}
    if all(field in _NOT_RULES or field.startswith("_") for field in stated):
        return None
    rules = Rules(config, model, Settings(), prompt_length=1)
    try:
        rules(torch.zeros(len(model.lm_head)), [0])
    except (ValueError, TypeError, LookupError, RuntimeError) as error:
        raise SpecvizError(f"{name} has a rule that transformers refuses ({first_line(error)}); {remedy}.") from error
    return partial(Rules, config) if rules.processors else None


@dataclass
class Rules:
    """The rules for one text. The repetition penalty is among them, as it comes after some and before others."""

    config: Any
    model: Model
    settings: Settings
    prompt_length: int
    processors: list[Any] | None = None
    """Made at the first call, since some need the prompt's tokens."""

    def __call__(self, logits: Rows, tokens: Sequence[int]) -> torch.Tensor:
        """Edit the logits, [vocabulary], that follow `tokens`. They come back in float32, on the model's device."""
        with self.model.device:
            token_ids, scores = torch.tensor([tokens]), torch.as_tensor(logits, dtype=torch.float32)[None]
            if self.processors is None:
                self.processors = self._make_processors(token_ids[:, : self.prompt_length])
            for processor in self.processors:
                scores = processor(token_ids, scores)
        return scores[0]

    def _make_processors(self, prompt_ids: torch.Tensor) -> list[Any]:
        config = copy.copy(self.config)
        config.repetition_penalty = self.settings.repetition_penalty and float(self.settings.repetition_penalty)
        config.max_length = min(self.prompt_length + self.settings.max_new_tokens, self.model.context)
        return transformers_internals.logits_processors(config, prompt_ids)
