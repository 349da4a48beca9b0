"""The functions of a binary by address: its symbol tables, and the stubs of its PLT."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from hotlens.binary.elf import (
    SHT_DYNSYM,
    SHT_REL,
    SHT_RELA,
    SHT_SYMTAB,
    Elf,
    ElfSymbol,
    Section,
)

_NOTYPE, _FUNC, _IFUNC = 0, 2, 10
_GLOBAL, _WEAK = 1, 2
_PLT_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")
#: ``endbr64`` perhaps, then ``jmp [rip+slot]``.
_X86_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)", re.DOTALL)


class Symbol(NamedTuple):
    #: Mangled.
    name: str
    address: int
    size: int


class SymbolTable:
    def __init__(self, binary: Elf, debug: Elf | None) -> None:
        self._binary = binary
        #: The functions of a 32-bit ARM program that are in Thumb code.
        self.thumb: set[int] = set()
        self._all = list(self._functions(binary))
        if debug and debug is not binary:
            self._all += self._functions(debug)
        self._by_address = self._choose()
        self._addresses = [symbol.address for symbol in self._by_address]

    def at(self, address: int) -> Symbol | None:
        symbol = _holding(self._by_address, bisect_right(self._addresses, address), address)
        if symbol or not any(0 <= address - s.address < s.size for s in self._plt_sections):
            return symbol
        after = bisect_right(self._stubs, address, key=lambda stub: stub.address)
        return _holding(self._stubs, after, address)

    def named(self, name: str) -> list[Symbol]:
        """Return the functions that have this name, as their own or as an alias."""
        return [
            Symbol(name, symbol.address, symbol.size)
            for address in self._addresses_by_name.get(name, ())
            if (symbol := self.at(address)) and symbol.address == address
        ]

    def all(self) -> Sequence[Symbol]:
        """Return one symbol for each function, ascending."""
        return self._by_address

    def slot_name(self, address: int) -> str:
        """Name the function whose address the loader writes to a slot; empty if unknown."""
        symbol, addend = self._slots.get(address, (0, 0))
        if 0 < symbol < len(self._imports):
            return self._imports[symbol].name
        target = _holding(self._by_address, bisect_right(self._addresses, addend), addend)
        return target.name if target and target.address == addend else ""

    def _functions(self, elf: Elf) -> Iterator[ElfSymbol]:
        code = {index for index, section in enumerate(elf.sections) if section.is_executable}
        is_arm = elf.architecture == "arm"
        for table in elf.sections:
            if table.type not in (SHT_SYMTAB, SHT_DYNSYM):
                continue
            for symbol in elf.symbols(table, code):
                is_label = symbol.type == _NOTYPE and not symbol.name.startswith(("$", ".L"))
                if symbol.name and (is_label or symbol.type in (_FUNC, _IFUNC)):
                    if is_arm and symbol.value & 1:
                        symbol = symbol._replace(value=symbol.value - 1)
                        self.thumb.add(symbol.value)
                    yield symbol

    def _choose(self) -> list[Symbol]:
        """Keep the best name at each address, and stretch those without a size to the next."""
        best: dict[int, ElfSymbol] = {}
        for symbol in self._all:
            other = best.setdefault(symbol.value, symbol)
            if other is not symbol and _merit(symbol) > _merit(other):
                best[symbol.value] = symbol
        ends = [s.address + s.size for s in self._binary.sections if s.is_executable]
        bounds = sorted({*best, *ends})
        chosen, covered = [], 0
        for address in sorted(best):
            name, _, size = best[address][:3]
            if address + max(size, 1) <= covered:  # A label or an entry point inside a function.
                continue
            if not size and address < bounds[-1] and address not in ends:
                size = bounds[bisect_right(bounds, address)] - address
            chosen.append(Symbol(name, address, size))
            covered = address + size
        return chosen

    @cached_property
    def _addresses_by_name(self) -> dict[str, dict[int, None]]:
        addresses: dict[str, dict[int, None]] = {}
        for symbol in self._all:
            addresses.setdefault(symbol.name.partition("@")[0], {})[symbol.value] = None
        return addresses

    @cached_property
    def _imports(self) -> list[ElfSymbol]:
        tables = [section for section in self._binary.sections if section.type == SHT_DYNSYM]
        return self._binary.symbols(tables[0]) if tables else []

    @cached_property
    def _slots(self) -> dict[int, tuple[int, int]]:
        binary = self._binary
        tables = [s for s in binary.sections if s.type in (SHT_REL, SHT_RELA) and s.address]
        return {r.offset: (r.symbol, r.addend) for s in tables for r in binary.relocations(s)}

    @cached_property
    def _plt_sections(self) -> list[Section]:
        return [section for name in _PLT_SECTIONS if (section := self._binary.section(name))]

    @cached_property
    def _stubs(self) -> list[Symbol]:
        find = {"x86-64": _x86_stubs, "aarch64": _aarch64_stubs}.get(self._binary.architecture)
        stubs = []
        for section in self._plt_sections if find else ():
            found = list(find(self._binary.data(section), section.address)) if find else []
            ends = [*(address for address, _ in found[1:]), section.address + section.size]
            for (address, slot), end in zip(found, ends, strict=False):
                if name := self.slot_name(slot):
                    stubs.append(Symbol(f"{name}@plt", address, end - address))
        return sorted(stubs, key=lambda stub: stub.address)


def _holding(symbols: list[Symbol], after: int, address: int) -> Symbol | None:
    symbol = symbols[after - 1] if after else None
    return symbol if symbol and address < symbol.address + symbol.size else None


def _merit(symbol: ElfSymbol) -> tuple[bool, bool, bool, int]:
    """Rank aliases as perf does: sized, not weak, global, and with the fewest underscores."""
    underscores = len(symbol.name) - len(symbol.name.lstrip("_"))
    return symbol.size > 0, symbol.binding != _WEAK, symbol.binding == _GLOBAL, -underscores


def _x86_stubs(data: bytes, address: int) -> Iterator[tuple[int, int]]:
    """Yield each stub's address and that of the slot which it jumps through."""
    for offset in range(0, len(data), 8):
        if stub := _X86_STUB.match(data, offset):
            distance = int.from_bytes(stub[1], "little", signed=True)
            yield address + offset, address + stub.end() + distance


def _aarch64_stubs(data: bytes, address: int) -> Iterator[tuple[int, int]]:
    words = [int.from_bytes(data[at : at + 4], "little") for at in range(0, len(data), 4)]
    for index, (adrp, ldr) in enumerate(zip(words, words[1:], strict=False)):  # noqa: RUF007
        if adrp & 0x9F00001F == 0x90000010 and ldr & 0xFFC003FF == 0xF9400211:
            pages = ((adrp >> 3 & 0x1FFFFC | adrp >> 29 & 3) ^ 1 << 20) - (1 << 20)
            here = address + 4 * index
            has_bti = index > 0 and words[index - 1] == 0xD503245F
            yield here - 4 * has_bti, ((here >> 12) + pages << 12) + 8 * (ldr >> 10 & 0xFFF)
