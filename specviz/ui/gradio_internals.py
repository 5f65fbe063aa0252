"""All that we use of Gradio beyond its documented API. tests/test_web_internals.py holds each name.

Each is looked up when it is used, so a release that changes one stops only the feature that needs it.
"""

import importlib
import logging
from functools import cache
from typing import Any

from pydantic import BaseModel

_BODIES = {"queue/join": "PredictBody", "cancel": "CancelBody", "reset": "ResetBody", "call": "SimplePredictBody"}


@cache
def body_model(route: str) -> type[BaseModel] | None:
    """What Gradio requires of a body that is posted to this route, or None if this Gradio does not say."""
    try:
        return getattr(importlib.import_module("gradio.data_classes"), _BODIES[route])
    except (ImportError, AttributeError) as error:
        logging.getLogger("specviz").warning("With this Gradio, only it checks bodies for %s (%s).", route, error)
        return None


def first_unread(app: Any) -> dict[str, object]:
    """The oldest message that waits to be fetched, for each session that has one."""
    sessions = app.get_blocks()._queue.pending_messages_per_session
    return {session: messages._queue[0] for session, messages in list(sessions.items()) if not messages.empty()}


async def drop_session(app: Any, session: str) -> None:
    """Stop a session's work, and forget its messages."""
    queue = app.get_blocks()._queue
    await queue.clean_events(session_hash=session)
    queue.pending_messages_per_session.pop(session, None)
    queue.pending_event_ids_session.pop(session, None)
