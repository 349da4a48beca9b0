"""Packs, merges and the store, which share one format."""

import shutil
from collections import Counter

import pytest

from hotlens.formats.pack import MAGIC
from tests.support import DATA, ask, assert_lines_match, run, self_costs, status_of, table

EXPECTED = DATA / "perf-cpp/expected.tsv"
RUNS = ("perf.data", "variants/flat.data", "variants/pipe.data")


def sum_of(recordings):
    rows = table(EXPECTED)
    parts = (self_costs(row for row in rows if row["recording"] == name) for name in recordings)
    return sum(map(Counter, parts), Counter())


@pytest.mark.parametrize("options", [[], ["--no-sources"]])
def test_a_pack_opens_without_binaries(workspace, tmp_path, options):
    root, laptop = workspace("perf-cpp"), tmp_path / "laptop"
    for folder in ("src", "lib"):
        shutil.copytree(root / folder, laptop / folder)
    run(root, "pack", "perf.data", "-o", laptop / "run", *options)
    assert (laptop / "run").stat().st_size < (root / "perf.data").stat().st_size / 4
    shutil.rmtree(root)
    assert_lines_match(ask(laptop, "lines")["lines"], EXPECTED, "perf.data")
    assert len(ask(laptop, "code", "edit_distance")["instructions"]) == 85


def test_merging_adds_up(workspace):
    root = workspace("perf-cpp")
    run(root, "merge", *RUNS, "-o", "sum.hotlens")
    assert self_costs(ask(root, "lines", "--only", "sum.hotlens")["lines"]) == sum_of(RUNS)


def test_merging_on_a_cluster(workspace):
    distributed = pytest.importorskip("distributed")
    root = workspace("perf-cpp")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        run(root, "merge", *RUNS, "--scheduler", cluster.scheduler_address)
    assert self_costs(ask(root, "lines", "--only", "merged.hotlens")["lines"]) == sum_of(RUNS)


def test_versions_of_one_file_are_not_added(tmp_path):
    for name, text in (("old", "def f():\n    a()\n"), ("new", "def f():\n    b()\n")):
        (tmp_path / "a.py").write_text(text)
        (tmp_path / f"{name}.folded").write_text(f"f (a.py:2) {len(text) + ord(name[0])}\n")
        ask(tmp_path, "lines", "--only", f"{name}.folded")
    done = run(tmp_path, "merge", "old.folded", "new.folded", status=1)
    assert "different versions" in done.stderr
    assert not (tmp_path / "merged.hotlens").exists()


def test_a_pack_from_a_later_release_is_refused_by_its_version(tmp_path):
    (tmp_path / "run.hotlens").write_bytes(MAGIC + bytes([9, 0, 0, 0, 2, 0, 0, 0]) + b"{}")
    assert "version is 9; upgrade" in status_of(tmp_path, "run.hotlens")["message"]


def test_the_store_keeps_a_renamed_recording_and_drops_one_that_is_gone(workspace):
    root = workspace("perf-cpp")
    ask(root, "lines", "--only", "perf.data")
    (root / "perf.data").rename(root / "perf.data.old")
    assert ask(root, "cache", "--prune", "--clear")["store"]["recordings"] == 1
    shutil.rmtree(root / "build")
    rows = ask(root, "lines", "--only", "perf.data.old")["lines"]
    assert_lines_match(rows, EXPECTED, "perf.data")
    (root / "perf.data.old").unlink()
    assert ask(root, "cache", "--prune")["store"]["recordings"] == 0
