"""Fit a head to the texts for a given time, with checkpoints on the way."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from safetensors.torch import load_file, save_file

from specviz.backends.base import Model
from specviz.heads.chained import Head
from specviz.system.files import replacing
from specviz.training.data import Example
from specviz.training.loss import DraftLoss
from specviz.training.muon import Muon
from specviz.training.parallel_loss import ParallelLoss
from specviz.training.recipe import Recipe
from specviz.training.starting import Trainable
from specviz.training.team import Team

_CHECKPOINT_SECONDS = 30


@dataclass
class Headway:
    """How far fitting has come."""

    steps: int = 0
    tokens: int = 0
    seconds: float = 0.0


def _batches(texts: Sequence[Example], size: int) -> Iterator[list[Example]]:
    batch: list[Example] = []
    for epoch in count():
        for text in random.Random(epoch).sample(texts, len(texts)):
            batch.append(text)
            if sum(len(member.top_ids) for member in batch) >= size or len(batch) == len(texts):
                yield batch
                batch = []


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def fit(
    head: Trainable, model: Model, texts: Sequence[Example], recipe: Recipe, seconds: float, checkpoint: Path,
    team: Team, show: Callable[[Headway, float], None],
) -> Headway:  # fmt: skip
    """Fit `head` in place. The rate follows the clock, not the step count, so any machine finishes on time."""
    narrow = has_fast_bfloat16(model.device)
    dtype = torch.bfloat16 if narrow else torch.float32
    # The frozen tables are buffers and never change. A batch in which no draft goes deep leaves weights unused.
    sharing = DistributedDataParallelKwargs(broadcast_buffers=False, find_unused_parameters=True)
    accelerator = Accelerator(
        cpu=model.device.type == "cpu", mixed_precision="bf16" if narrow else "no", kwargs_handlers=[sharing]
    )
    loss_of = accelerator.prepare((DraftLoss if isinstance(head, Head) else ParallelLoss)(head, model, dtype, recipe))
    matrices = [p for p in head.parameters() if p.ndim >= 2 and min(p.shape[-2:]) >= 32]
    others = [p for p in head.parameters() if not any(p is matrix for matrix in matrices)]
    optimizers = [
        Muon(matrices, recipe.rate, recipe.weight_decay, dtype),
        torch.optim.AdamW(others, recipe.rate, weight_decay=0),
    ]
    headway = _restore(checkpoint, head, optimizers) if checkpoint.exists() else Headway()

    saved_at, started = headway.seconds, time.monotonic() - headway.seconds
    for batch in islice(_batches(texts, recipe.batch_tokens), headway.steps * team.size + team.rank, None, team.size):
        if headway.steps and headway.seconds >= seconds:
            break
        rate = recipe.rate * min((headway.steps + 1) / 10, 1, max(1 - headway.seconds / seconds, 0) / 0.7)
        loss = loss_of(batch)
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(head.parameters(), 2.0)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()
        headway.steps += 1
        headway.tokens += int(sum(team.gather(sum(len(text.top_ids) for text in batch))))
        headway.seconds = max(team.gather(time.monotonic() - started))  # one clock, so all stop at the same step
        if team.leads and (headway.seconds - saved_at > _CHECKPOINT_SECONDS or headway.seconds >= seconds):
            _save(checkpoint, head, optimizers, headway)
            saved_at = headway.seconds
        show(headway, loss.item())
    head.cpu().eval()
    return headway


def _save(path: Path, head: Trainable, optimizers: Sequence[torch.optim.Optimizer], headway: Headway) -> None:
    tensors = {f"head/{name}": tensor for name, tensor in head.state_dict().items()}
    for i, optimizer in enumerate(optimizers):
        for parameter, state in optimizer.state_dict()["state"].items():
            tensors.update({f"{i}/{parameter}/{name}": tensor for name, tensor in state.items()})
    tensors["position"] = torch.tensor([headway.steps, headway.tokens, headway.seconds], dtype=torch.float64)
    with replacing(path) as temporary:
        save_file(tensors, temporary)


def _restore(path: Path, head: Trainable, optimizers: Sequence[torch.optim.Optimizer]) -> Headway:
    tensors = load_file(path)
    head.load_state_dict({name: tensors[f"head/{name}"] for name in head.state_dict()})
    for i, optimizer in enumerate(optimizers):
        saved = optimizer.state_dict()
        for key in tensors:
            if key.startswith(f"{i}/"):
                _, parameter, name = key.split("/")
                saved["state"].setdefault(int(parameter), {})[name] = tensors[key].clone()
        optimizer.load_state_dict(saved)
    steps, tokens, seconds = tensors["position"].tolist()
    return Headway(int(steps), int(tokens), seconds)
