"""Runs on a ZeroGPU Space, where a GPU is lent to a forked process for one call at a time.

The weights are moved to `cuda` at launch, which there only registers them. Checking the model and
timing it need the real GPU, so they happen in the fork. All else, and any run that is refused a
GPU, goes to the ordinary CPU worker.
"""

from __future__ import annotations

# isort: off
import spaces  # before torch can touch CUDA

# isort: on
import contextvars
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import torch

from specviz.engine.engine import Engine
from specviz.errors import SpecvizError, first_line
from specviz.models.loading import read_weights
from specviz.serving.host import Host
from specviz.serving.jobs import job
from specviz.serving.messages import Message, Request
from specviz.serving.relay import Cancel, Listener
from specviz.serving.scheduler import error_message
from specviz.serving.service import Service
from specviz.serving.shelf import default_name, spec_for

_START_SECONDS, _SECONDS_PER_TOKEN = 10, 0.08  # a token is decoded twice, once on each clock


def duration(request: Request) -> int:
    """The seconds to ask for. They are checked against what is left of a visitor's quota, so ask for few."""
    tokens = request.settings.max_new_tokens - len(request.resume)
    return round(_START_SECONDS + _SECONDS_PER_TOKEN * max(tokens, 0))


class ZeroGpuService:
    def __init__(self, host: Host) -> None:
        self._host, self._default = host, default_name(host)
        self._cpu = Service(replace(host, device="cpu", dtype=None, backend=None))
        self._weights: dict[str, Any] = {}
        self._engines: dict[tuple[str, bool], Engine] = {}  # filled in the fork, which later calls may reuse
        torch.set_num_threads(1)  # OpenMP does not survive a fork once it has started threads
        for name in host.models:
            try:
                source = read_weights(name, torch.device("cpu"), host.dtype or "float32")
                self._weights[name] = source.to(host.device or "cuda")
            except SpecvizError as error:  # the page must still come up; the CPU worker will try again
                logging.getLogger("specviz").warning("%s", error)

        def on_gpu(request: Request) -> Iterator[Message]:
            yield from self._run(request)

        self._on_gpu: Callable[[Request], Iterator[Message]] = spaces.GPU(duration=duration)(on_gpu)

    def _run(self, request: Request) -> Iterator[Message]:
        name = request.model or self._default
        key = (name, request.settings.drafter == "model")
        try:
            if key not in self._engines:
                spec = replace(spec_for(self._host, name), weights=self._weights[name])
                self._engines[key] = Engine(spec if key[1] else replace(spec, draft_model=None))
            for step in job(self._engines[key], request, self._host):
                if isinstance(step, dict) and step["type"] != "ready":
                    yield step
        except SpecvizError as error:
            yield error_message(error)

    def start(self, request: Request, listener: Listener) -> Cancel:
        request = replace(request, model=request.model or self._default)
        if request.model not in self._weights or request.kind in ("sweep", "lossless"):  # too long for a quota
            return self._cpu.start(request, listener)
        if request.kind == "prepare":
            return self._cpu.start(request, _amending(listener, hardware="a shared GPU (ZeroGPU)"))

        cancelled, on_cpu = threading.Event(), list[Cancel]()

        def pump() -> None:
            started = False
            try:
                with closing(self._on_gpu(request)) as messages:  # type: ignore[type-var]
                    for message in messages:
                        if cancelled.is_set():
                            return
                        started = True
                        listener(message)
            except Exception as error:  # a spent quota, no free GPU, or a call that ran out of time
                if not started:
                    note = f"No GPU was lent ({first_line(error)}), so the CPU takes over."
                    on_cpu.append(self._cpu.start(request, _amending(listener, notes=[note])))
                    return cancel() if cancelled.is_set() else None
                listener(error_message(SpecvizError(f"The GPU was taken back ({first_line(error)}); try again.")))
            listener(None)

        def cancel() -> None:
            cancelled.set()
            for stop in on_cpu:
                stop()

        # `spaces` finds the visitor's quota through Gradio's context.
        threading.Thread(target=contextvars.copy_context().run, args=(pump,), daemon=True).start()
        return cancel


def _amending(listener: Listener, **fields: Any) -> Listener:
    """Change these fields of the message that says what the model runs on."""
    return lambda message: listener({**message, **fields} if message and message["type"] == "ready" else message)  # type: ignore[arg-type]
