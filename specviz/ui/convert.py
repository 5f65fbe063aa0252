"""The route that turns a visitor's file into something else.

Files and pages run to megabytes, so they keep out of Gradio's queue, which would hold any number of them.
"""

import asyncio
import base64
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from specviz.advice import advise
from specviz.errors import SpecvizError
from specviz.player import compact, export
from specviz.serving.host import NOT_OURS, Limits
from specviz.serving.scheduler import error_message
from specviz.traces import reading
from specviz.ui.guard import PATIENCE, Refusal, parse, save_body

MAX_OPEN = 256
"""Requests at once, which bounds the disk that they take. One more cuts off the oldest."""
_CHUNK_BYTES = 2**18
_BASE64_MEGABYTE = 1_333_334
_OTHER_FIELDS_BYTES = 1000


def convert(request: dict[str, Any], limits: Limits) -> Any:
    """Turn a trace file into a checked trace or an offline page, or a log into advice. The lesson needs no file."""
    match request:
        case {"to": "trace", "file": str(file)}:
            return _read_trace(file, limits)
        case {"to": "page", "file": str(file)}:
            return export.trace_page(_read_trace(file, limits))
        case {"to": "compact", "file": str(file), "name": str(name)}:
            return {"page": compact.page(_read_trace(file, limits)), "iframe": compact.iframe(name)}
        case {"to": "advice", "file": str(file)}:
            name = "That text" if request.get("pasted") else "That file"
            costs = (request.get(cost) for cost in ("draft_cost", "verify_cost", "round_cost"))
            return advise(_decoded(file), name, *costs)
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
    """An ASGI app that answers with a list of one message.

    A request and its answer wait in a temporary file, so a slow connection holds up nobody and takes no memory.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._one_at_a_time = ThreadPoolExecutor(max_workers=1)
        self._deadlines: list[asyncio.Timeout] = []  # of the open requests, oldest first

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if len(self._deadlines) >= MAX_OPEN:
            self._deadlines.pop(0).reschedule(0)
        with suppress(TimeoutError), SpooledTemporaryFile(_CHUNK_BYTES) as file:
            async with asyncio.timeout(None) as deadline:
                self._deadlines.append(deadline)
                try:
                    response = await self._response(Request(scope, receive), file)
                    async with asyncio.timeout(PATIENCE):
                        await response(scope, receive, send)
                finally:
                    self._deadlines = [other for other in self._deadlines if other is not deadline]

    async def _response(self, request: Request, file: IO[bytes]) -> Response:
        megabytes = self._limits.max_trace_mb
        too_large = f"This page opens files of up to {megabytes} MB; use the command line for a larger one."
        try:
            await save_body(request, file, megabytes * _BASE64_MEGABYTE + _OTHER_FIELDS_BYTES, too_large)
            await asyncio.wrap_future(self._one_at_a_time.submit(self._answer, file))
        except Refusal as refusal:
            return refusal.response
        return StreamingResponse(iter(lambda: file.read(_CHUNK_BYTES), b""), media_type="application/json")

    def _answer(self, file: IO[bytes]) -> None:
        """Replace the request in `file` with its answer."""
        file.seek(0)
        request = parse(file.read())
        try:
            answer = json.dumps([{"type": "result", "result": convert(request, self._limits)}], allow_nan=False)
        except Exception as error:
            answer = json.dumps([error_message(error)])
        file.seek(0)
        file.truncate(file.write(answer.encode()))
        file.seek(0)
