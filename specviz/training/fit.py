"""Fit a head to the texts for a given time, with checkpoints on the way."""

import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from safetensors.torch import load_file, save_file

from specviz.backends.base import Model
from specviz.system.files import replacing
from specviz.training.data import Text, group_by_length, has_fast_bfloat16, read
from specviz.training.loss import Loss
from specviz.training.muon import Muon
from specviz.training.recipe import Recipe
from specviz.training.starting import Trainable
from specviz.training.team import Team

_CHECKPOINT_SECONDS = 30
_GROUPS_PER_STEP, _MAX_GRADIENT_NORM = 2, 2.0
_DECAY_SHARE = 0.7  # of the time, over which the learning rate falls to 0
_MIN_MATRIX_SIDE = 32  # a thinner weight is left to AdamW


@dataclass
class FitProgress:
    """How far fitting has come."""

    steps: int = 0
    tokens: int = 0
    seconds: float = 0.0


class Fitter:
    """Fits `head` in place. The learning rate follows the clock, not the step count, so any machine ends on time."""

    def __init__(self, head: Trainable, model: Model, recipe: Recipe, checkpoint: Path, team: Team) -> None:
        self._head, self._model, self._recipe, self._checkpoint, self._team = head, model, recipe, checkpoint, team
        half = has_fast_bfloat16(model.device)
        dtype = torch.bfloat16 if half else torch.float32
        # The buffers never change, and a step in which no draft goes deep leaves weights unused.
        sharing = DistributedDataParallelKwargs(broadcast_buffers=False, find_unused_parameters=True)
        self._accelerator = Accelerator(
            cpu=model.device.type == "cpu", mixed_precision="bf16" if half else "no", kwargs_handlers=[sharing]
        )
        saved = load_file(checkpoint) if checkpoint.exists() else None
        if saved:  # first, since the loss depends on the head's vocabulary and basis
            head.load_state_dict({name: saved[f"head/{name}"] for name in head.state_dict()})
        loss = Loss(head, model, dtype, recipe)
        self._loss = self._accelerator.prepare_model(loss, device_placement=False)
        matrices = [p for p in head.parameters() if p.ndim >= 2 and min(p.shape[-2:]) >= _MIN_MATRIX_SIDE]
        others = [p for p in head.parameters() if not any(p is matrix for matrix in matrices)]
        self._optimizers = [
            Muon(matrices, recipe.rate, recipe.weight_decay, dtype),
            torch.optim.AdamW(others, recipe.rate, weight_decay=0),
        ]
        if loss.basis is not None:
            basis_rate = recipe.rate * recipe.basis_rate * float(loss.basis.detach().std())
            self._optimizers.append(torch.optim.AdamW([loss.basis], basis_rate, weight_decay=0))
        self.progress = self._restore(saved) if saved else FitProgress()

    def run(self, texts: Sequence[Text], seconds: float, first_texts: Sequence[Text] = ()) -> Iterator[float]:
        """Yield the loss after each step. `first_texts` stand in for `texts` during the recipe's `first_share`."""
        progress, recipe, team = self.progress, self._recipe, self._team
        own_steps, first_steps = self._steps(texts), self._steps(first_texts or texts)
        saved_at, started = progress.seconds, time.monotonic() - progress.seconds
        while progress.seconds < seconds:
            share = progress.seconds / seconds
            groups = next(first_steps if first_texts and share < recipe.first_share else own_steps)
            loss = self._loss([read(self._model, group, recipe.layer_ids_of(self._model)) for group in groups])
            self._accelerator.backward(loss)
            self._accelerator.clip_grad_norm_(self._head.parameters(), _MAX_GRADIENT_NORM)
            progress.steps += 1
            rate_scale = min(progress.steps / recipe.warmup_steps, 1, (1 - share) / _DECAY_SHARE)
            for optimizer in self._optimizers:
                optimizer.param_groups[0]["lr"] = rate_scale * optimizer.defaults["lr"]
                optimizer.step()
                optimizer.zero_grad()
            progress.tokens += int(sum(team.gather(sum(len(text.answer) for group in groups for text in group))))
            progress.seconds = max(team.gather(time.monotonic() - started))  # one clock, so all stop at the same step
            if team.leads and (progress.seconds - saved_at > _CHECKPOINT_SECONDS or progress.seconds >= seconds):
                self._save()
                saved_at = progress.seconds
            yield loss.item()
        self._head.cpu().eval()

    def _steps(self, texts: Sequence[Text]) -> Iterator[list[list[Text]]]:
        """This process's groups for each step, from the checkpoint on."""
        taken = self.progress.steps * _GROUPS_PER_STEP * self._team.size
        groups = islice(_groups(texts, self._recipe.batch_tokens), taken + self._team.rank, None, self._team.size)
        return (list(islice(groups, _GROUPS_PER_STEP)) for _ in count())

    def _save(self) -> None:
        tensors = {f"head/{name}": tensor for name, tensor in self._head.state_dict().items()}
        for i, optimizer in enumerate(self._optimizers):
            for parameter, state in optimizer.state_dict()["state"].items():
                tensors.update({f"{i}/{parameter}/{name}": tensor for name, tensor in state.items()})
        tensors["position"] = torch.tensor(list(vars(self.progress).values()), dtype=torch.float64)
        with replacing(self._checkpoint) as temporary:
            save_file(tensors, temporary)

    def _restore(self, tensors: dict[str, torch.Tensor]) -> FitProgress:
        for i, optimizer in enumerate(self._optimizers):
            saved = optimizer.state_dict()
            for key in (key for key in tensors if key.startswith(f"{i}/")):
                _, parameter, name = key.split("/")
                saved["state"].setdefault(int(parameter), {})[name] = tensors[key].clone()
            optimizer.load_state_dict(saved)
        steps, tokens, seconds = tensors["position"].tolist()
        return FitProgress(int(steps), int(tokens), seconds)


def _groups(texts: Sequence[Text], max_tokens: int) -> Iterator[list[Text]]:
    """Epoch after epoch of groups of like length, so that little is padding. Jitter changes who meets whom."""
    lengths = [len(text.tokens) for text in texts]
    for rng in map(random.Random, count()):
        jittered = [length * rng.uniform(0.9, 1.1) for length in lengths]
        groups = group_by_length(lengths, max_tokens, order=sorted(range(len(texts)), key=jittered.__getitem__))
        for group in rng.sample(groups, len(groups)):
            yield [texts[index] for index in group]
