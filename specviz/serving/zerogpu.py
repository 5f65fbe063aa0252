"""A ZeroGPU Space, which lends a GPU to a forked process for one call, and each visitor a few calls a day.

So only Generate borrows one, and makes its run tunable in the same call. The ordinary CPU worker does all else: sweeps,
and any run that gets no GPU. It also checks each GPU run and holds its place, so that bad input costs no call and the
host's limits cover both kinds.
"""

# isort: off
import spaces  # before torch can touch CUDA

# isort: on
import contextvars
import logging
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any

import torch

from specviz.errors import SpecvizError, first_line
from specviz.serving import lease, spaces_internals
from specviz.serving.host import Host
from specviz.serving.lease import Findings, Parked
from specviz.serving.messages import Cancel, Listener, Message, Request, status
from specviz.serving.pool import model_for
from specviz.serving.scheduler import error_message
from specviz.serving.service import Service

_Borrow = Callable[[Request], Generator[Message | None]]
_WAITING = "Waiting for a shared GPU, which can take a minute"
_log = logging.getLogger("specviz")


class ZeroGpuService:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._findings: dict[str, Findings | None] = {}
        parked = self._parked = Parked(host)
        self._cpu = Service(replace(host, device="cpu", dtype=None, backend=None))
        for name in host.models:  # the CPU worker checks a GPU run, so a visitor would otherwise wait for this
            self._cpu.start(Request("prepare", name), lambda _: None)
        torch.set_num_threads(1)  # OpenMP does not survive a fork once it has started threads
        for name in host.models:
            try:
                parked.park(name)
                self._findings[name] = None
            except SpecvizError as error:  # the page must still come up; the CPU worker will try again
                _log.warning("%s", error)

        def study() -> Iterator[tuple[str, Findings]]:
            yield from ((name, parked.study(name)) for name in list(self._findings))

        def on_gpu(request: Request, findings: Findings | None) -> Iterator[Message | Findings | None]:
            yield status("Starting on the GPU")
            yield from parked.run(request, findings)

        self._on_gpu: Any = spaces.GPU(duration=partial(lease.duration, num_bytes=parked.num_bytes))(on_gpu)
        try:  # before launch there is no visitor, so this lease is the Space's own
            if self._findings:
                seconds = lease.study_duration(len(self._findings), parked.num_bytes)
                self._findings.update(spaces.GPU(duration=seconds)(study)())
        except Exception as error:
            _log.warning("The first run on a GPU will check its model, as none could be used now (%s).", _why(error))

    def start(self, request: Request, listener: Listener) -> Cancel:
        request = replace(request, model=model_for(self._host, request))
        if request.model not in self._findings:
            return self._cpu.start(request, listener)
        findings = self._findings[str(request.model)]

        def listen(message: Message | None) -> None:
            if message and message["type"] == "ready":
                message["gpu"] = findings.hardware if findings else "a shared GPU"
                if findings and findings.tree:
                    message["tree"] = True
            listener(message)

        # Only the CPU's own runs are resumed, since one speedup must not span two devices.
        if request.resume or request.kind not in ("run", "generate"):
            return self._cpu.start(request, listen)
        return _GpuRun(request, listen, self._cpu, self._borrow).cancel

    def _borrow(self, request: Request) -> Generator[Message | None]:
        name, settings = str(request.model), request.settings
        tunable = request.kind == "run" and settings.repeats_plain_text and self._parked.dtype == torch.float32
        request = replace(request, settings=settings.changed(tunable=tunable))
        with closing(self._on_gpu(request, self._findings[name])) as items:
            for item in items:
                if isinstance(item, Findings):
                    self._findings[name] = item
                else:
                    yield item


class _GpuRun:
    """One request: it waits for a place among the runs, and then for a GPU. If it gets none, the CPU does it."""

    def __init__(self, request: Request, listener: Listener, cpu: Service, borrow: _Borrow) -> None:
        self._request, self._listener = request, listener
        self._cpu, self._borrow = cpu, borrow
        self._cancelled = self._queueing = False
        self._leave_queue = spaces_internals.way_out_of_the_queue()
        self._cancel_on_cpu: Cancel = lambda: None
        self._replies = SimpleQueue[Message | None]()
        self._leave_place = cpu.start(replace(request, place_only=True), self._replies.put)
        context = contextvars.copy_context()  # `spaces` finds the visitor's quota through Gradio's context
        threading.Thread(target=context.run, args=(self._run,), daemon=True).start()

    def cancel(self) -> None:
        """Stop the run. One that is on the GPU keeps its place until the lease has ended."""
        self._cancelled = True
        self._replies.put(None)
        self._cancel_on_cpu()
        if self._queueing:
            self._leave_queue()

    def _run(self) -> None:
        try:
            while (reply := self._replies.get()) and reply["type"] != "placed":
                self._listener(reply)
            excuse = self._on_gpu() if reply and not self._cancelled else None
        finally:
            self._leave_place()
        if excuse is None or self._cancelled:
            return self._listener(None)
        note = f"{excuse}, so this run used the CPU."
        self._cancel_on_cpu = self._cpu.start(self._request, lambda message: self._listener(_noting(message, note)))
        if self._cancelled:
            self._cancel_on_cpu()

    def _on_gpu(self) -> str | None:
        """Do the run on a GPU and return None, or else return why the CPU has to do it."""
        self._queueing, shown = True, False
        self._listener(status(_WAITING))
        try:
            with closing(self._borrow(self._request)) as messages:
                for message in messages:
                    self._queueing = False
                    if self._cancelled:
                        break
                    if message is None:
                        continue
                    if message["type"] != "status" and not shown:
                        shown = True
                        self._listener(status(""))
                    self._listener(message)
        except Exception as error:
            lent, self._queueing = not self._queueing, False
            self._listener(status(""))
            if shown:  # finishing on the CPU would put two devices in one speedup
                self._listener(error_message(SpecvizError(f"The run on the GPU broke off ({_why(error)}); try again.")))
            elif lent or spaces_internals.is_workers_failure(error):
                return f"The GPU that was lent failed ({_why(error)})"
            else:
                return f"No GPU was lent ({_why(error)})"
        return None


def _why(error: Exception) -> str:
    """The error's first line, without the link in Markdown that `spaces` ends some of its messages with."""
    text, _, _ = str(getattr(error, "message", error)).partition(" [")
    return first_line(Exception(text))


def _noting(message: Any, note: str) -> Message | None:
    """Add a note to the trace in this message, if it has one."""
    if message and (trace := message.get("trace") or message.get("result")):
        trace["notes"].append(note)
    return message
