"""Stock transformers, timed on the same prompts as we are and by the same rule: from first token to last."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList

from specviz.decoding.runner import Runner
from specviz.inputs.settings import Settings
from specviz.loading.checkpoint import quiet, read_weights

STOCK = "transformers"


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
        self._model, self._new_rules = runner.model, runner.setup.target.new_rules
        source: Any = getattr(runner.model, "source", None)
        if source is None or source.dtype != runner.model.dtype:
            source = read_weights(runner.name, runner.model.device, runner.model.dtype)
        # A checkpoint's defaults may ask for beams or for other sampling. The copy drops them, and shares the weights.
        self._source, eos = copy.copy(source), sorted(runner.tokenizer.eos_ids)
        self._source.generation_config = GenerationConfig(eos_token_id=eos or None, pad_token_id=eos[0] if eos else 0)

    def run(
        self, prompt: list[int], settings: Settings, lookup_tokens: int | None = None, draft_model: Any = None
    ) -> PeerRun:
        """Decode plainly, unless one of its two ways to draft is given."""
        config = GenerationConfig(prompt_lookup_num_tokens=lookup_tokens, do_sample=settings.temperature > 0)
        config.max_new_tokens = min(settings.max_new_tokens, self._model.context - len(prompt))
        if config.do_sample:
            config.update(temperature=settings.temperature, top_k=settings.top_k or 0, top_p=settings.top_p)
        inputs, streamer = torch.tensor([prompt], device=self._model.device), _Streamer()
        options = {"attention_mask": torch.ones_like(inputs), "assistant_model": draft_model, "streamer": streamer}
        if self._new_rules:  # the checkpoint's rules hold for both sides, and they include the repetition penalty
            rules = self._new_rules(self._model, settings, len(prompt))
            processors = [lambda token_ids, scores: rules(scores[0], token_ids[0].tolist())[None]]
            options["logits_processor"] = LogitsProcessorList(processors)
        else:
            config.repetition_penalty = settings.repetition_penalty
        torch.manual_seed(settings.seed)
        with quiet():
            output = self._source.generate(inputs, generation_config=config, **options)
        _, (_, started), *later = streamer.passes
        seconds = later[-1][1] - started if later else 0.0
        return PeerRun(output[0, len(prompt) :].tolist(), sum(count for count, _ in later), seconds)
