"""An x86-64 binary as the loader sees it: its pages, symbols and relocations."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from hotlens.binary.elf import PT_LOAD, SHT_DYNSYM, SHT_RELA, SHT_SYMTAB, Elf, ElfSymbol, Segment
from hotlens.workflows.tracing.functions import found_binary
from hotlens.workflows.tracing.ptrace import PAGE

_OBJECT, _FUNCTION, _FILE, _THREAD_LOCAL, INDIRECT = 1, 2, 4, 6, 10
#: Types of relocation.
ABSOLUTE, COPY, GLOBAL_DATA, JUMP_SLOT, RELATIVE, RESOLVED = 1, 5, 6, 7, 8, 37
_PT_TLS, _PT_RELRO, _WRITABLE, _RESERVED_SECTIONS = 7, 0x6474E552, 2, 0xFF00
#: gcc numbers a function's static variables anew in every build, and LTO its private names.
_NUMBER = re.compile(r"(?:\.(?:lto_priv|llvm))?\.\d+$")


class Named(NamedTuple):
    """A symbol. Benchmarks store these."""

    name: str
    #: The source that a private symbol is from.
    file: str
    #: Link-time; for a thread's variable, its offset.
    address: int
    size: int
    kind: Literal["function", "constant", "variable", "thread"]

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def stem(self) -> str:
        return self.name if self.kind == "function" else _NUMBER.sub("", self.name)


class Relocation(NamedTuple):
    address: int
    type: int
    symbol: ElfSymbol
    addend: int

    @property
    def is_from_loader(self) -> bool:
        """Whether the value depends on other binaries, and is one that the program leaves alone."""
        return self.type not in (RELATIVE, RESOLVED, COPY, ABSOLUTE)

    @property
    def key(self) -> str:
        """What names the same slot in another build."""
        type = GLOBAL_DATA if self.type == JUMP_SLOT else self.type
        return f"{type} {self.symbol.name} {self.addend}"


class Image:
    """Addresses are link-time ones."""

    def __init__(self, path: str) -> None:
        self.path, self.elf = path, Elf(path)
        self.segments = [segment for segment in self.elf.segments if segment.type == PT_LOAD]
        start = min((segment.address for segment in self.segments), default=0)
        end = max((s.address + s.memory_size for s in self.segments), default=0)
        self.extent = range(start & -PAGE, -(-end // PAGE) * PAGE)
        self.is_movable = self.elf.read(16, 1) == b"\3"

    def page(self, address: int) -> bytearray:
        data = bytearray(PAGE)
        for segment in self.segments:
            start = max(address, segment.address)
            if (end := min(address + PAGE, segment.address + segment.file_size)) > start:
                data[start - address : end - address] = self.elf.read_at_address(start, end - start)
        return data

    def permissions(self, page: int) -> str:
        flags = [s.flags for s in self.segments if _overlaps(s, page)]
        has = {
            letter: any(f & bit for f in flags)
            for letter, bit in zip("rwx", (4, 2, 1), strict=True)
        }
        return "".join(letter if has[letter] else "-" for letter in has) + "p"

    def is_constant(self, page: int) -> bool:
        """Say whether a page in memory is as the file has it."""
        return self.permissions(page).startswith("r-")

    @cached_property
    def thread_bytes(self) -> int:
        return sum(s.memory_size for s in self.elf.segments if s.type == _PT_TLS)

    @cached_property
    def symbols(self) -> list[Named]:
        elf = Elf(found_binary(self.path).debug_path or self.path)
        tables = [s for kind in (SHT_SYMTAB, SHT_DYNSYM) for s in elf.sections if s.type == kind]
        found, file = [], ""
        for symbol in elf.symbols(tables[0]) if tables else ():
            file = symbol.name if symbol.type == _FILE else file
            is_defined = symbol.size and 0 < symbol.section < _RESERVED_SECTIONS
            if is_defined and symbol.type in (_OBJECT, _FUNCTION, _THREAD_LOCAL):
                name, owner = symbol.name.partition("@")[0], "" if symbol.binding else file
                found.append(Named(name, owner, symbol.value, symbol.size, self._kind(symbol)))
        return sorted(found, key=lambda symbol: symbol.address)

    @cached_property
    def exports(self) -> dict[str, ElfSymbol]:
        """Of several versions of a symbol, the default one."""
        versions = self.elf.data(".gnu.version")
        return {
            symbol.name: symbol
            for index, symbol in enumerate(self._dynamic)
            if symbol.section and symbol.binding and versions[2 * index + 1 :][:1] < b"\x80"
        }

    def relocations(self) -> Iterator[Relocation]:
        nothing = ElfSymbol("", 0, 0, 0, 0, 0)
        for table in self.elf.sections:
            if table.type == SHT_RELA and table.address:
                for address, type, symbol, addend in self.elf.relocations(table):
                    yield Relocation(
                        address, type, self._dynamic[symbol] if symbol else nothing, addend
                    )
        for address in self._packed_relocations():
            addend = int.from_bytes(self.elf.read_at_address(address, 8), "little")
            yield Relocation(address, RELATIVE, nothing, addend)

    def _packed_relocations(self) -> Iterator[int]:
        """An even word is an address; an odd one has a bit for each of the next 63 words."""
        address = 0
        for word in memoryview(self.elf.data(".relr.dyn")).cast("Q"):
            if word & 1:
                yield from (address + 8 * bit for bit in range(63) if word >> bit + 1 & 1)
                address += 8 * 63
            else:
                yield word
                address = word + 8

    @cached_property
    def _dynamic(self) -> list[ElfSymbol]:
        tables = (section for section in self.elf.sections if section.type == SHT_DYNSYM)
        return next(map(self.elf.symbols, tables), [])

    def _kind(self, symbol: ElfSymbol) -> Literal["function", "constant", "variable", "thread"]:
        if symbol.type != _OBJECT:
            return "function" if symbol.type == _FUNCTION else "thread"
        holders = [s for s in self.elf.segments if 0 <= symbol.value - s.address < s.memory_size]
        is_writable = any(s.type == PT_LOAD and s.flags & _WRITABLE for s in holders)
        is_sealed = any(s.type == _PT_RELRO for s in holders)
        return "variable" if is_writable and not is_sealed else "constant"


def paired(old: list[Named], new: list[Named]) -> dict[Named, Named]:
    """Match two builds' symbols by name; namesakes by their file, and then in order."""
    pairs: dict[Named, Named] = {}
    for by_file in (True, False):
        taken = set(pairs.values())
        left = [s for s in old if s not in pairs], [s for s in new if s not in taken]
        before, after = (_keyed(symbols, by_file=by_file) for symbols in left)
        pairs |= {symbol: after[key] for key, symbol in before.items() if key in after}
    return pairs


def _keyed(symbols: list[Named], *, by_file: bool) -> dict[tuple[object, ...], Named]:
    """The key counts the namesakes, so that none is matched if one has come or gone."""
    names = [(s.stem, s.file * by_file, s.kind == "thread") for s in symbols]
    totals, seen, keyed = Counter(names), Counter[object](), dict[tuple[object, ...], Named]()
    for name, symbol in sorted(zip(names, symbols, strict=True), key=lambda row: _rank(row[1])):
        keyed[name, totals[name], seen[name]] = symbol
        seen[name] += 1
    return keyed


def _rank(symbol: Named) -> tuple[int, str]:
    return len(symbol.name), symbol.name


def _overlaps(segment: Segment, page: int) -> bool:
    return segment.address < page + PAGE and page < segment.address + segment.memory_size
