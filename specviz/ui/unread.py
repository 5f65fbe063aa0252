"""Dropping answers that nobody reads. Gradio keeps each one until it is fetched, even if that is never."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from specviz.ui import guard


@asynccontextmanager
async def dropping_unread(app: Any) -> AsyncIterator[None]:
    """The app's lifespan, during which a task watches Gradio's queue."""
    task = asyncio.create_task(_drop_unread(app.get_blocks()._queue))
    yield
    task.cancel()


async def _drop_unread(queue: Any) -> None:
    sessions = queue.pending_messages_per_session
    oldest: dict[str, tuple[object, float]] = {}  # each session's first unread message, and when it was first seen
    while True:
        await asyncio.sleep(guard.PATIENCE / 100)
        earlier, oldest = oldest, {}
        for session, messages in list(sessions.items()):
            if messages.empty():
                continue
            message, since = earlier.get(session, (None, 0))
            if message is not messages._queue[0]:
                oldest[session] = messages._queue[0], time.monotonic()
            elif time.monotonic() - since < guard.PATIENCE:
                oldest[session] = message, since
            else:
                await queue.clean_events(session_hash=session)  # which also stops its work
                sessions.pop(session, None)
                queue.pending_event_ids_session.pop(session, None)
