"""Long work that takes turns with other work on one thread, so that the two never run at once.

The page loads a model this way. A second thread would take cores from the runs that are being timed.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from greenlet import getcurrent, greenlet

_TURN_SECONDS = 0.05
_Result = TypeVar("_Result")


class _Work(greenlet):
    between: Callable[[], AbstractContextManager[object]]
    began = waited = 0.0


def in_turns(
    work: Callable[[], _Result], between: Callable[[], AbstractContextManager[object]] = nullcontext
) -> Generator[None, None, _Result]:
    """Each step does `work` until it gives way. `between` hides the work's thread-local state while it waits."""
    own = _Work(work)
    own.between = between
    while True:
        own.began = time.perf_counter()
        result = own.switch()
        if own.dead:
            return result
        yield


def give_way() -> None:
    """A good place for a pause, if this work is done in turns and has had its turn."""
    own, now = getcurrent(), time.perf_counter()
    if isinstance(own, _Work) and own.parent is not None and now - own.began >= _TURN_SECONDS:
        with own.between():
            own.parent.switch()
        own.waited += time.perf_counter() - now


def clock() -> float:
    """Seconds, less those that this work has waited. Work that reads it is between two timings, so it may pause."""
    give_way()
    return time.perf_counter() - getattr(getcurrent(), "waited", 0.0)
