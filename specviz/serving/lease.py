"""Making the most of a GPU that is lent for seconds at a time, often to a fresh process.

Files are read at launch. A model is checked and timed in one lease, and what that found serves all later ones.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from specviz.backends.static.llama import StaticLlama
from specviz.decoding.costs import CostModel, Costs
from specviz.decoding.runner import Runner
from specviz.errors import SpecvizError
from specviz.inputs.settings import Settings
from specviz.loading.checkpoint import LoadedModel, load_model, read_weights
from specviz.loading.setup import Setup, Spec, load_setup
from specviz.serving.host import Host
from specviz.serving.jobs import job
from specviz.serving.messages import Message, Request
from specviz.serving.pool import spec_for
from specviz.serving.scheduler import error_message

STUDY_SECONDS = 15
_START_SECONDS, _MOVED_PER_SECOND = 5, 1e9  # to capture graphs, and to move the weights' bytes
_MAX_SECONDS = 60  # the platform counts it 1.5 times, against an anonymous visitor's 120 a day
_MARGIN = 2  # for a longer text than was timed, and for recording each round
_GUESSED_PASS_SECONDS, _GUESSED_COSTS = 0.02, Costs(tuple(1 + 0.02 * size for size in range(17)), draft=1)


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
    num_bytes: int
    """Of the model's weights."""


def duration(request: Request, findings: Findings | None) -> int:
    """Seconds enough if every draft is rejected. A visitor with less quota left is refused, so ask for no more."""
    settings, known = request.settings, findings.costs if findings else {}
    drafter = settings.drafter or next(iter(known), "")
    costs = _GUESSED_COSTS if settings.exit_layer else known.get(drafter, _GUESSED_COSTS)
    length = 1 if settings.draft_length == "auto" else settings.draft_length  # `auto` drafts more only if it pays
    passes = settings.baseline + costs.verify(length) + bool(length) * costs.start + length * costs.draft
    pass_seconds = findings.cost_model.pass_seconds[0] if findings else _GUESSED_PASS_SECONDS
    start = _START_SECONDS + findings.num_bytes / _MOVED_PER_SECOND if findings else STUDY_SECONDS
    return min(math.ceil(start + _MARGIN * settings.max_new_tokens * passes * pass_seconds), _MAX_SECONDS)


class Parked:
    """The host's models, waiting for a GPU. Only `park` runs outside a lease."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._models: dict[str, tuple[LoadedModel, Any]] = {}
        self._runners: dict[str, Runner] = {}  # in the lease's process, which a later lease may reuse

    def park(self, name: str) -> None:
        """Read the model and its draft model, and tell the platform that their weights belong on the GPU."""
        for each in filter(None, (name, spec_for(self._host, name).draft_model)):
            if str(each) in self._models:
                continue
            source = read_weights(str(each), torch.device("cpu"), self._host.dtype or "float32")
            for weight in (*source.parameters(), *source.buffers()):
                # `spaces` deletes any cached file that GPU weights are mapped from, and the CPU worker needs those.
                weight.data = weight.data.clone()
            loaded = replace(load_model(each, "cpu", weights=source, backend="transformers"), model=None)  # type: ignore[arg-type]
            self._models[str(each)] = loaded, source.to(self._host.device or "cuda")

    def study(self, name: str) -> Findings:
        runner = self._runner(name, None)
        costs = {drafter: runner.cost_model.of(factory, Settings())[0] for drafter, factory in runner.drafters.items()}
        small = runner.setup.draft_model
        return Findings(
            backend=runner.model.backend,
            draft_backend=small.model.backend if small else None,
            heads=runner.setup.heads,
            hardware=runner.hardware,
            notes=tuple(runner.notes),
            cost_model=runner.cost_model,
            costs=costs,
            num_bytes=sum(weight.nbytes for weight in self._models[name][1].parameters()),
        )

    def run(self, request: Request, findings: Findings | None) -> Iterator[Message | Findings]:
        name = str(request.model)
        cold = findings is not None and name not in self._runners
        if findings is None:
            yield self.study(name)
        runner = self._runner(name, findings)
        try:
            if cold:  # the first use of each kernel is slow, and must be on neither clock
                briefly = request.settings.changed(max_new_tokens=min(request.settings.max_new_tokens, 8))
                list(job(runner, replace(request, settings=briefly), self._host))
            steps = job(runner, request, self._host)
            yield from (step for step in steps if isinstance(step, dict) and step["type"] != "ready")
        except SpecvizError as error:
            yield error_message(error)

    def _runner(self, name: str, findings: Findings | None) -> Runner:
        if name not in self._runners:
            spec = replace(spec_for(self._host, name), device=None, weights=self._models[name][1])
            spec = replace(spec, backend=findings.backend) if findings else spec
            setup = (findings and self._unchecked(spec, findings)) or load_setup(spec, lambda _: None)
            # It gets no spec, since loading a stand-in for a failed GPU would use up the lease.
            self._runners[name] = Runner(setup, cost_model=findings.cost_model if findings else None)
        return self._runners[name]

    def _unchecked(self, spec: Spec, findings: Findings) -> Setup | None:
        """None for the transformers backend, which learns what a model can do by checking it."""
        if {findings.backend, findings.draft_backend} - {StaticLlama.backend, None}:
            return None

        def static(name: object) -> LoadedModel:
            loaded, source = self._models[str(name)]
            return replace(loaded, model=StaticLlama(source))

        return Setup(static(spec.model), findings.heads, static(spec.draft_model) if spec.draft_model else None)
