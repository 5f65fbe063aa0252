"""All that we use of `spaces` beyond its documented API. tests/test_web_internals.py holds each name.

Each is looked up when it is used, so a release that changes one stops only the feature that needs it.
"""

import logging
from collections.abc import Callable


def way_out_of_the_queue() -> Callable[[], None]:
    """A function that takes the current request out of ZeroGPU's queue.

    `spaces` leaves the queue once the request's event is marked dead. Gradio marks a closed tab so, but not a Stop.
    """
    event = None
    try:
        from spaces.zero.gradio import get_event

        event = get_event()
    except (ImportError, AttributeError, TypeError) as error:
        logging.getLogger("specviz").warning("With this spaces, a stopped run stays in the GPU queue (%s).", error)

    def leave() -> None:
        if event is not None:
            event.alive = False

    return leave


def is_workers_failure(error: Exception) -> bool:
    """Whether a GPU was lent, and the process that `spaces` forked for it failed."""
    return getattr(error, "title", None) == "ZeroGPU worker error"
