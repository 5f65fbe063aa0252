"""The web server's end of the worker: send it a request, and read the messages that come back."""

from __future__ import annotations

import itertools
import multiprocessing
import threading
from contextlib import suppress
from typing import Any

from specviz.serving import worker
from specviz.serving.host import Host
from specviz.serving.messages import Message, Request
from specviz.serving.relay import Cancel, Listener


class Service:
    def __init__(self, host: Host) -> None:
        self._host, self._ids, self._lock = host, itertools.count(), threading.Lock()
        self._listeners: dict[int, Listener] = {}
        self._status: Message | None = None
        self._inbox: Any = None
        self.start(Request("prepare"), lambda _: None)

    def start(self, request: Request, listener: Listener) -> Cancel:
        with self._lock:
            if self._inbox is None:
                self._start_worker()
            job_id = next(self._ids)
            self._listeners[job_id] = listener
            self._inbox.put((job_id, request))
            if self._status:
                listener(self._status)

        def cancel() -> None:
            with self._lock:
                if self._listeners.pop(job_id, None):
                    self._inbox.put((job_id, None))

        return cancel

    def _start_worker(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._inbox, (ours, theirs) = context.Queue(), context.Pipe(duplex=False)
        self._inbox.cancel_join_thread()
        self.process = context.Process(target=worker.main, args=(self._host, self._inbox, theirs), daemon=True)
        self.process.start()
        theirs.close()
        threading.Thread(target=self._receive, args=(ours,), daemon=True).start()

    def _receive(self, outbox: Any) -> None:
        with suppress(EOFError, OSError):
            while True:
                job_id, message = outbox.recv()
                with self._lock:
                    if job_id == worker.EVERYONE:
                        self._status = message if message["text"] else None
                        for listener in self._listeners.values():
                            listener(message)
                    elif job_id in self._listeners:
                        (self._listeners.pop(job_id) if message is None else self._listeners[job_id])(message)
        with self._lock:  # the worker has died; the next request starts another
            for listener in self._listeners.values():
                listener({"type": "error", "text": "The engine stopped unexpectedly; try again, and it will restart."})
                listener(None)
            self._listeners, self._inbox, self._status = {}, None, None
