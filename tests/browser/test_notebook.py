"""The compact player in Jupyter itself."""

import os
import re
import secrets
import socket
import subprocess
import sys
import time

import nbformat
import pytest
from playwright.sync_api import expect

from specviz.player.resources import RECORDINGS
from tests.server import ROOT

CELLS = [
    f"""from dataclasses import replace
from pathlib import Path
from specviz.traces import reading
trace = reading.from_bytes(Path({str(RECORDINGS / "ordinary.json")!r}).read_bytes(), "trace")
replace(trace, prompt="First")""",
    'replace(trace, prompt="Second")',
]


@pytest.fixture
def addresses(tmp_path):
    """Of copies of a tiny notebook, on a server that reads none of the user's settings and fetches no news."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in CELLS])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    copies = [tmp_path / f"{number}.ipynb" for number in range(4)]
    for copy in copies:
        nbformat.write(notebook, copy)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port, token = probe.getsockname()[1], secrets.token_hex()
    folders = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"], str(tmp_path / ".settings"))
    environment = {**os.environ, **folders, "JUPYTER_TOKEN": token, "PYTHONPATH": str(ROOT), "CPU_CORES": "1"}
    flags = f"--no-browser --allow-root --ip=127.0.0.1 --port={port} --ServerApp.port_retries=0"
    offline = "--LabApp.news_url=None --LabApp.extension_manager=readonly"
    command = [sys.executable, "-m", "notebook", *flags.split(), *offline.split()]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            while not list(tmp_path.glob(".settings/runtime/jpserver-*.json")):
                assert server.poll() is None, "Jupyter exited"
                time.sleep(0.3)
            yield [f"http://127.0.0.1:{port}/notebooks/{copy.name}?token={token}" for copy in copies]
        finally:
            server.terminate()  # it stops its kernel


def test_the_shipped_notebook_is_stored_without_outputs():
    cells = nbformat.read(ROOT / "examples/write-a-drafter.ipynb", as_version=4).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def starts_running(page, address):
    """Now and then Run All never reaches a kernel that has just started. Each copy gets a kernel of its own."""
    page.goto(address)
    try:
        expect(page.locator(".jp-Notebook-ExecutionIndicator")).to_have_attribute("data-status", "idle", timeout=60_000)
        page.wait_for_timeout(2000)
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()
        expect(page.locator(".jp-CodeCell .jp-InputPrompt").first).to_contain_text("[1]", timeout=60_000)
    except AssertionError:
        return False
    return True


@pytest.mark.slow
def test_two_traces_show_as_players_that_each_go_their_own_way(browser, addresses):
    with browser.new_context(viewport={"width": 1100, "height": 1600}) as context:
        page, outside = context.new_page(), []
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: (outside.append(route), route.abort()))
        page.set_default_timeout(90_000)
        page.on("dialog", lambda dialog: dialog.accept())  # to leave a copy unsaved
        assert any(starts_running(page, address) for address in addresses)
        players = [page.frame_locator(f"iframe[title=specviz] >> nth={index}") for index in range(2)]
        for player, prompt in zip(players, ["First", "Second"], strict=True):
            expect(player.locator("[data-ref=asked]")).to_have_text(prompt)
            expect(player.locator("[data-source]")).not_to_have_attribute("data-round", "0")
            player.locator("[data-ref=scrub]").fill("2")
        players[0].get_by_label("Playback options").click()
        players[0].get_by_label("Speed", exact=True).select_option(label="Real time")
        players[0].get_by_role("button", name="Play", exact=True).click()
        expect(players[0].locator("[data-source]")).to_have_attribute("data-beat", "finish")
        expect(players[1].locator("[data-source]")).to_have_attribute("data-round", "2")
        assert outside == []
