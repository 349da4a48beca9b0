"""Which function, and which calls inlined into it, hold an address."""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hotlens.binary.dwarf import abbreviations as dw
from hotlens.binary.dwarf.abbreviations import Abbreviation, Values
from hotlens.binary.dwarf.encoding import uleb
from hotlens.binary.dwarf.ranges import Range
from hotlens.binary.dwarf.units import Unit
from hotlens.binary.names import MANGLED
from hotlens.model.columns import distinct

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


class Scope:
    """A function's own code, or a call inlined into the parent."""

    __slots__ = ("caller", "depth", "function", "parent", "shape", "values")

    def __init__(self, shape: Abbreviation, values: Values, parent: "Scope | None") -> None:
        self.shape, self.values, self.parent = shape, values, parent
        #: Kept here by whoever works them out.
        self.function: Function | None = None
        #: The key of the stack that called it, and that stack's length.
        self.caller, self.depth = -1, 0


def find_scopes(unit: Unit, addresses: np.ndarray) -> tuple[list[Scope], np.ndarray]:
    """Return scopes, and for each of these ascending addresses the innermost's index, or -1."""
    scopes: list[Scope] = []
    found, ascending, n_left = np.full(len(addresses), -1), addresses.tolist(), len(addresses)
    for is_thorough in (False, True):
        for shape, values, children in unit.entries(_is_function, is_thorough=is_thorough):
            if len(held := within(unit.ranges(shape, values), ascending)):
                held = held[found[held] < 0]
            if len(held):
                scopes.append(Scope(shape, values, None))
                found[held] = _inlined_scopes(unit, scopes, children, addresses[held].tolist())
                if not (n_left := n_left - len(held)):
                    return scopes, found
    return scopes, found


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


def _inlined_scopes(unit: Unit, scopes: list[Scope], position: int, held: list[int]) -> list[int]:
    """Walk the last scope's subtree. Children come after their parent, and so paint over it."""
    data, shapes, function = unit.data, unit.abbreviations, scopes[-1]
    sibling = struct.Struct(unit.encoding.order + "I").unpack_from
    found = [len(scopes) - 1] * len(held)
    parents = [function] if function.shape.has_children else []
    while parents:
        code = data[position]
        position += 1
        if code == 0:
            parents.pop()
            continue
        if code > 0x7F:
            code, position = uleb(data, position - 1)
        shape, scope = shapes[code], parents[-1]
        if shape.tag == dw.TAG_INLINED_SUBROUTINE:
            values, position = shape.read(data, position)
            scope = Scope(shape, values, scope)
            for start, end in unit.ranges(shape, values) if shape.has_addresses else ():
                first = bisect_left(held, start)
                last = bisect_left(held, end, first)
                found[first:last] = [len(scopes)] * (last - first)
            scopes.append(scope)
        elif shape.sibling_at is not None and shape.tag in dw.TAGS_CALL_SITE:
            position = max(position, sibling(data, position + shape.sibling_at)[0])
            continue
        elif (size := shape.layout.size) is not None:
            position += size
        else:
            position = shape.layout.skip(data, position)
        if shape.has_children:
            parents.append(scope)
    return found
