"""Giving folded code to the function that ran.

A linker or compiler that finds identical functions keeps one copy, under all their names and with
the lines of one. The caller's debug information says which name it called.
"""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from hotlens.binary.dwarf.folding import Folding, Twin, is_same
from hotlens.binary.dwarf.scopes import Function
from hotlens.binary.elf import SHT_SYMTAB, Elf, ElfError, address_of_offset, text_at
from hotlens.binary.names import demangle
from hotlens.index.binaries import is_system
from hotlens.index.rebuilds import FindBinary
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts
from hotlens.model.frames import (
    ElfAddress,
    FileOffset,
    Frame,
    KnownAddress,
    Module,
    Site,
    SourceLine,
)
from hotlens.model.gaps import FOLDED_LINES, SHARED_CODE
from hotlens.model.problems import Problem

_FUNC = 2


class _Binary(NamedTuple):
    folding: Folding
    debug: Elf
    #: By frame, the link-time address that was looked up.
    addresses: dict[int, int]


class _Folded(NamedTuple):
    address: int
    twins: list[Twin]


def unfold(facts: Facts, find: FindBinary) -> None:
    """Replace the located frames in folded code by ones that say their own function and line."""
    binaries = list(_binaries(facts, find))
    folded: dict[int, _Folded] = {}
    for binary in binaries:
        with suppress(ElfError):
            folded.update(_folded_frames(binary))
    if folded:
        _rewrite(facts, folded, binaries)
    shared = {
        site.function for site in facts.sites if site.unresolved in (SHARED_CODE, FOLDED_LINES)
    }
    if shared := shared - {""}:
        cause = f"identical code was folded, so some samples have no line (first: {min(shared)})"
        remedy = "link without --icf, and with gcc compile with -fno-ipa-icf"
        facts.problems = [*facts.problems, Problem(cause, remedy)]


def _binaries(facts: Facts, find: FindBinary) -> Iterator[_Binary]:
    modules: dict[Module, dict[int, FileOffset | ElfAddress]] = {}
    for index, (frame, site) in enumerate(zip(facts.frames, facts.sites, strict=True)):
        if isinstance(frame, FileOffset | ElfAddress) and site.lines:
            modules.setdefault(frame.module, {})[index] = frame
    for module, frames in modules.items():
        found = None if is_system(module.path) else find(module)
        if not found or not found.debug_path:
            continue
        with suppress(ElfError):
            debug = Elf(found.debug_path)
            segments = (debug if found.path == found.debug_path else Elf(found.path)).segments
            addresses = {
                index: frame.address - frame.is_return
                if isinstance(frame, ElfAddress)
                else address_of_offset(segments, frame.offset - frame.is_return) or 0
                for index, frame in frames.items()
            }
            yield _Binary(Folding(found.path, debug), debug, addresses)


def _folded_frames(binary: _Binary) -> Iterator[tuple[int, _Folded]]:
    """Only where sampled code has several names is the DWARF searched for their definitions."""
    elf, ascending = binary.debug, sorted(set(binary.addresses.values()))
    if not (table := next((s for s in elf.sections if s.type == SHT_SYMTAB), None)):
        return
    offsets: dict[tuple[int, int], list[int]] = {}
    rows = elf.symbol_columns(table)
    rows = rows[(rows["st_info"] & 15 == _FUNC) & (rows["st_size"] > 0)]
    _, which, counts = np.unique(rows["st_value"], return_inverse=True, return_counts=True)
    for name, _, _, start, size in rows[counts[which] > 1].tolist():
        offsets.setdefault((start, start + size), []).append(name)
    strings = cache(lambda: elf.data(elf.linked(table)))
    symbols, starts = {}, {}
    for extent, at in offsets.items():
        if len(at) > 1 and (held := ascending[slice(*(bisect_left(ascending, a) for a in extent))]):
            names = [text_at(strings(), offset) for offset in at]
            names = [name for name in names if not name.endswith(".localalias")]
            # A constructor's variants read alike; static functions may be namesakes.
            if len(set(map(demangle, names))) > 1 or len(set(names)) < len(names):
                symbols[extent[0]] = names
                starts.update(dict.fromkeys(held, extent[0]))
    twins = binary.folding.twins(symbols) if symbols else {}
    for index, address in binary.addresses.items():
        if len(own := twins.get(starts.get(address, -1), [])) > 1:
            yield index, _Folded(address, own)


def _rewrite(facts: Facts, folded: dict[int, _Folded], binaries: list[_Binary]) -> None:
    stacks, frames, sites = facts.stacks, list(facts.frames), list(facts.sites)
    at = np.flatnonzero(np.isin(stacks.items, list(folded)))
    rows = np.unique(stacks.starts.searchsorted(at, "right") - 1)
    callers = set(stacks.items[np.minimum(at + 1, len(stacks.items) - 1)].tolist())
    called: dict[int, set[Function]] = {}
    for binary in binaries:
        returns = {i: binary.addresses[i] + 1 for i in callers & binary.addresses.keys()}
        with suppress(ElfError):
            found = binary.folding.called(set(returns.values())) if returns else {}
            called |= {index: found.get(address, set()) for index, address in returns.items()}
    numbers = {frame: index for index, frame in enumerate(frames)}

    @cache
    def replacement(index: int, caller: int) -> list[int]:
        twin = _choose(folded[index].twins, called.get(caller, set()))
        added = []
        for frame, site in _frames_for(frames[index], sites[index], folded[index], twin):
            added.append(numbers.setdefault(frame, len(frames)))
            if added[-1] == len(frames):
                frames.append(frame)
                sites.append(site)
        return added

    new_rows = []
    for row in rows.tolist():
        outer: list[int] = []
        for index in reversed(stacks.row(row)):
            # A caller that was itself replaced is not among those whose calls are known.
            outer += (
                replacement(index, outer[-1] if outer else -1)[::-1] if index in folded else [index]
            )
        new_rows.append(outer[::-1])
    order = np.arange(len(stacks))
    order[rows] = len(stacks) + np.arange(len(rows))
    facts.stacks = Ragged.stacked([stacks, Ragged.from_rows(new_rows)]).take(order)
    facts.frames, facts.sites = frames, sites


def _choose(twins: list[Twin], called: set[Function]) -> Twin | None:
    if len(called) != 1:
        return None
    (function,) = called
    fitting = [twin for twin in twins if twin.function == function]
    fitting = fitting or [twin for twin in twins if is_same(function, twin)]
    return fitting[0] if len(fitting) == 1 else None


def _frames_for(
    frame: Frame, site: Site, folded: _Folded, twin: Twin | None
) -> list[tuple[Frame, Site]]:
    """Return the frames, with their sites, that stand for one in folded code; innermost first."""
    assert isinstance(frame, FileOffset | ElfAddress)
    if len({(each.function.file, each.function.line) for each in folded.twins}) == 1:
        # Instances of one template have the same lines.
        if not twin or twin.name == site.function:
            return [(frame, site)]
        known = Site(site.lines, twin.name, site.module)
        return [(KnownAddress(frame, known), replace(site, function=twin.name))]
    if not twin:
        name = " or ".join(sorted({each.name for each in folded.twins})[:3])
        name += " or others" * (len(folded.twins) > 3)
        gap = Site(function=name, module=site.module, unresolved=SHARED_CODE)
        return [(gap, gap)]
    defined, place, outermost = twin.function, twin.place_at(folded.address), site.lines[-1]
    is_owner = (outermost.file, outermost.function_line) == (defined.file, defined.line)
    if is_owner and place in (None, (site.lines[0].file, site.lines[0].line)):
        if site.function == twin.name:
            return [(frame, site)]
        lines = site.lines
    elif place:
        is_inlined = len(site.lines) > 1
        name, line = (
            ("", 0) if is_inlined else (twin.name, defined.line * (place[0] == defined.file))
        )
        lines = (SourceLine(*place, name, line),)
    else:
        gap = Site(function=twin.name, module=site.module, unresolved=FOLDED_LINES)
        return [(gap, gap)]
    known = Site(lines, twin.name, site.module)
    # The instructions carry the lines of the function that was kept.
    found: list[tuple[Frame, Site]] = [(known, known)]
    if len(lines) < len(site.lines):  # The line of the inlined call is lost.
        gap = Site(module=site.module, unresolved=FOLDED_LINES)
        found.append((gap, gap))
    return found
