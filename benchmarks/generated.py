"""A line's instructions with no recording, against `objdump -dl` on the same binary.

    python -m benchmarks.generated

It needs Debian's binutils-source and binutils-x86-64-linux-gnu-dbg, for gold.
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.harness import HOTLENS, compare, measure
from benchmarks.programs import gold
from tests.lsp.client import Client

FILE, LINE = "gold/stringpool.cc", 486


def in_server(workspace):
    """Return the seconds of the first request for a listing, and the median for other lines."""
    client, seconds = Client(workspace), []
    client.open(FILE)
    for line in (482, 486, 487, 488, 490) * 2:
        start = time.perf_counter()
        assert client.command("showCode", client.uri(FILE), line - 1)
        seconds.append(time.perf_counter() - start)
    client.stop()
    return seconds[0], statistics.median(seconds[1:])


def main(workspace):
    binary = shutil.copy(gold(workspace)[0], workspace / "ld.gold")
    compare(
        f"gold, {FILE}:{LINE}",
        lambda: measure([*HOTLENS, "code", f"{FILE}:{LINE}"], workspace),
        lambda: measure(["objdump", "-dl", binary]),
        repeats=1,
    )
    first, later = in_server(workspace)
    print(f"in the server: {first * 1000:.0f} ms at first, then {later * 1000:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary).resolve())
