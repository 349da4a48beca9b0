"""Running the traced programs and the benchmarks that come of them."""

import json
import subprocess

from tests.support import run


def plain(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=60)


def timed(folder, function, *command, options=()):
    """Time a function, check that the program behaves as without, and return the details."""
    alone = plain(*command)
    status = alone.returncode if alone.returncode >= 0 else 128 - alone.returncode
    done = run(folder, "calls", function, *options, "-o", "t.csv", "--", *command, status=status)
    assert done.stdout == alone.stdout
    details = json.loads((folder / "t.csv.json").read_text())
    assert len((folder / "t.csv").read_text().splitlines()) == 1 + len(details["time_ns"])
    pairs = zip(details["result"], details["time_ns"], strict=True)
    return details | {"returned": [r if time else None for r, time in pairs], "said": done.stderr}


def assert_verifies(benchmark):
    done = plain(benchmark, "--iterations", 3)
    assert (done.returncode, done.stderr) == (0, "")
    assert "ns per call" in done.stdout
    assert "verified" in done.stdout
