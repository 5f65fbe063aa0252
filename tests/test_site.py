"""`specviz export --site`, as far as it needs no browser and no tracing."""

import json
import shutil
from pathlib import Path

import pytest

from specviz.cli import export as command
from specviz.cli import main
from specviz.errors import SpecvizError
from specviz.loading.setup import Spec
from specviz.site import folder as site_folder
from specviz.site import libraries, model
from tests import tiny

FIRST = {"index.html": b"one", "README.md": b"read", "code-1/worker.js": b"1", "shards/a.bin": b"a"}
SECOND = {"index.html": b"two", "README.md": b"read", "code-2/worker.js": b"2", "shards/b.bin": b"b"}


def held(path):
    found = {each.relative_to(path).as_posix(): each for each in path.rglob("*") if each.name != site_folder.INVENTORY}
    return {name: each.read_bytes() for name, each in found.items() if each.is_file()}


def test_a_new_site_replaces_the_old_and_keeps_its_owners_files(tmp_path):
    site_folder.write(tmp_path, FIRST)
    own = {"CNAME": b"mine", "shards/notes.txt": b"mine too"}
    for name, data in own.items():
        (tmp_path / name).write_bytes(data)
    site_folder.write(tmp_path, SECOND)
    assert held(tmp_path) == SECOND | own
    assert not (tmp_path / "code-1").exists()


@pytest.mark.parametrize("name", ["index.html", "README.md"])
@pytest.mark.parametrize("earlier", [{}, FIRST])
def test_a_file_that_is_the_owners_or_was_edited_is_not_replaced(tmp_path, name, earlier):
    if earlier:
        site_folder.write(tmp_path, earlier)
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(SpecvizError, match=f"would replace .*{name}"):
        site_folder.write(tmp_path, SECOND)
    assert held(tmp_path) == earlier | {name: b"mine"}


def test_an_inventory_cannot_name_a_file_outside_its_folder(tmp_path):
    site_folder.write(tmp_path / "site", FIRST)
    (tmp_path / "outside").write_bytes(b"a")
    inventory = tmp_path / "site" / site_folder.INVENTORY
    inventory.write_text(inventory.read_text().replace("shards/a.bin", "../outside"))
    site_folder.write(tmp_path / "site", SECOND)
    assert (tmp_path / "outside").exists()


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_site_is_written_whole_or_not_at_all(tmp_path, monkeypatch, failure):
    site_folder.write(tmp_path / "old", FIRST)
    before, write_bytes = sorted(tmp_path.rglob("*")), Path.write_bytes

    def fail_at_the_last(path, data):
        if data == b"b":
            raise failure
        write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", fail_at_the_last)
    for name in ("old", "new"):
        with pytest.raises((SpecvizError, KeyboardInterrupt)):
            site_folder.write(tmp_path / name, SECOND)
    assert sorted(tmp_path.rglob("*")) == before
    assert held(tmp_path / "old") == FIRST


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-o", "page.html"], "no TRACE, -o or --compact"),
        (["--dtype", "bfloat16"], "runs in float32"),
        (["--column", "text"], "--prompts"),
        ([], "needs npm"),
    ],
)
def test_the_command_says_what_is_wrong_or_missing(tmp_path, monkeypatch, capsys, flags, words):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(SystemExit):
        main(["export", "--site", str(tmp_path / "site"), *flags])
    assert words in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(command, "find_spec", lambda name: None)
    with pytest.raises(SystemExit):
        main(["export", "--site", str(tmp_path)])
    assert 'pip install ".[site]"' in capsys.readouterr().err


def test_other_models_and_heads_are_refused_by_name(tmp_path, folder, heads, parallel_heads, monkeypatch):
    def load(*names, **more):
        model.load(Spec(*names, **more), lambda stage: None)

    with pytest.raises(SpecvizError, match=r"cannot run .*other: .*not gpt2"):
        load(tiny.save_model(tmp_path / "other", "gpt2"))
    with pytest.raises(SpecvizError, match=r"model has no heads"):
        load(folder)
    with pytest.raises(SpecvizError, match=r"chained heads, and .*parallel"):
        load(folder, heads=parallel_heads)
    monkeypatch.setattr(model, "MAX_PARAMETERS", 1000)
    with pytest.raises(SpecvizError, match=r"cannot run .*model: .*million parameters"):
        load(folder, heads=heads)


def test_the_lock_file_pins_contents_and_names_no_address():
    lock = (Path(libraries.__file__).parent / "package-lock.json").read_text()
    assert "://" not in lock
    assert all("integrity" in package for name, package in json.loads(lock)["packages"].items() if name)
