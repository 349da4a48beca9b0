"""Many JIT dumps against a disassembler and a symboliser per dump; and a long jitdump.

usage: python -m benchmarks.jit [dumps | jitdump]
"""

import re
import shutil
import struct
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import DATA, HOTLENS, compare, measure

N_DUMPS = 5000
N_LOADS = 200_000
#: The peer's time grows in step with the dumps, so it is run on these and multiplied.
N_PEER_DUMPS = 100


def write_dumps(root):
    """Fill a copy of xbyak-kernels with renumbered copies of its four kernels."""
    shutil.copytree(DATA / "xbyak-kernels", root, ignore=shutil.ignore_patterns("dumps", "perf*"))
    (root / "dumps").mkdir()
    originals = sorted((DATA / "xbyak-kernels/dumps").glob("*.bin"))
    pairs = []
    for number in range(N_DUMPS):
        dump = originals[number % len(originals)]
        traces = dump.with_name(dump.name.replace("_dump_", "_traces_")).with_suffix(".txt")
        pairs.append(
            [
                shutil.copyfile(f, root / "dumps" / re.sub(r"\.\d+\.", f".{number}.", f.name))
                for f in (traces, dump)
            ]
        )
    return pairs


def write_peer(root, pairs):
    """Write a script of the upstream tool's child processes, leaving out its own Python."""
    symbolizer = shutil.which("llvm-symbolizer") or shutil.which("llvm-symbolizer-19")
    commands = []
    for traces, dump in pairs[:N_PEER_DUMPS]:
        # The upstream tool skips frames that are relative to a symbol.
        frames = set(re.findall(r"/(build/[\w.]+)\(\+(0x\w+)\)", traces.read_text()))
        for module in sorted({module for module, _ in frames}):
            addresses = " ".join(address for name, address in frames if name == module)
            commands.append(f"{symbolizer} -e {module} {addresses}")
        commands.append(f"objdump -D -b binary -mi386:x86-64 -M intel {dump}")
    (root / "peer.sh").write_text("\n".join(commands))


def measure_peer(root):
    cost = measure(["sh", "-e", "peer.sh"], root)
    cost.seconds *= N_DUMPS / N_PEER_DUMPS
    return cost


def write_jitdump(root, n_loads):
    """Small functions with four lines each, in a code cache that wraps around."""
    root.mkdir()
    (root / "script.calc").write_text("step\n" * 1000)
    code = b"\x48\xff\xc0" * 16 + b"\xc3"

    def record(kind, time, body):
        return struct.pack("<IIQ", kind, 16 + len(body), time) + body

    with open(root / "jit-1.dump", "wb") as file:
        file.write(struct.pack("<6IQQ", 0x4A695444, 1, 40, 62, 0, 1, 0, 0))
        for n in range(n_loads):
            address = 0x7F0000000000 + n % 4096 * 64
            entries = b"".join(
                struct.pack("<QII", address + 12 * k, (4 * n + k) % 1000 + 1, 0) + b"script.calc\0"
                for k in range(4)
            )
            file.write(record(2, n, struct.pack("<QQ", address, 4) + entries))
            fields = struct.pack("<II4Q", 1, 1, address, address, len(code), n)
            file.write(record(0, n, fields + b"f%d\0" % n + code))
    return root


def main():
    wanted = sys.argv[1:] or ["dumps", "jitdump"]
    lines = [*HOTLENS, "lines", "--json"]
    with tempfile.TemporaryDirectory() as scratch:
        if "dumps" in wanted:
            root = Path(scratch, "dumps")
            write_peer(root, write_dumps(root))
            title = f"{N_DUMPS:,} JIT dumps with traces"
            compare(title, lambda: measure(lines, root), lambda: measure_peer(root))
        if "jitdump" in wanted:
            large = write_jitdump(Path(scratch, "large"), N_LOADS)
            small = write_jitdump(Path(scratch, "small"), N_LOADS // 10)
            title = f"a jitdump of {N_LOADS:,} loads"
            compare(title, lambda: measure(lines, large), lambda: measure(lines, small))


if __name__ == "__main__":
    main()
