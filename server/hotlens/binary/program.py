"""An executable, library or object with its DWARF: addresses to functions, lines and code."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import TypeVar

from hotlens.binary.disassembly import decode, outside_targets
from hotlens.binary.dwarf.debug_info import DebugInfo, Stack
from hotlens.binary.elf import Elf, ElfError, address_of_offset, is_object
from hotlens.binary.names import demangle
from hotlens.binary.objects import ObjectFile
from hotlens.binary.symbols import Symbol, SymbolTable
from hotlens.children import cores, map_shares
from hotlens.model.code import Code
from hotlens.model.frames import SourceLine
from hotlens.model.problems import Problem
from hotlens.model.recordings import FoundBinary

__all__ = ["Program", "Symbol"]

_Answer = TypeVar("_Answer")
#: Stacks by address, checksums and problems.
_Lines = tuple[dict[int, Stack], dict[str, str], list[Problem]]
_MOST_PROCESSES = 8


class Program:
    """Addresses are link-time ones. No question raises: what cannot be read is in ``problems``.

    Every question about lines reads the units that it needs anew, so ask in batches.
    """

    def __init__(self, found: FoundBinary) -> None:
        self.problems: list[Problem] = []
        self._found = found
        self._binary = self._open(found.path)
        is_separate = found.debug_path != found.path
        self._debug = self._open(found.debug_path) if is_separate else self._binary
        self.architecture = self._binary.architecture if self._binary else ""

    def address_of_offset(self, offset: int) -> int | None:
        return address_of_offset(self._binary.segments if self._binary else (), offset)

    def read(self, address: int, size: int) -> bytes:
        """Return the bytes at an address, or as many of them as the file has."""
        binary = self._binary
        return self._ask(lambda: binary.read_at_address(address, size), b"") if binary else b""

    def symbol_at(self, address: int) -> Symbol | None:
        try:
            return self._symbols.at(address) if self._symbols else None
        except ElfError as error:
            self._report(self._found.path, str(error))
            return None

    def symbols_named(self, name: str) -> list[Symbol]:
        """Return the functions with exactly this mangled name, be it an alias."""
        return self._symbols.named(name) if self._symbols else []

    def symbols(self) -> Sequence[Symbol]:
        """Return one symbol for each function, ascending."""
        return self._symbols.all if self._symbols else []

    def lines_at(self, addresses: Sequence[int]) -> list[Stack]:
        """Return each address's frames, inlined ones first. A frame may be on line 0."""
        stacks = self._ask_dwarf(lambda dwarf: self._shared_lines(dwarf, addresses)) or {}
        return [stacks.get(address, ()) for address in addresses]

    def code(self, symbol: Symbol) -> Code:
        return self.codes([symbol])[0]

    def codes(self, symbols: Sequence[Symbol]) -> list[Code]:
        """Disassemble functions and give each instruction its lines."""
        codes = [self._decoded(symbol) for symbol in symbols]
        stacks = iter(self.lines_at([c.address + offset for c in codes for offset in c.offsets]))
        for code in codes:
            code.set_origins(list(islice(stacks, len(code.offsets))))
            code.definition = _definition(code)
            if not code.stacks:
                code.origins = []
        return codes

    def checksums(self) -> dict[str, str]:
        """Return the MD5, by path, of the sources that answers named, where DWARF 5 has one."""
        return self._dwarf.checksums if self._dwarf else {}

    def symbols_at_line(self, is_wanted_file: Callable[[str], bool], line: int) -> list[Symbol]:
        """Return the functions that hold a line's code, or that of a call inlined at it."""
        addresses = self._ask_dwarf(lambda dwarf: dwarf.addresses_of_line(is_wanted_file, line))
        return list(dict.fromkeys(filter(None, map(self.symbol_at, sorted(addresses or ())))))

    def declarations(self) -> Iterator[tuple[str, SourceLine]]:
        """Yield each function's linkage name, or else name, and where it is declared.

        Functions that were only inlined are included.
        """
        return iter(self._ask_dwarf(lambda dwarf: list(dwarf.declarations())) or ())

    @cached_property
    def _symbols(self) -> SymbolTable | None:
        binary = self._binary
        return self._ask(lambda: SymbolTable(binary, self._debug), None) if binary else None

    @cached_property
    def _dwarf(self) -> DebugInfo | None:
        if not (debug := self._debug):
            return None
        path = self._found.path
        return self._ask(lambda: DebugInfo(debug, path, self._name_at, self.problems), None)

    def _shared_lines(self, dwarf: DebugInfo, addresses: Sequence[int]) -> dict[int, Stack]:
        shares = dwarf.shares(addresses, min(cores(), _MOST_PROCESSES))
        if len(shares) == 1:
            return dwarf.lines_at(addresses)
        stacks = {}
        elsewhere = partial(_look_up_anew, self._found)
        for found, checksums, problems in map_shares(self._look_up, elsewhere, shares):
            stacks.update(found)
            dwarf.checksums.update(checksums)
            self.problems += [problem for problem in problems if problem not in self.problems]
        return stacks

    def _look_up(self, addresses: list[int]) -> _Lines:
        stacks = self._ask_dwarf(lambda dwarf: dwarf.lines_at(addresses))
        return stacks or {}, self.checksums(), self.problems

    def _name_at(self, address: int) -> str:
        symbol = self.symbol_at(address)
        return symbol.name if symbol else ""

    def _decoded(self, symbol: Symbol) -> Code:
        name, table = demangle(symbol.name), self._symbols
        code = Code(
            name=name,
            kind="function",
            architecture="thumb" if table and symbol.address in table.thumb else self.architecture,
            symbol=symbol.name if symbol.name != name else "",
            module=self._found.path,
            address=symbol.address,
            data=self.read(symbol.address, symbol.size),
        )
        decode(code)
        if isinstance(binary := self._binary, ObjectFile):
            for at, target, distance in self._ask(partial(binary.references, code), None) or ():
                code.targets[at] = _label(target, distance)
        for address in sorted(outside_targets(code)):
            if target := self._target_name(address):
                code.targets[address] = target
        return code

    def _target_name(self, address: int) -> str:
        if symbol := self.symbol_at(address):
            return _label(symbol.name, address - symbol.address)
        table = self._symbols
        return demangle(self._ask(lambda: table.slot_name(address), "")) if table else ""

    def _open(self, path: str | None) -> Elf | None:
        try:
            elf = Elf(path) if path else None
            return ObjectFile(elf.path) if elf and is_object(elf.read(0, 20)) else elf
        except ElfError as error:
            self._report(path or "", str(error))
            return None

    def _ask_dwarf(self, question: Callable[[DebugInfo], _Answer]) -> _Answer | None:
        dwarf = self._dwarf
        return self._ask(lambda: question(dwarf), None) if dwarf else None

    def _ask(self, question: Callable[[], _Answer], otherwise: _Answer) -> _Answer:
        """Discard an answer that may mix the bytes of two builds."""
        try:
            answer = question()
        except ElfError as error:
            self._report(self._found.path, str(error))
            answer = otherwise
        for elf in (self._binary, self._debug):
            if elf and elf.is_changed():
                self._report(elf.path, "it was overwritten while it was read")
                return otherwise
        return answer

    def _report(self, path: str, cause: str) -> None:
        remedy = "put the recorded build in the workspace, or record again"
        problem = Problem(f"{os.path.basename(path)}: {cause}", remedy, file=path)
        if problem not in self.problems:
            self.problems.append(problem)


def _look_up_anew(found: FoundBinary, addresses: list[int]) -> _Lines:
    return Program(found)._look_up(addresses)


def _label(symbol: str, distance: int) -> str:
    part = ".cold" if ".cold" in symbol else ""
    return demangle(symbol) + part + (f"{distance:+#x}" if distance else "")


def _definition(code: Code) -> SourceLine | None:
    """Return where the function is declared or, failing that, its first line."""
    outermost = [stack[-1] for stack in code.stacks]
    for frame in outermost:
        if line := frame.function_line:
            return SourceLine(frame.file, line, frame.function, line)
    return next((frame for frame in outermost if frame.line), None)
