"""A jitdump's debug records as line tables."""

import struct
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from hotlens.formats._runtimes import julia
from hotlens.formats.jitdump import v8
from hotlens.formats.jitdump.own import Stack
from hotlens.formats.jitdump.records import Jitdump, Load
from hotlens.model.frames import SourceLine
from hotlens.model.metrics import counted
from hotlens.model.problems import Problem

#: V8 and LLVM add this to each address: the ELF header that older perf put before the code.
_SHIFT = 0x40
_COUNT_BYTES, _ENTRY_BYTES = 8, 16
_SAME_FILE = b"\xff\0"


class LineTable(NamedTuple):
    """Each stack holds from its offset to the next. It is empty where no line is certain."""

    offsets: list[int]
    stacks: list[Stack]

    def at(self, offset: int) -> Stack:
        index = bisect_right(self.offsets, offset) - 1
        return self.stacks[index] if index >= 0 else ()


class LineTables:
    """The lines that a jitdump makes certain. What it had to assume goes to its problems."""

    def __init__(self, dump: Jitdump, source_text: Callable[[str], str | None]) -> None:
        self._dump = dump
        self._entries: dict[Load, list[v8.Entry]] = {}
        self._read_entries()
        self._shift = self._find_shift()
        functions = {load: f for load in dump.loads if dump.is_v8 and (f := v8.function(load.name))}
        self._functions = functions
        self._scripts = v8.Scripts(
            [(f, self._entries.get(load, [])) for load, f in functions.items()], source_text
        )

    def of(self, load: Load) -> LineTable:
        if origins := load.origins:
            rows = {at: tuple(origins.lines[i] for i in stack) for at, stack in origins.rows}
            return _table(rows, load)
        function = self._functions.get(load)
        entries = self._entries.get(load, [])
        lines: list[SourceLine | None]
        if julia.is_its_name(load.name):
            lines = [julia.line(e.file, e.line, load.name) if e.line else None for e in entries]
        elif function is None:
            lines = [SourceLine(e.file, e.line, load.name) if e.line else None for e in entries]
        elif function.is_optimised:
            lines = self._scripts.lines(function, entries)
        else:
            return LineTable([], [])
        pairs = zip(entries, lines, strict=True)
        return _table({e.offset - self._shift: (line,) if line else () for e, line in pairs}, load)

    def _read_entries(self) -> None:
        damaged = 0
        for load in self._dump.loads:
            if load.debug:
                if (entries := self._read_table(load)) is None:
                    damaged += 1
                else:
                    self._entries[load] = entries
        if damaged:
            cause = f"skipped {counted(damaged, 'damaged line table')}"
            self._dump.problems.append(Problem(cause, "record again"))

    def _read_table(self, load: Load) -> list[v8.Entry] | None:
        if not self._dump.is_v8:
            return self._walk(load)
        # V8's file names may be freed memory, NULs included, but are as long as the script's
        # name, which it holds in Latin-1 where it can.
        function = v8.function(load.name)
        lengths = [len(function.script.encode()), len(function.script)] if function else []
        for length in (*lengths, None):
            entries = self._walk(load, length)
            # Text that is taken for an address lies far from the code.
            if entries is not None and all(0 <= entry.offset < 1 << 32 for entry in entries):
                return entries
        return None

    def _walk(self, load: Load, name_length: int | None = None) -> list[v8.Entry] | None:
        """Read entries whose names end at a NUL, or are skipped by their length."""
        data = load.debug
        (count,) = struct.unpack_from(self._dump.byte_order + "Q", data)
        unpack = struct.Struct(self._dump.byte_order + "QII").unpack_from
        entries, position, file = [], _COUNT_BYTES, ""
        for _ in range(count):
            start = position + _ENTRY_BYTES
            if data.startswith(_SAME_FILE, start):
                end = start + 1
            elif name_length is None:
                end = data.find(0, start)
                file = data[start:end].decode(errors="replace")
            else:
                end = start + name_length
            if not 0 <= end < len(data):
                return None
            address, line, column = unpack(data, position)
            entries.append(v8.Entry(address - load.address, line, column, file))
            position = end + 1
        return entries if name_length is None or len(data) - position < 8 else None

    def _find_shift(self) -> int:
        """Decide which convention the addresses follow. Most code has an entry at offset 0."""
        tables = [(load, [e.offset for e in found]) for load, found in self._entries.items()]
        first = min((o for _, offsets in tables for o in offsets if o >= 0), default=0)
        if first < _SHIFT:
            return 0
        is_past = any(offset > len(load.data) for load, offsets in tables for offset in offsets)
        if first == _SHIFT or is_past or self._dump.is_v8:
            return _SHIFT
        is_llvm = "llvm-IR-jit" in self._dump.path
        convention = "64 bytes too high, as LLVM writes them" if is_llvm else "exact"
        cause = f"no line table starts at its code's start, so addresses were taken as {convention}"
        self._dump.problems.append(Problem(cause, severity="note"))
        return _SHIFT if is_llvm else 0


def _table(rows: dict[int, Stack], load: Load) -> LineTable:
    offsets = sorted(offset for offset in rows if 0 <= offset < len(load.data))
    return LineTable(offsets, [rows[offset] for offset in offsets])
