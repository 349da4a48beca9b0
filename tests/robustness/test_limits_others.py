"""AFDO, call, GPU and task recordings that go past a limit, read under a cap on memory and time."""

import json
import os
import sqlite3
import struct
import subprocess
import sys
import zlib
from contextlib import closing

import pytest

from hotlens.binary.compression import zstd
from hotlens.formats.afdo import LLVM_MAGIC
from hotlens.source.definitions import parse_source
from tests.gpu.writers import fatbin
from tests.support import DATA, REPOSITORY

DEEP, HUGE = 100_000, b"\xff" * 7 + b"\x7f"
LLVM = b"\x84\xe4" + LLVM_MAGIC + b"\x67"
FOREVER = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT {} FROM c"
SAMPLE_TABLE = "CREATE TABLE sample (ip INT, pid INT, tid INT, time INT, cycles INT);"
ONE_SAMPLE = SAMPLE_TABLE + "INSERT INTO sample VALUES (1, 1, 1, 1, 1);"
LISTING = b'.target sm_90\n.elftype @"ET_EXEC"\n.section .text.f,"ax"\n'
READ_ALL = """
import json, pathlib, resource, sys
from tests.robustness.samples import read
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
folders = pathlib.Path(sys.argv[1]).iterdir()
print(json.dumps({f.name: " ".join(read(f, "file")[:2]) for f in folders}))
"""


def leb(number):
    return bytes([number & 0x7F | 0x80]) + leb(number >> 7) if number >> 7 else bytes([number])


def llvm(*sections, repeats=1):
    """Build an extensible profile of (type, flags, data)."""
    at, table = len(LLVM) + 8 + 32 * len(sections) * repeats, b""
    for type, flags, data in sections:
        table += struct.pack("<4Q", type, flags, at, len(data)) * repeats
        at += len(data)
    count = struct.pack("<Q", len(sections) * repeats)
    return LLVM + count + table + b"".join(data for _, _, data in sections)


def deflated(size):
    packed = zlib.compress(bytes(size))
    return leb(size) + leb(len(packed)) + packed


def database(script):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(script)
        return connection.serialize()


def expanding_fatbin():
    data = fatbin((90, b"\0", "zstd"))
    return data[:72] + struct.pack("<Q", 2_000_000_000) + data[80:]


def endless(name, lines=1):
    """Return the start of a real file, and a line that is too long."""
    start = (DATA / name).read_bytes().splitlines(keepends=True)[:lines]
    return b"".join(start) + b"1" * (17 << 20)


def looping_stacks():
    nodes = {n: {"name": f"f{n}", "parent": (n + 1) % 50} for n in range(50)}
    document = {"traceEvents": [], "stackFrames": nodes, "samples": [{"sf": n} for n in nodes]}
    return json.dumps(document).encode()


#: A file, and a word of its state or message.
CASES = {
    "afdo sections": (lambda: LLVM + HUGE, "damaged"),
    "afdo names": (lambda: llvm((2, 0, HUGE)), "damaged"),
    "afdo size": (lambda: llvm((32, 1, leb(2_000_000_000) + leb(9) + bytes(9))), "limit"),
    "afdo overlaps": (lambda: llvm((3, 1, deflated(1 << 20)), repeats=3000), "limit"),
    "afdo contexts": (
        lambda: llvm(
            (2, 0, b"\1" + b"f" * DEEP + b"\0"), (6, 0, b"\1" + leb(DEEP) + bytes(3 * DEEP))
        ),
        "limit",
    ),
    "afdo inlining": (
        lambda: llvm((2, 0, b"\1f\0"), (32, 0, b"\0\0" + b"\0\0\1\0\0\0" * DEEP)),
        "limit of 500",
    ),
    "afdo text inlining": (
        lambda: b"f:1:1\n" + b"".join(b" " * n + b"1: f:1\n" for n in range(1, 2000)),
        "limit of 500",
    ),
    "afdo text line": (lambda: endless("afdo-cpp/profiles/branches.txt", 3), "limit"),
    "gcov names": (lambda: b"adcg\2" + bytes(10) + b"\xaa" + b"\xff" * 16, "damaged"),
    "bisection": (lambda: b'{"bisect_results": {"ranges": [], "x": ' + b"[" * DEEP, "JSON"),
    "clusters": (lambda: b'{"invocation_sets": [], "x": ' + b"[" * DEEP, "JSON"),
    "calls line": (lambda: endless("chopstix-ledger/settle.csv"), "limit"),
    "sqlite view": (
        lambda: database(
            f"CREATE VIEW sample (ip, pid, tid, time, cycles) AS {FOREVER.format('n, n, n, n, n')}"
        ),
        "view",
    ),
    "sqlite trigger": (
        lambda: database(
            f"{ONE_SAMPLE} CREATE VIEW session (cmd) AS {FOREVER.format('n')};"
            "CREATE TRIGGER t AFTER INSERT ON sample BEGIN SELECT count(*) FROM session; END"
        ),
        "ok",
    ),
    "sqlite virtual table": (
        lambda: database(
            f"{ONE_SAMPLE} CREATE VIEW v (n, cmd) AS {FOREVER.format('n, n')};"
            "CREATE VIRTUAL TABLE session USING fts5(cmd, content=v, content_rowid=n)"
        ),
        "damaged",
    ),
    "fatbin size": (lambda: b"\x50\xed\x55\xba\1\0\x10\0" + HUGE, "cut"),
    "fatbin entry": (expanding_fatbin, "limit"),
    "listing inlining": (
        lambda: LISTING + b'//## File "a.cu", line 1 inlined at "a.cu", line 1\n' * DEEP,
        "limit",
    ),
    "ncu size": (lambda: b"NVR\0" + b"\xff\xff\xff\x7f", "damaged"),
    "ncu counts": (lambda: b"NVR\0" + bytes(4) + b"\x09\0\0\0\x08" + HUGE, "damaged"),
    "ncu zeros": (lambda: zstd.compress(b"NVR\0\xff\xff\xff\x7f" + bytes(64 << 20)), "limit"),
    "ncu line": (lambda: endless("cuda-kernels/profiles/kernels.sass.csv", 3), "limit"),
    "nvbit line": (lambda: endless("cuda-kernels/nvbit/opcode_hist.txt", 20), "limit"),
    "accelsim line": (lambda: endless("cuda-kernels/traces/kernel-1.trace", 20), "limit"),
    "tasks line": (lambda: endless("omp-cholesky/csv/tasks.csv", 3), "limit"),
    "chrome events": (lambda: b'{"traceEvents": [' + b"[" * DEEP, "damaged"),
    "chrome names": (lambda: b'{"traceEvents": [{' + b'"name":"a\\' * DEEP + b"}]}", "damaged"),
    "chrome stacks": (looping_stacks, "innermost"),
    "paje line": (lambda: b"%EventDef PajeSetState 1\n" + b'"' * (17 << 20), "limit"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce RLIMIT_AS")
def test_each_is_refused_with_its_cause(tmp_path):
    for name, (make, _) in CASES.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_bytes(make())
    done = subprocess.run(
        [sys.executable, "-c", READ_ALL, tmp_path],
        cwd=REPOSITORY,
        env={**os.environ, "HOTLENS_DEBUG": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    messages = json.loads(done.stdout)
    assert {n: messages[n] for n, (_, word) in CASES.items() if word not in messages[n]} == {}


def test_deeply_nested_source_keeps_its_other_definitions():
    text = "namespace a {" * 20_000 + "}" * 20_000 + "\nint f() { return 1; }\n"
    assert [(its.name, its.line) for its in parse_source("a.cc", text).definitions] == [("f", 2)]
