"""What a stranger may send, checked before Gradio parses it, and how long an answer waits to be read."""

from __future__ import annotations

import asyncio
import json
import re
import time
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from specviz.errors import SpecvizError
from specviz.serving.host import NOT_OURS, Limits
from specviz.traces import untrusted

PATIENCE = 120
"""Seconds for a request to arrive, and for an answer to be read."""
_POSTED = re.compile(r"/gradio_api/(queue/join|cancel|reset|call/(v2/)?\w+)/?")
_UNUSED = re.compile(r"/gradio_api/(file|proxy)")
_MAX_DEPTH, _MAX_CONTAINERS, _MAX_SESSION_NAME, _MAX_UNREAD = 12, 5000, 100, 5000


class Refusal(SpecvizError):
    @property
    def response(self) -> JSONResponse:
        """In the form of Gradio's own, which its clients show."""
        detail = {"__type__": "validate", "is_valid": False, "parameter_name": "request", "message": str(self)}
        return JSONResponse({"detail": [detail]}, 422)


async def read_json(request: Request, max_bytes: int, too_large: str) -> tuple[bytes, dict[str, Any]]:
    """The body and what it says. Reading stops at the limit."""
    body = bytearray()
    try:
        async with asyncio.timeout(PATIENCE):
            async for chunk in request.stream():
                if len(body) + len(chunk) > max_bytes:
                    raise Refusal(too_large)
                body += chunk
    except (TimeoutError, ClientDisconnect):
        raise Refusal("The request did not arrive whole; try again.") from None
    try:
        shape = untrusted.shape(text := body.decode(), _MAX_CONTAINERS)
        if shape is None or shape.depth > _MAX_DEPTH:
            raise Refusal("The request has too many lists, or nests them too deeply; send a simpler one.")
        value = json.loads(text, parse_int=_whole, object_hook=_no_file)
    except ValueError:
        raise Refusal(NOT_OURS) from None
    if not isinstance(value, dict):
        raise Refusal(NOT_OURS)
    return bytes(body), value


def _whole(digits: str) -> int:
    if len(digits) > 1000:
        raise Refusal("The request holds a number of over 1,000 digits; use a smaller one.")
    return int(digits)


def _no_file(value: dict[str, Any]) -> dict[str, Any]:
    if "path" in value:  # Gradio would take it for a file, and fetch it
        raise Refusal("This page takes no file by its path; send the text itself.")
    return value


class Guard:
    """ASGI middleware in front of Gradio's routes. Those that the page has no use for are closed."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits, self._unread = app, limits, Unread()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                receive = await self._check(Request(scope, receive))
            except Refusal as refusal:
                return await refusal.response(scope, receive, send)
        await self._app(scope, receive, send)

    async def _check(self, request: Request) -> Receive:
        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        if path.startswith("/specviz/") or (request.method in ("GET", "HEAD") and not _UNUSED.match(path)):
            return request.receive
        if not _POSTED.fullmatch(path):
            raise Refusal("This page has no such route; see its API link.")
        body, value = await read_json(request, self._limits.max_request_bytes, str(self._limits.request_too_large()))
        if len(str(value.get("session_hash"))) > _MAX_SESSION_NAME:  # Gradio keeps thousands of them
            raise Refusal(NOT_OURS)
        await self._unread.drop_stale(request.app.get_blocks()._queue)
        again = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return again.pop() if again else await request.receive()

        return receive


class Unread:
    """Gradio keeps each answer until it is fetched, even if that is never."""

    def __init__(self) -> None:
        self._oldest: dict[str, tuple[object, float]] = {}
        """Each session's first unread message, and when we first saw it there."""

    async def drop_stale(self, queue: Any) -> None:
        now, earlier, self._oldest = time.monotonic(), self._oldest, {}
        for session, messages in list(queue.pending_messages_per_session.items()):
            if messages.empty():
                continue
            message, since = earlier.get(session, (None, now))
            since = since if message is messages._queue[0] else now
            if now - since > PATIENCE or messages.qsize() > _MAX_UNREAD:
                await queue.clean_events(session_hash=session)  # which also stops its work
                queue.pending_messages_per_session.pop(session, None)
                queue.pending_event_ids_session.pop(session, None)
            else:
                self._oldest[session] = messages._queue[0], since
