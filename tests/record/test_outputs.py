"""What commands may write over, and how they fit a terminal."""

import os
import sys

import click
import pytest

from hotlens.model.problems import HotlensError
from hotlens.render.common.terminal import Cell, place, table
from tests.support import document_of


@pytest.fixture
def hotlens(tmp_path, monkeypatch):
    (tmp_path / "root").mkdir()
    monkeypatch.chdir(tmp_path / "root")
    for name in ("run.folded", "../other.folded"):
        with open(name, "w") as file:
            file.write("work (app.py:2) 3\n")
    return lambda line: document_of([*line.split(), "--json"])


def test_a_recording_gives_way_only_to_its_own_format(hotlens, tmp_path):
    for _ in range(2):
        hotlens("export run.folded -o out.pb.gz")
        hotlens("pack run.folded -o out.hotlens")
    for line in (
        "report -o out.hotlens",
        "pack run.folded -o out.pb.gz",
        "export run.folded --format pprof -o ../other.folded",
        "export run.folded -o run.folded",
    ):
        with open(line.split()[-1], "rb") as file:
            with pytest.raises(HotlensError, match="is a recording"):
                hotlens(line)
            assert os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
    assert sorted(os.listdir()) == ["out.hotlens", "out.pb.gz", "run.folded"]


def test_outputs_get_ordinary_permissions_and_keep_their_own(hotlens, tmp_path):
    (tmp_path / "plain").touch()
    hotlens("report")
    assert os.stat("report.html").st_mode == (tmp_path / "plain").stat().st_mode
    os.chmod("report.html", 0o640)
    hotlens("report")
    assert os.stat("report.html").st_mode & 0o777 == 0o640


def test_only_a_link_that_the_user_names_is_followed(hotlens, tmp_path):
    os.symlink(tmp_path / "outside", "report.html")
    with pytest.raises(HotlensError, match="symbolic link"):
        hotlens("report")
    assert not (tmp_path / "outside").exists()
    hotlens("report -o report.html")
    assert (tmp_path / "outside").read_text().startswith("<!DOCTYPE html>")


def test_a_table_fits_a_terminal_and_says_what_it_left_out(monkeypatch):
    def laid_out():
        rows = [["1" * 9, "2" * 9, place("d/" * 20 + "a.c:1"), Cell("word " * 9, "", "wrap")]]
        lines = table(("self", "mean", "line", "note"), rows, 2, spare=["mean"])
        return [click.unstyle(line) for line in lines]

    assert "2" * 9 in laid_out()[1] and "…" not in laid_out()[1]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "60")
    lines = laid_out()
    assert max(map(len, lines)) <= 60 and "a.c:1" in lines[1] and "no room for mean" in lines[-1]
    assert "".join(lines).count("word") == 9
