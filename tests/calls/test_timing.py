"""`hotlens calls`: every call is counted, and the program cannot tell."""

import json
import shutil
from collections import Counter

import pytest

from tests.calls.assembling import SOURCES, assembled
from tests.calls.running import plain, timed
from tests.support import DATA, ask, program, run, status_of, table

pytestmark = pytest.mark.usefixtures("tracing")
THROWN = [0, 10, None, 30, 40, None, 60, 70, None, 0, 10, None]


@pytest.mark.parametrize("name", ["ledger", "ledger-pie"])
def test_the_ledgers_calls_are_its_own_list(workspace, name):
    root = workspace("chopstix-ledger")
    expected = table(DATA / "chopstix-ledger/expected/invocations.tsv")
    details = timed(root, "settle", root / name)
    assert details["returned"] == [int(row["return"]) for row in expected]
    heading = (root / "settle.csv").read_text().splitlines()[0]
    assert (root / "t.csv").read_text().splitlines()[0] == heading
    (finding,) = ask(root, "lines", "--only", "t.csv")["findings"]
    assert (finding["file"], finding["line"]) == ("src/settle.c", 25)
    assert finding["message"].startswith("600 calls")


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-static-libgcc"), ("-static",)], ids=str)
def test_exceptions_pass_through(build, tmp_path, flags):
    details = timed(tmp_path, "throws", build("escapes.cpp", *flags))
    assert details["returned"] == THROWN
    assert "4 calls did not return" in details["said"]


@pytest.mark.parametrize(
    ("function", "returned"),
    [
        ("catches", [0, 10, 99]),
        ("leaps", [0, None, 2, None, 4, None]),
        ("tail", [n + 1 + 4 + 9 + 16 + 25 + 36 + 56 + 56 for n in (10, 11, 12)]),
        ("splits", [3]),
        ("in_child", [2, 5, 10, 82]),
        ("quits", [None]),
        ("yields", [40, 41]),
        ("long work::twice<long>(long)", [4]),
    ],
)
def test_every_way_out_of_a_call(build, tmp_path, function, returned):
    assert timed(tmp_path, function, build("escapes.cpp"))["returned"] == returned


def test_recursive_calls_belong_to_the_outermost(build, tmp_path):
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) ^ 2 * fibonacci(n - 2)

    details = timed(tmp_path, "fibonacci", build("escapes.cpp"), options=["--max", 2])
    assert details["returned"] == [fibonacci(10), fibonacci(11)]
    assert "recursive" in details["said"]
    assert "1 more dropped" in details["said"]
    assert "only the first 2 of 3 calls" in status_of(tmp_path, "t.csv")["message"]


def test_threads_keep_their_own_calls(build, tmp_path):
    details = timed(tmp_path, "work::step", build("escapes.cpp"))
    sums = Counter()
    for thread, result in zip(details["thread"], details["returned"], strict=True):
        sums[thread] += result
    printed = [row for row in plain(build("escapes.cpp")).stdout.split("\n") if "thread" in row]
    assert [f"thread {sums[thread]}" for thread in sorted(sums)] == printed
    assert len(details["returned"]) == 1000


@pytest.mark.parametrize(
    ("function", "returned"),
    [
        ("tiny", [1, 1, 1, 2, 2, 1, 2, 3, 3, 2, 1, 3]),
        ("looping", [1, 3, 6]),
        ("entangled", [1, 3, 6]),
        ("calling", [1, 2, 3]),
        ("relative", [ord("t")] * 3),
    ],
)
def test_awkward_first_instructions(build, tmp_path, function, returned):
    details = timed(tmp_path, function, build("states.c"))
    assert sorted(details["returned"]) == sorted(returned)
    assert ("breakpoint" in details["said"]) == (function == "entangled")


def test_a_plugin_that_is_loaded_twice_behind_a_script(build, tmp_path):
    script = f"{build('states.c')} {build('plugin.c', '-shared', '-fPIC')}; exit 5"
    details = timed(tmp_path, "scale", "sh", "-c", script)
    printed = list(map(int, plain("sh", "-c", script).stdout.split()[-5:]))
    assert details["returned"] == [0, *printed] * 2  # Its constructor calls it too.


def test_a_function_of_libc_in_a_program_that_crashes(build, tmp_path):
    assert timed(tmp_path, "fflush", build("states.c"), "crash")["returned"] == [0]


def test_json_keeps_the_programs_output_apart(build, tmp_path):
    done = run(tmp_path, "calls", "local", "--json", "-o", "t.csv", "--", build("states.c"))
    assert json.loads(done.stdout)["calls"] == 3
    assert plain(build("states.c")).stdout in done.stderr


@pytest.mark.parametrize(
    ("source", "function", "reason"),
    [
        ("escapes.cpp", "twice", "double work::twice<double>(double)  [_ZN4work5twiceIdEET_S1_]"),
        ("states.c", "inlined", "inlined everywhere"),
        ("states.c", "absent", "no function is called absent"),
        ("states.c", "ends", "never called"),
        ("states.c", "strlen", "several versions"),
    ],
)
def test_what_cannot_be_timed(build, tmp_path, source, function, reason):
    done = run(tmp_path, "calls", function, "-o", "t.csv", "--", build(source), status=1)
    assert reason in done.stderr
    assert not list(tmp_path.iterdir())


def test_another_file_is_not_overwritten(tmp_path):
    shutil.copy(__file__, tmp_path / "mine.py")
    assert "exists" in run(tmp_path, "calls", "f", "-o", "mine.py", "--", "true", status=1).stderr


def test_counters_are_read_around_each_call(monkeypatch):
    """Few test machines have hardware counters, so a software event stands in for them.

    Its page shows the thread's processor time as of its last context switch.
    """
    from hotlens.workflows.tracing import tracer
    from hotlens.workflows.tracing.x86_64 import hooks

    program("perf")
    monkeypatch.setattr(hooks, "COUNTERS", [(1, 1), (1, 1)])
    monkeypatch.setattr(tracer, "has_counters", lambda: True)
    with tracer.tracing(tracer.Subject("nanosleep", ["sleep", "0.01"]), 10) as traced:
        traced.run()
        records = traced.buffer.records()
    assert 0 < records.instructions[0] < records.time[0]
    assert 0 < records.cycles[0] < records.time[0]


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_the_committed_bytes_are_the_assembly_source(source):
    program("as")
    assert json.loads(source.with_suffix(".json").read_text()) == assembled(source)
