"""A trace in a terminal and in a file."""

import json
import sys
from dataclasses import replace

import pytest

from specviz import SpecvizError
from specviz.cli import main
from specviz.player import compact
from specviz.player.resources import RECORDINGS
from specviz.traces import reading
from tests.conftest import FIXTURES, holds

TRACE = reading.from_bytes((FIXTURES / "trace-1.json").read_bytes(), "trace")


def test_a_trace_prints_as_a_few_safe_lines():
    text = repr(replace(TRACE, model="m\x1b", prompt="a\n" * 9999, text="\x1b[2J" * 9999))
    assert (text.count("\n"), len(text) < 500, "\x1b" in text) == (4, True, False)
    assert f"{TRACE.summary.tokens_per_pass:.2f} tokens per pass" in text
    assert "rounds: 0, ended by cancelled>" in repr(TRACE.until(0))


def test_a_stored_chat_that_a_function_drafted_opens_whole():
    stored = (FIXTURES / "trace-1-chat.json").read_bytes()
    trace = reading.from_bytes(stored, "trace")
    assert holds(trace.to_dict(), json.loads(stored))
    assert (trace.settings["drafter"], trace.compute_path, len(trace.messages)) == ("bigram", "static", 4)
    assert trace.drafter_prefill_seconds == trace.rounds[0].drafter_prefill_seconds > 0
    moved = replace(trace, rounds=[replace(trace.rounds[0], device="cuda:0"), *trace.rounds[1:]])
    assert (trace.summary.speedup > 0, moved.summary.speedup) == (True, None)


def test_a_saved_trace_opens_whole(tmp_path):
    TRACE.save(tmp_path / "run.JSON")
    assert json.loads((tmp_path / "run.JSON").read_bytes()) == TRACE.to_dict()
    TRACE.save(str(tmp_path / "run.html"))
    assert (tmp_path / "run.html").read_text(encoding="utf-8").startswith("<!doctype html>")


@pytest.mark.parametrize(("name", "message"), [("run.png", "end the name in"), ("no/run.json", "Cannot write")])
def test_a_trace_is_not_saved_under_a_false_name_or_in_no_folder(tmp_path, name, message):
    with pytest.raises(SpecvizError, match=message):
        TRACE.save(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_trace_is_saved_through_a_link_only_to_a_file_of_its_format(tmp_path):
    (kept := tmp_path / "kept.json").write_text("old")
    for name in ("link.html", "link.json"):
        (tmp_path / name).symlink_to(kept)
    with pytest.raises(SpecvizError, match=r"kept\.json, which is not a page"):
        TRACE.save(tmp_path / "link.html")
    assert kept.read_text() == "old"
    TRACE.save(tmp_path / "link.json")
    assert json.loads(kept.read_bytes()) == TRACE.to_dict()


def test_a_tunable_compact_page_is_small_even_when_every_long_draft_is_lost():
    trace = json.loads((RECORDINGS / "loses.json").read_bytes())
    bare = len(compact.page({**trace, "rounds": [], "draft_table": None}))
    for_each_token = (len(compact.page(trace)) - bare) / len(trace["token_ids"])
    assert trace["draft_table"]
    assert bare + 128 * for_each_token < 300_000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--lesson", "--model", "specviz-bytes"], "are for recording prompts"),
        ([str(FIXTURES / "trace-1.json"), "--prompts", "mine.jsonl"], "give --lesson"),
        (["--lesson", "--prompts", "mine.jsonl"], "up to 50 prompts, not 51"),
    ],
)
def test_an_export_refuses_prompts_that_it_would_not_use(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.jsonl").write_text("".join(f'{{"prompt": "Hi {number}"}}\n' for number in range(51)))
    with pytest.raises(SystemExit):
        main(["export", *flags, "-o", "index.html"])
    assert message in " ".join(capsys.readouterr().err.split())
    assert not (tmp_path / "index.html").exists()


def test_a_gif_that_cannot_be_made_says_why_and_keeps_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "run.gif").write_text("old")
    with pytest.raises(SpecvizError, match="too long for a GIF"):
        replace(TRACE, rounds=[replace(TRACE.rounds[0], seconds=1e5)]).save(path)
    monkeypatch.setattr("shutil.which", lambda name: str(tmp_path / "no-browser"))
    with pytest.raises(SpecvizError, match="playwright install"):
        TRACE.save(path)
    monkeypatch.delitem(sys.modules, "specviz.player.film")
    monkeypatch.setitem(sys.modules, "playwright.sync_api", None)
    with pytest.raises(SpecvizError, match="needs the gif extra"):
        TRACE.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
