"""Dropping answers that nobody reads. Gradio keeps each one until it is fetched, even if that is never."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from specviz.ui import gradio_internals, guard


@asynccontextmanager
async def dropping_unread(app: Any) -> AsyncIterator[None]:
    """The app's lifespan, during which a task watches Gradio's queue."""
    task = asyncio.create_task(_watch(app))
    yield
    task.cancel()


async def _watch(app: Any) -> None:
    try:
        await _drop_unread(app)
    except (AttributeError, TypeError) as error:
        logging.getLogger("specviz").warning("With this Gradio, answers that nobody reads are kept (%s).", error)


async def _drop_unread(app: Any) -> None:
    oldest: dict[str, tuple[object, float]] = {}  # each session's first unread message, and when it was first seen
    while True:
        await asyncio.sleep(guard.PATIENCE / 100)
        earlier, oldest = oldest, {}
        for session, first in gradio_internals.first_unread(app).items():
            message, since = earlier.get(session, (None, 0))
            if message is not first:
                oldest[session] = first, time.monotonic()
            elif time.monotonic() - since < guard.PATIENCE:
                oldest[session] = message, since
            else:
                await gradio_internals.drop_session(app, session)
