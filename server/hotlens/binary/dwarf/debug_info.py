"""The questions that are put to a binary's DWARF."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Literal

import numpy as np

from hotlens.binary.dwarf import abbreviations as dw
from hotlens.binary.dwarf.encoding import DAMAGE
from hotlens.binary.dwarf.line_columns import line_columns
from hotlens.binary.dwarf.line_table import LineTable, Rows
from hotlens.binary.dwarf.other_files import SplitUnits, open_dwarf
from hotlens.binary.dwarf.ranges import Range
from hotlens.binary.dwarf.scopes import Declarations, Function, Scope, find_scopes, within
from hotlens.binary.dwarf.units import Unit
from hotlens.binary.elf import Elf, unpack_together
from hotlens.binary.names import MANGLED, demangle
from hotlens.model import limits
from hotlens.model.columns import changes, distinct
from hotlens.model.frames import SourceLine
from hotlens.model.problems import Problem
from hotlens.model.stack_table import TableBuilder
from hotlens.source.text import C_SUFFIXES

#: This much of ``.debug_info`` takes about twice as long to search as a process costs.
SHARE_BYTES = 8 << 20
#: An address takes about as long as this many bytes of its unit.
_ADDRESS_BYTES = 40
#: How much of the units that were referred to stays in memory from one unit to the next.
_KEPT_BYTES = 32 << 20
_ONE_SOURCE = (*C_SUFFIXES, ".S", ".s")
_SECTIONS = [f".debug_{name}" for name in "info str line abbrev rnglists ranges".split()]


class DebugInfo:
    """Answers with what can be read, and adds the rest to ``problems``."""

    def __init__(
        self, elf: Elf, binary: str, symbol_at: Callable[[int], str], problems: list[Problem]
    ) -> None:
        #: Told the share of a look-up's addresses that is done.
        self.progress: Callable[[float], None] = lambda share: None
        #: The MD5 of each source that an answer named, where the compiler wrote one.
        self.checksums: dict[str, str] = {}
        self._binary, self._symbol_at, self._problems = binary, symbol_at, problems
        self._file = open_dwarf(elf)
        unpack_together((f.elf for f in (self._file, self._file.supplement) if f), _SECTIONS)
        self._split_units = SplitUnits([binary, elf.path])
        self._declarations = Declarations()
        self._demangle, self._readable = cache(demangle), cache(self._with_readable_name)
        self._ranges: dict[Unit, list[Range]] = {}
        self._is_dwo_missing = False
        if not self._file.supplement and (link := elf.debugaltlink):
            cause = f"inlined functions have no names, because {link[0]} is missing"
            self._report(cause, "install or copy that file too", "note")

    def stacks_at(self, addresses: np.ndarray, table: TableBuilder) -> np.ndarray:
        """Return the key of the stack of each of these distinct, ascending addresses."""
        keys, ascending, n_found = np.full(len(addresses), -1), addresses.data, 0
        for unit in self._units_near(ascending) if ascending else ():
            with self._reading(unit):
                # An inline function may be claimed by every unit that compiled it; the first wins.
                held = within(self._ranges_of(unit), ascending)
                if len(held := held[keys[held] < 0]):
                    keys[held] = self._stacks(unit, addresses[held], table)
                    n_found += int(np.count_nonzero(keys[held] >= 0))
                    self.progress(n_found / len(ascending))
            if n_found == len(ascending):
                break
        return keys

    def shares(
        self, addresses: np.ndarray, n_processes: int, *, are_copies: bool
    ) -> list[np.ndarray]:
        """Divide the indexes of addresses, by unit, into as many shares as are worth a process."""
        owners, work = np.zeros(len(addresses), int), []
        section = self._file.elf.section(".debug_info")
        # Every new process would unpack a compressed section whole.
        is_large = section and not section.is_compressed and section.size > SHARE_BYTES
        most_work = sum(unit.size for unit in self._units()) + _ADDRESS_BYTES * len(addresses)
        if min(n_processes, most_work // SHARE_BYTES) > 1 and (is_large or are_copies):
            ascending, is_left = addresses.data, np.ones(len(addresses), bool)
            for unit in self._units_near(ascending):
                with self._reading(unit):
                    held = within(self._ranges_of(unit), ascending)
                    if len(held := held[is_left[held]]):
                        work.append((unit.size + _ADDRESS_BYTES * len(held), held))
                        is_left[held] = False
        n_shares = max(1, min(n_processes, len(work), sum(size for size, _ in work) // SHARE_BYTES))
        sizes = [0] * n_shares
        for size, held in sorted(work, key=lambda item: -item[0]):
            owners[held] = smallest = sizes.index(min(sizes))
            sizes[smallest] += size
        return [np.flatnonzero(owners == share) for share in range(n_shares)]

    def main_sources(self, addresses: Sequence[int]) -> set[str]:
        """Return what the units that hold these ascending addresses were compiled from."""
        paths = set()
        for unit in self._units_near(addresses):
            with self._reading(unit):
                if len(within(self._ranges_of(unit), addresses)):
                    paths.add(name := unit.root_string(dw.AT_NAME))
                    # LTO's and Rust's units are named after no file.
                    if not name.endswith(_ONE_SOURCE) and (table := unit.line_table):
                        paths.update(file.path for file in table.files())
        return paths

    def addresses_of_line(self, is_wanted_file: Callable[[str], bool], line: int) -> set[int]:
        """Return where each piece of a line's code may start, calls inlined at it included."""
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
                    rows = line_columns(table)
                    addresses.update(rows.starts_of(files, line, self._file.live))
                    starts = distinct(rows.address)
                    addresses.update(_calls_at_line(self._whole(unit), starts, files, line))
        return addresses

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

    def _units_near(self, addresses: Sequence[int]) -> Iterator[Unit]:
        """Pass over the units that are listed as having none of these ascending addresses."""
        listed = self._file.listed_ranges
        for unit in self._units():
            ranges = listed.get(unit.offset)
            if not ranges or any(
                bisect_left(addresses, start) < bisect_left(addresses, end) for start, end in ranges
            ):
                yield unit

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

    def _stacks(self, unit: Unit, addresses: np.ndarray, stacks: TableBuilder) -> np.ndarray:
        keys = np.full(len(addresses), -1)
        if not (table := unit.line_table):
            return keys
        columns = line_columns(table)
        rows = columns.rows_at(addresses, self._file.live)
        files, lines, has_row = np.full(len(rows), -1), np.zeros(len(rows), np.int64), rows >= 0
        files[has_row], lines[has_row] = columns.file[rows[has_row]], columns.line[rows[has_row]]
        whole = self._whole(unit)
        scopes, owners = find_scopes(whole, addresses)
        # Code that no entry describes has its symbol's name.
        symbols: dict[str, int] = {}
        bare = np.flatnonzero((owners < 0) & has_row)
        names = map(self._symbol_at, addresses[bare].tolist())
        owners[bare] = [symbols.setdefault(name, len(scopes) + len(symbols)) for name in names]
        held = np.flatnonzero(owners >= 0)
        pairs = owners[held] << 32 | np.clip(files[held], -1, 1 << 31) + 1
        is_first = changes(pairs)  # Most addresses are like the one before.
        used, firsts, which = np.unique(pairs[is_first], return_index=True, return_inverse=True)
        starts = addresses[held[is_first][firsts]].tolist()
        places = _Places(whole, scopes, stacks, self._function_of)
        readable, found = [*map(self._demangle, symbols)], []
        for owner, file, address in zip(
            (used >> 32).tolist(), ((used & 0xFFFFFFFF) - 1).tolist(), starts, strict=True
        ):
            if owner < len(scopes):
                found.append(places.key(owner, file, address))
            else:
                found.append(
                    stacks.key(table.file(file).path, readable[owner - len(scopes)], 0, -1)
                )
        lines[(lines < 0) | (lines >= 1 << 31)] = 0
        keys[held] = np.array(found, np.int64)[which][np.cumsum(is_first) - 1] | lines[held]
        return keys

    def _function_of(self, unit: Unit, scope: Scope, address: int) -> Function:
        """Return a scope's function, with its readable name."""
        declared = self._declarations.of(unit, *unit.entry(scope.position))
        if scope.parent >= 0:
            return self._readable(declared)
        return self._with_readable_name(declared, self._symbol_at(address))

    def _with_readable_name(self, function: Function, symbol: str | None = None) -> Function:
        linkage_name, name, file, line = function
        if name and not linkage_name.startswith(MANGLED):
            linkage_name = ""  # An assembler name, such as glibc's `__GI_memcpy`.
        if not linkage_name and symbol is not None:
            # gcc gives static functions and lambdas no linkage name, but their symbol has it.
            linkage_name = symbol if symbol.startswith(MANGLED) or not name else ""
        return Function(linkage_name, self._demangle(linkage_name or name), file, _valid(line))

    def _live_sequences(self, table: LineTable) -> Iterator[Rows]:
        live = self._file.live
        return (rows for rows in table.sequences() if rows.addresses and rows.addresses[0] in live)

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


class _Places:
    """The keys of the stacks of one unit's scopes."""

    def __init__(
        self,
        unit: Unit,
        scopes: list[Scope],
        stacks: TableBuilder,
        function_of: Callable[[Unit, Scope, int], Function],
    ) -> None:
        self._unit, self._scopes, self._stacks, self._function_of = (
            unit,
            scopes,
            stacks,
            function_of,
        )
        self._path = cache(unit.path)
        self._inlined: dict[int, Function] = {}
        #: Per scope: its function, the key of the stack that called it, and that stack's length.
        self._known: dict[int, tuple[Function, int, int]] = {}

    def key(self, scope: int, file: int, address: int) -> int:
        """Return the key of line 0 of a file, in a scope that holds this address."""
        (_, name, declared_in, line), caller, _ = self._known.get(scope) or self._describe(
            scope, address
        )
        path = self._path(file)
        return self._stacks.key(path, name, line if declared_in == path else 0, caller)

    def _describe(self, innermost: int, address: int) -> tuple[Function, int, int]:
        scopes, known, chain = self._scopes, self._known, [innermost]
        while (parent := scopes[chain[-1]].parent) >= 0 and parent not in known:
            chain.append(parent)
        for index in reversed(chain):
            _, parent, origin, file, line = scope = scopes[index]
            if parent < 0:
                known[index] = self._function_of(self._unit, scope, address), -1, 0
                continue
            if origin < 0 or not (function := self._inlined.get(origin)):
                function = self._inlined[origin] = self._function_of(self._unit, scope, address)
            if (depth := known[parent][2] + 1) > limits.NESTING:
                raise ValueError("calls are inlined too deeply")
            known[index] = function, self.key(parent, file, address) | _valid(line), depth
        return known[innermost]


def _valid(line: int) -> int:
    return line if 0 <= line < 1 << 31 else 0


def _is_definition(shape: dw.Abbreviation) -> bool:
    return shape.tag == dw.TAG_SUBPROGRAM and dw.AT_DECLARATION not in shape.forms


def _calls_at_line(unit: Unit, starts: np.ndarray, files: set[int], line: int) -> list[int]:
    """Return those of the rows' ascending addresses that lie in a call inlined at a line."""
    scopes, owners = find_scopes(unit, starts)
    is_within: list[bool] = []
    for _, parent, _, file, called_at in scopes:
        is_within.append(
            parent >= 0 and (is_within[parent] or (called_at == line and file in files))
        )
    return list(starts[np.array([*is_within, False])[owners]].tolist())
