"""Task traces: the tracer's cost, a million tasks, a long chain, and a 500 MB Chrome trace.

usage: python -m benchmarks.tasks [tracer | savings | table | graph | chrome]...
The table's peer needs pandas.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import DATA, HOTLENS, compare, measure

MILLION = 1_000_000
PROGRAM = r"""
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    int count = atoi(argv[1]), link;
#pragma omp parallel
#pragma omp single
    {
        double start = omp_get_wtime();
        for (int i = 0; i < count; i++)
            if (argc > 2) {
#pragma omp task depend(inout : link)
                __asm__ volatile("");
            } else {
#pragma omp task
                __asm__ volatile("");
            }
#pragma omp taskwait
        fprintf(stderr, "%f\n", (omp_get_wtime() - start) / count * 1e9);
    }
}
"""


def build(root):
    (root / "empty.c").write_text(PROGRAM)
    clang = shutil.which("clang") or "clang-19"
    subprocess.run([clang, "-O2", "-g", "-fopenmp", "empty.c", "-o", "empty"], cwd=root, check=True)


def tracer(root):
    """The program times its own tasks, so start-up and the reading of the trace are left out."""
    from hotlens.workflows.record_tasks import compiled_tool

    build(root)
    traced = {"LD_PRELOAD": str(compiled_tool()), "HOTLENS_TASKS": str(root)}

    def nanoseconds(threads, env):
        env = {**os.environ, "OMP_NUM_THREADS": threads, **env}
        done = subprocess.run(["./empty", str(MILLION)], cwd=root, env=env, capture_output=True)
        for trace in root.glob("*.omptrace"):
            trace.unlink()
        return float(done.stderr)

    for threads in ("1", "2"):
        runs = [(nanoseconds(threads, traced), nanoseconds(threads, {})) for _ in range(7)]
        ours, bare = map(statistics.median, zip(*runs, strict=True))
        title = f"an empty task on {threads} thread(s), traced and not"
        print(f"| {title} | {ours:.0f} ns | {bare:.0f} ns | {ours / bare:.2g}× | |")


def savings(root):
    """The wall time that removing a planted loss is predicted to save, and what curing it does."""
    shutil.copy(DATA / "omp-losses/planted.c", root)
    env = {**os.environ, "OMP_WAIT_POLICY": "passive"}

    def output(*command):
        return subprocess.run(command, cwd=root, env=env, capture_output=True, check=True).stdout

    for compiler in ("gcc", shutil.which("clang") or "clang-19"):
        output(compiler, "-O2", "-g", "-fopenmp", "planted.c", "-o", "app")
        cured = min(int(output("./app", "", "cured").split()[0]) for _ in range(3))
        for name in ("serial", "rotating", "middle", "critical", "ordered", "chain"):
            saved = min(int(output("./app", name).split()[0]) for _ in range(3)) - cured
            output(*HOTLENS, "record", "--tasks", "-o", "run.omptrace", "--", "./app", name)
            found = json.loads(output(*HOTLENS, "tasks", "run.omptrace", "--json"))
            predicted = found["losses"][0]["saving_ns"]
            times = f"{predicted / 1e6:.0f} ms | {saved / 1e6:.0f} ms | {predicted / saved:.2f}×"
            print(f"| {name}, {compiler}: the saving, predicted and measured | {times} | |")


def table(root):
    """A million tasks of omp-cholesky's lines, on 16 threads."""
    shutil.copytree(DATA / "omp-cholesky/src", root / "src")
    header, *rows = (DATA / "omp-cholesky/csv/tasks.csv").read_text().splitlines()
    implicit, *names = [row.split(", ")[9] for row in rows[1:]]
    generator, start = random.Random(1), 1798200062176557221
    with open(root / "tasks.csv", "w") as file:
        print(header, file=file)
        length = 10_000 * (MILLION + 20)
        for thread in range(16):
            cells = (thread, 0, start, start + length, length, 0, 0, 0, 0, implicit, thread)
            print(*cells, sep=", ", file=file)
        for task in range(MILLION):
            start, length = start + 10_000, generator.randrange(20_000, 150_000)
            cells = (task % 16, 0, start, start + length, length, 1, 0, 0, 0)
            print(*cells, generator.choice(names), task + 1 << 8, sep=", ", file=file)
    peer = [sys.executable, "-c", "import pandas; pandas.read_csv('tasks.csv')"]
    compare(
        "1,000,000 tasks from CSV, against pandas.read_csv",
        lambda: measure([*HOTLENS, "lines"], root),
        lambda: measure(peer, root),
        repeats=5,
    )


def graph(root):
    """Linear time gives a ratio of about 4."""
    build(root)
    for count in (MILLION, MILLION // 4):
        record = ["record", "--tasks", "-o", f"{count}.omptrace", "--", "./empty", count, "chain"]
        measure([*HOTLENS, *record], root)
    compare(
        "a chain of 1,000,000 dependent tasks, against one of 250,000",
        lambda: measure([*HOTLENS, "tasks", f"{MILLION}.omptrace"], root),
        lambda: measure([*HOTLENS, "tasks", f"{MILLION // 4}.omptrace"], root),
        repeats=1,
    )


def chrome(root):
    """py-wordindex's spans, repeated."""
    shutil.copytree(DATA / "py-wordindex/src", root / "src")
    events = json.loads((DATA / "py-wordindex/result.json").read_text())["traceEvents"]
    spans = [(e.pop("ts"), json.dumps(e)[1:]) for e in events if e["ph"] == "X"]
    with open(root / "result.json", "w") as file:
        file.write('{"traceEvents": [{"ph": "M"}')
        shift = 0
        while file.tell() < 500 * MILLION:
            shift += 10_000
            file.writelines(f', {{"ts": {time + shift:.3f}, {rest}' for time, rest in spans)
        file.write("]}")
    cost = measure([*HOTLENS, "lines"], root)
    print(f"| a Chrome trace, against its size | {cost} | 500 MB | | {cost.megabytes / 500:.2g}× |")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (tracer, savings, table, graph, chrome)}
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[name](Path(folder))
