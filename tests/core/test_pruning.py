"""The store keeps what belongs to a recording that still exists, and forgets the rest."""

import gzip
import hashlib
import lzma
import os
import shutil
import time
from pathlib import Path

import pytest

import hotlens
from hotlens.formats._input import make_recording
from hotlens.index.folders import store_folder
from hotlens.index.store import content_key
from tests.support import document_of

RUN = b"main (app.py:1);hunter2 (app.py:2) 10\n"


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A recording that was read, and whose line 2 has since become line 3."""
    root = tmp_path / "project"
    (root / "archive").mkdir(parents=True)
    monkeypatch.chdir(root)
    Path("app.py").write_text("def main():\n    login('hunter2')\n")
    Path("run.folded").write_bytes(RUN)
    assert lines("run.folded") == [2]
    Path("app.py").write_text("def main():\n    start()\n    login('hunter2')\n")
    return root


def lines(recording):
    return [
        row["line"] for row in hotlens.open(".", only=recording).lines()["lines"] if row["self"]
    ]


def a_month_passes():
    for path in store_folder().parent.rglob("*"):
        os.utime(path, (time.time() - 31 * 86400,) * 2)
    Path("new.folded").write_text("other (other.py:1) 1\n")
    lines("new.folded")


def prune():
    return document_of(["cache", "--prune", "--json"])["store"]["recordings"]


def holders(folder):
    return [p for p in folder.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]


@pytest.mark.parametrize("forget", [a_month_passes, prune])
@pytest.mark.parametrize(
    ("name", "pack"),
    [("archive/old", bytes), ("run.folded.gz", gzip.compress), ("archive/run.xz", lzma.compress)],
)
def test_a_moved_or_compressed_recording_keeps_its_lines(root, name, pack, forget):
    Path(name).write_bytes(pack(RUN))
    os.unlink("run.folded")
    forget()
    assert lines(name) == [3]


def test_pruning_in_a_moved_workspace_keeps_its_recordings(root, monkeypatch):
    monkeypatch.chdir(root.rename(root.with_name("moved")))
    assert prune() == 1
    assert lines("run.folded") == [3]


@pytest.mark.parametrize("forget", [a_month_passes, prune])
def test_a_recording_that_was_overwritten_is_forgotten(root, private_folders, forget):
    (key,) = (path.stem for path in store_folder().glob("*.seen"))
    assert holders(private_folders)
    Path("run.folded").write_bytes(RUN.replace(b"10", b"20"))
    forget()
    assert not list(store_folder().glob(f"{key}*"))
    assert not holders(private_folders)


def test_clearing_the_store_leaves_no_source_text(root, private_folders):
    document_of(["cache", "--clear-store", "--json"])
    assert not holders(private_folders)


def test_drafts_and_entries_without_a_place_are_pruned(root):
    (seen,) = store_folder().glob("*.seen")
    seen.rename(seen.with_suffix(".hotlens.0a1b2c3d.draft"))
    (store_folder() / "tmpx1y2z3").touch()
    os.utime(store_folder() / "tmpx1y2z3", (0, 0))
    os.unlink("run.folded")
    assert prune() == 0
    assert not list(store_folder().iterdir())


def test_an_entry_named_by_compressed_bytes_is_found_and_kept(root):
    data = gzip.compress(RUN)
    old = hashlib.sha256(b"folded" + hashlib.sha256(data).digest()).hexdigest()[:32]
    (key,) = (path.stem for path in store_folder().glob("*.seen"))
    assert key == hashlib.sha256(b"folded" + hashlib.sha256(RUN).digest()).hexdigest()[:32]
    for path in list(store_folder().iterdir()):
        shutil.move(path, path.with_name(path.name.replace(key, old)))
    os.unlink("run.folded")
    Path("archive/run.gz").write_bytes(data)
    assert prune() == 1
    assert lines("archive/run.gz") == [3]


def test_compressing_the_parts_of_a_recording_keeps_its_key(tmp_path):
    def key(suffix, pack):
        paths = [tmp_path / f"events.{n}.evt{suffix}" for n in (1, 10)]
        for n, path in enumerate(paths):
            path.write_bytes(pack(b"part %d" % n))
        return content_key(make_recording(tmp_path, "libkomp", "tasks", paths))

    assert key("", bytes) == key(".gz", gzip.compress)
