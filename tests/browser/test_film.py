"""What goes into a GIF, and stopping one. test_posting.py checks the picture."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from specviz.player import excerpt, film
from specviz.player.resources import RECORDINGS
from tests.browser.visitor import recording
from tests.server import ROOT

SECRET = "ZQ7XJ"
ENDLESS_EXPORT = """
import signal, sys
from specviz.cli import main
from specviz.player import film

def endless(page):
    print("filming", flush=True)
    while True:
        yield page.screenshot()

signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background inherits one that ignores it
film.film = endless
main(sys.argv[1:])
"""


def test_a_film_shows_masks_for_drafts_that_could_quote_a_hidden_turn(tmp_path, monkeypatch):
    def read(page):
        """The page at each step of its clock, which is quicker to search than pictures of it."""
        while not page.locator("[data-beat=finish]").count():
            page.clock.run_for(500)
            seen.append(page.evaluate("document.title + document.querySelector('main').innerHTML"))
        yield page.screenshot()

    trace, seen = recording("ordinary"), []
    number, lost = next((n, r) for n, r in enumerate(trace["rounds"], 1) if r["num_accepted"] < len(r["draft_ids"]))
    lost["draft_texts"][lost["num_accepted"] :] = [SECRET] * (len(lost["draft_ids"]) - lost["num_accepted"])
    monkeypatch.setattr(film, "film", read)
    private = trace | {"rounds": trace["rounds"][: number + 1], "settings": trace["settings"] | {"system": SECRET}}
    film.save_gif(private, tmp_path / "run.gif")
    assert any(page.count(excerpt.MASK) > 1 for page in seen)  # one is in the note that explains them
    assert not any(SECRET in page for page in seen)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it signals a process group")
@pytest.mark.parametrize("interrupt", ["killpg", "kill"], ids=["terminal", "notebook"])
def test_ctrl_c_stops_a_film_in_silence_and_keeps_the_old_file(tmp_path, interrupt):
    (path := tmp_path / "run.gif").write_text("old")
    command = [sys.executable, "-c", ENDLESS_EXPORT, "export", RECORDINGS / "ordinary.json", "-o", path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes) as export:
        try:
            assert export.stdout.readline() == "filming\n"
            getattr(os, interrupt)(export.pid, signal.SIGINT)
            assert (export.communicate(timeout=90), export.returncode) == (("", ""), 130)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(export.pid, signal.SIGKILL)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
