"""The shipped notebook, run from top to bottom in Jupyter itself."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from tests.server import ROOT

NOTEBOOK = ROOT / "examples/write-a-drafter.ipynb"


@pytest.fixture
def addresses(tmp_path):
    """Of copies of the notebook, on a server that reads none of the user's settings and fetches no news."""
    copies = [shutil.copy(NOTEBOOK, tmp_path / f"{number}.ipynb") for number in range(4)]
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


def test_the_notebook_is_stored_without_outputs():
    cells = json.loads(NOTEBOOK.read_bytes())["cells"]
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def starts_running(page, address):
    """Now and then Run All never reaches a kernel that has just started. Each copy gets a kernel of its own."""
    page.goto(address)
    try:
        expect(page.locator(".jp-Notebook-ExecutionIndicator")).to_have_attribute("data-status", "idle", timeout=60_000)
        page.wait_for_timeout(2000)
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()
        expect(page.locator(".jp-CodeCell .jp-InputPrompt").first).to_contain_text("[1]", timeout=150_000)
    except AssertionError:
        return False
    return True


@pytest.mark.slow
def test_the_notebook_runs_and_shows_two_players_and_a_table(browser, addresses):
    with browser.new_context(viewport={"width": 1100, "height": 3200}) as context:
        page, outside = context.new_page(), []
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: (outside.append(route), route.abort()))
        page.set_default_timeout(90_000)
        page.on("dialog", lambda dialog: dialog.accept())  # to leave a copy unsaved
        assert any(starts_running(page, address) for address in addresses)
        last = page.locator(".jp-OutputArea-output", has_text=re.compile("Your score|Traceback"))
        expect(last).to_contain_text(re.compile("Your score|Traceback"), timeout=400_000)

        yours, lookups = re.search(r"Your score: (\S+)\. lookup: (\S+)\. Keep going", last.inner_text()).groups()
        assert 1 < float(yours) < float(lookups)
        expect(page.locator(".jp-OutputArea-output tbody td:first-child")).to_have_text(
            ["mine, length 4", "lookup, length 4"]
        )
        players = [page.frame_locator(f"iframe[title=specviz] >> nth={index}") for index in range(2)]
        for player, name in zip(players, ["mine", "lookup"], strict=True):
            expect(player.locator("[data-ref=origin]")).to_contain_text(name)
            expect(player.locator("[data-source]")).not_to_have_attribute("data-round", "0")
            player.locator("[data-ref=scrub]").fill("2")
        players[0].get_by_label("Playback options").click()
        players[0].get_by_label("Speed", exact=True).select_option(label="Real time")
        players[0].get_by_role("button", name="Play", exact=True).click()
        expect(players[0].locator("[data-source]")).to_have_attribute("data-beat", "finish")
        expect(players[1].locator("[data-source]")).to_have_attribute("data-round", "2")
        assert outside == []
