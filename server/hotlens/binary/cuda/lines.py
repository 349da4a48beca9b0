"""A cubin's line tables. They have no ``.debug_info``: inlined calls are a vendor's opcode."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from hotlens.binary.dwarf.encoding import Encoding, uleb
from hotlens.binary.dwarf.line_table import SET_ADDRESS, LineTable, Rows, SourceFile
from hotlens.binary.elf import SHT_REL, SHT_RELA, Elf, ElfSymbol
from hotlens.model import limits

_INLINED = 0x90


class Sequence(NamedTuple):
    """The rows of one function."""

    table: LineTable
    rows: Rows
    #: The offset in the function's section that the rows' addresses count from.
    base: int
    #: Per row, the 1-based row of its call site (0 if it is not inlined), and the offset of the
    #: inlined function's name in ``.debug_str``.
    calls: list[tuple[int, int]]

    def row_at(self, offset: int) -> int | None:
        """A call site's row shares its address with the next, so the last one is the owner."""
        row = bisect_right(self.rows.addresses, offset - self.base) - 1
        return row if row >= 0 and offset - self.base < self.rows.end else None

    def file(self, row: int) -> SourceFile:
        return self.table.file(self.rows.files[row])

    def chain(self, row: int) -> Iterator[int]:
        """Yield a row and the rows of its call sites, innermost first."""
        for _ in range(limits.NESTING):
            yield row
            caller = self.calls[row][0] - 1
            if not 0 <= caller < row:
                return
            row = caller


class LineSection:
    """``.debug_line``, which leads to source lines, or its twin that leads to lines of PTX."""

    def __init__(self, elf: Elf, name: str) -> None:
        self._elf, self._name, self._data = elf, name, elf.data(name)
        self.tables: list[LineTable] = []
        encoding, offset = Encoding(elf.order, "Q" if elf.is_64 else "I", "I", 2), 0
        while offset < len(self._data):
            self.tables.append(LineTable(self._data, offset, encoding))
            offset = self.tables[-1].end

    def sequences(self, symbols: list[ElfSymbol]) -> dict[int, list[Sequence]]:
        """Return the sequences by the index of the section that they describe."""
        targets = {
            offset: (symbols[symbol], addend)
            for section in self._elf.sections
            if section.type in (SHT_REL, SHT_RELA)
            and section.name in (f".rel{self._name}", f".rela{self._name}")
            for offset, _, symbol, addend in self._elf.relocations(section)
        }
        found: dict[int, list[Sequence]] = {}
        for table in self.tables:
            for rows in table.sequences():
                operand = next((e.position for e in rows.extended if e.opcode == SET_ADDRESS), -1)
                if operand in targets and rows.addresses:
                    symbol, addend = targets[operand]
                    sequence = Sequence(table, rows, symbol.value + addend, self._calls(rows))
                    found.setdefault(symbol.section, []).append(sequence)
        return found

    def _calls(self, rows: Rows) -> list[tuple[int, int]]:
        calls: list[tuple[int, int]] = []
        current = (0, 0)
        for opcode, position, row in rows.extended:
            if opcode == _INLINED:
                calls += [current] * (row - len(calls))
                context, position = uleb(self._data, position)
                current = (context, uleb(self._data, position)[0])
        return calls + [current] * (len(rows.addresses) - len(calls))
