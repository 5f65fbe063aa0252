"""The worker process: the only place where the page computes.

Keeping it apart from the web server keeps the server out of the clocks, and OpenMP out of any fork.
"""

from __future__ import annotations

import multiprocessing
import queue
import signal
import threading
from typing import Any

from specviz.serving.host import Host
from specviz.serving.messages import Message, Request
from specviz.serving.scheduler import Job, Scheduler

EVERYONE = -1
"""The job id of a message for all visitors."""


def main(host: Host, inbox: Any, outbox: Any) -> None:
    """`inbox` brings (job id, request), with None to cancel. `outbox` takes (job id, message), with None at the end."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which takes us with it
    sending = threading.Lock()  # downloads report from a thread of their own

    def send(job_id: int, message: Message | None) -> None:
        with sending:
            outbox.send((job_id, message))

    def announce(text: str, share: float | None) -> None:
        send(EVERYONE, {"type": "status", "text": text, "share": share})

    announce("Starting the engine", None)
    # These bring in torch, which the web server must not pay for when it imports this module.
    from specviz.serving.jobs import job
    from specviz.serving.shelf import Shelf

    shelf = Shelf(host, announce)

    def new_job(request: Request) -> Job:
        yield from job((yield from shelf.get(request.model)), request, host)

    scheduler, server = Scheduler(host.limits, send), multiprocessing.parent_process()
    # Only a new process can have a lost GPU back, and the server starts one when this one ends.
    while server is not None and server.is_alive() and not shelf.gpu_is_lost:
        idle = scheduler.step()
        try:
            job_id, request = inbox.get(timeout=1 if idle is None else idle)
            while True:
                if request is None:
                    scheduler.cancel(job_id)
                else:
                    scheduler.add(job_id, new_job(request))
                job_id, request = inbox.get_nowait()
        except queue.Empty:
            pass
