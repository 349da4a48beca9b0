"""Finding the function that the user named among a process's binaries."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hotlens.binary.dwarf import abbreviations as dw
from hotlens.binary.dwarf.encoding import DAMAGE
from hotlens.binary.elf import PT_LOAD, SHT_DYNSYM, SHT_SYMTAB, Elf, ElfError, ElfSymbol, text_at
from hotlens.binary.entries import entries_of, units_of
from hotlens.binary.names import demangle, matches, without_suffix
from hotlens.binary.program import Program
from hotlens.index.binaries import BinaryFinder, is_system
from hotlens.model.benchmarks import Origin
from hotlens.model.frames import Module, SourceLine
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import FoundBinary
from hotlens.workflows.tracing.ptrace import PAGE, Region

_LABEL, _FUNCTION, _INDIRECT = 0, 2, 10
_MOST_LISTED = 20
#: How gcc and clang name the body of an OpenMP region after the function that it is written in.
_OUTLINED = re.compile(r"\._omp_fn\.\d+$|\.omp_outlined(?:\.\d+)?$")


class Loaded(NamedTuple):
    """A binary in a process."""

    path: str
    #: Run-time minus link-time addresses.
    bias: int


@dataclass(frozen=True)
class Function:
    name: str
    symbol: str
    module: str
    #: Its link-time address in the module.
    address: int

    def origin(self, command: Sequence[str]) -> Origin:
        definition = definition_at(self.module, self.address)
        return Origin(
            function=self.name,
            symbol=self.symbol,
            module=self.module,
            file=definition.file if definition else "",
            line=definition.line if definition else 0,
            command=shlex.join(command),
        )


class FunctionFinder:
    """The first binary that has the name settles which symbol it means.

    The same symbol in the user's other binaries, such as a second plug-in, counts as well.
    """

    def __init__(self, query: str, module: str | None) -> None:
        self._query, self._module = query, module
        self._searched: dict[tuple[str, int], list[ElfSymbol]] = {}
        self.function: Function | None = None

    def entries(self, path: str) -> list[ElfSymbol]:
        """Return the function's entry points in a binary: its own, and its copies'."""
        key = (path, os.stat(path).st_mtime_ns)  # A plug-in may be rebuilt and loaded again.
        if key not in self._searched:
            is_wanted = not self._module or self._module in (path, os.path.basename(path))
            is_second = self.function is not None and is_system(path)
            self._searched[key] = self._search(path) if is_wanted and not is_second else []
        return self._searched[key]

    def why_missing(self) -> str:
        own = [path for path, _ in self._searched if not is_system(path)]
        for path in own:
            declared = (name for name, _ in Program(found_binary(path)).declarations())
            if any(matches(self._query, demangle(name), name) for name in declared):
                instead = stand_ins(path, self._query) or "name its caller"
                return (
                    f"{self._query} is inlined everywhere in {os.path.basename(path)}, so it has "
                    f"no calls; {instead}, or mark it `__attribute__((noinline))`"
                )
        where = self._module or "the program or the libraries that it loaded"
        return (
            f"no function is called {self._query} in {where}; `hotlens functions` lists the "
            "hot ones, and a stripped binary needs its debug file"
        )

    def _search(self, path: str) -> list[ElfSymbol]:
        query = self.function.symbol if self.function else self._query
        symbols = [s for s in symbols_named(path, query) if ".cold" not in s.name]
        exact = [s for s in symbols if query in (s.name, without_suffix(s.name))]
        by_address = {s.value: s for s in (exact if exact or self.function else symbols)}
        entries = sorted(by_address.values(), key=lambda symbol: len(symbol.name))
        if entries:
            _check(query, path, entries)
            name = without_suffix(entries[0].name)
            self.function = self.function or Function(demangle(name), name, path, entries[0].value)
        return entries


def definition_at(path: str, address: int) -> SourceLine | None:
    program = Program(found_binary(path))
    symbol = program.symbol_at(address)
    return program.code(symbol).definition if symbol else None


def stand_ins(path: str, query: str) -> str:
    """Say which functions run the code of one that has no calls of its own; or nothing."""
    found = found_binary(path)
    program, holders = Program(found), dict[str, None]()

    def is_meant(symbol: str) -> bool:
        return matches(query, demangle(symbol), symbol)

    parts = ((s.name, _OUTLINED.search(s.name)) for s in program.symbols())
    regions = [name for name, end in parts if end and is_meant(name[: end.start()])]
    for unit in units_of(found):
        with suppress(*DAMAGE):
            for call in entries_of(unit, dw.TAG_INLINED_SUBROUTINE):
                if call.shape.has_addresses and is_meant(
                    call.text(dw.AT_LINKAGE_NAME) or call.name
                ):
                    symbols = (
                        program.symbol_at(at) for at, _ in unit.ranges(call.shape, call.values)
                    )
                    holders |= {without_suffix(symbol.name): None for symbol in symbols if symbol}
        unit.release()
    callers = [name if _OUTLINED.search(name) else demangle(name) for name in holders]
    said = [f"its OpenMP regions are called as {', '.join(regions[:_MOST_LISTED])}"] * bool(regions)
    said += [f"its code is inlined into {', '.join(callers[:_MOST_LISTED])}"] * bool(callers)
    return f"{', and '.join(said)}: name one of these" if said else ""


def loaded_binaries(regions: Sequence[Region]) -> list[Loaded]:
    """List the binaries whose code is mapped, the user's first."""
    found = (binary_of(region) for region in regions if "x" in region.permissions)
    return sorted(dict.fromkeys(filter(None, found)), key=lambda loaded: is_system(loaded.path))


@lru_cache(maxsize=4096)
def binary_of(region: Region) -> Loaded | None:
    """Return the binary whose code a region holds."""
    try:
        segments = Elf(region.path).segments if region.path.startswith("/") else []
    except ElfError:
        return None
    for segment in segments:
        is_inside = segment.offset & -PAGE <= region.offset < segment.offset + segment.file_size
        if segment.type == PT_LOAD and segment.is_executable and is_inside:
            bias = region.start - region.offset + segment.offset - segment.address
            return Loaded(region.path, bias)
    return None


def found_binary(path: str) -> FoundBinary:
    """Pair a binary with its debug file."""
    finder = BinaryFinder(Path(path).parent, [], path)
    return finder.find(Module(path, Elf(path).build_id))[0] or FoundBinary(path, None, False)


def symbols_named(path: str, query: str) -> list[ElfSymbol]:
    """Return the functions that a name may mean. Few of a large program's are demangled."""
    words = re.findall(r"\w+", query.partition("(")[0].partition("<")[0])
    needle = words[-1] if words and "operator" not in query else ""
    found = []
    for elf in map(Elf, dict.fromkeys([path, found_binary(path).debug_path or path])):
        code = {index for index, section in enumerate(elf.sections) if section.is_executable}
        for table in (s for s in elf.sections if s.type in (SHT_SYMTAB, SHT_DYNSYM)):
            names = elf.data(elf.linked(table))
            rows = elf.symbol_rows(table) if needle.encode() in names else ()
            for offset, info, section, value, size in rows:
                if section in code and info & 15 in (_LABEL, _FUNCTION, _INDIRECT):
                    name = text_at(names, offset).partition("@")[0]
                    if needle in name and matches(query, demangle(name), name):
                        found.append(ElfSymbol(name, value, size, info & 15, info >> 4, section))
    return found


def _check(query: str, path: str, entries: list[ElfSymbol]) -> None:
    symbols = sorted({without_suffix(entry.name) for entry in entries})
    if len(symbols) > 1:
        rows = [f"  {demangle(symbol)}  [{symbol}]" for symbol in symbols[:_MOST_LISTED]]
        raise HotlensError("\n".join([f"{query} may be any of these; name one:", *rows]))
    if any(entry.type == _INDIRECT for entry in entries):
        raise HotlensError(
            f"{query} only picks one of several versions when it is loaded; name the version that "
            "runs, which `hotlens functions` shows"
        )
    if Elf(path).section(".go.buildinfo") and "." in symbols[0]:
        raise HotlensError(f"{query} is Go code, whose runtime forbids hooking its returns")
