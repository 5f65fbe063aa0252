"""From messages that arrive on some thread to batches that the web server can stream."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress

from specviz.serving.messages import Message

Listener = Callable[[Message | None], None]
"""Takes each message of a job, and then None."""
Cancel = Callable[[], None]

_GATHER_SECONDS = 0.12
"""Each batch costs the web server time on the very cores that are being timed."""


async def relay(start: Callable[[Listener], Cancel]) -> AsyncGenerator[list[Message]]:
    """Closing the generator cancels the job. Empty batches keep coming, so that a closed tab is noticed."""
    loop, messages = asyncio.get_running_loop(), asyncio.Queue[Message | None]()

    def listen(message: Message | None) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(messages.put_nowait, message)

    cancel = start(listen)
    try:
        while True:
            batch: list[Message | None] = []
            with suppress(TimeoutError):
                batch.append(await asyncio.wait_for(messages.get(), 0.5))
            await asyncio.sleep(_GATHER_SECONDS)
            batch += [messages.get_nowait() for _ in range(messages.qsize())]
            yield [message for message in batch if message is not None]
            if None in batch:
                return
    finally:
        cancel()
