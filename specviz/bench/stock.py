"""Stock transformers, timed on the same prompts as we are and by the same rule: from first token to last."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from transformers import GenerationConfig

from specviz.decoding.runner import Runner
from specviz.inputs.settings import Settings
from specviz.loading.checkpoint import quiet, read_weights

STOCK = "transformers"
_RULES = (
    "suppress_tokens begin_suppress_tokens bad_words_ids sequence_bias min_length min_new_tokens forced_bos_token_id "
    "forced_eos_token_id no_repeat_ngram_size encoder_no_repeat_ngram_size encoder_repetition_penalty "
    "exponential_decay_length_penalty remove_invalid_values"
)


@dataclass(frozen=True)
class PeerRun:
    token_ids: list[int]
    timed_tokens: int
    """Those that came after the prefill."""
    seconds: float


Peer = Callable[[list[int], Settings], PeerRun]


class _Streamer:
    """`generate` hands a streamer the prompt, and then each pass's new tokens."""

    def __init__(self) -> None:
        self.passes: list[tuple[int, float]] = []

    def put(self, tokens: torch.Tensor) -> None:
        self.passes.append((tokens.numel(), time.perf_counter()))

    def end(self) -> None:
        pass


class Stock:
    """transformers' own `generate`, on the same model at our precision."""

    def __init__(self, runner: Runner) -> None:
        self._model = model = runner.model
        self._source: Any = getattr(model, "source", None)
        if self._source is None or self._source.dtype != model.dtype:
            self._source = read_weights(runner.name, model.device, model.dtype)
        # A checkpoint's defaults may ask for beams or for other sampling. Only its rules hold for both sides.
        eos, stored = sorted(runner.tokenizer.eos_ids), self._source.generation_config
        rules = {name: rule for name in _RULES.split() if (rule := getattr(stored, name)) != []}
        self._defaults = GenerationConfig(**rules, eos_token_id=eos or None, pad_token_id=eos[0] if eos else 0)

    def run(
        self, prompt: list[int], settings: Settings, lookup_tokens: int | None = None, draft_model: Any = None
    ) -> PeerRun:
        """Decode plainly, unless one of its two ways to draft is given."""
        config = GenerationConfig(prompt_lookup_num_tokens=lookup_tokens, do_sample=settings.temperature > 0)
        config.max_new_tokens = min(settings.max_new_tokens, self._model.context - len(prompt))
        config.repetition_penalty = settings.repetition_penalty
        if config.do_sample:
            config.update(temperature=settings.temperature, top_k=settings.top_k or 0, top_p=settings.top_p)
        inputs, streamer = torch.tensor([prompt], device=self._model.device), _Streamer()
        options = {"attention_mask": torch.ones_like(inputs), "assistant_model": draft_model, "streamer": streamer}
        torch.manual_seed(settings.seed)
        with quiet(), patch.object(self._source, "generation_config", self._defaults):
            output = self._source.generate(inputs, generation_config=config, **options)
        _, (_, started), *later = streamer.passes
        seconds = later[-1][1] - started if later else 0.0
        return PeerRun(output[0, len(prompt) :].tolist(), sum(count for count, _ in later), seconds)
