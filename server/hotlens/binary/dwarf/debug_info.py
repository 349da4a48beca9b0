"""The questions that are put to a binary's DWARF."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Literal

from hotlens.binary.dwarf import abbreviations as dw
from hotlens.binary.dwarf.encoding import DAMAGE
from hotlens.binary.dwarf.line_table import LineTable, Rows
from hotlens.binary.dwarf.other_files import SplitUnits, find_supplement
from hotlens.binary.dwarf.ranges import Range
from hotlens.binary.dwarf.scopes import Declarations, Function, Scope, find_scopes, within
from hotlens.binary.dwarf.units import DwarfFile, Unit
from hotlens.binary.elf import Elf
from hotlens.binary.names import MANGLED, demangle
from hotlens.model import limits
from hotlens.model.frames import SourceLine
from hotlens.model.problems import Problem

Stack = tuple[SourceLine, ...]

#: This much of ``.debug_info`` takes about twice as long to search as a process takes to start.
SHARE_BYTES = 24 << 20
#: An address takes about as long as this many bytes of its unit.
_ADDRESS_BYTES = 500
#: How much of the units that were referred to stays in memory from one unit to the next.
_KEPT_BYTES = 32 << 20


class DebugInfo:
    """Answers with what can be read, and adds the rest to ``problems``."""

    def __init__(
        self, elf: Elf, binary: str, symbol_at: Callable[[int], str], problems: list[Problem]
    ) -> None:
        #: The MD5 of each source that an answer named, where the compiler wrote one.
        self.checksums: dict[str, str] = {}
        self._binary, self._symbol_at, self._problems = binary, symbol_at, problems
        code = [section for section in elf.sections if section.is_executable and section.size]
        first = min((section.address for section in code), default=0)
        live = range(first, max((section.address + section.size for section in code), default=0))
        self._file = DwarfFile(elf, live)
        self._split_units = SplitUnits([binary, elf.path])
        self._declarations = Declarations()
        self._demangle = cache(demangle)
        self._ranges: dict[Unit, list[Range]] = {}
        self._is_dwo_missing = False
        if link := elf.debugaltlink:
            if supplement := find_supplement(elf, *link):
                self._file.supplement = DwarfFile(supplement, live)
            else:
                cause = f"inlined functions have no names, because {link[0]} is missing"
                self._report(cause, "install or copy that file too", "note")

    def lines_at(self, addresses: Iterable[int]) -> dict[int, Stack]:
        """Return the frames, innermost first, of those addresses that have any."""
        stacks: dict[int, Stack] = {}
        ascending = sorted(set(addresses))
        for unit in self._units() if ascending else ():
            with self._reading(unit):
                # An inline function may be claimed by every unit that compiled it; the first wins.
                if held := [a for a in within(self._ranges_of(unit), ascending) if a not in stacks]:
                    stacks.update(self._stacks(unit, held))
            if len(stacks) == len(ascending):
                break
        return stacks

    def shares(self, addresses: Iterable[int], n_processes: int) -> list[list[int]]:
        """Divide addresses by unit into as many similar shares of work as are worth a process."""
        left, work = set(addresses), []
        section = self._file.elf.section(".debug_info")
        # Every process would unpack a compressed section whole.
        if section and not section.is_compressed and section.size > SHARE_BYTES:
            ascending = sorted(left)
            for unit in self._units():
                with self._reading(unit):
                    if held := left.intersection(within(self._ranges_of(unit), ascending)):
                        work.append((unit.size + _ADDRESS_BYTES * len(held), held))
                        left -= held
        n_shares = max(1, min(n_processes, len(work), sum(size for size, _ in work) // SHARE_BYTES))
        sizes, shares = [0] * n_shares, [list(left), *([] for _ in range(n_shares - 1))]
        for size, held in sorted(work, key=lambda item: -item[0]):
            smallest = sizes.index(min(sizes))
            sizes[smallest] += size
            shares[smallest] += held
        return shares

    def addresses_of_line(self, is_wanted_file: Callable[[str], bool], line: int) -> set[int]:
        """Return where each piece of a line's code starts, calls inlined at it included."""
        addresses: set[int] = set()
        is_wanted_file = cache(is_wanted_file)
        for unit in self._units():
            with self._reading(unit):
                if not (table := unit.line_table):
                    continue
                files = {
                    i for i, f in enumerate(table.files()) if f.path and is_wanted_file(f.path)
                }
                if files:
                    addresses.update(self._rows_of_line(table, files, line))
                    addresses.update(_calls_at_line(self._whole(unit), files, line))
        # gold leaves the calls in removed functions at small addresses, which live code may have.
        return {
            address
            for address, stack in self.lines_at(addresses).items()
            if any(frame.line == line and is_wanted_file(frame.file) for frame in stack)
        }

    def declarations(self) -> Iterator[tuple[str, SourceLine]]:
        """Yield the linkage name, or else the name, and the place of every function, once."""
        seen: set[Function] = set()
        for unit in self._units():
            functions = []
            with self._reading(unit):
                whole = self._whole(unit)
                for shape, values, _ in whole.entries(_is_definition, is_thorough=True):
                    functions.append(self._declarations.of(whole, shape, values))
            for function in functions:
                if (name := function.linkage_name or function.name) and function not in seen:
                    seen.add(function)
                    file, line = function.file, function.line
                    yield name, SourceLine(file, line, self._demangle(name), line)

    def _units(self) -> list[Unit]:
        units = self._file.units
        if self._file.is_damaged:
            self._report_damage()
        return units

    @contextmanager
    def _reading(self, unit: Unit) -> Iterator[None]:
        """Confine damage to one unit, and memory to a few."""
        try:
            yield
        except DAMAGE:
            self._report_damage()
        self._release(unit)
        referred = self._declarations.units
        referred.discard(unit)
        holds_a_file = any(other.skeleton is not other for other in referred)
        if holds_a_file or sum(other.size for other in referred) > _KEPT_BYTES:
            while referred:
                self._release(referred.pop())
            self._declarations = Declarations()

    def _release(self, unit: Unit) -> None:
        if table := vars(unit).get("line_table"):
            self.checksums.update((file.path, file.md5) for file in table.files_read() if file.md5)
        unit.release()

    def _ranges_of(self, unit: Unit) -> list[Range]:
        if unit not in self._ranges:
            ranges = unit.own_ranges()
            table = unit.line_table if ranges is None else None
            if table and (dw.AT_LOW_PC in unit.root or table.defines_files):
                sequences = self._live_sequences(table)
                ranges = [(rows.addresses[0], rows.end) for rows in sequences]
            self._ranges[unit] = ranges or []
        return self._ranges[unit]

    def _whole(self, unit: Unit) -> Unit:
        """Return the unit that has the entries: for a skeleton, its split unit if it is found."""
        if dw.AT_DWO_NAME not in unit.root:
            return unit
        split = self._split_units.find(unit)
        if not split and not self._is_dwo_missing:
            self._is_dwo_missing = True
            self._report(
                "inlined calls are missing, because split debug information is missing or from "
                f"another build (first: {unit.root_string(dw.AT_DWO_NAME)})",
                f"put the .dwo files or {os.path.basename(self._binary)}.dwp beside it",
            )
        return split or unit

    def _stacks(self, unit: Unit, addresses: list[int]) -> dict[int, Stack]:
        if not (table := unit.line_table):
            return {}
        places = self._places(table, addresses)
        whole = self._whole(unit)
        scopes = find_scopes(whole, addresses)
        stacks: dict[int, Stack] = {}
        shared: dict[tuple[Scope | str, int, int], Stack] = {}
        for address in addresses:
            scope = scopes.get(address)
            if not scope and address not in places:
                continue
            file, line = places.get(address, (-1, 0))
            key = scope or self._symbol_at(address), file, line
            if key not in shared:
                path = table.file(file).path
                if scope:
                    function = scope.function or self._describe(whole, scope, address)
                    shared[key] = (_frame(function, path, line), *scope.callers)
                else:
                    shared[key] = (SourceLine(path, line, self._demangle(str(key[0]))),)
            stacks[address] = shared[key]
        return stacks

    def _places(self, table: LineTable, addresses: list[int]) -> dict[int, tuple[int, int]]:
        """Return the file number and line of each address that has a row."""
        starts = sorted(start for start in table.starts() if start[0] in self._file.live)
        firsts = [address for address, _ in starts]
        places: dict[int, tuple[int, int]] = {}
        for first, position in starts:
            following = bisect_right(firsts, first)
            end = firsts[following] if following < len(firsts) else self._file.live.stop
            if held := addresses[bisect_left(addresses, first) : bisect_left(addresses, end)]:
                rows = table.run(position, held[-1])
                for address in held:
                    row = bisect_right(rows.addresses, address) - 1
                    if row >= 0 and address < rows.end:
                        places.setdefault(address, (rows.files[row], _valid(rows.lines[row])))
        return places

    def _describe(self, unit: Unit, innermost: Scope, address: int) -> Function:
        """Fill in the function, with its readable name, and the callers of a scope."""
        chain = [innermost]
        while (parent := chain[-1].parent) and not parent.function:
            chain.append(parent)
        for scope in reversed(chain):
            linkage_name, name, file, line = self._declarations.of(unit, scope.shape, scope.values)
            if name and not linkage_name.startswith(MANGLED):
                linkage_name = ""  # An assembler name, such as glibc's `__GI_memcpy`.
            if not linkage_name and not scope.parent:
                # gcc gives static functions and lambdas no linkage name, but their symbol has it.
                symbol = self._symbol_at(address)
                linkage_name = symbol if symbol.startswith(MANGLED) or not name else ""
            function = Function(
                linkage_name, self._demangle(linkage_name or name), file, _valid(line)
            )
            scope.function = function
            if (parent := scope.parent) and parent.function:
                path = unit.path(scope.values.get(dw.AT_CALL_FILE))
                call = _frame(parent.function, path, _valid(scope.values.get(dw.AT_CALL_LINE, 0)))
                scope.callers = (call, *parent.callers)
                if len(scope.callers) > limits.NESTING:
                    raise ValueError("calls are inlined too deeply")
        return function

    def _live_sequences(self, table: LineTable) -> Iterator[Rows]:
        live = self._file.live
        return (rows for rows in table.sequences() if rows.addresses and rows.addresses[0] in live)

    def _rows_of_line(self, table: LineTable, files: set[int], line: int) -> Iterator[int]:
        for rows in self._live_sequences(table):
            if line in rows.lines:
                ends = [*rows.addresses[1:], rows.end]
                for row in zip(rows.addresses, ends, rows.files, rows.lines, strict=True):
                    if row[3] == line and row[2] in files and row[0] < row[1]:
                        yield row[0]

    def _report_damage(self) -> None:
        cause = (
            "some lines are missing, because its debug information is damaged or of an unknown kind"
        )
        self._report(cause, "copy or build it again")

    def _report(
        self, cause: str, remedy: str, severity: Literal["partial", "note"] = "partial"
    ) -> None:
        cause = f"{os.path.basename(self._binary)}: {cause}"
        problem = Problem(cause, remedy, severity, self._binary)
        if problem not in self._problems:
            self._problems.append(problem)


def _frame(function: Function, path: str, line: int) -> SourceLine:
    return SourceLine(path, line, function.name, function.line if function.file == path else 0)


def _valid(line: int) -> int:
    return line if 0 <= line < 1 << 31 else 0


def _is_definition(shape: dw.Abbreviation) -> bool:
    return shape.tag == dw.TAG_SUBPROGRAM and dw.AT_DECLARATION not in shape.forms


def _is_inlined_code(shape: dw.Abbreviation) -> bool:
    return shape.tag == dw.TAG_INLINED_SUBROUTINE and shape.has_addresses


def _calls_at_line(unit: Unit, files: set[int], line: int) -> Iterator[int]:
    for shape, values, _ in unit.entries(_is_inlined_code, is_thorough=True):
        if values.get(dw.AT_CALL_LINE) == line and values.get(dw.AT_CALL_FILE) in files:
            yield from (start for start, _ in unit.ranges(shape, values))
