import pytest
from gradio_client import Client
from playwright.sync_api import expect

from specviz.player.film import chromium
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


@pytest.fixture
def visit(browser, request):
    """Opens pages. Afterwards none may have logged an error or asked another host for anything.

    A whole address, such as a file's, does not start the server.
    """
    visitors = []

    def open_page(address="", width=1366, height=768, **options):
        if "://" not in address:
            address = request.getfixturevalue("url") + address
        context = browser.new_context(viewport={"width": width, "height": height}, **options)
        visitors.append(Visitor(context.new_page(), address))
        return visitors[-1]

    yield open_page
    for visitor in visitors:
        visitor.page.context.close()
    assert [problem for visitor in visitors for problem in visitor.problems] == []


@pytest.fixture
def visitor(visit):
    return visit()
