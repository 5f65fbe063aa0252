"""From messages that arrive on some thread to batches that the web server can stream."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, Callable
from queue import SimpleQueue

from specviz.serving.messages import Cancel, Listener, Message

_TICK_SECONDS = 0.12  # each batch costs the web server time on the very cores that are being timed
_TICKS_A_PULSE = 5


async def relay(start: Callable[[Listener], Cancel]) -> AsyncGenerator[list[Message]]:
    """Closing the generator cancels the job. Empty batches keep coming, so that a closed tab is noticed."""
    messages = SimpleQueue[Message | None]()
    cancel = start(messages.put)
    try:
        for tick in itertools.count(1):
            await asyncio.sleep(_TICK_SECONDS)
            batch = [messages.get() for _ in range(messages.qsize())]
            if batch or tick % _TICKS_A_PULSE == 0:
                yield [message for message in batch if message is not None]
            if None in batch:
                return
    finally:
        cancel()
