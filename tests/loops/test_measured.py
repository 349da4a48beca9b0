"""Loops, copies and inlined functions under a profile."""

import json
import shutil
import subprocess

import pytest

import hotlens
from tests.lsp.client import Client, eventually
from tests.support import HOTLENS, document_of, program, run

SOURCE = """float x[4096], y[4096], sink;
volatile int few = 7, many = 4096;
static inline float squares(const float *a, int n) {
    float s = 0;
    for (int i = 0; i < n; i++)
        s += a[i] * a[i];
    return s;
}
__attribute__((noinline)) void add(float *restrict a, const float *restrict b, int n) {
    for (int i = 0; i < n; i++)
        a[i] += b[i];
}
void never(int *a, int n) {
    for (int i = 0; i < n; i++)
        a[i] /= n;
}
int main(void) {
    for (int round = 0; round < 60000; round++) {
        sink += squares(y, few);
        sink += squares(x, many);
        for (int i = 0; i < 1000; i++)
            add(x + i % 256 * 16, y, few);
    }
}
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("measured")
    (root / "a.c").write_text(SOURCE)
    subprocess.run([program("clang-19"), "-O2", "-g", "a.c", "-o", "a"], cwd=root, check=True)
    record = [
        program("perf"),
        "record",
        "-o",
        "perf.data",
        "-N",
        "-e",
        "cpu-clock:u",
        "-F",
        "2000",
        "./a",
    ]
    if subprocess.run(record, cwd=root, capture_output=True).returncode:
        pytest.skip("perf may not record here")
    return root


def test_a_loops_samples_are_those_that_perf_has_between_its_ends(root):
    loops = hotlens.open(root).loops()["loops"]
    loop = max((each for each in loops if each["line"] == 5), key=lambda each: each["total"])
    assert loop["inlined_at"] == [{"file": "a.c", "line": 20}]
    assert loop["causes"][0] == "dependency-chain"
    listed = hotlens.open(root).code("main")["instructions"]
    body = [each["offset"] for each in listed if each["offset"] >= loop["offset"]]
    places = {f"main+{offset:#x}" for offset in body[: loop["instructions"]]}
    script = ["perf", "script", "-i", "perf.data", "-F", "ip,sym,symoff"]
    rows = subprocess.check_output(script, cwd=root, text=True).split()
    assert loop["total"] == sum(row in places for row in rows) > 50


def test_short_runs_are_spent_in_the_remainder(root):
    loops = [each for each in hotlens.open(root).loops("a.c")["loops"] if each["line"] == 10]
    assert [(x["role"], x["vector_bits"], x["causes"]) for x in loops] == [
        ("remainder", 0, ["remainder"]),
        ("main", 128, []),
    ]


def test_a_files_unsampled_loops_are_listed_too(root):
    loops = hotlens.open(root).loops("a.c")["loops"]
    assert {
        (x["total"], *x["causes"]) for x in loops if x["line"] == 14 and x["role"] == "main"
    } == {(0, "division")}
    assert 14 not in {loop["line"] for loop in hotlens.open(root).loops()["loops"]}


@pytest.mark.parametrize("target", ["a.c:6", "squares"])
def test_the_hottest_inlined_copy_comes_first(root, target):
    document = hotlens.open(root).code(target)
    assert [code["labels"]["inlined at"] for code in document["codes"]] == ["a.c:20", "a.c:19"]
    assert document["instructions"][0]["frames"][-1]["line"] == 20


def test_an_inlined_function_is_listed_and_not_counted_twice(root):
    rows = hotlens.open(root).functions(metric="samples")["functions"]
    lines = hotlens.open(root).lines(metric="samples")["lines"]
    (squares,) = [row for row in rows if row["name"] == "squares"]
    assert squares["inlined_self"] == sum(x["self"] for x in lines if 3 <= x["line"] <= 8) > 0
    script = subprocess.check_output(
        ["perf", "script", "-i", "perf.data", "-F", "ip"], cwd=root, text=True
    )
    assert sum(row["self"] for row in rows) == len(script.split())
    assert "squares" in subprocess.check_output([*HOTLENS, "functions"], cwd=root, text=True)


def test_a_compiled_edit_takes_the_recordings_place(root, tmp_path):
    copy = shutil.copytree(root, tmp_path / "copy")
    entry = {"directory": str(copy), "file": "a.c", "command": "clang-19 -O2 -c a.c"}
    (copy / "compile_commands.json").write_text(json.dumps([entry]))
    document_of(["compile", copy / "a.c", "--root", copy, "--json"])
    assert hotlens.open(copy).loops("a.c")["loops"][0]["total"]
    (copy / "a.c").write_text(SOURCE.replace("a[i] /= n", "a[i] += n"))
    document_of(["compile", copy / "a.c", "--root", copy, "--json"])
    loops = hotlens.open(copy).loops("a.c")["loops"]
    assert not any(each["total"] or "division" in each["causes"] for each in loops)
    assert any(each["is_new"] for each in hotlens.open(copy).code("a.c:15")["instructions"])


def test_misses_are_named_only_from_recorded_events(tmp_path):
    source = """int grid[512][1024];
int main(void) {
    for (int i = 0; i < 256; i++)
        for (int j = 0; j < 512; j++)
            grid[j][i] += j;
    unsigned long state = 1;
    for (int i = 0; i < 100000; i++)
        if ((state = state * 6364136223846793005 + 1) >> 63)
            *(volatile int *)grid = i;
}
"""
    (tmp_path / "a.c").write_text(source)
    subprocess.run([program("gcc"), "-O1", "-g", "a.c", "-o", "a"], cwd=tmp_path, check=True)
    assert not any("cache-misses" in x["causes"] for x in hotlens.open(tmp_path).loops()["loops"])
    options = ["--tool=callgrind", "--dump-instr=yes", "--cache-sim=yes", "--LL=65536,8,64"]
    options.append("--branch-sim=yes")
    subprocess.run([program("valgrind"), *options, "./a"], cwd=tmp_path, capture_output=True)
    loops = hotlens.open(tmp_path).loops()["loops"]
    named = {(x["line"], cause) for x in loops for cause in x["causes"] if "mis" in cause}
    assert named == {(4, "cache-misses"), (7, "mispredictions")}


CALLS = """int far(int), heavy(int), rare(int);
__attribute__((noinline)) int step(int x) {
    x = far(x);
    x = far(x) + far(x + 1) + far(x + 2);
    if (x == 7777777)
        x = rare(x);
    return x + heavy(x);
}
int main(void) {
    for (int i = 0; i < 2000; i++)
        step(i);
}
"""
CALLED = """int far(int x) { return x * 3 % 1000; }
int rare(int x) { return x - 1; }
#define TEN(x) x x x x x x x x x x
int heavy(volatile int x) { TEN(TEN(x++;)) return x; }
"""


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_hot_calls_of_small_functions_have_their_remarks_costliest_first(tmp_path, compiler):
    (tmp_path / "a.c").write_text(CALLS)
    (tmp_path / "b.c").write_text(CALLED)
    flags = ["-O2", "-gdwarf-4", "-fsave-optimization-record", "a.c", "b.c", "-o", "a"]
    subprocess.run([program(compiler), *flags], cwd=tmp_path, check=True)
    record = [program("valgrind"), "--tool=callgrind", "--dump-instr=yes", "./a"]
    subprocess.run(record, cwd=tmp_path, capture_output=True, check=True)
    (loop,), remarks = map(hotlens.open(tmp_path).loops().get, ("loops", "remarks"))
    assert [(each["cause"], each["kind"]) for each in loop["verdicts"]] == [("call", "large")]
    assert [(each["line"], each["topic"]) for each in remarks] == [
        (4, "not inlined"),
        (3, "not inlined"),
    ]
    assert remarks[0]["cost"] == 3 * remarks[1]["cost"] and "far" in remarks[0]["message"]
    assert remarks[0]["message"] in " ".join(run(tmp_path, "loops").stdout.split())
    client = Client(tmp_path)
    try:
        client.open("a.c")
        eventually(lambda: "Compiler: " in (client.hover("a.c", 4) or ""))
        assert "Compiler: " not in client.hover("a.c", 7)
    finally:
        client.stop()
