"""What DWARF still knows of the functions that were folded into one, and of calls to them."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from hotlens.binary.dwarf import abbreviations as dw
from hotlens.binary.dwarf.encoding import DAMAGE
from hotlens.binary.dwarf.other_files import SplitUnits, open_dwarf
from hotlens.binary.dwarf.scopes import Declarations, Function
from hotlens.binary.dwarf.units import Unit
from hotlens.binary.elf import Elf
from hotlens.binary.names import MANGLED, demangle, short_name

#: By the tag of a call site, the attributes of its return address and of its target.
_CALL_SITES = {0x48: (0x7D, 0x7F), 0x4109: (dw.AT_LOW_PC, dw.AT_ABSTRACT_ORIGIN)}


class Twin(NamedTuple):
    """One of the functions at an address."""

    function: Function
    #: Its readable name.
    name: str
    #: Its own rows of the line table, if the linker kept them.
    addresses: tuple[int, ...] = ()
    places: tuple[tuple[str, int], ...] = ()

    def place_at(self, address: int) -> tuple[str, int] | None:
        row = bisect_right(self.addresses, address) - 1
        return self.places[row] if row >= 0 else None


class Folding:
    def __init__(self, binary: str, debug: Elf) -> None:
        self._file, self._split_units = open_dwarf(debug), SplitUnits([binary, debug.path])

    def twins(self, symbols: Mapping[int, Collection[str]]) -> dict[int, list[Twin]]:
        """Return, by address, the functions that are defined under its symbols' names."""
        wanted: dict[str, list[tuple[int, str]]] = {}
        for address, names in symbols.items():
            for name in names:
                # gcc gives static functions no linkage name, and its copies of any a suffix.
                plain = short_name(demangle(name)).rpartition("::")[2]
                for key in {name, name.partition(".")[0], plain}:
                    wanted.setdefault(key, []).append((address, name))
        found: dict[int, dict[tuple[str, int, str], Twin]] = {address: {} for address in symbols}
        for unit in self._file.units:
            with suppress(*DAMAGE):
                for function, start in self._definitions(unit):
                    for address, name in wanted.get(function.linkage_name or function.name, ()):
                        if start not in (None, address):
                            continue  # A namesake with code of its own.
                        twin = _with_rows(Twin(function, demangle(name)), unit, address)
                        place = function.file, function.line, function.linkage_name
                        if twin.places or place not in found[address]:
                            found[address][place] = twin
            unit.release()
        return {address: list(twins.values()) for address, twins in found.items()}

    def called(self, returns: Collection[int]) -> dict[int, set[Function]]:
        """Return what the source calls before each of these return addresses, where it is said."""
        found: dict[int, set[Function]] = {}
        ascending = sorted(address - 1 for address in returns)
        for unit in self._file.units:
            with suppress(*DAMAGE):
                ranges = unit.own_ranges() or ()
                if any(bisect_left(ascending, a) < bisect_left(ascending, b) for a, b in ranges):
                    for address, function in self._calls(self._split_units.whole(unit), returns):
                        found.setdefault(address, set()).add(function)
            unit.release()
        return found

    def _definitions(self, unit: Unit) -> Iterator[tuple[Function, int | None]]:
        """Yield each function, with where its code starts if it has any."""
        whole, declarations = self._split_units.whole(unit), Declarations()
        for shape, values, _ in whole.entries(_is_definition, is_thorough=True):
            ranges = whole.ranges(shape, values) if shape.has_addresses else []
            yield declarations.of(whole, shape, values), ranges[0][0] if ranges else None

    def _calls(self, unit: Unit, returns: Collection[int]) -> Iterator[tuple[int, Function]]:
        declarations = Declarations()
        for shape, values, _ in unit.entries(lambda s: s.tag in _CALL_SITES, is_thorough=True):
            after, origin = _CALL_SITES[shape.tag]
            if after in values and origin in values:
                address = unit._address(shape.forms[after], values[after])
                place = unit.referred(shape.forms[origin], values[origin])
                if address in returns and place:
                    yield address, declarations.of(place[0], *place[0].entry(place[1]))


def is_same(called: Function, twin: Twin) -> bool:
    """Match a call's target, which may be a mere declaration, with a definition."""
    defined = twin.function
    if called.linkage_name.startswith(MANGLED):
        return called.linkage_name == defined.linkage_name
    return (called.linkage_name or called.name) == (defined.linkage_name or defined.name)


def _is_definition(shape: dw.Abbreviation) -> bool:
    return shape.tag == dw.TAG_SUBPROGRAM and dw.AT_DECLARATION not in shape.forms


def _with_rows(twin: Twin, unit: Unit, address: int) -> Twin:
    """Of a unit's sequences at one address, a function's starts soonest after its declaration."""
    if not (table := unit.line_table):
        return twin
    sequences = [table.run(position) for start, position in table.starts() if start == address]
    own = [
        rows
        for rows in sequences
        if rows.lines
        and table.file(rows.files[0]).path == twin.function.file
        and rows.lines[0] >= twin.function.line
    ]
    if not (rows := min(own, key=lambda rows: rows.lines[0], default=None)):
        return twin
    places = zip((table.file(file).path for file in rows.files), rows.lines, strict=True)
    return twin._replace(addresses=tuple(rows.addresses), places=tuple(places))
