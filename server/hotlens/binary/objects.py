"""Relocatable objects, read as if they were linked."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hotlens.binary.elf import SHT_RELA, Elf, ElfError, ElfSymbol, Section
from hotlens.model.code import Code

_SHF_ALLOC, _SHF_GROUP, _STT_SECTION = 0x2, 0x200, 3
_SHN_LORESERVE, _SHN_XINDEX = 0xFF00, 0xFFFF
#: The size of each absolute relocation. DWARF has others only in the places of variables.
_SIZES = {"x86-64": {1: 8, 10: 4}, "aarch64": {257: 8, 258: 4}}
#: x86-64's relocations whose addend makes up for the rest of the instruction.
_RIP_RELATIVE = (2, 4, 9, 19, 20, 22, 26, 34, 41, 42)


class ObjectFile(Elf):
    """Sections get distinct addresses, to which symbols and DWARF refer. Code is not patched."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        if self.is_cut:
            raise ElfError("it is cut or damaged")
        if self.architecture not in _SIZES:
            raise ElfError("object files are read for x86-64 and AArch64 only")
        end = 0
        for index, section in enumerate(self.sections):
            # Each starts a cache line, and none lies at 0, where DWARF has removed code.
            address = (end | 63) + 1 if section.flags & _SHF_ALLOC else 0
            self.sections[index] = section._replace(address=address)
            end = max(end, address and address + section.size)
        self._placed = [section for section in self.sections if section.address]
        # Each type unit has a further `.debug_info`, in a group.
        self._name_sections(s for s in self.sections if not s.flags & _SHF_GROUP)
        self._relocated: dict[str, bytes] = {}

    def data(self, section: Section | str, start: int = 0, size: int | None = None) -> bytes:
        if not isinstance(section, str) or not section.startswith(".debug"):
            return super().data(section, start, size)
        if section not in self._relocated:
            data, sizes = bytearray(super().data(section)), _SIZES[self.architecture]
            for at, kind, symbol, addend in self._patches({self.section(section)}):
                if (width := sizes.get(kind)) and at + width <= len(data):
                    value = (symbol.value + addend) % (1 << 8 * width)
                    data[at : at + width] = value.to_bytes(width)[:: 1 if self.order == ">" else -1]
            self._relocated[section] = bytes(data)
        return self._relocated[section][start : None if size is None else start + size]

    def read_at_address(self, address: int, size: int) -> bytes:
        after = bisect_right(self._placed, address, key=lambda section: section.address)
        section = self._placed[after - 1] if after else None
        return self.data(section, address - section.address, size) if section else b""

    def symbol_columns(self, table: Section) -> np.ndarray:
        stored, wide = super().symbol_columns(table), self.data(".symtab_shndx")
        symbols = stored.astype([(name, np.uint64) for name in stored.dtype.names or ()])
        indexes = symbols["st_shndx"]
        for row in np.flatnonzero(indexes >= _SHN_LORESERVE).tolist():
            word = wide[4 * row : 4 * row + 4] if indexes[row] == _SHN_XINDEX else b""
            indexes[row] = int.from_bytes(word, "big" if self.order == ">" else "little")
        if (indexes >= len(self.sections)).any():
            raise ElfError("its symbols are damaged")
        symbols["st_value"] += np.array([s.address % 2**64 for s in self.sections], np.uint64)[
            indexes
        ]
        return symbols

    def references(self, code: Code) -> list[tuple[int, str, int]]:
        """Return each relocated instruction's address, with a symbol and the distance from it."""
        patches, found = self._code_patches, []
        first, end = (bisect_left(patches, (code.address + n,)) for n in (0, len(code.data)))
        for at, kind, symbol, addend in patches[first:end]:
            if (index := code.instruction_at(at - code.address)) is not None:
                start = code.address + code.offsets[index]
                addend += start + code.lengths[index] - at if kind in _RIP_RELATIVE else 0
                found.append((start, *self._named(symbol, addend)))
        return found

    def _named(self, symbol: ElfSymbol, addend: int) -> tuple[str, int]:
        """Assemblers refer to a static function or variable by its section."""
        if symbol.type != _STT_SECTION:
            return symbol.name, addend
        address = symbol.value + addend
        after = bisect_right(self._sized, address, key=lambda other: other.value)
        for other in self._sized[after - 1 : after]:
            if other.section == symbol.section and address < other.value + other.size:
                return other.name, address - other.value
        return self.sections[symbol.section].name, addend

    @cached_property
    def _symbols(self) -> list[ElfSymbol]:
        return self.symbols(table) if (table := self.section(".symtab")) else []

    @cached_property
    def _sized(self) -> list[ElfSymbol]:
        return sorted((s for s in self._symbols if s.size and s.section), key=lambda s: s.value)

    @cached_property
    def _code_patches(self) -> list[tuple[int, int, ElfSymbol, int]]:
        return sorted(self._patches({s for s in self._placed if s.is_executable}))

    def _patches(self, wanted: set[Section | None]) -> Iterator[tuple[int, int, ElfSymbol, int]]:
        """Yield the address, type, symbol and addend of these sections' relocations."""
        try:
            for table in self.sections:
                if table.type == SHT_RELA and (section := self.sections[table.info]) in wanted:
                    for offset, kind, symbol, addend in self.relocations(table):
                        yield section.address + offset, kind, self._symbols[symbol], addend
        except IndexError as error:
            raise ElfError("its relocations are damaged") from error
