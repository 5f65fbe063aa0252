import json
import re
from urllib.request import urlopen

import pytest
from gradio_client import Client
from playwright.sync_api import expect

from specviz.cli import main
from specviz.player import resources
from specviz.player.export import _modules
from specviz.player.film import chromium
from specviz.player.resources import markup, styles
from specviz.system.assets import BYTE_MODEL, SMALL_MODEL
from tests.browser.visitor import SOURCE, Visitor
from tests.server import serving

expect.set_options(timeout=90_000)  # patience, not a target: speed is measured elsewhere


@pytest.fixture(scope="session")
def server():
    """The byte model is its default, since it answers at once. Choose `SMALL_MODEL` where real text is the point."""
    # One thread, since the browser needs the other core, and two OpenMP threads on one would crawl.
    models = ["--model", BYTE_MODEL, "--model", SMALL_MODEL]
    with serving("--device", "cpu", *models, CPU_CORES="1", SPECVIZ_SOURCE_URL=SOURCE) as started:
        # Wait for the model here, so that no test's patience goes on a first start's compiling.
        Client(started[0], verbose=False, analytics_enabled=False).predict("Hi", "auto", 2, api_name="/generate")
        yield started


@pytest.fixture(scope="session")
def url(server):
    return server[0]


@pytest.fixture(scope="package")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="session")
def bare_page(url):
    """The live page in one piece. Gradio's own front end, and a request for each module, are most of a page's load."""
    with urlopen(f"{url}/config") as response:
        config = {**json.load(response)["components"][0]["props"]["value"], "root": url}
    modules = _modules("hosts/gradio.js")
    modules["/specviz/static/sources/server.js"] = modules["specviz/sources/server.js"]  # for `Visitor.allow`
    script = f'import {{ mount }} from "specviz/hosts/gradio.js"; mount({json.dumps(config)});'
    head = f'<meta charset="utf-8"><link rel="icon" href="data:,"><style>body {{ margin: 0 }} {styles()}</style>'
    head += f'<script type="importmap">{json.dumps({"imports": modules})}</script>'
    return f'<!doctype html><html lang="en">{head}<main>{markup()}</main><script type="module">{script}</script>'


@pytest.fixture
def plotly(request, monkeypatch, tmp_path_factory):
    """The Plotly of bare pages and exports. Starting the real one is three quarters of a page's load.

    So only tests marked `plots` get it. In the others the page still works out every figure, and nothing draws it.
    """
    if not request.node.get_closest_marker("plots"):
        monkeypatch.setattr(resources, "PLOTLY", tmp_path_factory.mktemp("plotly") / "plotly.js")
        resources.PLOTLY.write_text("window.Plotly = { react() {}, purge() {} };")
    return resources.PLOTLY


@pytest.fixture
def visit(browser, request, plotly):
    """Opens pages. Afterwards none may have logged an error or asked another host for anything.

    A whole address, such as a file's, does not start the server. Nothing is animated, unless a test asks for that.
    """
    visitors = []

    def open_page(address="", width=1366, height=768, bare=False, **options):
        if "://" not in address:
            address = request.getfixturevalue("url") + address
        options = {"viewport": {"width": width, "height": height}, "reduced_motion": "reduce", **options}
        context = browser.new_context(**options)
        if bare:
            page = request.getfixturevalue("bare_page")
            context.route(
                re.compile(r":\d+/(\?.*)?$"), lambda route: route.fulfill(body=page, content_type="text/html")
            )
            context.route("**/specviz/plotly.js", lambda route: route.fulfill(path=plotly))
        visitors.append(Visitor(context.new_page(), address))
        return visitors[-1]

    yield open_page
    for visitor in visitors:
        visitor.page.context.close()
    assert [problem for visitor in visitors for problem in visitor.problems] == []


@pytest.fixture
def export(visit, tmp_path):
    """Opens what `specviz export` makes of a trace, or of a trace's file. It needs no server, and loads sooner."""

    def export_and_open(trace, *flags, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        if isinstance(trace, dict):
            path.with_suffix(".json").write_text(json.dumps(trace))
            trace = path.with_suffix(".json")
        main(["export", str(trace), "-o", str(path), *flags])
        return visit(path.as_uri(), offline=True, **options)

    return export_and_open


@pytest.fixture
def visitor(visit):
    """For what the page does. For how it looks inside Gradio, call `visit`."""
    return visit(bare=True)
