"""What a printed address means.

It is a file offset, a link-time address or a run-time one, depending on perf's version and on
whether the sample has a chain. Each reading is checked against the printed symbol and offset,
which also catches a binary that was rebuilt since.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from hotlens.binary.names import demangle, readable
from hotlens.binary.program import Program, Symbol
from hotlens.formats._runtimes import cpython, recognise
from hotlens.formats.perf.spaces import is_file
from hotlens.formats.perf_script.parser import Printed, Region
from hotlens.model.frames import (
    ElfAddress,
    Frame,
    Module,
    ProcessAddress,
    Site,
    SourceLine,
)
from hotlens.model.problems import Problem
from hotlens.model.readers import Lookup

_PAGE = 4096
#: Starts the five bytes of a direct call on x86.
_CALL = b"\xe8"
#: These differ from machine to machine, and have none of the user's lines.
_SYSTEM = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")
#: The labels of a process's own memory. Any other word in brackets is a module of the kernel.
_USER = "vdso|vsyscall|vvar|vectors|sigpage|uprobes|unknown|heap|stack|anon|JIT|jit"
_KERNEL = re.compile(rf"\[(guest\.)?kernel|\[(?!{_USER})[\w.-]+\]|.*\.ko(\.\w+)?$")
#: Android's runtime names its generated code so, and writes no jitdump.
_ANDROID_JIT = re.compile(r"\[JIT \w+ cache|.*\bjit-(code-|zygote-)?cache")
_NO_BINARY = "perf script did not name the binary"
_NOT_FOUND = "the binary was not found"
_NO_MATCH = "the printed address and symbol do not fit the binary"


def is_kernel(printed: Printed) -> bool:
    return printed.address >= 0xFFFF << 48 or bool(_KERNEL.match(printed.binary))


class Addresses:
    def __init__(
        self, paths: Iterable[str], regions: dict[str, list[Region]], lookup: Lookup
    ) -> None:
        """``paths`` are the binaries that the text names."""
        self._regions, self._lookup = regions, lookup
        self._paths = [path for path in paths if path.startswith("/") and is_file(path)]
        self._program, self._symbols = cache(self._open), cache(self._symbols_by_name)
        self._has_jitdumps = cache(lambda: bool(lookup.recordings("jitdump")))
        #: The binaries that some printed address did not fit.
        self.misfits: set[str] = set()
        #: What the runtimes of generated code do not supply.
        self.lacks: dict[Problem, None] = {}

    def frame(self, printed: Printed, pid: int, is_return: bool) -> Frame:
        if is_kernel(printed):
            return Site(function=readable(printed.symbol), module="[kernel]")
        if printed.binary in ("", "inlined"):
            return self._in_any_binary(printed, is_return)
        if _ANDROID_JIT.match(printed.binary):
            return Site(function=printed.symbol, module="[jit]")
        if not is_file(printed.binary):
            return self._generated(printed, pid, is_return)
        if printed.binary.startswith("["):
            return Site(function=printed.symbol, module=printed.binary)
        if self._program(printed.binary) is None:
            return _as_printed(printed, is_return, _NOT_FOUND)
        address = self._address(printed.binary, printed)
        if address is None:
            if printed.symbol and not printed.binary.startswith(_SYSTEM):
                self.misfits.add(printed.binary)
            return _as_printed(printed, is_return, _NO_MATCH)
        return ElfAddress(self._module(printed.binary), address, is_return)

    def are_returns(self, callers: Iterable[Printed]) -> bool:
        """Tell return addresses from a call's last byte (perf's unwinder) and first byte (LBR)."""
        votes = 0
        for printed in callers:
            program = self._program(printed.binary) if printed.binary in self._paths else None
            if not program or (address := self._address(printed.binary, printed)) is None:
                continue
            if program.architecture.startswith("x86"):
                after, last, first = (program.read(address - n, 1) == _CALL for n in (5, 4, 0))
                votes += 1 if after else -(last or first)
            elif program.architecture == "aarch64":
                votes += -1 if address % 4 else 1
        return votes >= 0

    def _generated(self, printed: Printed, pid: int, is_return: bool) -> Frame:
        if printed.symbol.startswith(cpython.PREFIX) or (
            printed.symbol and not self._has_jitdumps()
        ):
            known = recognise(printed.symbol, self._lookup.source_text)
            self.lacks |= dict.fromkeys(known.problems())
            return known.site(known.missing or "no jitdump was found")
        owner = re.search(r"perf-(\d{1,9})\.map$", printed.binary)
        return ProcessAddress(int(owner[1]) if owner else pid, printed.address, is_return)

    def _in_any_binary(self, printed: Printed, is_return: bool) -> Frame:
        """Take the one binary in which both the symbol's name and its address fit."""
        paths = (self._paths or self._lookup.binaries()) if printed.symbol else ()
        fits = [
            (path, address)
            for path in paths
            if (address := self._address(path, printed)) is not None
            and self._has_name(path, address, printed)
        ]
        if len(fits) == 1:
            return ElfAddress(self._module(fits[0][0]), fits[0][1], is_return)
        return _as_printed(printed, is_return, _NO_BINARY)

    def _has_name(self, path: str, address: int, printed: Printed) -> bool:
        program = self._program(path)
        if printed.binary == "inlined" and printed.offset is not None:
            return True  # The name is the debug information's, and the offset the symbol's.
        symbol = program.symbol_at(address) if program else None
        return symbol in self._symbols(path).get(_bare(printed.symbol), ())

    def _address(self, path: str, printed: Printed) -> int | None:
        if (program := self._program(path)) is None:
            return None
        for address in self._readings(path, program, printed):
            symbol = program.symbol_at(address)
            if not printed.symbol or (symbol and self._fits(path, symbol, address, printed)):
                return address
        # Wherever a binary is loaded, its addresses keep their place in a page.
        in_named = [
            address
            for symbol in self._symbols(path).get(_bare(printed.symbol), ())
            for address in range(
                symbol.address + (printed.address - symbol.address) % _PAGE,
                symbol.address + symbol.size,
                _PAGE,
            )
            if printed.offset in (None, address - symbol.address)
        ]
        return in_named[0] if len(in_named) == 1 else None

    def _readings(self, path: str, program: Program, printed: Printed) -> Iterator[int]:
        regions = self._regions.get(path, ())
        offsets = [
            printed.address - region.start + region.file_offset
            for region in regions
            if region.start <= printed.address < region.end
        ]
        if printed.is_in_chain:
            offsets.append(printed.address)
        yield from filter(None, map(program.address_of_offset, offsets))
        if program.symbol_at(printed.address):
            yield printed.address

    def _fits(self, path: str, symbol: Symbol, address: int, printed: Printed) -> bool:
        if printed.offset is not None:
            return address - symbol.address == printed.offset
        named = self._symbols(path).get(_bare(printed.symbol))
        return named is None or symbol in named

    def _module(self, path: str) -> Module:
        return Module(path, next((region.build_id for region in self._regions.get(path, ())), ""))

    def _open(self, path: str) -> Program | None:
        found = self._lookup.binary(self._module(path))
        return Program(found) if found else None

    def _symbols_by_name(self, path: str) -> dict[str, list[Symbol]]:
        program, symbols = self._program(path), defaultdict(list)
        for symbol in program.symbols() if program else ():
            symbols[_bare(demangle(symbol.name))].append(symbol)
        return symbols


def _as_printed(printed: Printed, is_return: bool, why: str) -> Site:
    # For a caller, perf prints the line that it returns to, which is often not the call's.
    name = readable(printed.symbol)
    if printed.line and not is_return:
        return Site((SourceLine(printed.file, printed.line, name),), name, printed.binary)
    module = "" if printed.binary == "inlined" else printed.binary
    why = "" if module.startswith(_SYSTEM) else why
    return Site(function=name, module=module, unresolved=why)


@cache
def _bare(name: str) -> str:
    """Reduce a name to what every demangler agrees on: its last identifier."""
    name, n_changes = demangle(name).partition("@")[0], 1
    while n_changes:
        name, n_changes = re.subn(r"<[^<>]*>|\([^()]*\)|\[[^][]*\]|\{[^{}]*\}", "", name)
    return next(reversed(re.findall(r"[\w.]+", name.removesuffix(" const"))), name)
