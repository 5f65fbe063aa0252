"""The peak memory of one training step, with the heads run in turn and run at once. Linux only."""

import multiprocessing
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from experiments.multitoken.network import MultiTokenModel, backward_at_once, backward_in_turn
from specviz.heads.layers import LayerShape

_VOCABULARY_SIZE, _BATCH, _LAYERS = 32_000, (8, 256), 10  # the paper's vocabulary, with which logits dominate


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def _growth(backward: Callable[..., Any], num_heads: int) -> float:
    model = MultiTokenModel(_VOCABULARY_SIZE, LayerShape(128, 4, 320), _LAYERS, num_heads)
    tokens, before = torch.randint(_VOCABULARY_SIZE, _BATCH), _megabytes("VmRSS")
    backward(model, tokens, tokens)
    return _megabytes("VmHWM") - before


def peaks() -> Iterator[str]:
    """A process's peak never falls, so each step gets a fresh one."""
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for num_heads in (1, 4, 8):
            in_turn, at_once = (pool.apply(_growth, (way, num_heads)) for way in (backward_in_turn, backward_at_once))
            yield f"n = {num_heads}: {in_turn:.0f} MB in turn, {at_once:.0f} MB at once"
