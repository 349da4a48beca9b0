"""Each reader on an input ten times as large, against the smaller one.

usage: python -m benchmarks.scaling [FORMAT]...
perf.data, jitdumps, reports and OMPT traces are scaled in their own benchmarks.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.harness import DATA, HOTLENS, compare, measure
from tests.tasks.writers import events

#: Functions in the smaller input. All are distinct, which is the hard case for a reader's tables.
SIZE = 10_000
FILES = 50


def place(n):
    return f"f{n}", f"src/m{n % FILES}.py", n // FILES + 1


def folded(n):
    return "".join("main (src/m0.py:1);{} ({}:{}) 3\n".format(*place(i)) for i in range(n))


def speedscope(n):
    frames = [dict(zip(("name", "file", "line"), place(i), strict=True)) for i in range(n)]
    profile = {"type": "sampled", "samples": [[0, i] for i in range(n)], "weights": [1] * n}
    return json.dumps({"shared": {"frames": frames}, "profiles": [profile]})


def cpuprofile(n):
    def node(i):
        name, url, line = place(i)
        frame = {"functionName": name, "url": url, "lineNumber": line - 1, "columnNumber": 0}
        ticks = [{"line": line, "ticks": 2}]
        return {"id": i, "callFrame": frame, "positionTicks": ticks, "parent": i // 8 or None}

    return json.dumps({"nodes": list(map(node, range(1, n)))})


def callgrind(n):
    row = "fl={1}\nfn={0}\n{2} 5\ncfn=f0\ncalls=1 1\n{2} 7\n"
    return "# callgrind format\nevents: Ir\n" + "".join(row.format(*place(i)) for i in range(n))


def chrome(n):
    names = ("{} ({}:{})".format(*place(i)) for i in range(n))
    return json.dumps([{"ph": "X", "ts": i, "dur": 1, "name": it} for i, it in enumerate(names)])


def task_table(n):
    rows = (f"0, {9 * i}, {9 * i + 5}, ;{place(i)[1]};f;{i // 500 + 1};1;;\n" for i in range(n))
    return "Resource, Start, End, Name\n" + "".join(rows)


def task_events(n):
    pairs = (((2, 9 * i + 1, i, i % 9 + 1, 1), (3, 9 * i + 5, i)) for i in range(10 * n))
    return events(8, 0, [record for pair in pairs for record in pair])


def afdo(n):
    return "".join(f"f{i}:9:1\n 1: 4 g:4\n 2: g{i}:5\n  1: 5\n" for i in range(n))


def perf_map(n):
    return "".join(f"{0x10000 + 64 * i:x} 40 f{i}\n" for i in range(10 * n))


def onednn_log(n):
    layer = "[ DEBUG ] a.cpp:1 f() LOADTIME_createPrimitive layer{} jit\n"
    primitive = "onednn_verbose,create:cache_{},matmul,jit,forward,src,,,1x{},0.7\n"
    outcomes = ["miss"] * 3 + ["hit"] * n
    return "".join(layer.format(i) + primitive.format(outcomes[i], i % 3) for i in range(n))


def repeated(path, n_head, per_copy):
    """Return a function that repeats all but the first lines of a real recording."""

    def text(n):
        lines = (DATA / path).read_text().splitlines(keepends=True)
        return "".join(lines[:n_head] + lines[n_head:] * (n // per_copy))

    return text


def chopstix(n):
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize((DATA / "chopstix-ledger/ledger-pie.db").read_bytes())
        for _ in range(n // 500):
            database.execute("INSERT INTO sample SELECT * FROM sample LIMIT 2500")
        database.commit()
        return database.serialize()


#: By format: the file's name, its content, and the command that converts it, if one must.
CASES = {
    "folded": ("run", folded),
    "pprof": ("run", folded, "export", "--format", "pprof"),
    "pack": ("run", folded, "pack"),
    "speedscope": ("run", speedscope),
    "cpuprofile": ("run", cpuprofile),
    "callgrind": ("run", callgrind),
    "perf-script": ("run", repeated("perf-cpp/variants/perf-script-mmap.txt", 0, 1000)),
    "perf-map": ("perf-1.map", perf_map),
    "chopstix": ("run", chopstix),
    "onednn": ("run", onednn_log),
    "chrome-trace": ("run", chrome),
    "libkomp": ("events.1.0.evt", task_events),
    "libkomp-csv": ("run", task_table),
    "paje": ("run", task_table, "export", "--format", "paje"),
    "afdo": ("run", afdo),
    "calls": ("run", repeated("chopstix-ledger/settle.csv", 1, 60)),
    "sass": ("run", repeated("cuda-kernels/build/kernels.sass", 0, 1000)),
    "ncu-csv": ("run", repeated("cuda-kernels/profiles/kernels.sass.csv", 0, 2000)),
    "nvbit": ("run", repeated("cuda-kernels/nvbit/mem_trace.txt", 0, 500)),
    "accelsim": ("run", repeated("cuda-kernels/traces/kernel-1.trace", 16, 10)),
}


def prepare(root, n, name, content, *conversion):
    """Write a workspace, and return a function that measures reading it."""
    shutil.rmtree(root, ignore_errors=True)
    (root / "src").mkdir(parents=True)
    for file in range(FILES):
        (root / place(file)[1]).write_text("x = 1\n" * (n // FILES + 1))
    data = content(n)
    (root / name).write_bytes(data.encode() if isinstance(data, str) else data)
    if conversion:
        measure([*HOTLENS, *conversion, name, "-o", "converted"], root)
        (root / "converted").replace(root / name)
    return lambda: measure([*HOTLENS, "lines", "--only", name], root)


def main(formats):
    print("| format | ten times the input | the input | time | memory |")
    with tempfile.TemporaryDirectory() as folder:
        for format in formats or CASES:
            sides = (prepare(Path(folder, str(n)), n, *CASES[format]) for n in (10 * SIZE, SIZE))
            compare(format, *sides, repeats=1)


if __name__ == "__main__":
    main(sys.argv[1:])
