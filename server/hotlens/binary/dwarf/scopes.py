"""Which function, and which calls inlined into it, hold an address."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hotlens.binary.dwarf import abbreviations as dw
from hotlens.binary.dwarf.abbreviations import Abbreviation, Values
from hotlens.binary.dwarf.encoding import uleb
from hotlens.binary.dwarf.ranges import Range
from hotlens.binary.dwarf.units import Unit
from hotlens.binary.names import MANGLED
from hotlens.model.frames import SourceLine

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

    __slots__ = ("callers", "function", "parent", "shape", "values")

    def __init__(self, shape: Abbreviation, values: Values, parent: "Scope | None") -> None:
        self.shape, self.values, self.parent = shape, values, parent
        #: Kept here by whoever works them out.
        self.function: Function | None = None
        self.callers: tuple[SourceLine, ...] = ()


def find_scopes(unit: Unit, addresses: Sequence[int]) -> dict[int, Scope]:
    """Return the innermost scope of each of these ascending addresses that has one."""
    found: dict[int, Scope] = {}
    for is_thorough in (False, True):
        for shape, values, children in unit.entries(_is_function, is_thorough=is_thorough):
            if held := [a for a in within(unit.ranges(shape, values), addresses) if a not in found]:
                scopes = _inlined_scopes(unit, Scope(shape, values, None), children, held)
                found.update(zip(held, scopes, strict=True))
                if len(found) == len(addresses):
                    return found
    return found


def within(ranges: Iterable[Range], addresses: Sequence[int]) -> list[int]:
    """Return those of the ascending addresses that the ranges hold."""
    held: list[int] = []
    for start, end in ranges:
        first = bisect_left(addresses, start)
        if first < len(addresses) and addresses[first] < end:
            held += addresses[first : bisect_left(addresses, end, first)]
    return sorted(set(held)) if held else held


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


_UNKNOWN = Function()


def _is_function(shape: Abbreviation) -> bool:
    return shape.tag == dw.TAG_SUBPROGRAM and shape.has_addresses


def _inlined_scopes(unit: Unit, function: Scope, position: int, held: list[int]) -> list[Scope]:
    """Walk a function's subtree. Children come after their parent, and so paint over it."""
    data, shapes = unit.data, unit.abbreviations
    scopes = [function] * len(held)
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
                scopes[first:last] = [scope] * (last - first)
        elif (size := shape.layout.size) is not None:
            position += size
        else:
            position = shape.layout.skip(data, position)
        if shape.has_children:
            parents.append(scope)
    return scopes
