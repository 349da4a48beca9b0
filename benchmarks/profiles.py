"""`hotlens lines` on large perf.data files, beside perf itself.

    python -m benchmarks.profiles [cold] [cached] [scale] [dwarf] [recorded]

The inputs replay tests/data/perf-cpp. They need 1.4 GB in the temporary folder. `recorded` takes
what `hotlens record` makes of a program that runs for 10 and for 100 seconds.
"""

import compileall
import random
import shutil
import struct
import subprocess
import sys
import tempfile
from functools import partial
from itertools import count, islice
from pathlib import Path

from benchmarks.harness import DATA, HOTLENS, REPOSITORY, compare, measure

PERFANNO = "-g folded,0,caller,srcline,branch,count --no-children --full-source-path --stdio"
SYMBOLS = "--stdio --no-children -g none -s sym"
#: Sorts and formats numbers for as many seconds of CPU time as its argument says.
PROGRAM = """\
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
char words[4096][16];
static int before(const void *a, const void *b) { return strcmp(a, b); }
int main(int argc, char **argv) {
  while (clock() < atol(argv[1]) * CLOCKS_PER_SEC) {
    for (int i = 0; i < 4096; i++) snprintf(words[i], 16, "%g", rand() / 7.0);
    qsort(words, 4096, 16, before);
  }
}
"""
SAMPLE, EXIT = 9, 4
END_OF_ROUND = struct.pack("<IHH", 68, 0, 8)
#: Where the fields are in the samples of `perf record -g` with one event.
TIME, CHAIN = 24, 40


def grow(source, target, n_samples, *, is_varied):
    """Write a perf.data that repeats another's samples at later times.

    A varied one gives every second repeat the callers of a random sample as further callers, so
    that the number of distinct stacks grows too.
    """
    data = source.read_bytes()
    start, size = struct.unpack_from("<QQ", data, 40)
    records = [
        (kind, record) for kind, record in _records(data[start : start + size]) if kind != EXIT
    ]
    samples = sorted((record for kind, record in records if kind == SAMPLE), key=_time)
    with open(target, "wb") as out:
        out.write(data[:start] + b"".join(record for _, record in records))
        repeats = islice(_repeats(samples, is_varied), n_samples - len(samples))
        while round := b"".join(islice(repeats, 2000)):
            out.write(round + END_OF_ROUND)
        growth = out.tell() - start - size
        features = bytearray(data[start + size :])
        for entry in range(int.from_bytes(data[72:104], "little").bit_count()):
            (offset,) = struct.unpack_from("<Q", features, 16 * entry)
            struct.pack_into("<Q", features, 16 * entry, offset + growth)
        out.write(features)
        out.seek(48)
        out.write(struct.pack("<Q", size + growth))


def main(rows):
    compileall.compile_dir(REPOSITORY / "server", quiet=2)  # As an installation does.
    with tempfile.TemporaryDirectory() as scratch:
        # perf finds the binaries at their recorded paths under --symfs.
        root = Path(scratch, "home/dev/perf-cpp")
        shutil.copytree(DATA / "perf-cpp", root, ignore=shutil.ignore_patterns("after"))
        Path(scratch, "usr").symlink_to("/usr")
        # perf's addr2line ends it if a library's path is not there.
        for path in (root / "perf.data", root / "variants/dwarf.data"):
            path.write_bytes(path.read_bytes().replace(b"x86_64-debian-12", b"x86_64-linux-gnu"))

        def lines(name, user_folder=None):
            return lambda: measure([*HOTLENS, "lines", "--only", name], root, user_folder)

        def perf(command, name, flags):
            return lambda: measure(
                ["perf", command, "-i", name, "--symfs", scratch, *flags.split()], root
            )

        grow(root / "perf.data", root / "1m.data", 1_000_000, is_varied=True)
        if "cold" in rows:
            compare("1,000,000 samples", lines("1m.data"), perf("report", "1m.data", PERFANNO))
        if "cached" in rows:
            cached = lines("1m.data", Path(scratch, "user"))
            cached()
            compare("the same, cached", cached, perf("report", "1m.data", SYMBOLS))
        if "scale" in rows:
            grow(root / "perf.data", root / "10m.data", 10_000_000, is_varied=True)
            compare("10,000,000 samples", lines("10m.data"), lines("1m.data"))
        if "dwarf" in rows:
            grow(root / "variants/dwarf.data", root / "20k.data", 20_000, is_varied=False)
            peer = perf("script", "20k.data", "--no-inline -F ip")
            compare("20,000 DWARF-stack samples", lines("20k.data"), peer)
        if "recorded" in rows:
            _recorded(Path(scratch, "recorded"))


def _recorded(root):
    root.mkdir()
    (root / "app.c").write_text(PROGRAM)
    subprocess.run(["gcc", "-O2", "-g", "app.c", "-o", "app"], cwd=root, check=True)
    for seconds in (10, 100):
        name = f"{seconds}.data"
        measure([*HOTLENS, "record", "-o", name, "--", "./app", seconds], root)
        ours = partial(measure, [*HOTLENS, "lines", "--only", name], root)
        title = f"`record` of {seconds} s, {(root / name).stat().st_size / 1e6:.1f} MB"
        for flags in ("--stdio", "--stdio --no-inline"):
            peer = partial(measure, ["perf", "report", "-i", name, *flags.split()], root)
            compare(f"{title}, against `perf report {flags}`", ours, peer)


def _records(data):
    at = 0
    while at < len(data):
        kind, size = struct.unpack_from("<I2xH", data, at)
        yield kind, data[at : at + size]
        at += size


def _time(sample):
    return int.from_bytes(sample[TIME : TIME + 8], "little")


def _repeats(samples, is_varied):
    span = _time(samples[-1]) - _time(samples[0]) + 1000
    # A chain starts with its length, a marker and the sampled address.
    callers, chance = [sample[CHAIN + 24 :] for sample in samples], random.Random(0)
    for repeat in count(1):
        for index, sample in enumerate(samples):
            record = bytearray(sample)
            struct.pack_into("<Q", record, TIME, _time(sample) + repeat * span)
            if is_varied and index % 2 == 0:
                record += chance.choice(callers)
                struct.pack_into("<H", record, 6, len(record))
                struct.pack_into("<Q", record, CHAIN, (len(record) - CHAIN) // 8 - 1)
            yield record


if __name__ == "__main__":
    main(sys.argv[1:] or ["cold", "cached", "scale", "dwarf", "recorded"])
