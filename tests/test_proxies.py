"""Root paths, public addresses and outgoing proxies. tests/browser/test_hosted.py has the page behind a real proxy."""

import os
from urllib.request import getproxies, proxy_bypass

import pytest
from fastapi import FastAPI, Request
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.testclient import TestClient

from specviz.player import resources
from specviz.ui import proxies


def client(root_path):
    routes = [Mount("/specviz/static", StaticFiles(directory=resources.STATIC))]
    app = FastAPI(routes=routes, middleware=[Middleware(proxies.WithoutRootPath, routes)])
    app.root_path = root_path  # as Gradio sets it

    @app.get("/")
    def address(request: Request):
        return proxies.public_address(request)

    return TestClient(app)


@pytest.mark.parametrize(
    ("root_path", "kept"),
    [
        ("/lab/demo", "/lab/demo"),
        ("/lab/demo/", "/lab/demo"),
        ("https://example.org/lab/demo", "/lab/demo"),
        ("/specviz", "/specviz"),
        ("/spec", "/spec"),
    ],
)
def test_files_are_found_whether_or_not_the_proxy_strips_the_root_path(root_path, kept):
    for prefix in ("", kept):
        for path in ("/", "/specviz/static/icon.svg"):
            assert client(root_path).get(prefix + path, follow_redirects=False).status_code == 200


@pytest.mark.parametrize(
    ("root_path", "headers", "space", "address"),
    [
        ("", {}, "", "http://testserver"),
        ("/lab/", {"x-forwarded-host": "example.org, b", "x-forwarded-proto": "https"}, "", "https://example.org/lab"),
        ("https://example.org/lab", {}, "", "https://example.org/lab"),
        ("", {}, "a.example.org,b.example.org", "https://a.example.org"),
    ],
)
def test_the_public_address_is_the_one_that_the_visitor_used(monkeypatch, root_path, headers, space, address):
    monkeypatch.setenv("SPACE_HOST", space)
    assert client(root_path).get("/", headers=headers).json() == address


@pytest.mark.parametrize("name", ["http_proxy", "HTTP_PROXY"])
def test_only_the_server_itself_is_added_to_what_bypasses_a_proxy(monkeypatch, name):
    given = {name: "http://proxy.example.org", "NO_PROXY": "near.example.org", "GRADIO_SERVER_NAME": "own.example.org"}
    monkeypatch.setattr(os, "environ", given)
    proxies.exempt_own_server()
    assert getproxies()["http"] == "http://proxy.example.org"
    hosts = ["localhost", "own.example.org", "near.example.org", "far.example.org"]
    assert [host for host in hosts if not proxy_bypass(host)] == ["far.example.org"]
