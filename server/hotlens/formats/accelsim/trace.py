"""One launch's trace, streamed: memory grows with the kernel, not with the run."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from hotlens.formats.cuda import accesses
from hotlens.model.kernels import SPLITS, THREADS, WARPS
from hotlens.model.problems import HotlensError

_VERSIONS = ("3", "4", "5")
#: Most rows repeat, so each distinct one is parsed once in this many.
_BATCH = 50_000
#: Shared and local memory each have a window of this size among generic addresses.
_WINDOW = 1 << 24
_STRUCTURE = ("#", "thread block", "warp", "insts")
_BODY = re.compile(r"\s*(?:\d+ \d|#BEGIN|thread block|warp =|insts =)")


@dataclass
class Trace:
    header: dict[str, str] = field(default_factory=dict)
    #: By offset, up to the first dot.
    opcodes: dict[int, str] = field(default_factory=dict)
    #: By counter and by offset.
    counts: dict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    n_rows: int = 0
    n_damaged: int = 0
    is_cut: bool = False

    @property
    def name(self) -> str:
        return self.header.get("kernel name", "")

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d{1,18}", self.header.get("grid dim", ""))))


def read_trace(lines: Iterator[str]) -> Trace:
    trace = Trace()
    first = ""
    for line in lines:
        if line.startswith("-") and line.endswith("\n"):
            key, _, value = line[1:].partition("=")
            trace.header[key.strip()] = value.strip()
        elif trace.name and _BODY.match(line):
            first = line
            break
    version = trace.header.get("accelsim tracer version")
    if not trace.name or not first.endswith("\n"):
        raise HotlensError("it is cut short or is no trace")
    if version not in _VERSIONS:
        known = f"{_VERSIONS[0]} to {_VERSIONS[-1]}"
        raise HotlensError(f"its tracer's version is {version or 'not given'}; {known} are known")
    body = _Body(trace)
    if first.startswith(_STRUCTURE):
        body.read_grouped(lines)
    else:
        body.read_raw(iter([first]))
        body.read_raw(lines)
    body.finish()
    return trace


class _Body:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._first_column = int(trace.header.get("enable lineinfo") == "1")
        self._rows: dict[str, int] = {}
        #: Each branch's row, with the row before it in its warp.
        self._branches: Counter[tuple[str, str]] = Counter()
        self._previous: dict[tuple[str, ...], str] = {}
        self._windows = [
            int(base, 16)
            for key in ("shmem base_addr", "local mem base_addr")
            if re.fullmatch(r"0x[0-9a-fA-F]{1,16}", base := trace.header.get(key, ""))
        ]
        #: The offsets of copies to shared memory that have a row for either operand.
        self._doubled: set[int] = set()

    def read_raw(self, lines: Iterator[str]) -> None:
        rows, previous = self._rows, self._previous
        for line in lines:
            try:
                x, y, z, warp, row = line.split(None, 4)
            except ValueError:
                self._trace.n_damaged += bool(line.strip())
                continue
            rows[row] = rows.get(row, 0) + 1
            if " BRA" in row:
                self._branches[row, previous.get((x, y, z, warp), row)] += 1
            previous[x, y, z, warp] = row
            if len(rows) + len(previous) + len(self._branches) > 2 * _BATCH:
                self._flush()

    def read_grouped(self, lines: Iterator[str]) -> None:
        rows, previous, last = self._rows, "", ""
        for row in lines:
            if row.isspace():
                continue
            last = row
            if row.startswith(_STRUCTURE):
                previous = ""
                continue
            rows[row] = rows.get(row, 0) + 1
            if " BRA" in row:
                self._branches[row, previous or row] += 1
            previous = row
            if len(rows) + len(self._branches) > _BATCH:
                self._flush()
        self._trace.is_cut |= not last.startswith("#END_TB")

    def finish(self) -> None:
        self._flush()
        for offset in self._doubled:
            for counter in (WARPS, THREADS):
                self._trace.counts[counter][offset] //= 2

    def _flush(self) -> None:
        for row, count in self._rows.items():
            try:
                self._add(row, count)
                self._trace.n_rows += count
            except (ValueError, IndexError):
                self._trace.n_damaged += count
        for (row, before), count in self._branches.items():
            self._add_branch(row, before, count)
        self._rows.clear()
        self._branches.clear()
        # Far fewer warps than this run at once, so the earliest have ended.
        for warp in list(self._previous)[: -_BATCH // 2]:
            del self._previous[warp]

    def _add(self, row: str, count: int) -> None:
        cells = row.split()[self._first_column :]
        offset, mask = int(cells[0], 16), int(cells[1], 16)
        at = 3 + int(cells[2])
        opcode = cells[at]
        at += 2 + int(cells[at + 1])
        width, threads = int(cells[at]), mask.bit_count()
        is_whole = row.endswith(("\n", " ")) and 0 <= offset < 1 << 32 and 0 <= mask < 1 << 32
        if not is_whole or not opcode[0].isalpha():
            raise ValueError("the row is cut or damaged")
        counts, base = self._trace.counts, opcode.partition(".")[0]
        if width > 0 and threads and accesses.may_be_global(base):
            addresses = _addresses(cells[at + 1 :], threads)
            if self._is_global(addresses[0]):
                footprint = accesses.footprint(addresses, width)
                for counter, value in zip(accesses.FOOTPRINT, footprint, strict=True):
                    counts[counter][offset] += value * count
            elif base == "LDGSTS":
                self._doubled.add(offset)
        self._trace.opcodes[offset] = base
        counts[WARPS][offset] += count
        counts[THREADS][offset] += threads * count

    def _add_branch(self, row: str, before: str, count: int) -> None:
        """A branch's mask holds the threads that take it: some, but not all, split the warp."""
        try:
            offset, taken = (int(cell, 16) for cell in row.split()[self._first_column :][:2])
            active = int(before.split()[self._first_column + 1], 16)
        except (ValueError, IndexError):
            return
        if taken not in (0, active) and taken & active == taken and offset in self._trace.opcodes:
            self._trace.counts[SPLITS][offset] += count

    def _is_global(self, address: int) -> bool:
        is_windowed = any(0 <= address - base < _WINDOW for base in self._windows)
        return address >= accesses.LEAST_GLOBAL_ADDRESS and not is_windowed


def _addresses(cells: list[str], count: int) -> list[int]:
    """Unpack the active threads' addresses: all listed, at a stride, or each from the last."""
    mode, first = cells[0], int(cells[1], 16)
    if mode == "0":
        addresses = [int(cell, 16) for cell in cells[1 : 1 + count]]
    elif mode == "1":
        stride = int(cells[2])
        addresses = [first + lane * stride for lane in range(count)]
    elif mode == "2":
        addresses = list(accumulate(map(int, cells[2 : 1 + count]), initial=first))
    else:
        addresses = []
    if len(addresses) < count:
        raise ValueError("addresses are missing")
    return addresses
