"""The cost of timing a call, how well calls cluster, and a replay's time against the original's.

usage: python -m benchmarks.calls [overhead | ledger | clustering]  (x86-64 Linux, with gcc)
"""

import csv
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, HOTLENS, measure
from hotlens.analysis.calls.clusters import Limits, find_behaviours
from hotlens.formats.calls.table import write_table
from hotlens.model.calls import Calls
from hotlens.workflows.calls import time_calls
from hotlens.workflows.tracing.tracer import Subject

LEDGER = DATA / "chopstix-ledger"
REPEATS = 5
QUIET = os.open(os.devnull, os.O_WRONLY)

#: It prints the time of one call. With a second argument, a parent that does nothing else
#: stops it at a breakpoint before and after each call: the least that such a tracer can cost.
LOOP = r"""
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

__attribute__((noipa)) long work(long n) { return n * n * 31 + 7; }

int main(int argc, char **argv)
{
    long count = atol(argv[1]);
    int status, child, traced = argc > 2;
    if (traced && (child = fork())) {
        while (wait(&status) > 0 && WIFSTOPPED(status))
            ptrace(PTRACE_CONT, child, 0, 0);
        return 0;
    }
    if (traced)
        ptrace(PTRACE_TRACEME, 0, 0, 0);
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long n = 0; n < count; n++) {
        if (traced)
            __asm__ volatile("int3");
        work(n);
        if (traced)
            __asm__ volatile("int3");
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / count);
    return 0;
}
"""


def output(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout


def median_of(*command):
    return statistics.median(float(output(*command).split()[0]) for _ in range(REPEATS))


def overhead(folder):
    loop = folder / "loop"
    subprocess.run(["gcc", "-O2", "-xc", "-", "-o", loop], input=LOOP.encode(), check=True)
    bare = median_of(loop, 10**6)
    stub = median_of(*HOTLENS, "calls", "work", "-o", folder / "work.csv", "--", loop, 10**6) - bare
    trap = median_of(loop, 20_000, "traced") - bare
    print(f"a call costs {stub:.0f} ns extra; breakpoints {trap:.0f} ns, {trap / stub:.0f}× more")


def ledger(folder):
    """A shared machine's speed drifts, so each run is compared with replays that follow at once."""
    with open(LEDGER / "expected/invocations.tsv") as file:
        classes = np.array([row["class"] for row in csv.DictReader(file, delimiter="\t")])
    program = LEDGER / "ledger"
    chosen = {name: np.flatnonzero(classes == name)[-1] for name in ("interest", "payroll", "card")}
    for name, call in chosen.items():
        output(*HOTLENS, "extract", "settle", "--call", call, "-o", folder / name, "--", program)
    results, ratios = [], {name: [] for name in chosen}
    for _ in range(5 * REPEATS):
        calls = time_calls(Subject("settle", [str(program)], stdout=QUIET), 600).calls
        for name, call in chosen.items():
            replay = float(output(folder / name, "--iterations", 15).split()[0])
            ratios[name].append(replay / calls.time[call])
        clusters = find_behaviours(calls, "time", Limits()).clusters
        named = zip(clusters, chosen, strict=False)
        right = sum(int((classes[cluster.calls] == name).sum()) for cluster, name in named)
        results.append((right, len(clusters)))
    print(f"(calls in their true class, clusters): runs = {sorted(Counter(results).items())}")
    for name, its in ratios.items():
        low, middle, high = statistics.quantiles(its)
        print(f"{name}: replayed / in place = {middle:.2f} (quartiles {low:.2f}, {high:.2f})")


def clustering(folder):
    generator = np.random.default_rng(1)
    for count in (250_000, 1_000_000, 4_000_000):
        cost = generator.choice([1e4, 1e5, 1e6], count) * generator.uniform(0.9, 1.1, count)
        cost = cost.astype(np.int64)
        with open(folder / "many.csv", "wb") as file:
            write_table(file, Calls(time=cost, cycles=3 * cost, instructions=0 * cost))
        print(f"cluster {count:,} calls: {measure([*HOTLENS, 'cluster', folder / 'many.csv'])}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for benchmark in (overhead, ledger, clustering):
            if sys.argv[1:] in ([], [benchmark.__name__]):
                benchmark(Path(name))
