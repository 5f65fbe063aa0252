"""What a stranger may send, checked before Gradio parses it."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import IO, Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from specviz.errors import SpecvizError
from specviz.serving.host import NOT_OURS, Limits
from specviz.traces import untrusted
from specviz.ui import gradio_internals

PATIENCE = 120
"""Seconds for a request to arrive, and for an answer to be read."""
_POSTED = re.compile(r"/gradio_api/(?:(?P<route>queue/join|cancel|reset)|call/(?P<v2>v2/)?(?P<name>generate|work))/?")
_UNUSED = re.compile(r"/gradio_api/(file|proxy)")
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


def _check_call(posted: re.Match[str], value: dict[str, Any], endpoints: Sequence[Callable[..., Any]]) -> None:
    """Refuse a call of no function, or with the wrong arguments. Gradio would crash on it."""
    by_name = {endpoint.__name__: inspect.signature(endpoint) for endpoint in endpoints}
    by_index, route = dict(enumerate(by_name.values())), posted["route"] or "call"
    try:
        if posted["v2"]:
            by_name[posted["name"]].bind(**{name: given for name, given in value.items() if name != "oauth_token"})
            return
        if model := gradio_internals.body_model(route):
            model.model_validate(value)
        if route in ("call", "queue/join"):
            parameters = (by_name[posted["name"]] if posted["name"] else by_index[value["fn_index"]]).parameters
            if len(value["data"]) < len(parameters):
                raise Refusal(f"This route takes {len(parameters)} arguments; see the page's API link.")
    except (KeyError, TypeError, ValueError):
        raise Refusal(NOT_OURS) from None


class Guard:
    """ASGI middleware in front of Gradio's routes. Those that the page has no use for are closed."""

    def __init__(self, app: ASGIApp, limits: Limits, endpoints: Sequence[Callable[..., Any]]) -> None:
        """`endpoints` are the API's functions, in the order in which Gradio was given them and numbers them."""
        self._app, self._limits, self._endpoints = app, limits, endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                receive = await self._check(Request(scope, receive))
            except Refusal as refusal:
                return await refusal.response(scope, receive, send)
        await self._app(scope, receive, send)

    async def _check(self, request: Request) -> Receive:
        path = request.scope["path"]
        if path.startswith("/specviz/") or (request.method in ("GET", "HEAD") and not _UNUSED.match(path)):
            return request.receive
        if not (posted := _POSTED.fullmatch(path)):
            raise Refusal("This page has no such route; see its API link.")
        body = BytesIO()
        await save_body(request, body, self._limits.max_request_bytes, str(self._limits.request_too_large()))
        value = parse(body.getvalue())
        if len(str(value.get("session_hash"))) > _MAX_SESSION_NAME:
            raise Refusal(NOT_OURS)
        _check_call(posted, value, self._endpoints)
        again = [{"type": "http.request", "body": body.getvalue()}]

        async def receive() -> Message:
            return again.pop() if again else await request.receive()

        return receive
