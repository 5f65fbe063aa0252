"""`specviz train`: write data, fit the head, measure it on unseen text, save it."""

from __future__ import annotations

import math
import shlex
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import torch

from specviz.backends.base import LAST
from specviz.errors import SpecvizError
from specviz.heads import store
from specviz.loading import devices
from specviz.loading.checkpoint import LoadedModel, load_model
from specviz.system import files, machine
from specviz.training import evaluate, fit, starting
from specviz.training.data import ANSWER_TOKENS, Example, ExampleWriter, read
from specviz.training.library import Library
from specviz.training.material import Material
from specviz.training.recipe import Recipe
from specviz.training.team import Team
from specviz.training.workspace import Workspace

Show = Callable[[float, str], None]
"""Takes the share of the time that is spent, and what is going on."""

_MAX_ROWS, _CACHE_BYTES, _MAX_REPLAYED = 96, 6e9, 200
_HALF_ABOVE = 1e9  # parameters; data need not be exact, and half precision leaves room for more rows


def train(
    model: str, out: Path, minutes: float, *, drafter: str = "heads", material: Material | None = None,
    device: str | None = None, dtype: str | None = None, overwrite: bool = False, show: Show = lambda *_: None,
    recipe: Recipe | None = None, texts: Path | None = None,
) -> dict[str, Any] | None:  # fmt: skip
    """Return the report, or None in all but the first of several processes.

    Run again after an interruption, it goes on from where it was. The folder `texts` keeps what the model
    has written, and what it already holds counts towards the time for writing.
    """
    if not (math.isfinite(minutes) and minutes > 0):
        raise SpecvizError(f"minutes must be a number above 0, not {minutes}.")
    if (out / store.MANIFEST).exists() and not overwrite:
        raise SpecvizError(f"{out} already holds finished heads; choose another --out, or pass --overwrite.")
    team, recipe = Team(device), recipe or Recipe()
    show = show if team.leads else lambda *_: None
    loaded = load_model(model, team.device, dtype, lambda stage: show(0, stage), half_above=_HALF_ABOVE)
    if loaded.model.embedding.shape != loaded.model.lm_head.shape:
        raise SpecvizError(f"{model} embeds and unembeds at different sizes, which heads do not support; use lookup.")
    digest, seconds, layer_ids = material.digest if material else None, 60 * minutes, recipe.layer_ids_of(loaded.model)
    loaded = replace(loaded, model=loaded.model.quantized(drafting=False))
    workspace = Workspace(out, loaded.name, digest, recipe)
    files.check_output(out / store.MANIFEST)
    library = Library(texts or workspace.folder, loaded, digest)
    donor = starting.load_donor(recipe.start_from, loaded) if recipe.start_from else None

    # Once fitting has begun, the texts must not grow under it.
    budget = 0 if workspace.fitting_has_begun else seconds * recipe.data_share
    data_seconds = write_texts(
        loaded, library, recipe, budget, team, lambda share, text: show(share * recipe.data_share, text), material
    )
    training, held_out = divide(examples_in(library, loaded, recipe, team, show))
    data_tokens = sum(len(text.top_ids) for text in training)
    fit_seconds = seconds * (1 - recipe.data_share)

    def show_fitting(headway: fit.Headway, step_loss: float) -> None:
        share = recipe.data_share + (1 - recipe.data_share) * min(headway.seconds / fit_seconds, 1)
        show(share, f"Fitting: epoch {headway.tokens / data_tokens:.2f}, loss {step_loss:.2f}")

    machine.keep_freed_memory()
    head = starting.new_head(loaded.model, training, drafter, recipe, donor)
    headway = fit.fit(
        head, loaded.model, training, recipe, fit_seconds, workspace.checkpoint(drafter), team, show_fitting
    )
    if not team.leads:
        return None

    show(1, "Measuring on unseen text")
    stored, report = evaluate.measure(head, loaded, held_out, layer_ids)
    flags = ["--drafter", drafter] * (drafter != "heads") + ["--text", "FILE..."] * bool(material)
    flags += ["--recipe", *recipe.changes()] * bool(recipe.changes())
    account = {
        "command": shlex.join(["specviz", "train", loaded.name, "--out", "DIR", "--minutes", f"{minutes:g}", *flags]),
        "hardware": devices.describe(loaded.model.device), "processes": team.size,
        "data_minutes": round(data_seconds / 60, 1), "fit_minutes": round(headway.seconds / 60, 1),
        "data_tokens": data_tokens, "epochs": round(headway.tokens / data_tokens, 2), "steps": headway.steps,
        **recipe.model_dump(), "batch_tokens": recipe.batch_tokens * team.size,
    }  # fmt: skip
    store.save(stored, out, loaded, account, report)
    workspace.remove(keep_texts=texts is not None and texts.samefile(workspace.folder))
    return report


def write_texts(
    loaded: LoadedModel,
    library: Library,
    recipe: Recipe,
    budget: float,
    team: Team,
    show: Show,
    material: Material | None = None,
) -> float:
    """Each process writes a shard at a time, until all have taken `budget` seconds. Return what they took."""
    shards, layer_ids = library.shards(), recipe.layer_ids_of(loaded.model)
    spent = max(team.gather(sum(shard.seconds for shard in shards.values())))  # all have looked before any writes
    if spent >= budget and shards:
        return spent
    # More rows at once are more efficient, but a short training needs several shards to get every kind of prompt.
    rows = int(max(4, min(_MAX_ROWS, _CACHE_BYTES / (loaded.model.bytes_per_token * 3 * ANSWER_TOKENS), budget / 3)))
    prompter = None
    if recipe.prompts_by:
        small = load_model(recipe.prompts_by, team.device)
        prompter = ExampleWriter(small.model.quantized(drafting=False), small.tokenizer, (LAST,), rows)
    writer = ExampleWriter(loaded.model, loaded.tokenizer, layer_ids, rows, material, prompter)
    for index in islice((index for index in count() if index not in shards), team.rank, None, team.size):
        show(spent / max(budget, 1e-9), f"Writing data: batch {index + 1}")
        started, examples = time.monotonic(), writer.shard(index, recipe.prompts)
        library.add(index, examples, layer_ids, seconds := (time.monotonic() - started) / team.size)
        if (spent := spent + sum(team.gather(seconds))) >= budget:
            break
    return spent


def examples_in(library: Library, loaded: LoadedModel, recipe: Recipe, team: Team, show: Show) -> list[Example]:
    shards, layer_ids = library.shards(), recipe.layer_ids_of(loaded.model)
    for index in list(shards)[team.rank :: team.size]:
        if library.examples(index, layer_ids) is None:
            show(recipe.data_share, f"Reading batch {index + 1} again")
            texts = shards[index].texts
            library.keep_states(
                index, [read(loaded.model, a + b, len(a), layer_ids, kind) for a, b, kind in texts], layer_ids
            )
    team.gather(0)  # wait for the others' shards
    return [example for index in shards for example in library.examples(index, layer_ids) or ()]


def divide(texts: list[Example]) -> tuple[list[Example], list[Example]]:
    """Texts to train on, and greedy answers to measure on."""
    held_out = [text for text in texts if text.held_out and evaluate.is_greedy(text)]
    if not held_out:  # so little data that chance held nothing out
        held_out = [max(texts, key=lambda text: (evaluate.is_greedy(text), len(text.top_ids)))]
    training = [text for text in texts if not text.held_out and not torch.equal(text.tokens, held_out[0].tokens)]
    return training, held_out[-_MAX_REPLAYED:]
