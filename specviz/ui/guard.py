"""What a stranger may send, checked before Gradio parses it."""

import asyncio
import inspect
import json
import re
from io import BytesIO
from typing import IO, Any

from gradio.data_classes import CancelBody, PredictBody, ResetBody, SimplePredictBody
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from specviz.errors import SpecvizError
from specviz.serving.host import NOT_OURS, Limits
from specviz.traces import untrusted

PATIENCE = 120
"""Seconds for a request to arrive, and for an answer to be read."""
_POSTED = re.compile(r"/gradio_api/(?:(?P<route>queue/join|cancel|reset)|call/(?P<v2>v2/)?(?P<name>generate|work))/?")
_UNUSED = re.compile(r"/gradio_api/(file|proxy)")
_BODIES: dict[str | None, Any] = {"queue/join": PredictBody, "cancel": CancelBody, "reset": ResetBody}
_MAX_DEPTH = 12
_MAX_CONTAINERS = 5000
_MAX_DIGITS = 1000
_MAX_SESSION_NAME = 100  # Gradio keeps thousands of them


class Refusal(SpecvizError):
    @property
    def response(self) -> JSONResponse:
        """The refusal as an HTTP response, in the form of Gradio's own errors, which its clients show."""
        detail = {"__type__": "validate", "is_valid": False, "parameter_name": "request", "message": str(self)}
        return JSONResponse({"detail": [detail]}, 422)


async def save_body(request: Request, file: IO[bytes], max_bytes: int, too_large: str) -> None:
    """Write the request's body to `file`, and stop reading at the limit."""
    try:
        async with asyncio.timeout(PATIENCE):
            async for chunk in request.stream():
                if file.tell() + len(chunk) > max_bytes:
                    raise Refusal(too_large)
                file.write(chunk)
    except (TimeoutError, ClientDisconnect):
        raise Refusal("The request did not arrive whole; try again.") from None


def parse(body: bytes) -> dict[str, Any]:
    """Read a JSON object, in time and memory that its size bounds."""
    try:
        text = body.decode()
        shape = untrusted.shape(text, _MAX_CONTAINERS)
        if shape is None or shape.depth > _MAX_DEPTH:
            raise Refusal("The request has too many lists, or nests them too deeply; send a simpler one.")
        value = json.loads(text, parse_int=_short_int, object_hook=_no_file)
    except ValueError:
        raise Refusal(NOT_OURS) from None
    if not isinstance(value, dict):
        raise Refusal(NOT_OURS)
    return value


def _short_int(digits: str) -> int:
    if len(digits) > _MAX_DIGITS:
        raise Refusal(f"The request holds a number of over {_MAX_DIGITS:,} digits; use a smaller one.")
    return int(digits)


def _no_file(value: dict[str, Any]) -> dict[str, Any]:
    if "path" in value:  # Gradio would take it for a file, and fetch it
        raise Refusal("This page takes no file by its path; send the text itself.")
    return value


def _check_call(posted: re.Match[str], value: dict[str, Any], functions: dict[int, Any]) -> None:
    """Refuse a call of no function, or with the wrong arguments. Gradio would crash on it."""
    by_name = {function.api_name: function for function in functions.values()}
    try:
        if posted["v2"]:
            arguments = {name: given for name, given in value.items() if name != "oauth_token"}
            inspect.signature(by_name[posted["name"]].fn).bind(**arguments)
            return
        body = _BODIES.get(posted["route"], SimplePredictBody).model_validate(value)
        if hasattr(body, "data"):
            function = by_name[posted["name"]] if posted["name"] else functions[body.fn_index]
            if len(body.data) < len(function.inputs):
                raise Refusal(f"This route takes {len(function.inputs)} arguments; see the page's API link.")
    except (KeyError, TypeError, ValueError):
        raise Refusal(NOT_OURS) from None


class Guard:
    """ASGI middleware in front of Gradio's routes. Those that the page has no use for are closed."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits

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
        if not (posted := _POSTED.fullmatch(path)):
            raise Refusal("This page has no such route; see its API link.")
        body = BytesIO()
        await save_body(request, body, self._limits.max_request_bytes, str(self._limits.request_too_large()))
        value = parse(body.getvalue())
        if len(str(value.get("session_hash"))) > _MAX_SESSION_NAME:
            raise Refusal(NOT_OURS)
        _check_call(posted, value, request.app.get_blocks().fns)
        again = [{"type": "http.request", "body": body.getvalue()}]

        async def receive() -> Message:
            return again.pop() if again else await request.receive()

        return receive
