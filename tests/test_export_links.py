"""An export is written through a link, so the file that the link leads to is judged as the link's own name is."""

import os
import shutil

import pytest

from specviz.cli import main
from tests.test_nothing_lost import TRACE, contents, refused


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("name", "target"),
    [("o.html", "b.json"), ("o.html", "b"), ("o.html", "b.gif"), ("o.gif", "b.html"), ("o", "b.csv")],
)
def test_a_link_to_another_kind_of_file_is_refused(tmp_path, capsys, link, name, target):
    link(shutil.copy(TRACE, tmp_path / target), tmp_path / name)
    before = contents(tmp_path)
    assert "end the name in .html" in refused(["export", TRACE, "-o", tmp_path / name], capsys).err
    assert contents(tmp_path) == before


def test_a_link_to_a_page_is_written_through(tmp_path):
    (tmp_path / "page.html").write_text("old")
    (tmp_path / "o.html").symlink_to("page.html")
    main(["export", str(TRACE), "--compact", "-o", str(tmp_path / "o.html")])
    assert (tmp_path / "page.html").read_text().startswith("<!doctype html>")


def test_an_export_needs_somewhere_to_go(capsys):
    assert "give -o FILE" in refused(["export", TRACE], capsys).err
