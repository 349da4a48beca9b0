"""From a sampled address to a frame, through maps that have no file offsets and no build ids."""

import os
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from hotlens.binary.elf import PT_LOAD, Elf, ElfError
from hotlens.binary.names import demangle
from hotlens.formats.chopstix.database import Database
from hotlens.model.code import Code
from hotlens.model.frames import ElfAddress, Frame, Module, ProcessAddress, Site
from hotlens.model.problems import Problem
from hotlens.model.readers import Lookup

_MASK = (1 << 64) - 1
_PAGE = 4096
#: Linux loads whatever is position-independent above this.
_LOWEST_RANDOM_BASE = 1 << 32
_UNMAPPED = "it was mapped after ChopStiX copied the memory map"


class _Row(NamedTuple):
    start: int
    end: int
    permissions: str
    path: str


@dataclass
class _Function:
    """A function as ``chop disasm`` saw it. ``last`` is the address of its last instruction."""

    name: str
    start: int
    last: int
    #: The address, first bytes in hex, and text of each instruction.
    instructions: list[tuple[int, str, str]] = field(default_factory=list)
    code: int = -1


class AddressSpaces:
    def __init__(self, database: Database, lookup: Lookup, problems: list[Problem]) -> None:
        self._database, self._lookup, self._problems = database, lookup, problems
        #: The database's own listings of sampled functions whose binary is not here.
        self.codes: list[Code] = []
        self._rows: dict[int, list[_Row]] = defaultdict(list)
        self._bases: dict[tuple[int, str], int] = {}
        self._binaries: dict[str, Elf | None] = {}
        rows = database.rows("map", ["pid", "addr_begin", "addr_end"], ["perm", "path"])
        for pid, row in sorted((r[0], _Row(r[1] & _MASK, r[2] & _MASK, *r[3:])) for r in rows):
            self._rows[pid].append(row)
            self._bases.setdefault((pid, row.path), row.start)

    def frame(self, pid: int, ip: int) -> Frame:
        rows = self._rows[pid]
        after = bisect_right(rows, ip, key=lambda row: row.start)
        if not after or ip >= (row := rows[after - 1]).end or "x" not in row.permissions:
            return Site(module="[kernel]") if ip >> 63 else Site(unresolved=_UNMAPPED)
        # An anonymous mapping carries the path of the row before it.
        if "w" in row.permissions or not row.path:
            return ProcessAddress(pid, ip)
        if row.path.startswith("["):
            return Site(module=row.path)
        base = self._bases[pid, row.path]
        if not (elf := self._binary(row.path)):
            return self._without_binary(row.path, ip - base if base >= _LOWEST_RANDOM_BASE else ip)
        loads = [segment for segment in elf.segments if segment.type == PT_LOAD]
        address = ip - base + (loads[0].address & -_PAGE)
        if address >= loads[-1].address + loads[-1].memory_size:
            return ProcessAddress(pid, ip)
        return ElfAddress(Module(row.path), address)

    def _binary(self, path: str) -> Elf | None:
        if path not in self._binaries:
            found = self._lookup.binary(Module(path))
            try:
                elf = Elf(found.path) if found else None
                if elf and not self._is_recorded_build(elf, path):
                    cause = f"{elf.path} is not the recorded build: its code differs"
                    remedy = "record again, or copy the recorded build into the workspace"
                    self._problems.append(Problem(cause, remedy, file=elf.path))
                    self._lookup.binaries()  # So that it is read again when they change.
                    elf = None
            except ElfError as error:
                self._problems.append(Problem(f"{path}: {error}", "copy it again", file=path))
                elf = None
            self._binaries[path] = elf
        return self._binaries[path]

    def _is_recorded_build(self, elf: Elf, path: str) -> bool:
        """objdump spells a RISC instruction as words, so their bytes are compared in any order."""
        spell = bytes if elf.architecture.startswith("x86") else sorted
        for function in self._functions.get(os.path.basename(path), ()):
            data = elf.read_at_address(function.start, function.last - function.start + 16)
            for address, digits, _ in function.instructions:
                recorded = _from_hex(digits)
                at = address - function.start
                if spell(data[at : at + len(recorded)]) != spell(recorded):
                    return False
        return any(segment.type == PT_LOAD for segment in elf.segments)

    def _without_binary(self, path: str, address: int) -> Frame:
        functions = self._functions.get(os.path.basename(path), [])
        after = bisect_right(functions, address, key=lambda function: function.start)
        if not after or address > (function := functions[after - 1]).last:
            if not self._lookup.binary(Module(path)):
                return ElfAddress(Module(path), address)
            function = _Function("", address, address)
        name = demangle(function.name)
        if function.instructions and function.code < 0:
            function.code = len(self.codes)
            self.codes.append(_listing(function, name, path))
        lack = f"{os.path.basename(path)} is missing or is not the recorded build"
        offset = address - function.start if function.code >= 0 else 0
        return Site((), name, path, function.code, offset, lack)

    @cached_property
    def _functions(self) -> dict[str, list[_Function]]:
        """By the module's file name, ascending."""
        rows = self._database.rows
        modules = {n: os.path.basename(name) for n, name in rows("module", ["rowid"], ["name"])}
        functions: dict[int, _Function] = {}
        found: dict[str, list[_Function]] = defaultdict(list)
        columns = ["addr_begin", "addr_end", "rowid", "module_id"]
        for start, last, number, module, name in sorted(rows("func", columns, ["name"])):
            functions[number] = _Function(name, start, last)
            found[modules.get(module, "")].append(functions[number])
        owners = dict(rows("block", ["rowid", "func_id"]))
        for address, block, *rest in sorted(rows("inst", ["addr", "block_id"], ["rawb", "text"])):
            function = functions.get(owners.get(block, -1))
            if function and function.start <= address <= function.last:
                function.instructions.append((address, *rest))
        return found


def _listing(function: _Function, name: str, path: str) -> Code:
    addresses, digits, texts = zip(*function.instructions, strict=True)
    ends = [*addresses, addresses[-1] + max(len(digits[-1]) // 2, 1)]
    return Code(
        name=name,
        kind="function",
        symbol=function.name if function.name != name else "",
        module=path,
        address=function.start,
        offsets=[address - function.start for address in addresses],
        lengths=[end - start for start, end in pairwise(ends)],
        texts=list(texts),
    )


def _from_hex(digits: str) -> bytes:
    try:
        return bytes.fromhex(digits)
    except ValueError:
        return b""
