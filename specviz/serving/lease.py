"""Making the most of a GPU that is lent for seconds at a time, often to a fresh process.

Files are read at launch. A model is checked and timed in one lease, and what that found serves all later ones.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from specviz.backends.static.llama import StaticLlama
from specviz.decoding.costs import CostModel, Costs
from specviz.decoding.round_timer import MIN_ROUNDS
from specviz.decoding.runner import Runner
from specviz.errors import SpecvizError
from specviz.inputs.settings import MAX_DRAFT_LENGTH, Settings
from specviz.loading import backend_choice, devices
from specviz.loading.checkpoint import load_model, load_setup, read_weights
from specviz.loading.setup import LoadedModel, Setup, Spec
from specviz.serving.host import Host
from specviz.serving.jobs import job
from specviz.serving.messages import Message, Request
from specviz.serving.pool import spec_for
from specviz.serving.scheduler import error_message

_STUDY_SECONDS = 15  # to check and time one model
_START_SECONDS = 5  # to start CUDA, and to capture a run's graphs
TABLE_CAPTURES = 16
"""The graphs that a draft table needs beyond its run's."""
_CAPTURE_SECONDS = 0.25  # an allowance: a capture runs its function twice, eagerly
_MOVED_BYTES_A_SECOND = 1e9
_MAX_SECONDS = 60  # the platform counts it 1.5 times, against an anonymous visitor's 120 a day
_MARGIN = 2  # for a longer text than was timed, and for recording each round
_WARM_UP_TOKENS = 8
_GUESSED_PASS_SECONDS = 0.02
_GUESSED_COSTS = Costs(tuple(1 + 0.02 * size for size in range(MAX_DRAFT_LENGTH + 1)), draft=1)


@dataclass(frozen=True)
class Findings:
    """What checking and timing a model on the real GPU found. It crosses processes, so it holds no tensor."""

    backend: str
    draft_backend: str | None
    heads: Any
    hardware: str
    notes: tuple[str, ...]
    cost_model: CostModel
    costs: dict[str, Costs]
    tree: bool
    uses_graphs: bool


def study_duration(num_models: int, num_bytes: int) -> int:
    return math.ceil(num_bytes / _MOVED_BYTES_A_SECOND + num_models * _STUDY_SECONDS)


def duration(request: Request, findings: Findings | None, num_bytes: int) -> int:
    """The seconds of GPU to ask for: the run's at its slowest, and no more, since they must fit the visitor's quota.

    `num_bytes` are the weights of every parked model, since the platform moves them all.
    """
    settings, known = request.settings, findings.costs if findings else {}
    drafter = settings.drafter or next(iter(known), "")
    costs = _GUESSED_COSTS if settings.exit_layer else known.get(drafter, _GUESSED_COSTS)

    def round_cost(length: int) -> float:
        return costs.verify(length) + (costs.start + length * costs.draft if length else 0)

    length = 1 if settings.draft_length == "auto" else settings.draft_length  # `auto` drafts more only if it pays
    passes = settings.max_new_tokens * (round_cost(length) + (1 if settings.baseline else 0))
    seconds = num_bytes / _MOVED_BYTES_A_SECOND + (_START_SECONDS if findings else _STUDY_SECONDS)
    if settings.tunable:
        mean_length = MAX_DRAFT_LENGTH // 2
        plain_steps = mean_length + 1
        # The timed rounds are a few that may keep every draft, or one for each token if they keep none.
        few, many = MIN_ROUNDS * (round_cost(mean_length) + plain_steps), round_cost(mean_length) + 1
        passes += max(few, settings.max_new_tokens * many)
        passes += settings.max_new_tokens * round_cost(MAX_DRAFT_LENGTH)
        seconds += TABLE_CAPTURES * _CAPTURE_SECONDS
    pass_seconds = findings.cost_model.pass_seconds[0] if findings else _GUESSED_PASS_SECONDS
    return min(math.ceil(seconds + _MARGIN * passes * pass_seconds), _MAX_SECONDS)


class Parked:
    """The host's models, waiting for a GPU. Only `park` runs outside a lease."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.dtype = devices.parse_dtype(host.dtype) or torch.float32
        self.num_bytes = 0
        self._models: dict[str, tuple[LoadedModel, Any]] = {}
        self._runners: dict[str, Runner] = {}  # in the lease's process, which a later lease may reuse

    def park(self, name: str) -> None:
        """Read the model and its draft model, and tell the platform that their weights belong on the GPU."""
        for each in map(str, filter(None, (name, spec_for(self._host, name).draft_model))):
            if each in self._models:
                continue
            source = read_weights(each, torch.device("cpu"), "auto")
            dtype = backend_choice.weights_dtype(source.config, self.dtype)
            if source.dtype != dtype:
                source = read_weights(each, torch.device("cpu"), dtype)
            for weight in (*source.parameters(), *source.buffers()):
                # `spaces` deletes any cached file that GPU weights are mapped from, and the CPU worker needs those.
                weight.data = weight.data.clone()
                self.num_bytes += weight.nbytes
            loaded = load_model(each, "cpu", dtype, weights=source, backend="transformers")
            self._models[each] = replace(loaded, model=None), source.to(self._host.device or "cuda")  # type: ignore[arg-type]

    def study(self, name: str) -> Findings:
        runner = self._runner(name, None)
        costs = {drafter: runner.cost_model.of(factory, Settings())[0] for drafter, factory in runner.drafters.items()}
        draft_model = runner.setup.draft_model
        return Findings(
            backend=runner.model.backend,
            draft_backend=draft_model.model.backend if draft_model else None,
            heads=runner.setup.heads,
            hardware=runner.hardware,
            notes=tuple(runner.notes),
            cost_model=runner.cost_model,
            costs=costs,
            tree=bool(runner.completed(Settings()).tree),
            uses_graphs=runner.uses_graphs,
        )

    def run(self, request: Request, findings: Findings | None) -> Iterator[Message | Findings | None]:
        """Yield None after a step that has no message, since `spaces` can stop a run only where it yields."""
        name = str(request.model)
        cold = findings is not None and name not in self._runners
        if findings is None:
            yield self.study(name)
        runner = self._runner(name, findings)
        try:
            if cold:  # the first use of each kernel is slow, and must be on neither clock
                num_tokens = min(request.settings.max_new_tokens, _WARM_UP_TOKENS)
                briefly = request.settings.changed(max_new_tokens=num_tokens, tunable=False)
                list(job(runner, replace(request, settings=briefly), self._host))
            for step in job(runner, request, self._host):
                yield step if isinstance(step, dict) and step["type"] != "ready" else None
        except SpecvizError as error:
            yield error_message(error)

    def _runner(self, name: str, findings: Findings | None) -> Runner:
        if name not in self._runners:
            spec = replace(spec_for(self._host, name), device=None, dtype=self.dtype, weights=self._models[name][1])
            # It gets no spec, since loading a stand-in for a failed GPU would use up the lease.
            if findings:
                setup = self._as_studied(spec, findings)
                runner = Runner(setup, cost_model=findings.cost_model, uses_graphs=findings.uses_graphs)
                runner.notes += [note for note in findings.notes if note not in runner.notes]
            else:
                runner = Runner(load_setup(spec, lambda _: None))
            self._runners[name] = runner
        return self._runners[name]

    def _as_studied(self, spec: Spec, findings: Findings) -> Setup:
        """Set up the models as they were studied. Only the transformers backend is checked again, since it must be."""

        def set_up(name: object, backend: str | None) -> LoadedModel:
            loaded, source = self._models[str(name)]
            if backend == StaticLlama.backend:
                return replace(loaded, model=StaticLlama(source, self.dtype))
            return load_model(str(name), None, self.dtype, weights=source, backend=backend)

        draft_model = set_up(spec.draft_model, findings.draft_backend) if spec.draft_model else None
        return Setup(set_up(spec.model, findings.backend), findings.heads, draft_model)
