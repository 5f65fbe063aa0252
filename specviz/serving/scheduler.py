"""Sharing one thread fairly among many jobs, a step at a time."""

import logging
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass

from specviz.errors import SpecvizError, first_line
from specviz.inputs.settings import SettingError
from specviz.serving.host import Limits
from specviz.serving.messages import Failure, Message

_HEAD_START = 0.5  # seconds of work; enough for a newcomer's first rounds
_POLL = 0.1  # seconds between the steps of a job that waits


class Wait:
    """Yielded by a job that has nothing to do until later."""


@dataclass(frozen=True)
class Admit:
    """Yielded by a job before it takes memory. It goes on once there is room."""

    num_bytes: int


Job = Generator[Message | Wait | Admit | None, None, None]
"""One request's work, as a generator. Each step is short, and may yield a message for the visitor."""


@dataclass
class _Entry:
    job: Job
    used: float
    """Seconds of work that it has had, counted from the scheduler's clock when it was added."""
    not_before: float = 0.0
    num_bytes: int = 0
    running: bool = False
    place: int = 0

    @property
    def queued(self) -> bool:
        return self.num_bytes > 0 and not self.running


def error_message(error: Exception) -> Failure:
    if not isinstance(error, SpecvizError):
        logging.getLogger("specviz").error("A run failed", exc_info=error)
        error = SpecvizError(f"The run failed ({first_line(error)}); try again.")
    failure = Failure(type="error", text=str(error).encode(errors="backslashreplace").decode())
    return {**failure, "setting": error.setting} if isinstance(error, SettingError) else failure


class Scheduler:
    """Runs jobs a step at a time. The one with the least time so far goes next, so none can crowd out another."""

    def __init__(self, limits: Limits, send: Callable[[int, Message | None], None]) -> None:
        """`send(job_id, None)` marks the end of a job."""
        self._limits, self._send = limits, send
        self._entries: dict[int, _Entry] = {}
        self._clock = 0.0

    def add(self, job_id: int, job: Job) -> None:
        self._entries[job_id] = _Entry(job, self._clock - _HEAD_START)

    def cancel(self, job_id: int) -> None:
        if entry := self._entries.pop(job_id, None):
            entry.job.close()
            self._send(job_id, None)
            self._admit()

    def step(self) -> float | None:
        """Run one step. Return how long there is nothing to do, or None for "until a job is added"."""
        now = time.monotonic()
        ready = {key: entry for key, entry in self._entries.items() if entry.not_before <= now and not entry.queued}
        if not ready:
            return _POLL if self._entries else None
        job_id, entry = min(ready.items(), key=lambda item: item[1].used)
        entry.used = max(entry.used, self._clock - _HEAD_START)  # waiting earns no more than a head start
        self._clock = max(self._clock, entry.used)
        try:
            self._handle(job_id, entry, next(entry.job))
        except StopIteration:
            self.cancel(job_id)
        except Exception as error:  # one visitor's failure is not the others'
            self._send(job_id, error_message(error))
            self.cancel(job_id)
        entry.used += time.monotonic() - now
        return 0

    def _handle(self, job_id: int, entry: _Entry, step: Message | Wait | Admit | None) -> None:
        if isinstance(step, Wait):
            entry.not_before = time.monotonic() + _POLL
        elif isinstance(step, Admit):
            if sum(other.queued for other in self._entries.values()) >= self._limits.max_waiting:
                raise SpecvizError("The page is full right now; watch a recording and try again in a minute.")
            entry.num_bytes = max(step.num_bytes, 1)
            self._admit()
        elif step is not None:
            self._send(job_id, step)

    def _admit(self) -> None:
        """First come, first served, within the limits on runs and on KV cache memory."""
        taken = [entry.num_bytes for entry in self._entries.values() if entry.running]
        place = 0
        for job_id, entry in self._entries.items():
            if not entry.queued:
                continue
            fits = not taken or sum(taken) + entry.num_bytes <= self._limits.max_cache_mb * 1e6
            if place == 0 and fits and len(taken) < self._limits.max_running:
                entry.running = True
                taken.append(entry.num_bytes)
                continue
            place += 1
            if entry.place != place:
                entry.place = place
                self._send(job_id, {"type": "queued", "place": place})
