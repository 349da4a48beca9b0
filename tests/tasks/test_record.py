"""Unmodified programs under our OMPT tool."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hotlens.model.problems import HotlensError
from hotlens.workflows.record_tasks import compiled_tool, find_runtime, record_tasks
from tests.support import DATA, ask, program, run
from tests.tasks.writers import answer, message

PROGRAMS = Path(__file__).parent / "programs"
COMPILERS = {"gcc": ("gcc",), "clang": ("clang", "clang-19")}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="tracing needs Linux")


@pytest.fixture(autouse=True)
def one_tool(tmp_path_factory, monkeypatch, private_folders):
    """Compile the tool once for all tests."""
    try:
        find_runtime()
    except HotlensError:
        pytest.skip("libomp is not installed")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "a cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("HOTLENS_DEBUG", "1")


def build(root, compiler, *sources, debug="-g"):
    for path in sources:
        shutil.copy(path, root)
    names = [path.name for path in sources if path.suffix == ".c"]
    command = [program(*COMPILERS[compiler]), "-O2", debug, "-fopenmp", *names, "-lm", "-o", "app"]
    subprocess.run(command, cwd=root, check=True)
    return str(root / "app")


def trace(root, *command, counters=()):
    return record_tasks(command, root / "run.omptrace", None, list(counters))


def counts(found):
    return {line["line"]: line["count"] for line in found["lines"]}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_construct_lands_on_its_pragma(tmp_path, compiler):
    build(tmp_path, compiler, PROGRAMS / "constructs.c")
    done = run(tmp_path, "record", "--tasks", "--", "./app")
    assert done.stdout.startswith("55\n") and ("libgomp" in done.stderr) == (compiler == "gcc")
    text = (PROGRAMS / "constructs.c").read_text().splitlines()
    marks = {n: re.search(r"pragma.*/\* (\d+)", line) for n, line in enumerate(text, 1)}
    found = ask(tmp_path, "tasks")
    assert counts(found) == {n: int(mark[1]) for n, mark in marks.items() if mark}
    # x: 9 writers follow a reader, and 10 readers a writer; y: 9 writers follow a writer.
    assert (found["edges"], len(found["regions"])) == (28, 4)
    assert all(0 < region["span_ns"] <= region["work_ns"] for region in found["regions"])
    assert sum(line["wait_ns"] for line in found["lines"]) > 0


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_graph_of_a_factorisation(tmp_path, compiler):
    trace(tmp_path, build(tmp_path, compiler, *(DATA / "omp-cholesky/src").iterdir()), "12", "16")
    found = answer(tmp_path, "tasks")
    assert (found["tasks"], found["edges"], found["longest_path"]) == (442, 936, 35)
    assert counts(found) == {31: 78, 40: 12, 45: 66, 50: 66, 55: 220, 86: 2}


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("threads", ["1", "2"])
def test_waits_and_barriers_order_tasks(tmp_path, monkeypatch, compiler, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    trace(tmp_path, build(tmp_path, compiler, PROGRAMS / "phases.c"))
    found = answer(tmp_path, "tasks")
    path = found["regions"][0]["critical_path"]
    assert [step["line"] for step in path] == [24, 30, 33, 39, 43]
    assert (found["tasks"], found["edges"], found["longest_path"]) == (8, 0, 5)
    assert 9_900_000 < found["span_ns"] < found["work_ns"] - 5_900_000


def test_counters_are_per_task(tmp_path):
    trace(tmp_path, build(tmp_path, "gcc", PROGRAMS / "phases.c"), counters=["page-faults"])
    if "could not count" in message(tmp_path, "run.omptrace"):
        pytest.skip("perf_event is not allowed here")
    lines = [line for line in answer(tmp_path, "tasks")["lines"] if line["explicit"]]
    assert all(50 <= line["counters"]["page-faults"] / line["count"] < 90 for line in lines)


def test_a_killed_program_leaves_its_tasks(tmp_path):
    assert trace(tmp_path, build(tmp_path, "clang", PROGRAMS / "phases.c"), "kill").status == 137
    assert counts(answer(tmp_path, "tasks")) == {19: 2, 24: 4, 30: 1, 33: 1}
    assert "did not end normally" in message(tmp_path, "run.omptrace")


def test_a_build_without_debug_information_is_explained(tmp_path):
    trace(tmp_path, build(tmp_path, "gcc", PROGRAMS / "phases.c", debug="-g0"))
    assert all("-g" in each["reason"] for each in answer(tmp_path, "lines")["unplaced"])
    assert answer(tmp_path, "tasks")["tasks"] == 8


def test_what_is_missing_is_explained_and_nothing_is_lost(tmp_path, monkeypatch):
    earlier = shutil.copy(DATA / "omp-tasks/run.omptrace", tmp_path)
    with pytest.raises(HotlensError, match="ran no OpenMP code"):
        trace(tmp_path, "true")
    assert list(tmp_path.iterdir()) == [Path(earlier)]
    with pytest.raises(HotlensError, match="no counter is called cyles"):
        trace(tmp_path, "true", counters=["cyles"])
    monkeypatch.setenv("HOTLENS_LIBOMP", str(tmp_path / "libomp.so"))
    with pytest.raises(HotlensError, match="HOTLENS_LIBOMP"):
        trace(tmp_path, "true")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("CC", str(tmp_path / "cc"))
    with pytest.raises(HotlensError, match="no C compiler"):
        compiled_tool()
