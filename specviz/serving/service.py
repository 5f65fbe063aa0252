"""The web server's end of the worker: send it a request, and read the messages that come back.

Every request is answered, and its listener then gets None, whatever becomes of the worker.
"""

import itertools
import multiprocessing
import os
import pickle
import signal
import threading
from contextlib import suppress
from typing import Any, NamedTuple

from specviz.errors import SpecvizError
from specviz.serving.host import Host
from specviz.serving.messages import STARTED, Cancel, Listener, Request, status
from specviz.serving.scheduler import error_message


def work(host: Host, inbox: Any, outbox: Any) -> None:
    """The worker process starts here."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which takes its worker with it
    server: Any = multiprocessing.parent_process()
    threading.Thread(target=_exit_after, args=(server,), daemon=True).start()
    from specviz.serving.worker import Worker  # it brings in torch, which the web server must not pay for

    Worker(host, inbox, outbox).serve(server.is_alive)


def _exit_after(server: Any) -> None:
    """A server that is killed cannot stop its worker, which may be minutes from the end of a download or a load."""
    server.join()
    os._exit(0)


class _Open(NamedTuple):
    pickled: bytes
    listener: Listener


class Service:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._ids = itertools.count()
        self._lock = threading.RLock()
        self._open: dict[int, _Open] = {}
        self._inbox: Any = None
        self._starting = True
        self.start(Request("prepare", ask_first=True), lambda _: None)

    def start(self, request: Request, listener: Listener) -> Cancel:
        job_id = next(self._ids)
        try:  # The queue would pickle on a thread of its own, and drop what it could not.
            self._send(job_id, _Open(pickle.dumps(request), listener))
        except Exception as error:
            listener(error_message(error))
            listener(None)

        def cancel() -> None:
            with self._lock:
                if self._open.pop(job_id, None):
                    self._inbox.put((job_id, None))

        return cancel

    def _send(self, job_id: int, job: _Open) -> None:
        with self._lock:
            if self._inbox is None:
                self._start_worker()
            self._open[job_id] = job
            self._inbox.put((job_id, job.pickled))
            if self._starting:
                job.listener(status("Starting the engine"))

    def _start_worker(self) -> None:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe(duplex=False)
        inbox = context.Queue()
        inbox.cancel_join_thread()
        self.process = context.Process(target=work, args=(self._host, inbox, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self._inbox, self._starting = inbox, True
        threading.Thread(target=self._receive, args=(ours,), daemon=True).start()

    def _receive(self, outbox: Any) -> None:
        with suppress(EOFError, OSError):
            while True:
                job_id, message = outbox.recv()
                with self._lock:
                    if job_id == STARTED:
                        self._starting = False
                        for job in list(self._open.values()):
                            job.listener(status(""))
                    elif job_id in self._open:
                        job = self._open.pop(job_id) if message is None else self._open[job_id]
                        job.listener(message)
        self.process.join()
        self._replace_worker(retired=self.process.exitcode == 0)

    def _replace_worker(self, retired: bool) -> None:
        """Start a new worker. One that retired had begun none of the open jobs; one that died may have died of any."""
        stopped = SpecvizError("The engine stopped unexpectedly; try again, and it will restart.")
        with self._lock:
            left, self._open = self._open, {}
            self._inbox = None
            for job_id, job in left.items():
                with suppress(OSError):
                    if retired:
                        self._send(job_id, job)
                if job_id not in self._open:
                    job.listener(error_message(stopped))
                    job.listener(None)
            if retired:
                self.start(Request("prepare", ask_first=True), lambda _: None)
