"""Living with proxies: one in front of the page, and one that the machine's own requests must go through."""

import os
from collections.abc import Sequence
from urllib.parse import urlsplit
from urllib.request import getproxies

from starlette.requests import Request
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Receive, Scope, Send


class WithoutRootPath:
    """ASGI middleware that gives every path as from the app's own root, whether or not a proxy has stripped it.

    Starlette expects GRADIO_ROOT_PATH to be still on the path, and its mounts find no file if it is not.
    """

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        """A path of one of our `routes` is taken as it comes, since the root path may well be /specviz too."""
        self._app, self._routes = app, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            prefix = urlsplit(scope.get("root_path", "")).path.rstrip("/")
            scope = {**scope, "root_path": ""}
            is_ours = any(route.matches(scope)[0] != Match.NONE for route in self._routes)
            if f"{scope['path']}/".startswith(f"{prefix}/") and not is_ours:
                scope["path"] = scope["path"].removeprefix(prefix) or "/"
        await self._app(scope, receive, send)


def space_address() -> str | None:
    """The address of the Space that this is, if it is one."""
    host = os.environ.get("SPACE_HOST", "").split(",")[0]
    return f"https://{host}" if host else None


def public_address(request: Request) -> str:
    """The address by which this visitor reached the app, with no slash at its end."""
    root = request.app.root_path.rstrip("/")
    if urlsplit(root).scheme:
        return root

    def forwarded(name: str, otherwise: str) -> str:
        return request.headers.get(f"x-forwarded-{name}", otherwise).split(",")[0].strip()

    origin = f"{forwarded('proto', request.url.scheme)}://{forwarded('host', request.url.netloc)}"
    return (space_address() or origin) + root


def exempt_own_server() -> None:
    """Send requests for this server past any proxy, since Gradio calls its own address at launch.

    Downloads still need the proxy. One from the system's settings is copied, as `no_proxy` alone would switch it off.
    """
    proxies = getproxies()
    own = os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1").strip("[]")
    proxies["no"] = ",".join(filter(None, [proxies.get("no"), "localhost", own]))
    os.environ.update({f"{scheme}_proxy": address for scheme, address in proxies.items()})
