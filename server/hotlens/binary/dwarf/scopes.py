"""Which function, and which calls inlined into it, hold an address."""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from hotlens.binary.dwarf import abbreviations as dw
from hotlens.binary.dwarf import compiled
from hotlens.binary.dwarf.abbreviations import Abbreviation, Values
from hotlens.binary.dwarf.encoding import uleb
from hotlens.binary.dwarf.ranges import Range
from hotlens.binary.dwarf.units import Unit
from hotlens.binary.names import MANGLED
from hotlens.model.columns import Ragged, distinct

#: Longer chains of origins and specifications are loops.
_LONGEST_CHAIN = 16
#: What describes the function itself, and not one instance of it.
_OWN_ATTRIBUTES = frozenset((dw.AT_NAME, dw.AT_LINKAGE_NAME, dw.AT_DECL_FILE, dw.AT_DECL_LINE))


class Function(NamedTuple):
    """What is declared of a function; empty or 0 where nothing is."""

    linkage_name: str = ""
    name: str = ""
    file: str = ""
    line: int = 0


class Scope(NamedTuple):
    """A function's own code, or a call inlined into the parent."""

    #: Of its entry.
    position: int
    #: An earlier scope's index, or -1.
    parent: int
    #: Equal for a unit's calls of one function; -1 where the entry has to be read to tell.
    origin: int
    #: Of a call; -1 and 0 if they are not given.
    file: int
    line: int


def find_scopes(unit: Unit, addresses: np.ndarray) -> tuple[list[Scope], np.ndarray]:
    """Return scopes, and for each of these ascending addresses the innermost's index, or -1."""
    if found := compiled.find_scopes(unit, addresses):
        return list(map(Scope, *found[0].T.tolist())), found[1]
    walk = _Walk(unit, ascending := addresses.tolist())
    functions, n_left = np.full(len(addresses), -1), len(addresses)
    for is_thorough in (False, True):
        for shape, values, (start, children) in unit.entries(_is_function, is_thorough=is_thorough):
            if len(held := within(unit.ranges(shape, values), ascending)):
                held = held[functions[held] < 0]
            if len(held):
                functions[held] = len(walk.scopes)
                walk.add(start, children if shape.has_children else None)
                if not (n_left := n_left - len(held)):
                    return walk.scopes, walk.innermost(addresses, functions)
    return walk.scopes, walk.innermost(addresses, functions)


def within(ranges: Iterable[Range], addresses: Sequence[int]) -> np.ndarray:
    """Return the indexes of those of the ascending addresses that the ranges hold."""
    held = []
    for start, end in ranges:
        first = bisect_left(addresses, start)
        if first < len(addresses) and addresses[first] < end:
            held.append(np.arange(first, bisect_left(addresses, end, first)))
    return distinct(np.concatenate(held)) if len(held) > 1 else held[0] if held else _NONE


class Declarations:
    """Follows an entry's origin and specification, which LTO and dwz put in other units."""

    def __init__(self) -> None:
        self._known: dict[tuple[Unit, int], Function] = {}
        #: The units that were read for this, and which the owner may release.
        self.units: set[Unit] = set()

    def of(self, unit: Unit, shape: Abbreviation, values: Values, depth: int = 0) -> Function:
        """Take each attribute from the entry itself, or else from the one that it refers to."""
        link = dw.AT_ABSTRACT_ORIGIN if dw.AT_ABSTRACT_ORIGIN in values else dw.AT_SPECIFICATION
        function = _UNKNOWN
        place = unit.referred(shape.forms[link], values[link]) if link in values else None
        if place and depth < _LONGEST_CHAIN:
            if place not in self._known:
                self.units.add(place[0])
                self._known[place] = self.of(place[0], *place[0].entry(place[1]), depth + 1)
            function = self._known[place]
        if _OWN_ATTRIBUTES.isdisjoint(values):
            return function
        linkage_name, name, file, line = function
        if dw.AT_LINKAGE_NAME in values:
            linkage_name = unit.string(shape.forms[dw.AT_LINKAGE_NAME], values[dw.AT_LINKAGE_NAME])
        if dw.AT_NAME in values and not linkage_name.startswith(MANGLED):
            name = unit.string(shape.forms[dw.AT_NAME], values[dw.AT_NAME])
        file = unit.path(values.get(dw.AT_DECL_FILE)) or file
        return Function(linkage_name, name, file, int(values.get(dw.AT_DECL_LINE, line)))


_UNKNOWN, _NONE = Function(), np.empty(0, np.int64)


def _is_function(shape: Abbreviation) -> bool:
    return shape.tag == dw.TAG_SUBPROGRAM and shape.has_addresses


class _Walk:
    """Collects functions and the calls inlined into them."""

    def __init__(self, unit: Unit, addresses: list[int]) -> None:
        self.scopes: list[Scope] = []
        self._unit, self._addresses = unit, [*addresses, 1 << 65]
        self._ranges: list[Range] = []
        #: Per call that has code: its index, that of its function, and its number of ranges.
        self._calls: list[int] = []
        #: The size of those entries that have a fixed one, and nothing of interest below.
        self._sizes: dict[int, int] = {}

    def add(self, function: int, children: int | None) -> None:
        """Take in the function at a position, and walk its subtree, which starts at the other."""
        unit, scopes, sizes, index = self._unit, self.scopes, self._sizes, len(self.scopes)
        data, shapes, addresses = unit.data, unit.abbreviations, self._addresses
        sibling = struct.Struct(unit.encoding.order + "I").unpack_from
        scopes.append(Scope(function, -1, -1, -1, 0))
        parents, position = ([index], children) if children else ([], 0)
        while parents:
            code, entry = data[position], position
            position += 1
            if code > 0x7F:
                code, position = uleb(data, position - 1)
            if code in sizes:
                position += sizes[code]
                continue
            if code == 0:
                parents.pop()
                continue
            shape, scope = shapes[code], parents[-1]
            if shape.tag == dw.TAG_INLINED_SUBROUTINE:
                values, position = shape.read(data, position)
                ranges = unit.ranges(shape, values) if shape.has_addresses else []
                for start, end in ranges:
                    if addresses[bisect_left(addresses, start)] < end:
                        self._ranges += ranges
                        self._calls += len(scopes), index, len(ranges)
                        break
                else:
                    # A call's code includes that of the calls within it.
                    if ranges and values.get(dw.AT_SIBLING, 0) > position:
                        position = values[dw.AT_SIBLING]
                        continue
                is_plain = dw.AT_ABSTRACT_ORIGIN in values and _OWN_ATTRIBUTES.isdisjoint(values)
                form = shape.forms.get(dw.AT_ABSTRACT_ORIGIN, 0)
                origin = values[dw.AT_ABSTRACT_ORIGIN] << 16 | form if is_plain else -1
                call = values.get(dw.AT_CALL_FILE, -1), values.get(dw.AT_CALL_LINE, 0)
                scopes.append(Scope(entry, scope, origin, *call))
                scope = len(scopes) - 1
            elif shape.sibling_at is not None and shape.tag in dw.TAGS_CALL_SITE:
                position = max(position, sibling(data, position + shape.sibling_at)[0])
                continue
            elif (size := shape.layout.size) is None:
                position = shape.layout.skip(data, position)
            else:
                position += size
                if not shape.has_children:
                    sizes[code] = size
            if shape.has_children:
                parents.append(scope)

    def innermost(self, addresses: np.ndarray, functions: np.ndarray) -> np.ndarray:
        """Of the calls in each address's function that hold it, take the last: a child."""
        found = functions.copy()
        if self._ranges:
            *columns, counts = np.array(self._calls).reshape(-1, 3).T
            calls, callers = (np.repeat(column, counts) for column in columns)
            bounds = np.fromiter(chain.from_iterable(self._ranges), np.uint64)
            first, last = np.searchsorted(addresses, bounds).reshape(-1, 2).T
            spans = Ragged.from_ranges(first, last)
            owners = spans.owners()
            is_own = functions[spans.items] == callers[owners]
            np.maximum.at(found, spans.items[is_own], calls[owners[is_own]])
        return found
