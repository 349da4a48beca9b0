"""A line's instructions with no recording, against `objdump -dl` on the same binary.

    python -m benchmarks.generated [gold] [cpython]

gold needs Debian's binutils-source and binutils-x86-64-linux-gnu-dbg. CPython is Debian's, built
with LTO and PGO: apt downloads it with its debug file and sources, and installs nothing.
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import programs
from benchmarks.accuracy import packages
from benchmarks.harness import HOTLENS, compare, measure
from hotlens.binary.elf import read_identity
from tests.lsp.client import Client


def gold(workspace):
    """Fill a workspace. Return its binary, a source file, and some of its lines with code."""
    binary = shutil.copy(programs.gold(workspace)[0], workspace / "ld.gold")
    return binary, "gold/stringpool.cc", [486, 482, 487, 488, 490]


def cpython(workspace):
    packages.debian("python3.11", workspace)
    with tempfile.TemporaryDirectory() as folder:
        packages.run("apt-get download python3.11-minimal python3.11-dbg", folder)
        packages.run('for each in *.deb; do dpkg-deb -x "$each" .; done', folder)
        binary = shutil.copy(f"{folder}/usr/bin/python3.11", workspace)
        build_id = read_identity(binary).build_id
        # Both programs look for it here, by the name that the binary gives.
        debug = f"{folder}/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
        shutil.copy(debug, workspace)
    return binary, "Objects/listobject.c", [1271, 1272, 1276, 1285, 1286]


def in_server(workspace, file, lines):
    """Return the seconds of the first request for a listing, and the median for other lines."""
    client, seconds = Client(workspace), []
    client.open(file)
    for line in lines * 2:
        start = time.perf_counter()
        assert client.command("showCode", client.uri(file), line - 1)
        seconds.append(time.perf_counter() - start)
    client.stop()
    return seconds[0], statistics.median(seconds[1:])


def run(prepare, workspace):
    workspace.mkdir(parents=True)
    binary, file, lines = prepare(workspace)
    compare(
        f"{prepare.__name__}, {file}:{lines[0]}",
        lambda: measure([*HOTLENS, "code", f"{file}:{lines[0]}"], workspace),
        lambda: measure(["objdump", "-dl", binary]),
        repeats=1,
    )
    first, later = in_server(workspace, file, lines)
    print(f"in the server: {first * 1000:.0f} ms at first, then {later * 1000:.0f} ms", flush=True)


if __name__ == "__main__":
    for prepare in (gold, cpython):
        if prepare.__name__ in sys.argv or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as temporary:
                run(prepare, Path(temporary, prepare.__name__, "workspace").resolve())
