"""The card that a link to the page unfolds into. Gradio's template has its own, and crawlers run no script."""

import re
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from specviz.player import about
from specviz.ui.proxies import public_address

_GRADIOS_TAGS = re.compile(rb'<meta\s+(?:property="og:|name="twitter:)[^>]*>\s*')


class LinkPreview:
    """ASGI middleware that swaps those tags on the front page, and leaves every other response alone."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (scope["method"], scope["path"]) != ("GET", "/"):
            return await self._app(scope, receive, send)
        ours = about.tags(f"{public_address(Request(scope))}/specviz/static/preview.png").encode()
        start: Any = None
        body = b""

        async def rewrite(message: Message) -> None:
            nonlocal start, body
            if message["type"] == "http.response.start":
                start = message
                return
            body += message.get("body", b"")
            if message["type"] == "http.response.body" and not message.get("more_body"):
                body = _GRADIOS_TAGS.sub(b"", body).replace(b"<base ", ours + b"<base ", 1)
                MutableHeaders(scope=start)["content-length"] = str(len(body))
                await send(start)
                await send({"type": "http.response.body", "body": body})

        await self._app(scope, receive, rewrite)
