"""A ZeroGPU Space, which lends a GPU to a forked process for one call, and each visitor a few calls a day.

So only Generate borrows one. The ordinary CPU worker does all else: moves of the slider, sweeps, and any run that
gets no GPU. It also checks each GPU run and holds its place, so that bad input costs no call and the host's limits
cover both kinds.
"""

from __future__ import annotations

# isort: off
import spaces  # before torch can touch CUDA

# isort: on
import contextvars
import logging
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import torch
from spaces.zero.gradio import get_event

from specviz.errors import SpecvizError, first_line
from specviz.serving import lease
from specviz.serving.host import Host
from specviz.serving.lease import Findings, Parked
from specviz.serving.messages import Message, Request, status
from specviz.serving.pool import model_for
from specviz.serving.relay import Cancel, Listener
from specviz.serving.scheduler import error_message
from specviz.serving.service import Service

_Borrow = Callable[[Request], Generator[Message]]
_WAITING = "Waiting for a shared GPU, which can take a minute"
_log = logging.getLogger("specviz")


class ZeroGpuService:
    def __init__(self, host: Host) -> None:
        self._host, self._findings = host, dict[str, Findings | None]()
        self._cpu = Service(replace(host, device="cpu", dtype=None, backend=None))
        for name in host.models:  # the CPU worker checks a GPU run, so a visitor would otherwise wait for this
            self._cpu.start(Request("prepare", name), lambda _: None)
        torch.set_num_threads(1)  # OpenMP does not survive a fork once it has started threads
        parked = Parked(host)
        for name in host.models:
            try:
                parked.park(name)
                self._findings[name] = None
            except SpecvizError as error:  # the page must still come up; the CPU worker will try again
                _log.warning("%s", error)

        def study() -> Iterator[tuple[str, Findings]]:
            yield from ((name, parked.study(name)) for name in list(self._findings))

        def on_gpu(request: Request, findings: Findings | None) -> Iterator[Message | Findings]:
            yield status("Starting on the GPU")
            yield from parked.run(request, findings)

        self._on_gpu: Any = spaces.GPU(duration=lease.duration)(on_gpu)
        try:  # before launch there is no visitor, so this lease is the Space's own
            if self._findings:
                self._findings.update(spaces.GPU(duration=lease.STUDY_SECONDS * len(self._findings))(study)())
        except Exception as error:
            _log.warning("The first run on a GPU will check its model, as none could be used now (%s).", _why(error))

    def start(self, request: Request, listener: Listener) -> Cancel:
        request = replace(request, model=model_for(self._host, request))
        if request.model not in self._findings:
            return self._cpu.start(request, listener)
        findings = self._findings[str(request.model)]

        def listen(message: Message | None) -> None:
            if message and message["type"] == "ready":
                message = {**message, "gpu": findings.hardware if findings else "a shared GPU"}
            listener(message)

        if request.tuning or request.kind not in ("run", "generate"):
            return self._cpu.start(request, listen)
        return _GpuRun(request, listen, self._cpu, self._borrow).cancel

    def _borrow(self, request: Request) -> Generator[Message]:
        name = str(request.model)
        with closing(self._on_gpu(request, self._findings[name])) as items:
            for item in items:
                if isinstance(item, Findings):
                    self._findings[name] = item
                else:
                    yield item


class _GpuRun:
    """One request's way: a place among the runs, then a lease, or failing that the CPU."""

    def __init__(self, request: Request, listener: Listener, cpu: Service, borrow: _Borrow) -> None:
        self._request, self._listener, self._cpu, self._borrow = request, listener, cpu, borrow
        self._cancelled = self._placed = self._queueing = False
        self._event = get_event()
        self._cancel_on_cpu: Cancel = lambda: None
        self._context = contextvars.copy_context()  # `spaces` finds the visitor's quota through Gradio's context
        self._started = threading.Event()
        self._leave_place = cpu.start(replace(request, place_only=True), self._await_place)
        self._started.set()

    def cancel(self) -> None:
        """A lease under way keeps its place until it has ended."""
        self._cancelled = True
        self._cancel_on_cpu()
        if self._queueing and self._event:
            self._event.alive = False  # `spaces` then leaves the queue. Gradio marks a closed tab so, but not a Stop.
        if not self._placed:
            self._leave_place()

    def _await_place(self, message: Message | None) -> None:
        if self._placed:
            return
        if message and message["type"] == "placed":
            self._placed = True
            threading.Thread(target=self._context.run, args=(self._run,), daemon=True).start()
        else:
            self._listener(message)

    def _run(self) -> None:
        self._started.wait()
        try:
            excuse = None if self._cancelled else self._on_gpu()
        finally:
            self._leave_place()
        if excuse is None or self._cancelled:
            return self._listener(None)
        note = f"{excuse}, so this run used the CPU."
        self._cancel_on_cpu = self._cpu.start(self._request, lambda message: self._listener(_noting(message, note)))
        if self._cancelled:
            self._cancel_on_cpu()

    def _on_gpu(self) -> str | None:
        """Why the CPU has to do the run, if it has to."""
        self._queueing, shown = True, False
        self._listener(status(_WAITING))
        try:
            with closing(self._borrow(self._request)) as messages:
                for message in messages:
                    self._queueing = False
                    if self._cancelled:
                        break
                    if message["type"] != "status" and not shown:
                        shown = True
                        self._listener(status(""))
                    self._listener(message)
        except Exception as error:
            lent, self._queueing = not self._queueing, False
            self._listener(status(""))
            if shown:  # finishing on the CPU would put two devices in one speedup
                self._listener(error_message(SpecvizError(f"The run on the GPU broke off ({_why(error)}); try again.")))
            elif lent or getattr(error, "title", None) == "ZeroGPU worker error":
                return f"The GPU that was lent failed ({_why(error)})"
            else:
                return f"No GPU was lent ({_why(error)})"
        return None


def _why(error: Exception) -> str:
    """Without the link in Markdown that `spaces` ends some of its messages with."""
    return first_line(Exception(str(getattr(error, "message", error)).partition(" [")[0].strip()))


def _noting(message: Any, note: str) -> Message | None:
    key = {"header": "trace", "result": "result"}.get(message and message["type"])
    return {**message, key: {**message[key], "notes": [*message[key]["notes"], note]}} if key else message  # type: ignore[return-value, misc]
