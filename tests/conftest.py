import gc
from pathlib import Path

import pytest
from hypothesis import settings

import specviz
from specviz.decoding import costs
from specviz.decoding.costs import MAX_TREE_SIZE, CostModel, Costs
from specviz.heads import store
from specviz.system.assets import SMALL_MODEL
from tests import tiny
from tests.replays import Imitation

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

FIXTURES = Path(__file__).parent / "fixtures"
BACKENDS = ["tuned", "static", "transformers"]
CHEAP = Costs(tuple(1 + 0.002 * size for size in range(MAX_TREE_SIZE + 1)), 0.001)


def pytest_collection_finish():
    gc.freeze()  # torch and transformers are millions of objects, which every full collection would read again


@pytest.fixture(scope="session", autouse=True)
def quick_timing():
    """Timing passes is half of a tiny model's load, and no test needs those times to be steady."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(costs, "_REPEATS", 2)
        yield


@pytest.fixture(scope="session")
def folder():
    return str(FIXTURES / "model")


@pytest.fixture(scope="session")
def naive(folder):
    return tiny.reference(folder)


@pytest.fixture(scope="session")
def heads():
    return FIXTURES / "trained/heads"


@pytest.fixture(scope="session")
def parallel_heads():
    return FIXTURES / "trained/parallel"


@pytest.fixture(scope="session")
def engines(folder, heads, parallel_heads):
    """One for each backend, with every drafter. The model is its own draft model, so `model` is right when greedy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "shipped_for", lambda loaded: [parallel_heads])
        return {
            name: specviz.load(folder, device="cpu", heads=heads, draft_model=folder, backend=name) for name in BACKENDS
        }


@pytest.fixture(scope="session", params=BACKENDS)
def engine(request, engines):
    return engines[request.param]


@pytest.fixture(scope="session")
def tuned(engines):
    return engines["tuned"]


@pytest.fixture(scope="session")
def smol():
    return specviz.load(SMALL_MODEL, device="cpu")


@pytest.fixture
def graphs(monkeypatch):
    """The static backend records and replays its work, as on CUDA."""
    return Imitation(monkeypatch)


@pytest.fixture(scope="module")
def cheap_drafts():
    """A tiny model's pass costs less than a draft, so left to itself `auto` would hardly draft."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CostModel, "of", lambda self, kind, settings: (CHEAP, None))
        yield


def interrupt_fitting(share, text):
    """A training's `show` that presses Ctrl-C after the first step of fitting."""
    if text.startswith("Fitting"):
        raise KeyboardInterrupt


def holds(opened, stored):
    """Whether every stored value is there, beside any fields that have been added since."""
    if isinstance(stored, dict):
        return all(key in opened and holds(opened[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds, opened, stored))
    return opened == stored
