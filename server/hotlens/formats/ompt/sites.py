"""The pragma lines of traced tasks, regions and loops."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from hotlens.binary.dwarf.encoding import DAMAGE
from hotlens.binary.dwarf.line_table import SET_ADDRESS, SourceFile
from hotlens.binary.dwarf.units import DwarfFile
from hotlens.binary.elf import Elf
from hotlens.binary.names import demangle, short_name
from hotlens.binary.program import Program
from hotlens.formats.libkomp.names import site_of
from hotlens.formats.ompt.constructs import Constructs
from hotlens.model.code import Code
from hotlens.model.frames import Module, Site, SourceLine
from hotlens.model.readers import Lookup
from hotlens.model.recordings import FoundBinary, SourceVersion
from hotlens.source.text import split_lines

_DESCRIPTION = re.compile(r"([01])\n([0-9a-f]{1,16})\n([0-9a-f]*)\n(.*?)\n(.*)", re.S)
_PRAGMA = re.compile(r"\s*(#\s*pragma\s+|!\$)omp\s+(for|do|critical|barrier)\b", re.I)
_RUNTIME = re.compile(r"lib(i?omp|gomp)|ompt-")
#: The site of a construct that the runtime began for itself.
IN_RUNTIME = Site(function="[OpenMP runtime]", unresolved="the runtime did not name its caller")


class _Origin(NamedTuple):
    #: Otherwise the address is that of the function into which the construct was outlined.
    is_return: bool
    address: int
    #: What clang's location string says.
    named: Site
    #: Whether it is a barrier's: the call of one, or the function after which it comes.
    is_barrier: bool


def locate(
    descriptions: list[tuple[str, bool]], lookup: Lookup, sources: dict[str, SourceVersion]
) -> list[Site]:
    """Return a site for each description, and add the checksums of their files to ``sources``.

    Each comes with whether a barrier has it.
    """
    sites = [Site(unresolved="the trace does not say where it was created")] * len(descriptions)
    modules: dict[Module, dict[int, _Origin]] = defaultdict(dict)
    for index, (description, is_barrier) in enumerate(descriptions):
        if found := _DESCRIPTION.fullmatch(description):
            named = site_of(found[4], may_be_cut=False)
            origin = _Origin(found[1] == "1", int(found[2], 16), named, is_barrier)
            if not found[5] or _RUNTIME.match(os.path.basename(found[5])):
                sites[index] = IN_RUNTIME
            else:
                modules[Module(found[5], found[3])][index] = origin
    constructs = Constructs(lookup.source_text)
    for module, origins in modules.items():
        binary = lookup.binary(module)
        program = Program(binary) if binary else None
        rows = _first_rows(binary, {o.address for o in origins.values() if not o.is_return})
        codes: dict[int, Code] = {}
        for index, origin in origins.items():
            site = _site(origin, module, program, rows.get(origin.address))
            sites[index] = site
            if not program or not site.lines or origin.named.lines:
                continue
            if origin.is_return or (origin.is_barrier and constructs.has_loops(site.lines[0].file)):
                symbol = program.symbol_at(origin.address - origin.is_return)
                if symbol and symbol.address not in codes:
                    codes[symbol.address] = program.code(symbol)
                code = codes[symbol.address] if symbol else None
                sites[index] = _at_pragma(site, origin, code, constructs, lookup)
        checksums = {file.path: file.md5 for file, _ in rows.values() if file.md5}
        sources.update((path, SourceVersion(md5=md5)) for path, md5 in checksums.items())
    return sites


def _site(
    origin: _Origin, module: Module, program: Program | None, row: tuple[SourceFile, int] | None
) -> Site:
    symbol = program.symbol_at(origin.address) if program else None
    function = short_name(demangle(symbol.name.partition("._omp_fn")[0])) if symbol else ""
    line = SourceLine(row[0].path, row[1], function) if row else None
    if program and origin.is_return:
        line = next(iter(program.lines_at([origin.address - 1])[0]), None)
    if origin.named.lines:
        named = origin.named.lines[0]
        # The string has the path as the compiler was given it, and the line table in full.
        is_same = line and os.path.basename(line.file) == os.path.basename(named.file)
        line = SourceLine(line.file, named.line, named.function) if line and is_same else named
    if line and line.line:
        return _named(SourceLine(line.file, line.line, line.function.partition("._omp_fn")[0]))
    binary = os.path.basename(module.path)
    lack = "has no debug information; build it with -g" if program else "is missing or was rebuilt"
    name = symbol.name if symbol else f"{binary}+{origin.address:#x}"
    return Site(function=name, unresolved=f"{binary} {lack}")


def _at_pragma(
    site: Site, origin: _Origin, code: Code | None, constructs: Constructs, lookup: Lookup
) -> Site:
    """Place a call of gcc's. A barrier that ends no loop has no line, unless it is explicit."""
    line = site.lines[0]
    text = split_lines(lookup.source_text(line.file) or "")
    if not (code and text):
        return site
    call = code.instruction_at(origin.address - 1 - code.address) if origin.is_return else None
    is_pragma = _PRAGMA.match("".join(text[line.line - 1 : line.line]))
    if is_pragma and origin.is_barrier == (is_pragma[2].lower() == "barrier"):
        return site
    if origin.is_barrier:
        pragma = constructs.loop_before(code, call)
    else:
        pragma = None if call is None else constructs.begun_by(code, call)
    if pragma:
        function = short_name(pragma.function.partition("._omp_fn")[0])
        return _named(SourceLine(pragma.file, pragma.line, function))
    return IN_RUNTIME if origin.is_barrier else _below_pragma(site, text)


def _below_pragma(site: Site, text: list[str]) -> Site:
    """gcc gives the call that begins a loop the line of the `for` below the pragma."""
    line = site.lines[0]
    above = text[: line.line - 1]
    for number in range(len(above), 0, -1):
        if (found := _PRAGMA.match(above[number - 1])) and found[2].lower() in ("for", "do"):
            return _named(SourceLine(line.file, number, line.function))
        if number < 2 or not above[number - 2].endswith("\\"):
            break
    return site


def _named(line: SourceLine) -> Site:
    return Site((line,), f"{line.function}:{line.line}")


def _first_rows(
    binary: FoundBinary | None, addresses: Collection[int]
) -> dict[int, tuple[SourceFile, int]]:
    """Return the first line-table row at each address.

    gcc puts several at a function's entry, and the last, which holds for the instruction, is often
    of an inlined body. Rows that close the function before may have that address too; the address
    is then set anew after them.
    """
    found: dict[int, tuple[SourceFile, int]] = {}
    if not (binary and binary.debug_path and addresses):
        return found
    with suppress(*DAMAGE):
        for unit in DwarfFile(Elf(binary.debug_path), range(1, 1 << 64)).units:
            ranges = unit.own_ranges()
            is_held = not ranges or any(lo <= a < hi for lo, hi in ranges for a in addresses)
            if is_held and (table := unit.line_table):
                for rows in table.sequences():
                    anew = [each.row for each in rows.extended if each.opcode == SET_ADDRESS]
                    for row in (*anew, *range(len(rows.lines))):
                        address = rows.addresses[row] if row < len(rows.lines) else rows.end
                        if address in addresses and address < rows.end and rows.lines[row]:
                            found.setdefault(
                                address, (table.file(rows.files[row]), rows.lines[row])
                            )
            unit.release()
    return found
