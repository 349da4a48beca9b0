"""Profiles of real programs: Hotlens against perf report and llvm-symbolizer together.

    python -m benchmarks.programs [gold] [cpython]

gold needs Debian's binutils-source and binutils-x86-64-linux-gnu-dbg. CPython needs a shared
libpython with DWARF, as pyenv builds it; the interpreter that runs this is the one recorded.
"""

import asyncio
import os
import resource
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import HOTLENS, measure
from hotlens.workspace.core import Setup
from hotlens.workspace.live.folder import WatchedFolder

REPEATS = 3
RECORD = "perf record -q -N -k mono -e cpu-clock -F 20000 -g -o".split()
REPORT = "perf report --stdio --no-children -g none -s sym --no-inline -i".split()
SYMBOLIZER = shutil.which("llvm-symbolizer") or "llvm-symbolizer-19"
COMPILE_THE_LIBRARY = """
import ast, glob, json, os, pickle, re
for name in sorted(glob.glob(os.path.dirname(os.__file__) + "/*.py"))[:60]:
    tree = ast.parse(open(name).read())
    compile(tree, name, "exec")
    pickle.loads(pickle.dumps(tree))
    json.loads(json.dumps(sorted(re.findall(r"\\w+", ast.dump(tree)))))
"""


class Times(NamedTuple):
    wall: float
    cpu: float


def timed(*arguments, **options):
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = cpu()
    return Times(measure(*arguments, **options).seconds, cpu() - before)


def gold(workspace):
    """Unpack gold's sources, and return its binary and a command that keeps it busy."""
    with tarfile.open(next(Path("/usr/src/binutils").glob("binutils-*.tar.*"))) as archive:
        for member in archive:
            member.name = member.name.partition("/")[2]
            is_source = member.name.startswith(("gold/", "elfcpp/")) and member.isfile()
            if is_source and "/testsuite" not in member.name:
                archive.extract(member, workspace, filter="data")
    libraries = " ".join(f"$(gcc -print-file-name={a})" for a in ("libstdc++.a", "libasan.a"))
    link = f"ld.gold -r -o {workspace.parent}/linked.o -z muldefs --whole-archive {libraries}"
    command = ["sh", "-c", f"for n in $(seq 16); do {link}; done"]
    return os.path.realpath(shutil.which("ld.gold")), command


def cpython(workspace):
    library = Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"))
    return str(library), [sys.executable, "-c", COMPILE_THE_LIBRARY]


def list_addresses(recording, binary, listing):
    """Write the distinct addresses in the binary, and return the number of samples."""
    script = ["perf", "script", "-i", recording, "-F", "ip,dso", "--no-inline"]
    rows = subprocess.check_output(script, text=True, stderr=subprocess.DEVNULL).splitlines()
    addresses = {row.split()[0] for row in rows if os.path.basename(binary) in row}
    listing.write_text("".join(f"0x{address}\n" for address in sorted(addresses)))
    return rows.count(""), len(addresses)


async def switch_in_server(workspace):
    """Return the median seconds from choosing a time range to having its snapshot."""
    folder = WatchedFolder(Setup(str(workspace)), lambda _: None, lambda *_: None)
    await folder.refresh()
    seconds = []
    for step in range(1, 10):
        start = time.perf_counter()
        await folder.choose(start=step / 101)
        seconds.append(time.perf_counter() - start)
        assert folder.snapshot.shown
    folder.close()
    return statistics.median(seconds)


def run(prepare, folder):
    workspace, user, listing = folder / "workspace", folder / "user", folder / "addresses"
    workspace.mkdir()
    binary, command = prepare(workspace)
    recording, earlier = workspace / "perf.data", folder / "earlier.data"
    for path in (recording, earlier):
        subprocess.run([*RECORD, path, *command], check=True)
    n_samples, n_addresses = list_addresses(recording, binary, listing)
    print(f"{prepare.__name__}: {n_samples:,} samples, {n_addresses:,} addresses in the binary")
    starts = count(1)

    def peers():
        report = timed([*REPORT, recording])
        lines = timed([SYMBOLIZER, "-e", binary], stdin=listing)
        return Times(report.wall + lines.wall, report.cpu + lines.cpu)

    def lines(*options):
        return timed([*HOTLENS, "lines", *options], workspace, user)

    def first(known=None):
        shutil.rmtree(user, ignore_errors=True)
        if known:
            lines("--only", known)
        return lines()

    works = {
        "first answer, empty cache": first,
        "the same question again": lines,
        "another time range": lambda: lines("--from", next(starts) / 100),
        "a new recording of a known binary": lambda: first(earlier),
    }
    rounds = [[work() for work in (peers, *works.values())] for _ in range(REPEATS)]
    theirs, *ours = (
        Times(*map(statistics.median, zip(*runs, strict=True)))
        for runs in zip(*rounds, strict=True)
    )
    for title, times in zip(["the peers", *works], [theirs, *ours], strict=True):
        wall, cpu = times.wall / theirs.wall, times.cpu / theirs.cpu
        print(f"| {title} | {times.wall:.2f} s, {wall:.2g}× | {times.cpu:.2f} CPU s, {cpu:.2g}× |")
    os.environ.update(XDG_CACHE_HOME=f"{user}/c", XDG_STATE_HOME=f"{user}/s")
    seconds = asyncio.run(switch_in_server(workspace))
    print(f"| another time range in a running server | {1000 * seconds:.0f} ms | |", flush=True)


def main():
    for prepare in (gold, cpython):
        if prepare.__name__ in sys.argv or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                run(prepare, Path(folder).resolve())


if __name__ == "__main__":
    main()
