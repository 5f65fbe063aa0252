"""Other people's decoders, timed on the same prompts and by the same rule: from first token to last."""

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
_LOOKUP_TOKENS = 10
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


def transformers_peers(runner: Runner, drafting: bool, assistant: str | None) -> dict[str, Peer]:
    """Plain `generate` at our precision, and with `drafting` its prompt lookup and assistant model too."""
    model = runner.model
    device, dtype = model.device, model.dtype
    source: Any = getattr(model, "source", None)
    if source is None or source.dtype != dtype:
        source = read_weights(runner.name, device, dtype)
    # A checkpoint's defaults may ask for beams or for other sampling. Only its rules hold for both sides.
    eos = sorted(runner.tokenizer.eos_ids)
    rules = {name: rule for name in _RULES.split() if (rule := getattr(source.generation_config, name)) != []}
    defaults = GenerationConfig(**rules, eos_token_id=eos or None, pad_token_id=eos[0] if eos else 0)

    def peer(lookup_tokens: int | None = None, draft_model: Any = None) -> Peer:
        def run(prompt: list[int], settings: Settings) -> PeerRun:
            config = GenerationConfig(prompt_lookup_num_tokens=lookup_tokens, do_sample=settings.temperature > 0)
            config.max_new_tokens = min(settings.max_new_tokens, model.context - len(prompt))
            config.repetition_penalty = settings.repetition_penalty
            if config.do_sample:
                config.update(temperature=settings.temperature, top_k=settings.top_k or 0, top_p=settings.top_p)
            inputs, streamer = torch.tensor([prompt], device=device), _Streamer()
            options = {"attention_mask": torch.ones_like(inputs), "assistant_model": draft_model, "streamer": streamer}
            torch.manual_seed(settings.seed)
            with quiet(), patch.object(source, "generation_config", defaults):
                output = source.generate(inputs, generation_config=config, **options)
            _, (_, started), *later = streamer.passes
            seconds = later[-1][1] - started if later else 0.0
            return PeerRun(output[0, len(prompt) :].tolist(), sum(count for count, _ in later), seconds)

        return run

    peers = {STOCK: peer()}
    if drafting:
        peers[f"{STOCK}, prompt lookup"] = peer(lookup_tokens=_LOOKUP_TOKENS)
    if drafting and assistant:
        draft_model = read_weights(assistant, device, dtype)
        draft_model.generation_config = GenerationConfig()
        peers[f"{STOCK}, assistant model"] = peer(draft_model=draft_model)
    return peers
