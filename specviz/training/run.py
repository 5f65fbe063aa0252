"""`specviz train`: write texts, fit the head, measure it on unseen text, save it."""

import math
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import torch

from specviz.backends.base import LAST
from specviz.backends.transformers import lockstep
from specviz.errors import SpecvizError
from specviz.heads import store
from specviz.loading import devices
from specviz.loading.setup import LoadedModel
from specviz.system import files, machine
from specviz.training import data, evaluate, starting
from specviz.training.fit import Fitter
from specviz.training.library import Library, borrow
from specviz.training.material import Material
from specviz.training.recipe import Recipe
from specviz.training.team import Team
from specviz.training.workspace import Workspace
from specviz.training.writing import ShardWriter, Writer

Show = Callable[[float, str], None]  # takes the share of the time that is spent, and what is going on
_MAX_REPLAYED = 250


def train(
    model: str,
    out: Path,
    minutes: float,
    *,
    drafter: str = "heads",
    material: Material | None = None,
    device: str | None = None,
    dtype: str | None = None,
    overwrite: bool = False,
    show: Show = lambda *_: None,
    recipe: Recipe | None = None,
    texts: Path | None = None,
) -> dict[str, Any] | None:
    """Return the report, or None in all but the first of several processes. Run again, it resumes.

    The folder `texts` keeps what the model writes, and what it already holds counts towards the time for writing.
    """
    if not (math.isfinite(minutes) and minutes > 0):
        raise SpecvizError(f"minutes must be a number above 0, not {minutes}.")
    if (out / store.MANIFEST).exists() and not overwrite:
        raise SpecvizError(f"{out} already holds finished heads; choose another --out, or pass --overwrite.")
    team, recipe = Team(device), recipe or Recipe()
    show = show if team.leads else lambda *_: None
    loaded = data.load(model, team.device, dtype, lambda stage: show(0, stage))
    if loaded.model.embedding.shape != loaded.model.lm_head.shape:
        raise SpecvizError(f"{model}'s embedding and lm_head differ in size, which heads do not support; use lookup.")
    recipe = recipe.for_gpu() if lockstep.supports(loaded.model) else recipe
    digest = material.digest if material else None
    workspace = Workspace(out, loaded.name, digest, recipe)
    files.check_output(out / store.MANIFEST)
    corpus = Corpus(loaded, Library(texts or workspace.folder, loaded, digest), recipe, team, show)
    donor = starting.load_donor(recipe.start_from, loaded) if recipe.start_from else None
    first_texts = borrow(Path(recipe.first_texts), loaded) if recipe.first_texts else []

    fit_seconds = 60 * minutes * (1 - recipe.data_share)
    # Once fitting has begun, the texts must not grow under it.
    data_seconds = corpus.write(0 if workspace.fitting_has_begun else 60 * minutes * recipe.data_share, material)
    training, held_out = corpus.divide()
    data_tokens = sum(len(text.answer) for text in training)
    machine.keep_freed_memory()
    head = starting.new_head(loaded.model, training, drafter, recipe, donor)
    fitter = Fitter(head, loaded.model, recipe, workspace.checkpoint(drafter), team)
    done = fitter.progress
    for loss in fitter.run(training, fit_seconds, first_texts):
        share = recipe.data_share + (1 - recipe.data_share) * min(done.seconds / fit_seconds, 1)
        show(share, f"Fitting: epoch {done.tokens / data_tokens:.2f}, loss {loss:.2f}")
    if not team.leads:
        return None

    show(1, "Measuring on unseen text")
    stored, report = evaluate.measure_fairly(head, loaded, held_out, recipe.layer_ids_of(loaded.model))
    command = ["specviz", "train", loaded.name, "--out", "DIR", "--minutes", f"{minutes:g}"]
    command += ["--drafter", drafter] if drafter != "heads" else []
    command += ["--text", "FILE..."] if material else []
    command += ["--recipe", *recipe.changes()] if recipe.changes() else []
    account = {
        "command": shlex.join(command),
        "hardware": devices.describe(loaded.model.device),
        "processes": team.size,
        "data_minutes": round(data_seconds / 60, 1),
        "fit_minutes": round(done.seconds / 60, 1),
        "data_tokens": data_tokens,
        "epochs": round(done.tokens / data_tokens, 2),
        "steps": done.steps,
        **recipe.model_dump(),
        "batch_tokens": recipe.batch_tokens * team.size,
    }
    store.save(stored, out, loaded, account, report)
    workspace.remove(keep_texts=texts is not None and texts.samefile(workspace.folder))
    return report


@dataclass(frozen=True)
class Corpus:
    """The texts of one training, which its processes make together."""

    loaded: LoadedModel
    library: Library
    recipe: Recipe
    team: Team
    show: Show

    def write(self, budget: float, material: Material | None = None) -> float:
        """Each process writes a shard at a time, until all have taken `budget` seconds. Return what they took."""
        recipe, team, layer_ids = self.recipe, self.team, self.recipe.layer_ids_of(self.loaded.model)
        seconds_of = {index: shard.seconds for index, shard in self.library.shards().items()}
        spent = max(team.gather(sum(seconds_of.values())))  # all have looked before any writes
        if spent >= budget and seconds_of:
            return spent
        answerer = Writer(self.loaded, layer_ids)
        prompter = Writer(data.load(recipe.prompts_by, team.device), (LAST,)) if recipe.prompts_by else answerer
        writer, size = ShardWriter(answerer, prompter, recipe, material), answerer.shard_size(budget)
        for index in islice((index for index in count() if index not in seconds_of), team.rank, None, team.size):
            self.show(recipe.data_share * spent / budget if budget else 0, f"Writing data: batch {index + 1}")
            started = time.monotonic()
            texts = writer.write(index, size)
            seconds = (time.monotonic() - started) / team.size
            self.library.add(index, texts, layer_ids, seconds)
            spent += sum(team.gather(seconds))
            if spent >= budget:
                break
        return spent

    def divide(self) -> tuple[list[data.Text], list[data.Example]]:
        """Texts to fit on, and greedy answers to measure on."""
        model, texts = self.loaded.model, self._texts()
        layer_ids = self.recipe.layer_ids_of(model)
        unseen = [text for text in texts if text.held_out][-_MAX_REPLAYED:]
        held_out = list(filter(evaluate.is_greedy, data.read(model, unseen, layer_ids)))
        if not held_out:  # so little data that chance held nothing out
            examples = data.read(model, texts[:_MAX_REPLAYED], layer_ids)
            held_out = [max(examples, key=lambda text: (evaluate.is_greedy(text), len(text.answer)))]
        training = [text for text in texts if not text.held_out and not torch.equal(text.tokens, held_out[0].tokens)]
        if not training:
            raise SpecvizError("The model wrote too few different texts to train on; give it more --minutes.")
        return training, held_out

    def _texts(self) -> list[data.Text]:
        """A GPU reads the texts afresh for each step. Anything slower gets examples, from the library's cache."""
        model, library, layer_ids = self.loaded.model, self.library, self.recipe.layer_ids_of(self.loaded.model)
        shards = {index: shard.as_texts() for index, shard in library.shards().items()}
        if lockstep.supports(model):
            return [text for texts in shards.values() for text in texts]
        for index in list(shards)[self.team.rank :: self.team.size]:
            if not library.examples(index, shards[index], layer_ids):
                self.show(self.recipe.data_share, f"Reading batch {index + 1} again")
                library.keep_states(index, data.read(model, shards[index], layer_ids), layer_ids)
        self.team.gather(0)  # wait for the others' shards
        return [example for index, texts in shards.items() for example in library.examples(index, texts, layer_ids)]
