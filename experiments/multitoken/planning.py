"""A setting in which predicting several tokens teaches a model to plan: linear heads, and an edge as one token.

A model with one head and a model with a head for each step of the path see the same graphs for the same steps.
"""

import time
from dataclasses import dataclass
from itertools import product
from typing import Any

import torch

from experiments.multitoken import stars, workers
from experiments.multitoken.fitting import fit
from experiments.multitoken.network import MultiTokenModel
from specviz.heads.layers import LayerShape
from specviz.system import machine

HEADS, SEEDS = (1, stars.ARM_LENGTH), (0, 1, 2)
SHAPE, LAYERS = LayerShape(width=64, attention_heads=2, mlp_size=160), 4
STEPS, BATCH, TEST_EVERY = 1500, 64, 50
_TEST_SEED, _TEST_GRAPHS = 1000, 2000


@dataclass(frozen=True)
class Outcome:
    curve: list[float]
    """The share of test paths found, before training and after every TEST_EVERY steps."""
    paths: list[list[int]]
    """What the trained model writes for each test graph."""
    parameters: int
    seconds: float


def _test_stars() -> stars.Stars:
    return stars.random_stars(_TEST_GRAPHS, torch.Generator().manual_seed(_TEST_SEED))


def run_trial(num_heads: int, seed: int) -> Outcome:
    """A seed gives the same graphs and the same first shared layers, whatever the number of heads."""
    started = time.process_time()
    torch.manual_seed(seed)
    model = MultiTokenModel(stars.PAIRED_VOCABULARY_SIZE, SHAPE, LAYERS, num_heads, linear_heads=True)
    data, (tokens, targets) = torch.Generator().manual_seed(seed), _test_stars().texts(paired=True)
    curve = [stars.accuracy(model, tokens, targets)]
    for step, _ in enumerate(fit(model, lambda: stars.graphs(BATCH, data, paired=True), STEPS), 1):
        if step % TEST_EVERY == 0:
            curve.append(stars.accuracy(model, tokens, targets))
    return Outcome(
        curve=[round(share, 4) for share in curve],
        paths=stars.written_paths(model, tokens).tolist(),
        parameters=sum(weight.numel() for weight in model.parameters()),
        seconds=time.process_time() - started,
    )


def study() -> dict[str, Any]:
    trials, outcomes = list(product(HEADS, SEEDS)), {}
    with workers.pool() as pool:
        running = {trial: pool.submit(run_trial, *trial) for trial in trials}
        for (num_heads, seed), future in running.items():
            outcome = outcomes[num_heads, seed] = future.result()
            print(f"heads {num_heads}, seed {seed}: {outcome.curve[-1]:.1%}, in {outcome.seconds:.0f} s", flush=True)
    return recording([[outcomes[num_heads, seed] for seed in SEEDS] for num_heads in HEADS])


def recording(outcomes: list[list[Outcome]]) -> dict[str, Any]:
    """`outcomes` is by number of heads, then by seed, and so are the results."""
    return {
        "heads": HEADS,
        "seeds": SEEDS,
        "layers": LAYERS,
        "steps": STEPS,
        "batch": BATCH,
        "test_graphs": _TEST_GRAPHS,
        "parameters": [by_seed[0].parameters for by_seed in outcomes],
        "chance": 1 / stars.ARMS,
        "accuracy": [[outcome.curve[-1] for outcome in by_seed] for by_seed in outcomes],
        "curve_steps": list(range(0, STEPS + 1, TEST_EVERY)),
        "curves": [[outcome.curve for outcome in by_seed] for by_seed in outcomes],
        "example": _example([by_seed[0] for by_seed in outcomes]),
        "hardware": machine.cpu_name(),
        "core_minutes": round(sum(outcome.seconds for by_seed in outcomes for outcome in by_seed) / 60),
    }


def _example(first_seed: list[Outcome]) -> dict[str, Any] | None:
    """One graph to draw, chosen by a rule that does not look at which model is right."""
    graphs = _test_stars()
    for index, written in enumerate(zip(*(outcome.paths for outcome in first_seed), strict=True)):
        if any(path != written[0] for path in written):
            path = graphs.paths[index].tolist()
            return {
                "chosen": "The first test graph on which the first seed's two models wrote different paths.",
                "index": index,
                "seed": SEEDS[0],
                "edges": graphs.edges[index].tolist(),
                "centre": path[0],
                "goal": path[-1],
                "path": path,
                "written": list(written),
            }
    return None
