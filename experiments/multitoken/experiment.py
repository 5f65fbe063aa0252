"""Do more heads, of a layer each, make a better model? Equal parameters, data and steps, over three seeds."""

import time
from collections import deque
from dataclasses import dataclass
from itertools import product
from typing import Any

import torch

from experiments.multitoken import corpus, stars, workers
from experiments.multitoken.fitting import fit
from experiments.multitoken.network import MultiTokenModel
from specviz.heads.layers import LayerShape
from specviz.system import machine

HEADS, SEEDS = (1, 2, 3), (0, 1, 2)
SHAPE, LAYERS = LayerShape(width=64, attention_heads=2, mlp_size=160), 6
STEPS = {"text": 1500, "stars": 2000}
TEXT_BATCH, TEXT_LENGTH, STAR_BATCH = 16, 128, 64
_TEST_SEED, _TEST_WINDOWS, _TEST_GRAPHS = 1000, 1024, 4000


@dataclass(frozen=True)
class Trial:
    task: str
    heads: int
    seed: int
    steps: int


def run_trial(trial: Trial) -> tuple[float, float]:
    """The score and the seconds that it took. A seed gives the same data whatever the number of heads."""
    started = time.process_time()
    torch.manual_seed(trial.seed)
    data, test = torch.Generator().manual_seed(trial.seed), torch.Generator().manual_seed(_TEST_SEED)
    if trial.task == "stars":
        model = MultiTokenModel(stars.VOCABULARY_SIZE, SHAPE, LAYERS, trial.heads)
        deque(fit(model, lambda: stars.graphs(STAR_BATCH, data), trial.steps), maxlen=0)
        score = stars.accuracy(model, *stars.graphs(_TEST_GRAPHS, test))
    else:
        model = MultiTokenModel(256, SHAPE, LAYERS, trial.heads)
        training, held_out = (corpus.as_bytes(corpus.documents(held_out)) for held_out in (False, True))
        deque(fit(model, lambda: corpus.windows(training, TEXT_BATCH, TEXT_LENGTH, data), trial.steps), maxlen=0)
        tokens, targets = corpus.windows(held_out, _TEST_WINDOWS, TEXT_LENGTH, test)
        with torch.no_grad():
            score = model.loss(model.hidden_states(tokens), targets, 0).item()
    return round(score, 4), time.process_time() - started


def study() -> dict[str, Any]:
    trials = [Trial(task, heads, seed, STEPS[task]) for task, seed, heads in product(STEPS, SEEDS, HEADS)]
    scores, core_seconds = dict[Trial, float](), 0.0
    with workers.pool() as pool:
        for trial, (score, seconds) in zip(trials, pool.map(run_trial, trials), strict=True):
            print(f"{trial}: {score}, in {seconds:.0f} s", flush=True)
            scores[trial], core_seconds = score, core_seconds + seconds

    def by_heads(task: str) -> list[list[float]]:
        return [[scores[Trial(task, heads, seed, STEPS[task])] for seed in SEEDS] for heads in HEADS]

    return {
        "heads": HEADS,
        "seeds": SEEDS,
        "layers": LAYERS,
        "steps": STEPS,
        "parameters": sum(weight.numel() for weight in MultiTokenModel(256, SHAPE, LAYERS, 1).parameters()),
        "text_loss": by_heads("text"),
        "text": corpus.CREDIT,
        "star_accuracy": by_heads("stars"),
        "star_chance": 1 / stars.ARMS,
        "hardware": machine.cpu_name(),
        "core_minutes": round(core_seconds / 60),
    }
