"""`hotlens extract`: benchmarks that verify themselves, and calls that are refused."""

import configparser
import gzip
import json
import platform
import shutil
import struct
import subprocess
from pathlib import Path

import psutil
import pytest
from elftools.elf.elffile import ELFFile

from hotlens.model.problems import HotlensError
from hotlens.workflows.tracing import check_machine
from tests.calls.running import assert_verifies, plain
from tests.support import DATA, ask, program, run, table

pytestmark = pytest.mark.usefixtures("tracing")
CALLS = table(DATA / "chopstix-ledger/expected/invocations.tsv")


def extract(folder, function, call, *command, options=(), status=0):
    arguments = [function, "--call", call, *options, "-o", "bench", "--", *command]
    return run(folder, "extract", *arguments, status=status)


def symbols_of(path):
    with open(path, "rb") as file:
        symbols = ELFFile(file).get_section_by_name(".symtab").iter_symbols()
        return {s.name: range(s["st_value"], s["st_value"] + s["st_size"]) for s in symbols}


@pytest.mark.parametrize("name", ["ledger", "ledger-pie"])
def test_a_call_of_the_ledger_stands_alone(workspace, name):
    root = workspace("chopstix-ledger")
    assert "only their owner" in extract(root, "settle", 17, f"./{name}").stdout
    original = shutil.move(root / name, root.parent)
    bench = root / "bench"
    assert_verifies(bench)
    assert plain(program("setarch"), "-R", bench, "--iterations=1").returncode == 0
    assert struct.pack("<Q", int(CALLS[17]["return"])) in bench.read_bytes()
    assert {path.stat().st_mode & 0o77 for path in root.glob("bench*")} == {0}
    with pytest.raises(subprocess.TimeoutExpired):
        subprocess.run([bench], timeout=0.2)
    for arguments in (["--iterations"], ["--iterations", "0"], ["--iterations", "x"], ["-h"]):
        assert plain(bench, *arguments).returncode == 2

    def frames(path):
        addresses = map(hex, symbols_of(path)["settle"])
        command = [program("llvm-symbolizer-19", "llvm-symbolizer"), "--output-style=GNU", "-e"]
        rows = plain(*command, path, *addresses).stdout.splitlines()
        return [row.partition(" (")[0] for row in rows]

    assert frames(bench) == frames(original)


def test_a_profile_of_the_benchmark_lands_on_the_source(workspace):
    program("perf")
    root = workspace("chopstix-ledger")
    call = next(row["invocation"] for row in CALLS if row["class"] == "interest")
    extract(root, "settle", call, "./ledger-pie")
    for name in ("ledger", "ledger-pie"):
        (root / name).unlink()
    run(root, "record", "-o", "perf.data", "--", "./bench", "--iterations", 300)
    rows = ask(root, "lines", "--only", "perf.data", "--metric", "samples")["lines"]
    loop = sum(r["self"] for r in rows if r["file"] == "src/settle.c" and r["line"] in (41, 42))
    assert loop > 0.7 * sum(row["self"] for row in rows) > 0


@pytest.mark.parametrize("function", ["local", "generated", "third", "extended", "deep", "looping"])
def test_unusual_state(build, tmp_path, function):
    if function == "third" and " avx " not in Path("/proc/cpuinfo").read_text():
        pytest.skip("the processor has no AVX")
    extract(tmp_path, function, 2, build("states.c"))
    assert_verifies(tmp_path / "bench")


def test_a_function_in_a_plugin(build, tmp_path):
    extract(tmp_path, "scale", 8, build("states.c"), build("plugin.c", "-shared", "-fPIC"))
    assert_verifies(tmp_path / "bench")


@pytest.mark.parametrize(("function", "call"), [("catches", 2), ("fibonacci", 1), ("tail", 0)])
def test_exceptions_recursion_and_tail_calls_inside(build, tmp_path, function, call):
    extract(tmp_path, function, call, build("escapes.cpp"))
    assert_verifies(tmp_path / "bench")


def test_the_typical_call_of_a_threaded_program(build, tmp_path):
    document = ask(tmp_path, "extract", "work::step", "-o", "bench", "--", build("escapes.cpp"))
    assert_verifies(tmp_path / "bench")
    clusters = ask(tmp_path, "cluster", "bench.calls.csv")["clusters"]
    assert document["call"] == next(c["representative"] for c in clusters if c["representative"])


def test_a_corrupted_benchmark_fails(build, tmp_path):
    def complaints_with(old, new):
        data = bench.read_bytes()
        assert old in data
        bench.write_bytes(data.replace(old, new))
        done = plain(bench, "--iterations", 5)
        assert done.returncode == 1
        assert "verified" not in done.stdout
        bench.write_bytes(data)
        return done.stderr

    bench = tmp_path / "bench"
    extract(tmp_path, "hash", 1, build("states.c"))
    assert "result registers differ" in complaints_with(b"brown fox", b"brown fix")
    assert "altered" in complaints_with(b"dog\0\0", b"dog\0!")
    extract(tmp_path, "reads", 0, build("states.c"))
    store, no_store = bytes.fromhex("488b4708 488906 c3"), bytes.fromhex("488b4708 0f1f00 c3")
    assert "written memory differs" in complaints_with(store, no_store)


def test_the_test_file_and_the_access_trace(build, tmp_path):
    binary = build("states.c", "-no-pie")
    extract(tmp_path, "reads", 1, binary, options=["--memory-trace"])
    test = configparser.ConfigParser()
    test.read(tmp_path / "bench.mpt")
    entry = symbols_of(binary)["reads"].start
    assert test["MPT"]["mpt_version"] == "0.5"
    assert int(test["CODE"]["default_address"], 16) == entry
    words = test["CODE"]["instructions"].split()
    assert int(words[words.index(f"{entry:#018x}:") + 1], 16) == 0x08478B48
    state = [row.split() for row in (tmp_path / test["STATE"]["contents"]).read_text().splitlines()]
    registers = {name: int(value, 16) for kind, name, value in state if kind == "R"}
    pages = {int(at, 16): bytes.fromhex(data) for kind, at, data in state if kind == "M"}
    source = registers["RDI"] + 8
    assert (list(registers)[-1], registers["PC"]) == ("PC", entry)
    assert pages[source & -4096][source % 4096] == 2
    with gzip.open(tmp_path / test["TRACE"]["roi_memory_access_trace"], "rt") as trace:
        rows = [(a + b, int(at, 16), int(size)) for a, b, at, size in map(str.split, trace)]
    assert rows == [
        ("IR", entry, 4),
        ("DR", source, 8),
        ("IR", entry + 4, 3),
        ("DW", registers["RSI"], 8),
        ("IR", entry + 7, 1),
        ("DR", registers["RSP"], 8),
    ]


@pytest.mark.parametrize(
    ("source", "argument", "function", "call", "reason"),
    [
        ("states.c", "", "clock_reader", 0, "uses the vdso"),
        ("states.c", "", "ticks", 0, "rdtsc"),
        ("states.c", "", "shares", 0, "shared"),
        ("states.c", "spin", "spins", 0, "never returns"),
        ("states.c", "exit", "ends", 0, "never returns"),
        ("states.c", "", "local", 3, "after 3 calls"),
        ("escapes.cpp", "", "throws", 2, "never returns: an exception"),
        ("escapes.cpp", "", "leaps", 1, "never returns: it leaves by a longjmp"),
    ],
)
def test_refusals_leave_nothing(build, tmp_path, source, argument, function, call, reason):
    command, options = [build(source), argument], ["--timeout", 0.2]
    assert reason in extract(tmp_path, function, call, *command, options=options, status=1).stderr
    assert not list(tmp_path.iterdir())
    assert str(command[0]) not in [p.info["exe"] for p in psutil.process_iter(["exe"])]


def test_a_system_call_is_refused_before_it_is_made(tmp_path):
    done = extract(tmp_path, "report", 1, DATA / "chopstix-ledger/ledger", status=1)
    assert "system call (write)" in done.stderr
    assert done.stdout == "day 0: b99835c92b9a7cf5\n"


def test_another_file_is_not_overwritten(workspace):
    root = workspace("chopstix-ledger")
    assert "exists" in run(root, "extract", "-o", "ledger", "--", "./ledger", status=1).stderr


def test_one_step_on_the_ledger(workspace):
    program("perf")
    root = workspace("chopstix-ledger")
    document = ask(root, "extract", "-o", "bench", "--", "./ledger")
    assert (document["function"], document["passed_over"]) == ("settle", [])
    assert CALLS[document["call"]]["class"] in ("interest", "payroll")
    assert_verifies(root / "bench")


def test_one_step_says_why_it_passed_over_a_function(build, tmp_path):
    program("perf")
    done = run(tmp_path, "extract", "--json", "-o", "bench", "--", build("busy.c"))
    assert json.loads(done.stdout)["function"] == "second"
    (said,) = [row for row in done.stderr.splitlines() if row.startswith("Passed over hottest")]
    assert "system call (getppid)" in said


def test_one_step_without_perf_says_what_to_do(build, tmp_path):
    done = run(tmp_path, "extract", "--", build("busy.c"), status=1, env={"PATH": str(tmp_path)})
    assert "perf is not on PATH" in done.stderr
    assert "hotlens extract FUNC" in done.stderr


def test_another_machine_gets_a_message(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(HotlensError, match="needs x86-64 Linux, and this is aarch64"):
        check_machine()
