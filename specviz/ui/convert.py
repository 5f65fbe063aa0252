"""The route that turns a visitor's file into something else.

Files and pages run to megabytes, so they keep out of Gradio's queue, which would hold any number of them.
"""

from __future__ import annotations

import asyncio
import base64
import json
from contextlib import suppress
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from specviz.advice import advise
from specviz.errors import SpecvizError
from specviz.player import compact, export
from specviz.serving.host import NOT_OURS, Limits
from specviz.serving.scheduler import error_message
from specviz.traces import reading
from specviz.ui.guard import PATIENCE, Refusal, read_json

_IN_MEMORY, _CHUNK = 6, 2**18


def convert(request: dict[str, Any], limits: Limits) -> Any:
    """A trace file to a checked trace or an offline page; a log to advice; or, with no file, the lesson's page."""
    match request:
        case {"to": "trace", "file": str(file)}:
            return _read_trace(file, limits)
        case {"to": "page", "file": str(file)}:
            return export.trace_page(_read_trace(file, limits))
        case {"to": "compact", "file": str(file), "name": str(name)}:
            return {"page": compact.page(_read_trace(file, limits)), "iframe": compact.iframe(name)}
        case {"to": "advice", "file": str(file)}:
            name = "That text" if request.get("pasted") else "That file"
            return advise(_decoded(file), name, request.get("draft_cost"), request.get("verify_cost"))
        case {"to": "lesson"}:
            return export.lesson_page()
    raise SpecvizError(NOT_OURS)


def _read_trace(file: str, limits: Limits) -> dict[str, Any]:
    return reading.from_bytes(_decoded(file), "That file", limits.max_trace_nesting).to_dict()


def _decoded(file: str) -> bytes:
    try:
        return base64.b64decode(file)
    except ValueError as error:
        raise SpecvizError("That file did not arrive whole; try again.") from error


class Converter:
    """An ASGI app that answers with a list of one message. It holds a few requests at once, and computes one."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._room, self._computing = limits, asyncio.Semaphore(_IN_MEMORY), asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        megabytes = self._limits.max_trace_mb
        too_large = f"This page opens files of up to {megabytes} MB; use the command line for a larger one."
        async with self._room:
            try:
                _, request = await read_json(Request(scope, receive), megabytes * 4_000_000 // 3 + 1000, too_large)
            except Refusal as refusal:
                return await refusal.response(scope, receive, send)
            async with self._computing:
                answer = await run_in_threadpool(self._answer, request)
            # In pieces, so that the answer counts as held until it has been read.
            chunks = (answer[start : start + _CHUNK] for start in range(0, len(answer), _CHUNK))
            with suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE):
                    await StreamingResponse(chunks, media_type="application/json")(scope, receive, send)

    def _answer(self, request: dict[str, Any]) -> str:
        try:
            return json.dumps([{"type": "result", "result": convert(request, self._limits)}], allow_nan=False)
        except Exception as error:
            return json.dumps([error_message(error)])
