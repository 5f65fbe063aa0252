"""The worker process: the only place where the page computes.

Keeping it apart from the web server keeps the server out of the clocks, and OpenMP out of any fork.
"""

from __future__ import annotations

import itertools
import multiprocessing
import pickle
import queue
import signal
import threading
from functools import partial
from typing import Any

from specviz.serving.host import Host
from specviz.serving.messages import Download, Message
from specviz.serving.scheduler import Job, Scheduler

STARTED = -1
"""The job id of the worker's first message. Its own jobs have the ids below."""


def main(host: Host, inbox: Any, outbox: Any) -> None:
    """`inbox` brings (job id, pickled request), with None to cancel. `outbox` takes (job id, message), then None.

    It returns only with no job begun, so the server can give the rest to another worker.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which takes us with it
    # These bring in torch, which the web server must not pay for when it imports this module.
    from specviz.serving.jobs import job
    from specviz.serving.pool import ModelPool, model_for

    sending = threading.Lock()  # downloads report from a thread of their own

    def send(job_id: int, message: Message | None) -> None:
        with sending:
            outbox.send((job_id, message))

    def new_job(job_id: int, pickled: bytes) -> Job:
        request = pickle.loads(pickled)
        name = model_for(host, request)
        if request.ask_first and (size := shelf.large_download(name)):
            yield Download(type="download", model=name, bytes=size)
        else:
            yield from job((yield from shelf.get(name, partial(send, job_id))), request, host, shelf.prefix_cache)

    scheduler, own_ids = Scheduler(host.limits, send), itertools.count(STARTED - 1, -1)
    shelf, server = ModelPool(host, lambda job: scheduler.add(next(own_ids), job)), multiprocessing.parent_process()
    send(STARTED, None)
    while server is not None and server.is_alive():
        idle = scheduler.step()
        if idle is None and shelf.gpu_is_lost:  # only a new process can have it back; runs have ended on the CPU
            return
        try:
            job_id, pickled = inbox.get(timeout=1 if idle is None else idle)
            while True:
                if pickled is None:
                    scheduler.cancel(job_id)
                elif not shelf.gpu_is_lost:  # or else the server gives it to the next worker
                    scheduler.add(job_id, new_job(job_id, pickled))
                job_id, pickled = inbox.get_nowait()
        except queue.Empty:
            pass
