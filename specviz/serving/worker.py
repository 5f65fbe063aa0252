"""The worker process: the only place where the page computes, and on one thread, so no two timings overlap.

Keeping it apart from the web server keeps the server out of the clocks, and OpenMP out of any fork.
"""

import pickle
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from specviz.serving.host import Host
from specviz.serving.jobs import job
from specviz.serving.messages import STARTED, Download, Message
from specviz.serving.pool import ModelPool, model_for
from specviz.serving.scheduler import Job, Scheduler

_IDLE_SECONDS = 1  # between checks that the web server is still there


class Worker:
    def __init__(self, host: Host, inbox: Any, outbox: Any) -> None:
        """`inbox` brings (job id, pickled request), with None to cancel. `outbox` takes (job id, message or None)."""
        self._host, self._inbox, self._outbox = host, inbox, outbox
        self._sending = threading.Lock()  # downloads report from a thread of their own
        self._scheduler = Scheduler(host.limits, self._send)
        self._pool = ModelPool(host)

    def serve(self, is_wanted: Callable[[], bool]) -> None:
        """Serve requests. If the GPU is lost, finish the runs on the CPU and return, for a new process to take over."""
        self._send(STARTED, None)
        while is_wanted():
            self._pool.load_next(between_stages=self._serve_for)
            idle = self._scheduler.step()
            if idle is None and self._pool.gpu_is_lost:
                return
            self._receive(timeout=_IDLE_SECONDS if idle is None else idle)

    def _serve_for(self, seconds: float) -> None:
        """Serve the visitors for this long, or until none of their jobs has anything to do."""
        deadline = time.monotonic() + seconds
        self._receive(timeout=0)
        while self._scheduler.step() == 0 and time.monotonic() < deadline:
            self._receive(timeout=0)

    def _receive(self, timeout: float) -> None:
        with suppress(queue.Empty):
            job_id, pickled = self._inbox.get(timeout=timeout)
            while True:
                if pickled is None:
                    self._scheduler.cancel(job_id)
                elif not self._pool.gpu_is_lost:  # or else the server gives it to the next worker
                    self._scheduler.add(job_id, self._job(job_id, pickled))
                job_id, pickled = self._inbox.get_nowait()

    def _job(self, job_id: int, pickled: bytes) -> Job:
        request = pickle.loads(pickled)
        name = model_for(self._host, request)
        if request.ask_first and (size := self._pool.large_download(name)):
            yield Download(type="download", model=name, bytes=size)
            return
        runner = yield from self._pool.get(name, partial(self._send, job_id))
        # With no visitor named, only this request's own runs share its prompt.
        yield from job(runner, request, self._host, self._pool.prefix_cache.of(request.visitor or job_id))

    def _send(self, job_id: int, message: Message | None) -> None:
        with self._sending:
            self._outbox.send((job_id, message))
