"""No command destroys a file that it did not make."""

import json
import os
import shutil
import stat
import threading

import pytest

from specviz import SpecvizError
from specviz.cli import main
from specviz.system import files
from specviz.training.run import train
from tests.conftest import FIXTURES, interrupt_fitting

TRACE, MODEL = FIXTURES / "trace-1.json", FIXTURES / "model"
OURS = ("state.json", "checkpoint-heads.safetensors")
BENCH = ["bench", "--model", str(MODEL), "--backend", "transformers", "--no-stock", "--max-new-tokens", "4"]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refused(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([str(each) for each in arguments])
    return capsys.readouterr()


def test_training_leaves_a_folder_of_the_users_that_has_its_workspaces_name(tmp_path):
    (tmp_path / "unfinished/deep").mkdir(parents=True)
    names = ["deep/novel.txt", "state.json", "checkpoint-heads.safetensors", "texts-00000.json"]
    for name in [*(f"unfinished/{name}" for name in names), "heads-1-12345678.safetensors"]:
        (tmp_path / name).write_text('{"model": "mine"}')
    before = contents(tmp_path)
    train(str(MODEL), tmp_path, 0.005, device="cpu")
    assert contents(tmp_path).items() > before.items()
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["unfinished"]


def test_training_leaves_what_was_put_in_its_workspace_and_the_texts_kept_there(tmp_path):
    workspace = tmp_path / "unfinished"
    with pytest.raises(KeyboardInterrupt):
        train(str(MODEL), tmp_path, 0.005, device="cpu", show=interrupt_fitting, texts=workspace)
    (workspace / "checkpoint-mine.safetensors").write_text("mine")
    kept = {name: data for name, data in contents(workspace).items() if not name.endswith(OURS)}
    train(str(MODEL), tmp_path, 0.005, device="cpu", texts=workspace)
    assert "texts-00000.json" in kept
    assert contents(workspace).items() >= kept.items()


def test_training_does_not_write_its_texts_over_a_file_of_the_same_name(tmp_path):
    (tmp_path / "texts-00000.json").write_text('["mine"]')
    with pytest.raises(SpecvizError, match="was not written by training"):
        train(str(MODEL), tmp_path / "out", 0.005, device="cpu", texts=tmp_path)
    assert (tmp_path / "texts-00000.json").read_text() == '["mine"]'


@pytest.mark.parametrize("name", ["b.json", "b.png", "b"])
def test_export_does_not_turn_another_file_into_a_page(tmp_path, capsys, name):
    shutil.copy(TRACE, tmp_path / name)
    assert "end the name in .html" in refused(["export", TRACE, "-o", tmp_path / name], capsys).err
    assert contents(tmp_path) == {name: TRACE.read_bytes()}


@pytest.mark.parametrize("name", ["run.HTM", "run"])
def test_export_replaces_its_own_page(tmp_path, name):
    for flags in ([], ["--compact"]):
        main(["export", str(TRACE), "-o", str(tmp_path / name), *flags])
    assert b'"packed"' in (tmp_path / name).read_bytes()


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_no_command_overwrites_its_input_under_any_name(tmp_path, capsys, link):
    (prompts := tmp_path / "prompts.json").write_text('["abc"]')
    link(prompts, tmp_path / "bench.json")
    link(shutil.copy(TRACE, tmp_path / "run.json"), tmp_path / "run.html")
    before = contents(tmp_path)
    assert "its own input" in refused([*BENCH, "--prompts", prompts, "--out", tmp_path], capsys).err
    assert "its own input" in refused(["export", tmp_path / "run.json", "-o", tmp_path / "run.html"], capsys).err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_is_written_through_and_a_private_file_is_never_public(tmp_path, link):
    (private := tmp_path / "private").touch(0o600)
    link(private, tmp_path / "link")
    with files.replacing(tmp_path / "link") as temporary:
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
        temporary.write_text("new")
    assert (private.read_text(), stat.S_IMODE(private.stat().st_mode)) == ("new", 0o600)
    assert private.samefile(tmp_path / "link")


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=files.write_text, args=(pipe, "new"))
    writer.start()
    assert (pipe.read_text(), pipe.is_fifo()) == ("new", True)
    writer.join()


def test_a_read_only_output_is_refused_before_the_model_is_loaded(tmp_path, capsys):
    (tmp_path / "bench.html").write_text("old")
    (tmp_path / "bench.html").chmod(0o444)
    assert "read-only" in refused(["bench", "--model", "no/such-model", "--out", tmp_path], capsys).err
    assert contents(tmp_path) == {"bench.html": b"old"}


def test_the_table_is_printed_though_the_disk_fills_during_the_run(tmp_path, capsys, monkeypatch):
    def full(path, text):
        raise SpecvizError(f"Cannot write {path} (No space left on device)")

    monkeypatch.setattr(files, "write_text", full)
    (tmp_path / "prompts.txt").write_text("abc")
    output = refused([*BENCH, "--prompts", tmp_path / "prompts.txt", "--out", tmp_path, "--json"], capsys)
    assert "No space left" in output.err
    assert json.loads(output.out)["runs"][0]["groups"]["all"]["tokens"] == 3
