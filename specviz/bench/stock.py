"""Other people's decoders, timed on the same prompts and by the same rule: from first token to last."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from transformers import GenerationConfig

from specviz.decoding.runner import Runner
from specviz.inputs.settings import Settings
from specviz.loading.checkpoint import quiet, read_weights

STOCK = "transformers"


@dataclass(frozen=True)
class PeerRun:
    token_ids: list[int]
    timed_tokens: int
    """Those that came after the prompt's pass."""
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
    source = getattr(model, "source", None) or read_weights(runner.name, device, dtype)
    eos = sorted(runner.tokenizer.eos_ids)

    def peer(config: dict[str, Any], **arguments: Any) -> Peer:
        def run(prompt: list[int], settings: Settings) -> PeerRun:
            sampling = {
                "temperature": settings.temperature,
                "top_k": settings.top_k or 0,
                "top_p": settings.top_p or 1.0,
            }
            generation = GenerationConfig(
                max_new_tokens=min(settings.max_new_tokens, model.context - len(prompt)),
                do_sample=settings.temperature > 0, repetition_penalty=settings.repetition_penalty or 1.0,
                eos_token_id=eos or None, pad_token_id=eos[0] if eos else 0,
                **(sampling if settings.temperature else {}), **config,
            )  # fmt: skip
            inputs, streamer = torch.tensor([prompt], device=device), _Streamer()
            torch.manual_seed(settings.seed)
            with quiet():
                output = source.generate(
                    inputs, attention_mask=torch.ones_like(inputs), generation_config=generation, streamer=streamer,
                    **arguments,
                )  # fmt: skip
            _, (_, started), *later = streamer.passes
            seconds = later[-1][1] - started if later else 0.0
            return PeerRun(output[0, len(prompt) :].tolist(), sum(count for count, _ in later), seconds)

        return run

    peers = {STOCK: peer({})}
    if drafting:
        peers[f"{STOCK}, prompt lookup"] = peer({"prompt_lookup_num_tokens": 10})
    if drafting and assistant:
        peers[f"{STOCK}, assistant model"] = peer({}, assistant_model=read_weights(assistant, device, dtype))
    return peers
