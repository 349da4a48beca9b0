"""20,000 addresses in a large library's DWARF: Hotlens against llvm-symbolizer.

    python -m benchmarks.dwarf [DEBUG_FILE] [--spread]

Without a file, it fetches Debian's librados2-dbg with apt-get and takes libceph-common's debug
file, uncompressed (278 MB in Debian 12). The addresses are every fourth byte of random functions
or, with --spread, random bytes of the whole library. Every frame's file and line must agree.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import compare, measure
from hotlens.binary.program import Program
from hotlens.model.recordings import FoundBinary

N_ADDRESSES = 20_000
LOOK_UP = """
import sys
from hotlens.binary.program import Program
from hotlens.model.recordings import FoundBinary
program = Program(FoundBinary(sys.argv[1], sys.argv[1], True))
for stack in program.lines_at([int(line, 16) for line in sys.stdin]):
    print("\\t".join([f"{frame.function}\\t{frame.file}:{frame.line}" for frame in stack]))
"""


def fetch(folder):
    subprocess.run(["apt-get", "download", "librados2-dbg"], cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "-x", *folder.glob("*.deb"), folder], check=True)
    largest = max(folder.rglob("*.debug"), key=os.path.getsize)
    subprocess.run(["objcopy", "--decompress-debug-sections", largest], check=True)
    return str(largest)


def choose_addresses(path, is_spread):
    symbols = [s for s in Program(FoundBinary(path, path, True)).symbols() if s.size]
    generator = random.Random(1)
    if is_spread:
        chosen = generator.choices(symbols, [s.size for s in symbols], k=N_ADDRESSES)
        return [s.address + generator.randrange(s.size) for s in chosen]
    addresses = []
    for symbol in generator.sample(symbols, len(symbols)):
        addresses += range(symbol.address, symbol.address + symbol.size, 4)
        if len(addresses) >= N_ADDRESSES:
            break
    return addresses[:N_ADDRESSES]


def count_agreeing(ours, peer, listing):
    def output(command):
        text = listing.read_text()
        return subprocess.check_output(command, input=text, text=True).splitlines()

    n_agreeing = 0
    for mine, theirs in zip(output(ours), output([*peer, "--output-style=JSON"]), strict=True):
        frames = json.loads(theirs)["Symbol"]
        expected = [f"{os.path.normpath(f['FileName'])}:{f['Line']}" for f in frames if f["Line"]]
        n_agreeing += expected == [f for f in mine.split("\t")[1::2] if not f.endswith(":0")]
    return n_agreeing


def main():
    symbolizer = shutil.which("llvm-symbolizer-19") or shutil.which("llvm-symbolizer")
    if not symbolizer:
        raise SystemExit("install llvm-symbolizer")
    is_spread = "--spread" in sys.argv
    given = [argument for argument in sys.argv[1:] if argument != "--spread"]
    with tempfile.TemporaryDirectory() as folder:
        path = given[0] if given else fetch(Path(folder))
        addresses = choose_addresses(path, is_spread)
        listing = Path(folder, "addresses")
        listing.write_text("".join(f"{address:#x}\n" for address in addresses))
        ours, peer = [sys.executable, "-c", LOOK_UP, path], [symbolizer, f"--obj={path}"]
        n_agreeing = count_agreeing(ours, peer, listing)
        kind, megabytes = "spread" if is_spread else "clustered", os.path.getsize(path) / 1e6
        compare(
            f"{len(addresses):,} {kind} addresses in {megabytes:.0f} MB, {n_agreeing:,} agreeing",
            lambda: measure(ours, stdin=listing),
            lambda: measure(peer, stdin=listing),
        )


if __name__ == "__main__":
    main()
