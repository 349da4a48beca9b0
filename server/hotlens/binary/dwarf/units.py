"""A file's units, and the meaning of their entries' attributes."""

import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

from hotlens.binary.dwarf import abbreviations as dw
from hotlens.binary.dwarf import encoding as forms
from hotlens.binary.dwarf.abbreviations import Abbreviation, Values
from hotlens.binary.dwarf.encoding import DAMAGE, Encoding, initial_length, uleb
from hotlens.binary.dwarf.line_table import LineTable
from hotlens.binary.dwarf.ranges import Range, read_aranges, read_old_range_list, read_range_list
from hotlens.binary.elf import Elf, text_at

_UT_TYPES, _UT_SPLIT = (2, 6), (4, 5)
#: Enough for a unit's header and first entry.
_HEADER_BYTES, _HEAD_BYTES = 48, 16384
#: dwz gives many units one table of abbreviations.
_KEPT_TABLES = 16
#: A larger string section is read one string at a time.
_WHOLE_STRINGS = 4 << 20


class DwarfFile:
    """The DWARF sections of a binary, a debug file, a .dwo file or one unit's share of a .dwp."""

    def __init__(
        self, elf: Elf, live: range, suffix: str = "", shares: Mapping[str, Range] | None = None
    ) -> None:
        self.elf = elf
        #: The addresses at which the program has code.
        self.live = live
        #: The file into which dwz moved shared entries and strings.
        self.supplement: DwarfFile | None = None
        self.is_damaged = False
        self._suffix = suffix
        self._shares = shares or {}
        self._sections: dict[str, bytes] = {}
        self.abbreviations = lru_cache(_KEPT_TABLES)(self._abbreviations)

    @cached_property
    def units(self) -> list["Unit"]:
        units, offset = [], 0
        try:
            while head := self.read(".debug_info", offset, _HEADER_BYTES):
                end = initial_length(head, 0, self.elf.order)[0]
                try:
                    units.append(Unit(self, offset, head))
                except DAMAGE:
                    self.is_damaged = True
                    if end < 11:
                        break
                offset += end
        except DAMAGE:
            self.is_damaged = True
        return units

    def unit_at(self, offset: int) -> "Unit":
        return self.units[bisect_right(self._offsets, offset) - 1]

    @cached_property
    def listed_ranges(self) -> dict[int, list[Range]]:
        """By a unit's offset, what ``.debug_aranges`` gives it, which spares reading the unit."""
        try:
            return read_aranges(self.section(".debug_aranges"), self.elf.order)
        except DAMAGE:
            return {}

    def read(self, name: str, offset: int, size: int) -> bytes:
        if name in self._shares:
            start, end = self._shares[name]
            offset, size = start + offset, max(0, min(size, end - start - offset))
        return self.elf.data(name + self._suffix, offset, size)

    def section(self, name: str) -> bytes:
        if name not in self._sections:
            self._sections[name] = self.read(name, 0, 1 << 62)
        return self._sections[name]

    def string(self, offset: int) -> str:
        if self._has_few_strings:
            return text_at(self.section(".debug_str"), offset)
        size = 512
        while 0 not in (piece := self.read(".debug_str", offset, size)) and len(piece) == size:
            size *= 8
        return text_at(piece, 0)

    def _abbreviations(self, offset: int, encoding: Encoding) -> dw.Table:
        return dw.Table(self.section(".debug_abbrev"), offset, encoding)

    @cached_property
    def _offsets(self) -> list[int]:
        return [unit.offset for unit in self.units]

    @cached_property
    def _has_few_strings(self) -> bool:
        section = self.elf.section(".debug_str" + self._suffix)
        return not section or section.size < _WHOLE_STRINGS


class Unit:
    """A compilation unit. Positions count from its first byte."""

    def __init__(self, file: DwarfFile, offset: int, head: bytes) -> None:
        self.file, self.offset = file, offset
        #: For a split unit, its part in the binary, which has the addresses and the line table.
        self.skeleton = self
        order = file.elf.order
        self.size, offset_code, position = initial_length(head, 0, order)
        (version,) = struct.unpack_from(order + "H", head, position)
        if not 2 <= version <= 5:
            raise ValueError(f"DWARF {version} is unknown")
        header = struct.Struct(
            order + (f"2xBB{offset_code}" if version == 5 else f"2x{offset_code}B")
        )
        fields = header.unpack_from(head, position)
        kind, address_size, self.abbreviations_at = fields if version == 5 else (1, *fields[::-1])
        self.encoding = Encoding(order, {4: "I", 8: "Q"}[address_size], offset_code, version)
        position += header.size
        self._dwo_id = None
        if kind in _UT_SPLIT:
            self._dwo_id, position = self.encoding.unpack("Q", head, position)
        elif kind in _UT_TYPES:
            position += 8 + struct.calcsize(offset_code)
        self._root_at = position

    @cached_property
    def _root(self) -> tuple[Abbreviation, Values, int]:
        head = self.file.read(".debug_info", self.offset, min(self.size, _HEAD_BYTES))
        code, position = uleb(head, self._root_at)
        shape = self.abbreviations[code]
        return shape, *shape.read(head, position)

    @property
    def root(self) -> Values:
        return self._root[1]

    @property
    def _root_shape(self) -> Abbreviation:
        return self._root[0]

    @property
    def first_entry(self) -> int:
        """The position after the root."""
        return self._root[2]

    @property
    def addresses_base(self) -> int:
        return int(self.skeleton.root.get(dw.AT_ADDR_BASE, 0))

    @property
    def range_lists(self) -> tuple[bytes, int | None]:
        """Their section, and where in it the table of indexes or, before DWARF 5, offset 0 is."""
        skeleton = self.skeleton
        if self.encoding.version < 5:
            first = skeleton.root.get(dw.AT_GNU_RANGES_BASE, 0) if skeleton is not self else 0
            return skeleton.file.section(".debug_ranges"), first
        if own := self.file.section(".debug_rnglists"):
            return own, self.root.get(
                dw.AT_RNGLISTS_BASE, 12 if self.encoding.offset == "I" else 20
            )
        return skeleton.file.section(".debug_rnglists"), None

    @property
    def dwo_id(self) -> int | None:
        return self.root.get(dw.AT_GNU_DWO_ID, self._dwo_id)

    @cached_property
    def data(self) -> bytes:
        return self.file.read(".debug_info", self.offset, self.size)

    @cached_property
    def abbreviations(self) -> dict[int, Abbreviation]:
        return self.file.abbreviations(self.abbreviations_at, self.encoding)

    @cached_property
    def line_table(self) -> LineTable | None:
        if self.skeleton is not self:
            return self.skeleton.line_table
        if (offset := self.root.get(dw.AT_STMT_LIST)) is None:
            return None
        size = initial_length(self.file.read(".debug_line", offset, 12), 0, self.encoding.order)[0]
        data = self.file.read(".debug_line", offset, size)
        return LineTable(data, 0, self.encoding, self.root_string(dw.AT_COMP_DIR), self.string)

    def release(self) -> None:
        """Free what was read; it is read again when needed."""
        for name in ("data", "abbreviations", "line_table", "_range_list"):
            vars(self).pop(name, None)

    def path(self, file_index: int | None) -> str:
        if file_index is None or not (table := self.line_table):
            return ""
        return table.file(file_index).path

    def root_string(self, attribute: int) -> str:
        form = self._root_shape.forms.get(attribute)
        return self.string(form, self.root[attribute]) if form else ""

    def own_ranges(self) -> list[Range] | None:
        """Return the unit's addresses; None if it does not give them."""
        if self._root_shape.has_addresses:
            return self.ranges(self._root_shape, self.root)
        return [] if self._root_shape.tag == dw.TAG_PARTIAL_UNIT else None

    def entry(self, position: int) -> tuple[Abbreviation, Values]:
        code, position = uleb(self.data, position)
        shape = self.abbreviations[code]
        return shape, shape.read(self.data, position)[0]

    def entries(
        self, is_wanted: Callable[[Abbreviation], bool], *, is_thorough: bool
    ) -> Iterator[tuple[Abbreviation, Values, tuple[int, int]]]:
        """Yield the entries of the wanted shapes, each with where it starts and its children do.

        Unless thorough, jump over every subtree that names its sibling. That is several times
        faster, and misses only what gcc nests in types, namespaces and functions.
        """
        data, shapes = self.data, self.abbreviations
        sibling = struct.Struct(self.encoding.order + "I").unpack_from
        wanted = set()
        # Per code: its size, the complement of its sibling's place, or None for the slow path.
        steps: dict[int, int | None] = {0: 0}
        position, end = self.first_entry, len(data)
        while position < end:
            code, start = data[position], position
            position += 1
            if code > 0x7F:
                code, position = uleb(data, position - 1)
            try:
                step = steps[code]
            except KeyError:
                shape = shapes[code]
                jumps = None if is_thorough else shape.sibling_at
                step = shape.layout.size if jumps is None else ~jumps
                if is_wanted(shape):
                    wanted.add(code)
                    step = None
                steps[code] = step
            if step is None:
                shape = shapes[code]
                if code not in wanted and (is_thorough or dw.AT_SIBLING not in shape.forms):
                    position = shape.layout.skip(data, position)
                    continue
                if code not in wanted and shape.to_sibling:
                    step = sibling(data, shape.to_sibling.skip(data, position))[0]
                    position = step if step > position else shape.layout.skip(data, position)
                    continue
                values, position = shape.read(data, position)
                if code in wanted:
                    yield shape, values, (start, position)
                if not is_thorough:
                    position = max(position, values.get(dw.AT_SIBLING, 0))
            elif step >= 0:
                position += step
            else:
                (step,) = sibling(data, position + ~step)
                if step <= position:
                    raise ValueError("a sibling lies before its entry")
                position = step

    def string(self, form: int, value: Any) -> str:
        if form == forms.FORM_STRP:
            return self.file.string(value)
        if form == forms.FORM_STRING:
            return str(value, "utf-8", "replace")
        if form == forms.FORM_LINE_STRP:
            return text_at(self.file.section(".debug_line_str"), value)
        if form in forms.FORMS_STRX:
            # A split unit's offsets follow a header of two words, from DWARF 5 on.
            header = 2 * struct.calcsize(self.encoding.offset) * (self.encoding.version >= 5)
            base = self.root.get(dw.AT_STR_OFFSETS_BASE, header)
            offset = self._indexed(".debug_str_offsets", base, value, self.encoding.offset)
            return self.file.string(offset)
        if form in forms.FORMS_STRP_SUP and self.file.supplement:
            return self.file.supplement.string(value)
        return ""

    def referred(self, form: int, value: int) -> tuple["Unit", int] | None:
        """Return the unit and position of the entry that a reference names."""
        if form in forms.FORMS_REF_IN_UNIT:
            return self, value
        file = self.file if form == forms.FORM_REF_ADDR else None
        if file := self.file.supplement if form in forms.FORMS_REF_SUP else file:
            unit = file.unit_at(value)
            return unit, value - unit.offset
        return None

    def ranges(self, shape: Abbreviation, values: Values) -> list[Range]:
        """Return the live addresses of an entry that ``has_addresses``."""
        if (offset := values.get(dw.AT_RANGES)) is not None:
            if shape.forms[dw.AT_RANGES] == forms.FORM_RNGLISTX:
                first, code = self.range_lists[1] or 0, self.encoding.offset
                offset = first + self._indexed(".debug_rnglists", first, offset, code)
            return self._range_list(offset)
        start = values[dw.AT_LOW_PC]
        if shape.forms[dw.AT_LOW_PC] != forms.FORM_ADDR:
            start = self._indexed_address(start)
        form, end = shape.forms[dw.AT_HIGH_PC], values[dw.AT_HIGH_PC]
        is_address = form == forms.FORM_ADDR or form in forms.FORMS_ADDRX
        end = self._address(form, end) if is_address else start + end
        return [(start, end)] if start < end and start in self.file.live else []

    @cached_property
    def base_address(self) -> int | None:
        """What range lists count from; None if that is removed code."""
        if (form := self._root_shape.forms.get(dw.AT_LOW_PC)) is None:
            return 0
        base = self._address(form, self.root[dw.AT_LOW_PC])
        return base if base in self.file.live or (base == 0 and dw.AT_RANGES in self.root) else None

    @cached_property
    def _range_list(self) -> Callable[[int], list[Range]]:
        """Reads the list at an offset."""
        (data, first), encoding, live = self.range_lists, self.encoding, self.file.live
        base, indexed = self.skeleton.base_address, self._indexed_address
        if encoding.version < 5:
            return lambda at: read_old_range_list(data, (first or 0) + at, encoding, base, live)
        return lambda at: read_range_list(data, at, encoding, base, live, indexed)

    def _address(self, form: int, value: int) -> int:
        return value if form == forms.FORM_ADDR else self._indexed_address(value)

    def _indexed_address(self, index: int) -> int:
        return self.skeleton._indexed(
            ".debug_addr", self.addresses_base, index, self.encoding.address
        )

    def _indexed(self, section: str, base: int, index: int, code: str) -> int:
        position = base + index * (4 if code == "I" else 8)
        return self.encoding.unpack(code, self.file.section(section), position)[0]
