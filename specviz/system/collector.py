"""Keeping Python's garbage collector out of work that it would disturb."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def importing() -> Iterator[None]:
    """For a command's large imports. What they make lasts as long as the process, so the collector can ignore it."""
    with paused():
        yield
        gc.freeze()
