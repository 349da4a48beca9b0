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


def test_text_from_another_machine_is_whole():
    assert status_of(DATA / "perf-cpp", "variants/perf-script.txt")["state"] == "ok"


def test_text_of_unwound_stacks_names_the_lines_of_its_recording():
    root, rows = DATA / "perf-cpp", table(DATA / "perf-cpp/expected.tsv")
    whole = {(r["file"], int(r["line"])) for r in rows if r["recording"] == "variants/dwarf.data"}
    found = [r for r in lines(root, "variants/perf-script-dwarf.txt") if r["unit"] == "samples"]
    assert {(row["file"], row["line"]) for row in found} <= whole
    assert sum(row["self"] for row in found) == 38  # Two of the 40 are in the loader.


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
