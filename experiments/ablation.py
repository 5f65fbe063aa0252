"""What chaining and copying each add: three heads fitted to the same data for the same time. `make ablation`."""

import json
from pathlib import Path

import torch

from specviz.heads.chained import Head
from specviz.heads.terms import HIDDEN
from specviz.loading import devices
from specviz.system import files, machine
from specviz.system.assets import ASSETS, SMALL_MODEL
from specviz.training import data, evaluate, starting
from specviz.training.fit import Fitter
from specviz.training.library import Library
from specviz.training.recipe import Recipe
from specviz.training.run import Corpus
from specviz.training.team import Team
from specviz.training.workspace import Workspace

WRITE_SECONDS, FIT_SECONDS = 520, 180
_FOLDER = Path("build/ablation")


def without_copying(head: starting.Trainable) -> starting.Trainable:
    """Close the pointer's gate for good, and hide from attention where the text repeats itself."""
    if isinstance(head, Head):
        with torch.no_grad():
            head.pointer_gate.bias.fill_(HIDDEN).requires_grad_(False)
            head.match_bias.zero_().requires_grad_(False)
    return head


def main() -> None:
    machine.keep_freed_memory()
    team = Team(None)
    loaded, recipe = data.load(SMALL_MODEL, team.device), Recipe()
    model, workspace = loaded.model, Workspace(_FOLDER, SMALL_MODEL, None, recipe)
    corpus = Corpus(loaded, Library(workspace.folder, loaded, None), recipe, team, lambda _, text: print(text))
    corpus.write(WRITE_SECONDS)
    training, held_out = corpus.divide()
    heads = {
        "parallel": starting.new_head(model, training, "parallel", recipe),
        "chained": without_copying(starting.new_head(model, training, "heads", recipe)),
        "chained, copying": starting.new_head(model, training, "heads", recipe),
    }
    scores = {}
    for index, (name, head) in enumerate(heads.items()):
        for _ in Fitter(head, model, recipe, workspace.checkpoint(str(index)), team).run(training, FIT_SECONDS):
            pass
        _, report = evaluate.measure(head, loaded, held_out, recipe.layer_ids_of(model))
        scores[name] = report["tokens_per_pass"]
        print(name, report)
    result = {
        "model": SMALL_MODEL,
        "hardware": devices.describe(model.device),
        "fit_seconds": FIT_SECONDS,
        "data_tokens": sum(len(text.answer) for text in training),
        "held_out_tokens": report["held_out_tokens"],
        "draft_length": evaluate.CHAIN,
        "tokens_per_pass": {"copying alone": report["lookup_tokens_per_pass"], **scores},
    }
    files.write_text(ASSETS / "recordings/ablation.json", json.dumps(result, indent=1) + "\n")
    for index in range(len(heads)):
        workspace.checkpoint(str(index)).unlink(missing_ok=True)
    workspace.remove(keep_texts=False)


if __name__ == "__main__":
    main()
