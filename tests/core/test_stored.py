"""What a release stored must open in every later one. Never write these samples again."""

import shutil
from pathlib import Path

import pytest

from hotlens.index.checkouts import read_checkout
from tests.support import DATA, ask, assert_lines_match, run

SAMPLES = Path(__file__).parent / "samples"


@pytest.mark.parametrize(
    ("name", "recording", "command", "field"),
    [
        ("xbyak-kernels-o2", "perf.data", "kernels", "kernels"),
        ("xbyak-kernels-o2", "dumps", "kernels", "kernels"),
        ("omp-cholesky", "events", "tasks", "edges"),
        ("triton-kernel", "profiles/softmax.ncu-rep", "kernels", "sampling"),
        ("afdo-cpp", "profiles/branches.afdo", "functions", "functions"),
    ],
)
def test_a_pack_of_version_1(tmp_path, name, recording, command, field):
    shutil.copytree(DATA / name / "src", tmp_path / "src")
    shutil.copy(SAMPLES / f"{name}-{Path(recording).name}-1.hotlens", tmp_path)
    assert_lines_match(ask(tmp_path, "lines")["lines"], DATA / name / "expected.tsv", recording)
    assert ask(tmp_path, command)[field]


def test_a_store_of_version_1(workspace, private_folders):
    root = workspace("perf-cpp")
    shutil.rmtree(root / "build")
    shutil.copytree(SAMPLES / "store-1", private_folders / "state/hotlens/store")
    rows = ask(root, "lines", "--only", "variants/flat.data")["lines"]
    assert_lines_match(rows, DATA / "perf-cpp/expected.tsv", "variants/flat.data")


def test_settings_of_version_1(workspace):
    root = workspace("perf-cpp")
    shutil.copy(SAMPLES / "hotlens-1.toml", root / "hotlens.toml")
    done = run(root, "lines", "--only", "perf.data")
    assert done.stderr == ""
    assert "after/lib/distance.cpp" in done.stdout
    assert "variants" not in run(root, "status").stdout


def test_a_pack_of_version_2(tmp_path):
    shutil.copytree(DATA / "omp-cholesky/src", tmp_path / "src")
    shutil.copy(SAMPLES / "omp-cholesky-events-2.hotlens", tmp_path)
    assert_lines_match(
        ask(tmp_path, "lines")["lines"], DATA / "omp-cholesky/expected.tsv", "events"
    )


def test_snapshots_of_version_1():
    with open(SAMPLES / "typescript-1.sources", "rb") as file:
        snapshots = read_checkout(file).snapshots
    (script,) = snapshots["/home/dev/rp-tsc/dist/grid.js"].values()
    assert script.version.text == (DATA / "typescript/dist/grid.js").read_text()
    assert script.originals[12] == ("/home/dev/rp-tsc/src/grid.ts", 16)
