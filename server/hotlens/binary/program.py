"""An executable, library or object with its DWARF: addresses to functions, lines and code."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import chain
from typing import TypeVar

import numpy as np

from hotlens.binary.disassembly import decode, decode_function, outside_targets
from hotlens.binary.dwarf.debug_info import DebugInfo
from hotlens.binary.elf import Elf, ElfError, address_of_offset, is_object
from hotlens.binary.mentions import addresses_in_files
from hotlens.binary.names import demangle
from hotlens.binary.objects import ObjectFile
from hotlens.binary.symbols import Symbol, SymbolTable
from hotlens.children import cores, map_forked, map_shares
from hotlens.model.code import Code
from hotlens.model.columns import Ragged, changes, in_order_of_appearance
from hotlens.model.frames import SourceLine
from hotlens.model.problems import Problem
from hotlens.model.process import may_fork
from hotlens.model.recordings import FoundBinary
from hotlens.model.stack_table import LINE_BITS, Stack, StackTable, TableBuilder, TabledStacks

__all__ = ["Program", "Symbol"]

_Answer = TypeVar("_Answer")
#: A table, each address's key in it, checksums and problems.
_Lines = tuple[StackTable, np.ndarray, dict[str, str], list[Problem]]
_MOST_PROCESSES = 8


class Program:
    """Addresses are link-time ones. No question raises: what cannot be read is in ``problems``.

    Every question about lines reads the units that it needs anew, so ask in batches.
    """

    def __init__(self, found: FoundBinary, progress: Callable[[float], None] | None = None) -> None:
        """``progress`` is told the share that is done of each question about lines."""
        self.problems: list[Problem] = []
        self._found, self._progress = found, progress
        self._target_names: dict[int, str] = {}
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
        valid = [address for address in addresses if 0 <= address < 1 << 64]
        table, keys = self._stacks_at(np.array(valid, np.uint64))
        stacks = dict(zip(valid, table.stacks(keys), strict=True))
        return [stacks.get(address, ()) for address in addresses]

    def code(self, symbol: Symbol) -> Code:
        return self.codes([symbol])[0]

    def codes(self, symbols: Sequence[Symbol]) -> list[Code]:
        """Disassemble functions and give each instruction its lines."""
        return self.codes_and_lines(symbols, lambda codes: [])[0]

    def codes_and_lines(
        self, symbols: Sequence[Symbol], others: Callable[[list[Code]], list[int]]
    ) -> tuple[list[Code], dict[int, Stack]]:
        """Like ``codes``; the same pass looks up the addresses that ``others`` gives."""
        codes = list(map(self.decoded, symbols))
        sizes = np.array([len(code.offsets) for code in codes], np.int64)
        addresses = np.fromiter(chain.from_iterable(code.offsets for code in codes), np.uint64)
        addresses += np.repeat(np.array([code.address for code in codes], np.uint64), sizes)
        loose = others(codes)
        table, keys = self._stacks_at(np.append(addresses, np.array(loose, np.uint64)))
        _set_origins(codes, table, Ragged.from_lengths(sizes, keys[: len(addresses)]))
        return codes, dict(zip(loose, table.stacks(keys[len(addresses) :]), strict=True))

    def main_sources(self, addresses: Sequence[int]) -> set[str]:
        """Return the paths of the sources that were compiled to these ascending addresses."""
        return self._ask_dwarf(lambda dwarf: dwarf.main_sources(addresses)) or set()

    def checksums(self) -> dict[str, str]:
        """Return the MD5, by path, of the sources that answers named, where DWARF 5 has one."""
        return self._dwarf.checksums if self._dwarf else {}

    def symbols_at_line(self, is_wanted_file: Callable[[str], bool], line: int) -> list[Symbol]:
        """Return the functions that hold a line's code, or that of a call inlined at it."""
        found = self._ask_dwarf(lambda dwarf: dwarf.addresses_of_line(is_wanted_file, line))
        starts, is_wanted_file = sorted(found or ()), cache(is_wanted_file)
        # gold leaves the calls in removed functions at small addresses, which live code may have.
        addresses = [
            address
            for address, stack in zip(starts, self.lines_at(starts), strict=True)
            if any(frame.line == line and is_wanted_file(frame.file) for frame in stack)
        ]
        return list(dict.fromkeys(filter(None, map(self.symbol_at, addresses))))

    def symbols_in_files(self, is_wanted_file: Callable[[str], bool]) -> list[Symbol]:
        """Return the functions that hold code of some files, and perhaps a few others."""
        if not (debug := self._debug):
            return []
        found = self._ask(lambda: set(addresses_in_files(debug, cache(is_wanted_file))), set[int]())
        return list(dict.fromkeys(filter(None, map(self.symbol_at, sorted(found)))))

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

    def _stacks_at(self, addresses: np.ndarray) -> tuple[StackTable, np.ndarray]:
        if len(addresses):
            # Asking for the first indexes too picks a sort that is quick on ascending runs.
            ascending, _, which = np.unique(addresses, return_index=True, return_inverse=True)
            if found := self._ask_dwarf(lambda dwarf: self._shared_lines(dwarf, ascending)):
                return found[0], found[1][which]
        return TableBuilder().table(), np.full(len(addresses), -1)

    def _shared_lines(
        self, dwarf: DebugInfo, addresses: np.ndarray
    ) -> tuple[StackTable, np.ndarray]:
        dwarf.progress = self._progress or dwarf.progress
        shares = dwarf.shares(addresses, min(cores(), _MOST_PROCESSES), are_copies=may_fork())
        if len(shares) == 1:
            return self._look_up(addresses)[:2]
        builder, keys = TableBuilder(), np.full(len(addresses), -1)
        parts = [addresses[share] for share in shares]
        if may_fork():
            answers = map_forked(self._look_up, partial(self._look_up_quietly, dwarf), parts)
        else:
            answers = map_shares(self._look_up, partial(_look_up_anew, self._found), parts)
        for share, (table, found, checksums, problems) in zip(shares, answers, strict=True):
            keys[share] = builder.add(table, found)
            dwarf.checksums.update(checksums)
            self.problems += [problem for problem in problems if problem not in self.problems]
        return builder.table(), keys

    def _look_up(self, addresses: np.ndarray) -> _Lines:
        builder = TableBuilder()
        keys = self._ask_dwarf(lambda dwarf: dwarf.stacks_at(addresses, builder))
        keys = np.full(len(addresses), -1) if keys is None else keys
        return builder.table(), keys, self.checksums(), self.problems

    def _look_up_quietly(self, dwarf: DebugInfo, addresses: np.ndarray) -> _Lines:
        dwarf.progress = lambda share: None
        return self._look_up(addresses)

    def _name_at(self, address: int) -> str:
        symbol = self.symbol_at(address)
        return symbol.name if symbol else ""

    def decoded(self, symbol: Symbol) -> Code:
        """Disassemble a function, and look up no lines."""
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
        if isinstance(binary := self._binary, ObjectFile):
            decode(code)
            for at, target, distance in self._ask(partial(binary.references, code), None) or ():
                code.targets[at] = _label(target, distance)
            outside = outside_targets(code)
        else:
            outside = decode_function(code)
        for address in sorted(outside):
            if address not in self._target_names:
                self._target_names[address] = self._target_name(address)
            if target := self._target_names[address]:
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
        if path.endswith(".o"):  # No recording names an object.
            remedy = "build it again without -flto, or run `hotlens compile` on its source"
        problem = Problem(f"{os.path.basename(path)}: {cause}", remedy, file=path)
        if problem not in self.problems:
            self.problems.append(problem)


def _look_up_anew(found: FoundBinary, addresses: np.ndarray) -> _Lines:
    return Program(found)._look_up(addresses)


def _label(symbol: str, distance: int) -> str:
    part = ".cold" if ".cold" in symbol else ""
    return demangle(symbol) + part + (f"{distance:+#x}" if distance else "")


def _set_origins(codes: list[Code], table: StackTable, keys: Ragged) -> None:
    """Give codes their stacks and definitions. ``keys`` has a row per code, by instruction."""
    traced = np.flatnonzero(keys.items >= 0)
    owners, items = keys.owners()[traced].astype(np.int64), keys.items[traced]
    is_first = changes(items) | changes(owners)  # Most instructions repeat the one before.
    used, which = np.unique(items[is_first], return_inverse=True)
    pairs, runs = in_order_of_appearance(owners[is_first] << 32 | which)
    holders = pairs >> 32
    stacks = Ragged.from_lengths(
        np.bincount(holders, minlength=len(codes)), used[pairs & 0xFFFFFFFF]
    )
    origins = Ragged(keys.starts, np.full(len(keys.items), -1))
    origins.items[traced] = runs[np.cumsum(is_first) - 1] - stacks.starts[owners]
    for index, code in enumerate(codes):
        start, end = stacks.starts[index : index + 2]
        if start < end:
            code.stacks = TabledStacks(table, stacks.items[start:end])
            code.origins = origins.row(index)
    # A function is defined where it is declared or, failing that, at its first line.
    outermost = table.outermost(stacks.items)
    is_declared = table.function_line[outermost >> LINE_BITS] > 0
    for is_wanted in (outermost % (1 << LINE_BITS) > 0, is_declared):
        firsts = np.flatnonzero(is_wanted)[changes(holders[is_wanted])]
        for index, x in zip(holders[firsts].tolist(), table.lines(outermost[firsts]), strict=True):
            line = x.function_line or x.line
            codes[index].definition = SourceLine(x.file, line, x.function, x.function_line)
