"""`specviz train`: write data, fit the head, measure it on unseen text, save it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from specviz import machine
from specviz.errors import SpecvizError
from specviz.heads import store
from specviz.models import devices
from specviz.models.loading import Loaded, load_model
from specviz.training import evaluate, fit, loss
from specviz.training.data import ANSWER_TOKENS, Example, ExampleWriter
from specviz.training.material import Material
from specviz.training.team import Team
from specviz.training.workspace import Workspace

Show = Callable[[float, str], None]
"""Takes the share of the time that is spent, and what is going on."""

DATA_SHARE = 0.58
"""The share of the time spent writing data. The rest fits about three epochs."""
_MAX_ROWS, _CACHE_BYTES, _MAX_REPLAYED = 96, 6e9, 200
_HALF_ABOVE = 1e9  # parameters; data need not be exact, and half precision leaves room for more rows


def train(
    model: str, out: Path, minutes: float, *, drafter: str = "heads", material: Material | None = None,
    device: str | None = None, dtype: str | None = None, overwrite: bool = False, show: Show = lambda *_: None,
) -> dict[str, Any] | None:  # fmt: skip
    """Return the report, or None in all but the first of several processes.

    Run again after an interruption, it goes on from where it was.
    """
    if not (math.isfinite(minutes) and minutes > 0):
        raise SpecvizError(f"minutes must be a number above 0, not {minutes}.")
    if (out / store.MANIFEST).exists() and not overwrite:
        raise SpecvizError(f"{out} already holds finished heads; choose another --out, or pass --overwrite.")
    team = Team(device)
    show = show if team.leads else lambda *_: None
    loaded = load_model(model, team.device, dtype, lambda stage: show(0, stage), half_above=_HALF_ABOVE)
    if loaded.model.embedding.shape != loaded.model.unembedding.shape:
        raise SpecvizError(f"{model} embeds and unembeds at different sizes, which heads do not support; use lookup.")
    workspace, seconds = Workspace(out, loaded.name, material.digest if material else None), 60 * minutes
    machine.keep_freed_memory()

    write_data(loaded, workspace, seconds, team, show, material)
    training, held_out = divide(workspace.texts())
    data_tokens = sum(len(text.top_ids) for text in training)
    fit_seconds = max(seconds - workspace.data_seconds, seconds / 4)  # the last batch of data runs over

    def show_fitting(headway: fit.Headway, step_loss: float) -> None:
        share = DATA_SHARE + (1 - DATA_SHARE) * min(headway.seconds / fit_seconds, 1)
        show(share, f"Fitting: epoch {headway.tokens / data_tokens:.2f}, loss {step_loss:.2f}")

    head = fit.new_head(loaded.model, training, drafter)
    headway = fit.fit(head, loaded.model, training, fit_seconds, workspace.checkpoint(drafter), team, show_fitting)
    if not team.leads:
        return None

    show(1, "Measuring on unseen text")
    stored, report = evaluate.measure(head, loaded, held_out)
    flags = f" --drafter {drafter}" * (drafter != "heads") + " --text FILE..." * bool(material)
    recipe = {
        "command": f"specviz train {loaded.name} --out DIR --minutes {minutes:g}{flags}",
        "hardware": devices.describe(loaded.model.device), "processes": team.size,
        "data_minutes": round(workspace.data_seconds / 60, 1), "fit_minutes": round(headway.seconds / 60, 1),
        "data_tokens": data_tokens, "epochs": round(headway.tokens / data_tokens, 2), "steps": headway.steps,
        "batch_tokens": fit.BATCH_TOKENS * team.size, "rate": fit.RATE, "depth": loss.DEPTH,
    }  # fmt: skip
    store.save(stored, out, loaded, recipe, report)
    workspace.remove()
    return report


def write_data(
    loaded: Loaded, workspace: Workspace, total_seconds: float, team: Team, show: Show, material: Material | None = None
) -> None:
    """Each process writes a shard at a time. Once fitting has begun, the data must not change under it."""
    budget = total_seconds * DATA_SHARE
    # More rows at once are more efficient, but a short training needs several shards to get every kind of prompt.
    by_memory = _CACHE_BYTES / (loaded.model.bytes_per_token * 4 * ANSWER_TOKENS)
    writer = ExampleWriter(loaded.model, loaded.tokenizer, int(max(4, min(_MAX_ROWS, by_memory, budget / 3))), material)
    for index in workspace.damaged_shards() if team.leads else []:
        show(workspace.data_seconds / total_seconds, f"Batch {index + 1} is damaged; writing it again")
        workspace.write_shard(index, writer.shard(index))
    begun = any(team.gather(workspace.fitting_has_begun))  # the others wait here for those shards
    while workspace.data_seconds < budget and not begun:
        show(workspace.data_seconds / total_seconds, f"Writing data: batch {workspace.num_shards + 1}")
        started, index = time.monotonic(), workspace.num_shards + team.rank
        workspace.write_shard(index, writer.shard(index))
        workspace.count_shards(team.size, max(team.gather(time.monotonic() - started)))


def divide(texts: list[Example]) -> tuple[list[Example], list[Example]]:
    """Texts to train on, and greedy answers to measure on."""
    held_out = [text for text in texts if text.held_out and evaluate.is_greedy(text)]
    if not held_out:  # so little data that chance held nothing out
        held_out = [max(texts, key=lambda text: (evaluate.is_greedy(text), len(text.top_ids)))]
    training = [text for text in texts if not text.held_out and not torch.equal(text.tokens, held_out[0].tokens)]
    return training, held_out[-_MAX_REPLAYED:]
