"""GPU recordings: a report against NVIDIA's ncu_report, a long trace, and a large library.

usage: python -m benchmarks.gpu [report] [trace] [library]
"""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import DATA, HOTLENS, compare, measure
from tests.gpu import writers

TRACE_BYTES = 10**9
#: Reads the counters that Hotlens reads, for every instruction of every launch.
PEER = """
import collections, sys, ncu_report
wanted = ("inst_executed", "thread_inst_executed", "smsp__pcsamp_sample_count",
          "smsp__branch_targets_threads_divergent", "memory_l1_tag_requests_global",
          "memory_l2_theoretical_sectors_global", "memory_l2_theoretical_sectors_global_ideal")
sums = collections.Counter()
for launches in ncu_report.load_report(sys.argv[1]):
    for launch in launches:
        for name in launch.metric_names():
            if name in wanted or "pcsamp_warps_issue_stalled" in name and "not_issued" not in name:
                metric = launch.metric_by_name(name)
                if metric.has_correlation_ids() and metric.as_uint64():
                    addresses = metric.correlation_ids()
                    for i in range(metric.num_instances()):
                        sums[name, addresses.as_uint64(i)] += metric.as_uint64(i)
"""


def lines(root, recording):
    return measure([*HOTLENS, "lines", "--json", "--only", recording], cwd=root)


def report(root):
    (start, _), *blocks = writers.blocks(writers.REPORT.read_bytes())
    for repeats in (1, 10, 100):
        (root / "long.ncu-rep").write_bytes(start + b"".join(b for b, _ in blocks) * repeats)
        compare(
            f"a report of {11 * repeats:,} launches, first reading, against ncu_report",
            lambda: lines(root, "long.ncu-rep"),
            lambda: measure([sys.executable, "-c", PEER, "long.ncu-rep"], cwd=root),
        )


def trace(root):
    """Repeat a real launch's warps, each time as other blocks at other addresses."""
    text = (root / "traces/kernel-3.trace").read_text()
    header, mark, body = text.partition("immediate\n\n")
    rows = [row.split(None, 2) for row in body.splitlines(keepends=True) if row.strip()]
    template = "".join(f"{x} <y> {rest}" for x, _, rest in rows).replace("0x7ff75f", "0x<page>")
    (root / "long").mkdir()
    with open(root / "long/kernel-1.trace", "w") as file:
        size, y = file.write(header + mark), 0
        while size < TRACE_BYTES:
            y += 1
            size += file.write(
                template.replace("<y>", str(y)).replace("<page>", f"{y + (7 << 20):x}")
            )
    print(f"| a trace of {size / 1e9:.1f} GB, {y * len(rows):,} rows | {lines(root, 'long')} |")


def library(root):
    """4,000 kernels, of which four or all are the workspace's."""

    def write(name, cubin):
        renamed = (
            cubin.replace(b"PfPjii", b"P%05d" % n).replace(b"PKfPf", b"P%04d" % n)
            for n in range(999)
        )
        units = [writers.fatbin((90, each, "zstd")) for each in (*renamed, writers.CUBIN)]
        (root / name).write_bytes(b"".join(units))

    write("own.fatbin", writers.CUBIN)
    foreign = writers.CUBIN.replace(b"kernels.cu", b"foreign.cu").replace(b"tone.cuh", b"else.cuh")
    write("foreign.fatbin", foreign)
    compare(
        "4,000 kernels of which 4 are the workspace's, against all being so",
        lambda: lines(root, "foreign.fatbin"),
        lambda: lines(root, "own.fatbin"),
        repeats=1,
    )


if __name__ == "__main__":
    for benchmark in (report, trace, library):
        if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder:
                benchmark(Path(shutil.copytree(DATA / "cuda-kernels", Path(folder, "work"))))
