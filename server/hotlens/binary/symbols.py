"""The functions of a binary by address: its symbol tables, and the stubs of its PLT."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from hotlens.binary.elf import SHT_DYNSYM, SHT_REL, SHT_RELA, SHT_SYMTAB, Elf, Section, text_at
from hotlens.binary.stubs import PLT_SECTIONS

_NOTYPE, _FUNC, _IFUNC = 0, 2, 10
_GLOBAL, _WEAK = 1, 2
#: ``endbr64`` perhaps, then ``jmp [rip+slot]``.
_X86_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)", re.DOTALL)


class Symbol(NamedTuple):
    #: Mangled.
    name: str
    address: int
    size: int


#: ``name`` is an offset in the joined string tables.
_ROW = np.dtype([("start", np.uint64), ("size", np.uint64), ("binding", np.uint8), ("name", int)])


class SymbolTable:
    """Large programs have 100,000 symbols and profiles hit few, so names are read on demand."""

    def __init__(self, binary: Elf, debug: Elf | None) -> None:
        self._binary = binary
        #: The functions of a 32-bit ARM program that are in Thumb code.
        self.thumb: set[int] = set()
        self._names, rows = _functions(
            [binary, debug] if debug and debug is not binary else [binary]
        )
        if binary.architecture == "arm":
            is_thumb = rows["start"] & 1
            rows["start"] -= is_thumb
            self.thumb = set(rows["start"][is_thumb > 0].tolist())
        self._rows = rows = rows[np.argsort(rows["start"], kind="stable")]
        self._starts: list[int] = rows["start"].tolist()
        #: Per row, the furthest that it or an earlier one reaches.
        self._reach: list[int] = np.maximum.accumulate(rows["start"] + rows["size"]).tolist()
        self._chosen: dict[int, Symbol] = {}

    def at(self, address: int) -> Symbol | None:
        if symbol := self._function_at(address):
            return symbol
        if not any(0 <= address - s.address < s.size for s in self._plt_sections):
            return None
        after = bisect_right(self._stubs, address, key=itemgetter(1))
        stub = self._stubs[after - 1] if after else None
        return stub if stub and address < stub.address + stub.size else None

    def named(self, name: str) -> list[Symbol]:
        """Return the functions that have this name, as their own or as an alias."""
        return [
            Symbol(name, symbol.address, symbol.size)
            for address in self._addresses_by_name.get(name.encode(errors="replace"), ())
            if (symbol := self._function_at(address)) and symbol.address == address
        ]

    @cached_property
    def all(self) -> Sequence[Symbol]:
        """One symbol for each function, ascending."""
        return list(dict.fromkeys(filter(None, map(self._function_at, self._starts))))

    def slot_name(self, address: int) -> str:
        """Name the function whose address the loader writes to a slot; empty if unknown."""
        symbol, addend = self._slots.get(address, (0, 0))
        names, offsets = self._imports
        if 0 < symbol < len(offsets):
            return text_at(names, offsets[symbol])
        target = self._function_at(addend)
        return target.name if target and target.address == addend else ""

    def _function_at(self, address: int) -> Symbol | None:
        """Take the first symbol that covers the address, which passes over labels inside it."""
        after = bisect_right(self._starts, address)
        if not after:
            return None
        start = self._starts[min(bisect_right(self._reach, address), after - 1)]
        if start not in self._chosen:
            self._chosen[start] = self._choose(start)
        symbol = self._chosen[start]
        return symbol if address < start + symbol.size else None

    def _choose(self, start: int) -> Symbol:
        """Pick the best of the names at an address. One without a size reaches to the next."""
        first, after = bisect_left(self._starts, start), bisect_right(self._starts, start)
        aliases = self._rows[first:after].tolist()
        size = max(row[1] for row in aliases)
        if not size and self._reach[first] <= start:
            sections = self._binary.sections
            ends = [
                s.address + s.size
                for s in sections
                if s.is_executable and 0 <= start - s.address < s.size
            ]
            size = min([*ends, *self._starts[after : after + 1]]) - start if ends else 0
        named = [(text_at(self._names, name), own, binding) for _, own, binding, name in aliases]
        return Symbol(max(named, key=_merit)[0], start, size)

    @cached_property
    def _addresses_by_name(self) -> dict[bytes, dict[int, None]]:
        addresses: dict[bytes, dict[int, None]] = {}
        names = self._names.replace(b"@", b"\0")  # Without versions.
        for address, at in zip(self._starts, self._rows["name"].tolist(), strict=True):
            addresses.setdefault(names[at : names.find(0, at)], {})[address] = None
        return addresses

    @cached_property
    def _imports(self) -> tuple[bytes, list[int]]:
        """The dynamic symbols' string table, and each one's offset in it."""
        binary = self._binary
        for table in binary.sections:
            if table.type == SHT_DYNSYM:
                offsets = binary.symbol_columns(table)["st_name"].tolist()
                return binary.data(binary.linked(table)), offsets
        return b"", []

    @cached_property
    def _slots(self) -> dict[int, tuple[int, int]]:
        """The symbol and addend of each slot in the global offset tables."""
        sections = self._binary.sections
        tables = [s for s in sections if s.name.startswith(".got")]
        first = min((s.address for s in tables), default=0)
        end = max((s.address + s.size for s in tables), default=0)
        return {
            offset: (symbol, addend)
            for table in sections
            if table.type in (SHT_REL, SHT_RELA) and table.address
            for offset, _, symbol, addend in self._binary.relocations(table, first, end)
        }

    @cached_property
    def _plt_sections(self) -> list[Section]:
        return [section for name in PLT_SECTIONS if (section := self._binary.section(name))]

    @cached_property
    def _stubs(self) -> list[Symbol]:
        find = {"x86-64": _x86_stubs, "aarch64": _aarch64_stubs}.get(self._binary.architecture)
        if not find:
            return []
        stubs = []
        for section in self._plt_sections:
            found = find(self._binary.data(section), section.address)
            for (address, slot), (end, _) in pairwise(
                [*found, (section.address + section.size, 0)]
            ):
                if name := self.slot_name(slot):
                    stubs.append(Symbol(f"{name}@plt", address, end - address))
        return sorted(stubs, key=itemgetter(1))


def _functions(files: list[Elf]) -> tuple[bytes, np.ndarray]:
    """List the functions and the labels in code, less ARM's ``$x`` marks and local ``.L`` ones."""
    every_name, parts = b"", [np.empty(0, _ROW)]
    for elf in files:
        code = [index for index, section in enumerate(elf.sections) if section.is_executable]
        for table in (s for s in elf.sections if s.type in (SHT_SYMTAB, SHT_DYNSYM)):
            names, symbols = elf.data(elf.linked(table)), elf.symbol_columns(table)
            symbols = symbols[np.isin(symbols["st_shndx"], code) & (symbols["st_name"] > 0)]
            kinds = symbols["st_info"] & 15
            is_kept, is_label = (kinds == _FUNC) | (kinds == _IFUNC), kinds == _NOTYPE
            labels = symbols["st_name"][is_label].tolist()
            is_kept[is_label] = [not names.startswith((b"$", b".L"), at) for at in labels]
            symbols = symbols[is_kept]
            offsets = np.minimum(symbols["st_name"].astype(int), len(names)) + len(every_name)
            parts.append(rows := np.empty(len(symbols), _ROW))
            rows["start"], rows["size"] = symbols["st_value"], symbols["st_size"]
            rows["binding"], rows["name"] = symbols["st_info"] >> 4, offsets
            every_name += names + b"\0"
    return every_name, np.concatenate(parts)


def _merit(alias: tuple[str, int, int]) -> tuple[bool, bool, bool, int]:
    """Rank aliases as perf does: sized, not weak, global, and with the fewest underscores."""
    name, size, binding = alias
    return size > 0, binding != _WEAK, binding == _GLOBAL, len(name.lstrip("_")) - len(name)


def _x86_stubs(data: bytes, address: int) -> Iterator[tuple[int, int]]:
    """Yield each stub's address and that of the slot which it jumps through."""
    for offset in range(0, len(data), 8):
        if stub := _X86_STUB.match(data, offset):
            distance = int.from_bytes(stub[1], "little", signed=True)
            yield address + offset, address + stub.end() + distance


def _aarch64_stubs(data: bytes, address: int) -> Iterator[tuple[int, int]]:
    words = [int.from_bytes(data[at : at + 4], "little") for at in range(0, len(data), 4)]
    for index, (adrp, ldr) in enumerate(pairwise(words)):
        if adrp & 0x9F00001F == 0x90000010 and ldr & 0xFFC003FF == 0xF9400211:
            pages = ((adrp >> 3 & 0x1FFFFC | adrp >> 29 & 3) ^ 1 << 20) - (1 << 20)
            here = address + 4 * index
            has_bti = index > 0 and words[index - 1] == 0xD503245F
            yield here - 4 * has_bti, ((here >> 12) + pages << 12) + 8 * (ldr >> 10 & 0xFFF)
