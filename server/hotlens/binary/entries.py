"""DWARF entries as a tree, for the few questions that go beyond lines."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from hotlens.binary.dwarf import abbreviations as dw
from hotlens.binary.dwarf.abbreviations import Abbreviation, Values
from hotlens.binary.dwarf.encoding import DAMAGE, uleb
from hotlens.binary.dwarf.other_files import SplitUnits, open_dwarf
from hotlens.binary.dwarf.units import Unit
from hotlens.binary.elf import Elf
from hotlens.model.recordings import FoundBinary

_LONGEST_CHAIN = 16


class Entry(NamedTuple):
    unit: Unit
    shape: Abbreviation
    values: Values
    #: The position after its attributes, which also tells it from the unit's other entries.
    end: int

    @property
    def tag(self) -> int:
        return self.shape.tag

    @property
    def name(self) -> str:
        return self.text(dw.AT_NAME)

    def get(self, attribute: int, otherwise: Any = None) -> Any:
        holder = self._holder(attribute)
        return holder.values[attribute] if holder else otherwise

    def text(self, attribute: int) -> str:
        if not (holder := self._holder(attribute)):
            return ""
        return holder.unit.string(holder.shape.forms[attribute], holder.values[attribute])

    def link(self, attribute: int) -> "Entry | None":
        holder = self._holder(attribute)
        return holder._own_link(attribute) if holder else None

    def origin(self) -> "Entry":
        """Return what this is an instance of, or itself."""
        return self._own_link(dw.AT_ABSTRACT_ORIGIN) or self

    def children(self) -> list["Entry"]:
        return [entry for depth, entry in self.descendants() if depth == 1]

    def descendants(self) -> Iterator[tuple[int, "Entry"]]:
        depth, position = int(self.shape.has_children), self.end
        while depth:
            if self.unit.data[position]:
                entry = _entry_at(self.unit, position)
                yield depth, entry
                depth, position = depth + entry.shape.has_children, entry.end
            else:
                depth, position = depth - 1, position + 1

    def _holder(self, attribute: int) -> "Entry | None":
        """An entry inherits what it lacks from its origin and its specification."""
        entry: Entry | None = self
        for _ in range(_LONGEST_CHAIN):
            if not entry or attribute in entry.values:
                return entry
            entry = entry._own_link(dw.AT_ABSTRACT_ORIGIN) or entry._own_link(dw.AT_SPECIFICATION)
        return None

    def _own_link(self, attribute: int) -> "Entry | None":
        if attribute not in self.values:
            return None
        place = self.unit.referred(self.shape.forms[attribute], self.values[attribute])
        return _entry_at(*place) if place else None


def units_of(found: FoundBinary) -> Iterator[Unit]:
    """Yield the units that have the entries: of a skeleton, its split unit."""
    if not found.debug_path:
        return
    elf, split = Elf(found.debug_path), SplitUnits([found.path, found.debug_path])
    for unit in open_dwarf(elf).units:
        whole = None
        with suppress(*DAMAGE):
            whole = split.whole(unit)
        if whole:
            yield whole


def entries_of(unit: Unit, tag: int) -> Iterator[Entry]:
    found = unit.entries(lambda shape: shape.tag == tag, is_thorough=True)
    return (Entry(unit, shape, values, children) for shape, values, (_, children) in found)


def _entry_at(unit: Unit, position: int) -> Entry:
    code, position = uleb(unit.data, position)
    shape = unit.abbreviations[code]
    return Entry(unit, shape, *shape.read(unit.data, position))
