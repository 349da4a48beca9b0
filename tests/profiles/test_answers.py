"""The recordings of tests/data against the answers of their own tools."""

import shutil

import pytest

from tests.profiles.reading import lines
from tests.support import DATA, ask, assert_lines_match, status_of, table

NAMES = ["perf-cpp", "callgrind-c", "cpuprofile-node", "pprof-go", "pyspy"]
RECORDINGS = [
    (name, recording)
    for name in NAMES
    for recording in dict.fromkeys(row["recording"] for row in table(DATA / name / "expected.tsv"))
]


@pytest.mark.parametrize(("name", "recording"), RECORDINGS)
def test_every_line(name, recording):
    rows = lines(DATA / name, recording)
    assert_lines_match(rows, DATA / name / "expected.tsv", recording)
    if name == "pprof-go":
        assert_lines_match(rows, DATA / name / "expected/other-units.tsv", recording)


def test_text_is_refused_for_another_build(workspace):
    root = workspace("perf-cpp")
    shutil.copy(root / "after/build/wordstats", root / "build/wordstats")
    status = status_of(root, "variants/perf-script.txt")
    assert status["state"] == "partial"
    assert "may have been rebuilt" in status["message"]


def test_an_empty_perf_data_is_reported(tmp_path):
    (tmp_path / "perf.data").touch()
    (status,) = ask(tmp_path, "status")["recordings"]
    assert (status["state"], "empty" in status["message"]) == ("error", True)
