"""Unmodified programs under our OMPT tool."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hotlens
from hotlens.model.problems import HotlensError
from hotlens.workflows.record_tasks import compiled_tool, find_runtime, record_tasks
from tests.support import DATA, answer, ask, program, run
from tests.tasks.test_losses import line_of
from tests.tasks.writers import message

PROGRAMS = Path(__file__).parent / "programs"
PLANTED = DATA / "omp-losses/planted.c"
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
    assert "only up to its last event" in answer(tmp_path, "tasks")["verdict"]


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


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Return a function that traces a planted loss, and gives the program's own times too."""
    roots = {}

    def traced(compiler, name):
        if compiler not in roots:
            build(root := tmp_path_factory.mktemp(compiler), compiler, PLANTED)
            roots[compiler] = root
        root = roots[compiler]
        with open(root / "times", "w") as times, pytest.MonkeyPatch.context() as patch:
            patch.setenv("OMP_WAIT_POLICY", "passive")
            record_tasks([str(root / "app"), name], root / f"{name}.omptrace", times, [])
        found = hotlens.open(root, only=f"{name}.omptrace").tasks()
        assert found["span_ns"] <= found["thread_time"]["wall_ns"]
        assert (root / f"{name}.omptrace").stat().st_size < 10**6 or name == "tiny"
        return found, *map(int, (root / "times").read_text().split())

    return traced


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "serial") for name in ("serial", "single", "narrow")),
        *((name, "imbalance") for name in ("rotating", "middle", "closing", "nowait")),
        *((name, "imbalance") for name in ("barrier", "straggler")),
        *((name, "lock") for name in ("critical", "lock", "ordered", "sink")),
        *((name, "dependence") for name in ("chain", "detached")),
    ],
)
def test_a_planted_loss_is_named_and_measured(planted, compiler, name, kind):
    if (compiler, name) == ("gcc", "detached"):
        pytest.skip("gcc's detached tasks do not work on libomp")
    found, elapsed, slept = planted(compiler, name)
    loss, *others = found["losses"]
    assert (loss["kind"], loss["file"], loss["line"]) == (kind, "planted.c", line_of(name))
    # A busy machine wakes threads late. That is overhead, and the program's own clock has it too.
    late = sum(each["thread_ns"] for each in others if each["kind"] == "overhead")
    lost = 4 * elapsed - slept
    assert 0.9 * (lost - late) < loss["thread_ns"] < 1.1 * lost + late
    assert loss["saving_ns"] == pytest.approx(loss["thread_ns"] / 4, abs=1)
    if name in ("critical", "lock", "ordered"):
        assert found["regions"][0]["parallelism"] == pytest.approx(1, abs=0.2)
    if name == "rotating":
        assert found["lines"][0]["imbalance"] > 3


@pytest.mark.parametrize("compiler", COMPILERS)
def test_nested_regions_and_teams_overlap(planted, compiler):
    found, _, slept = planted(compiler, "nested")
    # Of eight equal sleeps, three follow each other.
    assert len(found["regions"]) == 1 and found["regions"][0]["span_ns"] >= 300 * 10**6
    assert found["work_ns"] >= slept > 2 * found["regions"][0]["span_ns"]
    found, _, slept = planted(compiler, "teams")
    assert [line["line"] for line in found["lines"]] == [line_of("teams")]
    assert found["regions"][0]["span_ns"] < 0.8 * slept


def test_tiny_tasks_are_overhead_and_a_hot_lock_keeps_the_trace_small(planted):
    found, *_ = planted("clang", "tiny")
    lost = {(each["kind"], each["line"]): each["thread_ns"] for each in found["losses"]}
    assert lost["overhead", line_of("tiny")] > 0
    found, *_ = planted("gcc", "counter")
    assert ("lock", line_of("counter")) in {(x["kind"], x["line"]) for x in found["losses"]}


def test_gccs_task_after_a_function_that_ends_at_its_address(tmp_path):
    trace(tmp_path, build(tmp_path, "gcc", PROGRAMS / "adjacent.c", PROGRAMS / "leaves.c"))
    assert counts(answer(tmp_path, "tasks")) == {6: 1, 8: 1, 16: 2}


def test_scale(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    shutil.copy(PROGRAMS / "halves.c", tmp_path)
    subprocess.run([program("gcc"), "-g", "-fopenmp", "halves.c"], cwd=tmp_path, check=True)
    found = ask(tmp_path, "scale", "--threads", "4,1,2", "--svg", "s.svg", "--", "./a.out")
    assert [each["threads"] for each in found["runs"]] == [1, 2, 4] and found["predicted_from"] == 2
    for each in found["runs"]:
        assert each["wall_ns"] >= (200 + 200 / each["threads"]) * 10**6
        assert each["serial_ns"] >= (each["threads"] - 1) * 200 * 10**6
    assert {region["line"] for region in found["regions"]} == {None, 7}
    assert {path.name for path in tmp_path.iterdir()} == {"halves.c", "a.out", "s.svg"}
    assert "two or more" in run(tmp_path, "scale", "--threads", "2,x", "./a.out", status=2).stderr
    failing = "sh", "-c", "./a.out; exit 3"
    assert "status 3" in run(tmp_path, "scale", "--", *failing, status=1).stderr
