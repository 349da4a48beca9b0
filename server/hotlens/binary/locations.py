"""Where an instruction is, in the terms of a sample profile: function, line and discriminator."""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from hotlens.binary.dwarf.encoding import DAMAGE, sleb, uleb
from hotlens.binary.dwarf.line_table import END_SEQUENCE, SET_ADDRESS, SET_DISCRIMINATOR, LineTable
from hotlens.binary.dwarf.scopes import Declarations, Scope, find_scopes, within
from hotlens.binary.dwarf.units import Unit
from hotlens.binary.elf import Elf
from hotlens.binary.entries import units_of
from hotlens.model.recordings import FoundBinary

_AT_PRODUCER, _AT_DISCRIMINATOR = 0x25, 0x2136
_COPY, _ADVANCE_PC, _ADVANCE_LINE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 1, 2, 3, 8, 9
#: LLVM defines this where discriminators are flow-sensitive, and so not prefix-encoded.
_FLOW_SENSITIVE = b"__llvm_fs_discriminator__"


class Location(NamedTuple):
    #: The linkage name, or else the name.
    function: str
    #: Where the function is declared; 0 if that is unknown.
    function_line: int
    line: int
    discriminator: int = 0
    #: For how many iterations of the source's loop the instruction stands.
    duplication: int = 1


def locations_at(found: FoundBinary, addresses: Sequence[int]) -> dict[int, tuple[Location, ...]]:
    """Return the stack, outermost first, of each of these ascending addresses that has one."""
    stacks: dict[int, tuple[Location, ...]] = {}
    is_flow_sensitive = _FLOW_SENSITIVE in Elf(found.debug_path or found.path).data(".strtab")
    for unit in units_of(found):
        with suppress(*DAMAGE):
            held = [addresses[n] for n in within(unit.skeleton.own_ranges() or (), addresses)]
            if held := [address for address in held if address not in stacks]:
                stacks.update(_stacks(unit, held, is_flow_sensitive=is_flow_sensitive))
        unit.release()
    return stacks


def _stacks(
    unit: Unit, addresses: list[int], *, is_flow_sensitive: bool
) -> Iterator[tuple[int, tuple[Location, ...]]]:
    if not (table := unit.line_table):
        return
    rows = sorted(row for row in _rows(table) if row[0] in unit.file.live)
    scopes, owners = find_scopes(unit, np.array(addresses, np.uint64))
    declarations = Declarations()
    # gcc numbers blocks in its own way, which would mean nothing to clang.
    is_llvm = not unit.root_string(_AT_PRODUCER).startswith("GNU")

    declared = cache(lambda scope: declarations.of(unit, *unit.entry(scope.position)))

    def location(scope: Scope, line: int, code: int) -> Location:
        function = declared(scope)
        parts = (code & 0xFF, 1) if is_flow_sensitive else _decoded(code * is_llvm)
        return Location(function.linkage_name or function.name, function.line, line, *parts)

    for address, owner in zip(addresses, owners.tolist(), strict=True):
        after = bisect_right(rows, address, key=lambda row: row[0])
        if owner >= 0 and after and address < rows[after - 1][1]:
            scope = scopes[owner]
            stack = [location(scope, *rows[after - 1][2:])]
            while scope.parent >= 0:
                line, values = scope.line, unit.entry(scope.position)[1]
                scope = scopes[scope.parent]
                stack.append(location(scope, line, values.get(_AT_DISCRIMINATOR, 0)))
            yield address, tuple(reversed(stack))


def _decoded(code: int) -> tuple[int, int]:
    """Return the base discriminator and the duplication factor. Each takes 1, 7 or 14 bits."""
    parts = []
    for _ in range(2):
        if code & 1:
            value, width = 0, 1
        elif code & 0x40:
            value, width = code >> 2 & 0xFE0 | code >> 1 & 0x1F, 14
        else:
            value, width = code >> 1 & 0x1F, 7
        parts.append(value)
        code >>= width
    return parts[0], parts[1] or 1


def _rows(table: LineTable) -> Iterator[tuple[int, int, int, int]]:
    """Yield each row's start, end, line and discriminator, which the table's own runs pass over."""
    data, position = table.program, 0
    address, line, discriminator = 0, 1, 0
    last: tuple[int, int, int] | None = None
    while position < len(data):
        opcode, position, is_end = data[position], position + 1, False
        if opcode == 0:
            length, start = uleb(data, position)
            position, is_end = start + length, data[start] == END_SEQUENCE
            if data[start] == SET_ADDRESS:
                address = int.from_bytes(
                    data[start + 1 : position], "big" if table.order == ">" else "little"
                )
            elif data[start] == SET_DISCRIMINATOR:
                discriminator = uleb(data, start + 1)[0]
        elif opcode == _COPY or opcode > len(table.operands):
            address, line = address + table.special[opcode][0], line + table.special[opcode][1]
        elif opcode == _ADVANCE_LINE:
            step, position = sleb(data, position)
            line += step
        elif opcode == _ADVANCE_PC:
            step, position = uleb(data, position)
            address += step * table.step
        elif opcode == _CONST_ADD_PC:
            address += table.special[255][0]
        elif opcode == _FIXED_ADVANCE_PC:
            address += struct.unpack_from(f"{table.order}H", data, position)[0]
            position += 2
        else:
            for _ in range(table.operands[opcode - 1]):
                position = uleb(data, position)[1]
        if is_end or opcode == _COPY or opcode > len(table.operands):
            if last and last[0] < address:
                yield last[0], address, *last[1:]
            last, discriminator = (address, line, discriminator), 0
        if is_end:
            last, address, line = None, 0, 1
