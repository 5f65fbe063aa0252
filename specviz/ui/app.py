"""The Gradio app: one HTML component that holds the player, and the routes that feed it.

The server keeps no session. It streams rounds as fast as it makes them, and the browser paces them.
"""

import os
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gradio as gr
from pydantic_core import to_json
from starlette.middleware import Middleware
from starlette.responses import FileResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from specviz.errors import SpecvizError, first_line
from specviz.player import about, resources
from specviz.serving.host import Host
from specviz.serving.messages import Cancel, Listener, Message, Request
from specviz.serving.relay import relay
from specviz.serving.scheduler import error_message
from specviz.serving.service import Service
from specviz.ui import preview, proxies
from specviz.ui.convert import Converter
from specviz.ui.guard import Guard
from specviz.ui.unread import dropping_unread


class _Endpoints(NamedTuple):
    """The API's functions: one for programs, and one for the page."""

    generate: Callable[..., Any]
    work: Callable[..., Any]


def _endpoints(host: Host, start: Callable[[Request, Listener], Cancel]) -> _Endpoints:
    async def generate(
        prompt: str | list[dict[str, Any]], draft_length: int | str = "auto", max_new_tokens: int | None = None
    ) -> dict[str, Any]:
        """Decode a prompt speculatively and return its trace."""
        if isinstance(draft_length, str) and re.fullmatch(r"\d{1,9}", draft_length):
            draft_length = int(draft_length)
        settings = {"draft_length": draft_length, "max_new_tokens": max_new_tokens}
        request = {"kind": "generate", "prompt": prompt, "settings": settings}
        messages: Any = [message async for batch in answer(request) for message in batch]
        last = next(message for message in messages if message["type"] in ("result", "error"))
        if last["type"] == "error":
            raise gr.Error(last["text"], print_exception=False)
        return last["result"]

    async def work(request: dict[str, Any]) -> AsyncIterator[str]:
        # As text, since Gradio sends a list as its changes from the one before, and its client makes them in place.
        async with aclosing(answer(request)) as batches:
            async for batch in batches:
                yield to_json(batch, inf_nan_mode="null").decode()
        yield "[]"  # Gradio sends the last value twice

    async def answer(request: dict[str, Any]) -> AsyncGenerator[list[Message]]:
        try:
            checked = host.request(request)
        except SpecvizError as error:
            yield [error_message(error)]
            return
        async with aclosing(relay(partial(start, checked))) as batches:
            async for batch in batches:
                yield batch

    return _Endpoints(generate, work)


def _blocks(host: Host, endpoints: _Endpoints) -> gr.Blocks:
    script = Path(__file__).with_name("start.js").read_text(encoding="utf-8")
    with gr.Blocks(title=about.TITLE, analytics_enabled=False, fill_width=True) as blocks:
        config: Any = {
            "models": host.models,
            "limits": asdict(host.limits),
            "drafters": resources.drafters(host.functions),
            "source": about.source_address(),
            "space": proxies.space_address(),
        }
        gr.HTML(config, html_template=resources.markup(), js_on_load=script, apply_default_css=False)
        gr.api(endpoints.generate, api_name="generate", concurrency_limit=None)
        gr.api(endpoints.work, api_name="work", api_visibility="undocumented", concurrency_limit=None)
    # The worker does the queueing that matters. Gradio's own only has to let every visitor reach it.
    return blocks.queue(max_size=_connections(host))


def _connections(host: Host) -> int:
    return 2 * (host.limits.max_running + host.limits.max_waiting)


def serve(host: Host) -> None:
    if not os.environ.get("GRADIO_SERVER_PORT", "7860").isdecimal():
        raise SpecvizError("GRADIO_SERVER_PORT must be a port number; correct it or unset it.")
    routes = [
        Mount("/specviz/static", StaticFiles(directory=resources.STATIC)),
        Mount("/specviz/vendor", StaticFiles(directory=resources.STATIC.with_name("vendor"))),
        Route("/specviz/convert", Converter(host.limits), methods=["POST"]),
        Mount("/specviz/recordings", StaticFiles(directory=resources.RECORDINGS)),
        Route("/specviz/plotly.js", lambda _: FileResponse(resources.PLOTLY, media_type="text/javascript")),
    ]
    if os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true"):
        from specviz.serving.zerogpu import ZeroGpuService

        start = ZeroGpuService(host).start
    else:
        start = Service(host).start
    endpoints = _endpoints(host, start)
    middleware = [
        Middleware(proxies.WithoutRootPath, routes),
        Middleware(Guard, host.limits, endpoints),
        Middleware(preview.LinkPreview),
    ]
    proxies.exempt_own_server()
    try:
        _blocks(host, endpoints).launch(
            app_kwargs={"routes": routes, "middleware": middleware, "lifespan": dropping_unread},
            # Not `css`, which Gradio rewrites. start.js switches it on.
            head=f'<style id="specviz-styles" media="not all">{resources.styles()}</style>',
            theme=gr.themes.Base(font=["system-ui"], font_mono=["monospace"]),  # the default fonts come from Google
            favicon_path=resources.STATIC / "icon.svg",
            footer_links=["api", "gradio"],
            max_threads=_connections(host),
            enable_monitoring=False,
            run_history=False,
            ssr_mode=False,
        )
    except OSError as error:
        raise SpecvizError(
            f"Cannot serve the page ({first_line(error)[:60]}); set GRADIO_SERVER_PORT to a free port."
        ) from error
