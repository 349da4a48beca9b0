"""What a function expects of its arguments and of the program's variables, from DWARF."""

from collections.abc import Collection
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct

from hotlens.binary.data_types import VOID, Kind, Member, Type
from hotlens.binary.dwarf import abbreviations as dw
from hotlens.binary.dwarf.encoding import (
    DAMAGE,
    FORM_FLAG_PRESENT,
    FORM_IMPLICIT_CONST,
    Layout,
    uleb,
)
from hotlens.binary.dwarf.units import Unit
from hotlens.binary.entries import Entry, entries_of, units_of
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import FoundBinary

_ARRAY, _ENUMERATION, _PARAMETER, _MEMBER, _INHERITANCE = 0x01, 0x04, 0x05, 0x0D, 0x1C
_SUBRANGE, _BASE, _VARIABLE, _UNION, _TYPEDEF, _PACK = 0x21, 0x24, 0x34, 0x17, 0x16, 0x4107
_RECORDS, _POINTERS = (0x02, 0x13, _UNION), (0x0F, 0x10, 0x42)
#: A typedef, const, volatile, restrict and atomic.
_ALIASES = (_TYPEDEF, 0x26, 0x35, 0x37, 0x47)
_LOCATION, _BYTE_SIZE, _BIT_OFFSET, _BIT_SIZE, _CONSTANT, _UPPER = 2, 0x0B, 0x0C, 0x0D, 0x1C, 0x2F
_CONVENTION, _COUNT, _MEMBER_AT, _ENCODING, _TYPE, _BIT_AT = 0x36, 0x37, 0x38, 0x3E, 0x49, 0x6B
_NO_CALL, _BY_REFERENCE, _COMPLEX, _VECTOR, _DEFAULTED = 3, 4, 3, 0x2107, 0x8B
_KINDS: dict[int, Kind] = {4: "float", 5: "signed", 6: "signed"}
_OP_ADDRESS, _OPS_INDEXED = 0x03, (0xA1, 0xFB)
#: Variables are sought in this much debug information beyond the function's own unit.
_MOST_BYTES = 32 << 20


class Interface(Struct, kw_only=True):
    """Benchmarks store this. Numbers are indexes into ``types``."""

    types: list[Type]
    result: int
    parameters: list[tuple[str, int]]
    #: The parameters that the compiler has built into this copy of the function, as text.
    constants: list[str]
    #: False where the compiler says that it has departed from the calling convention.
    is_conventional: bool
    #: By name, the structures that its local variables point to; a cast may lead to them.
    pointed_to: dict[str, int]
    #: By link-time address.
    variables: dict[int, int]


def interface_of(found: FoundBinary, entry: int, variables: Collection[int]) -> Interface | None:
    """Describe the function and the variables at some addresses; None without its DWARF."""
    with suppress(*DAMAGE):
        units = list(units_of(found))
        if function := _function_at(units, entry):
            try:
                return _described(function, units, set(variables))
            except (CycleError, RecursionError):
                raise HotlensError(
                    f"{found.debug_path}: its debug information is damaged, as a type in it is "
                    "made of itself; build it again"
                ) from None
    return None


def _function_at(units: list[Unit], address: int) -> Entry | None:
    for unit in units:
        ranges = unit.skeleton.own_ranges()
        if ranges is None or any(start <= address < end for start, end in ranges):
            for entry in entries_of(unit, dw.TAG_SUBPROGRAM):
                ranges = unit.ranges(entry.shape, entry.values) if entry.shape.has_addresses else []
                if any(start <= address < end for start, end in ranges):
                    return entry
    return None


def _described(function: Entry, units: list[Unit], wanted: set[int]) -> Interface | None:
    table = _Table()
    parameters = [(each.name, table.of(each)) for each in _parameters(function.origin())]
    result = table.of(function)
    typed = [table.of(e) for _, e in function.descendants() if e.tag in (_VARIABLE, _PARAMETER)]
    variables, left = {}, _MOST_BYTES + function.unit.size
    for unit in dict.fromkeys([function.unit, *units]):
        if not wanted or (left := left - unit.size) < 0:
            break
        for entry in entries_of(unit, _VARIABLE):
            if (address := _address_of(entry)) in wanted:
                variables[address] = table.of(entry)
                wanted.remove(address)
    types = table.finished()
    if len(types) == 1 and not _is_full(function):
        return None
    targets = [types[index].target for index in typed if types[index].kind == "pointer"]
    return Interface(
        types=types,
        result=result,
        parameters=parameters,
        constants=[
            f"{each.name} = {each.values[_CONSTANT]}"
            for each in _parameters(function)
            if _CONSTANT in each.values
        ],
        is_conventional=function.get(_CONVENTION) != _NO_CALL,
        pointed_to={types[t].name: t for t in targets if types[t].members and types[t].name},
        variables=variables,
    )


def _is_full(function: Entry) -> bool:
    """Line tables alone (``-g1``) describe every function as if it took and returned nothing."""
    prototyped = 0x27
    return bool(function.get(prototyped) or any(entries_of(function.origin().unit, _BASE)))


def _parameters(function: Entry) -> list[Entry]:
    children = (c.children() if c.tag == _PACK else [c] for c in function.children())
    return [each for group in children for each in group if each.tag == _PARAMETER]


def _address_of(variable: Entry) -> int:
    """Expressions are skipped when entries are read, so this one is found from its entry's end."""
    unit, forms = variable.unit, variable.shape.forms
    if variable.values.get(_LOCATION, 0) is not None:
        return 0
    later = list(forms.values())[list(forms).index(_LOCATION) + 1 :]
    stored = [form for form in later if form not in (FORM_FLAG_PRESENT, FORM_IMPLICIT_CONST)]
    end = variable.end - (Layout(stored, unit.encoding).size or 0)
    if unit.data[end - 10 : end - 8] == bytes([9, _OP_ADDRESS]):
        return int.from_bytes(unit.data[end - 8 : end], "little")
    for size in range(2, 5):
        if unit.data[end - size - 1] == size and unit.data[end - size] in _OPS_INDEXED:
            at = unit.skeleton.root.get(dw.AT_ADDR_BASE, 0) + 8 * uleb(unit.data, end - size + 1)[0]
            return int.from_bytes(unit.skeleton.file.read(".debug_addr", at, 8), "little")
    return 0


class _Table:
    """Structures are filled in last, so that a chain of pointers needs no recursion."""

    def __init__(self) -> None:
        self._types = [Type("void")]
        self._known: dict[tuple[Unit, int], int] = {}
        self._records: list[tuple[Entry, Type]] = []

    def of(self, owner: Entry, name: str = "") -> int:
        """Return the type that an entry has. Raises ``RecursionError`` if that leads to itself."""
        if not (entry := owner.link(_TYPE)):
            return VOID if owner.get(_TYPE) is None else self._add(Type("opaque"))
        if entry.tag in _ALIASES:
            return self.of(entry, entry.name or name)
        if (key := (entry.unit, entry.end)) not in self._known:
            self._known[key] = self._add(self._type(entry, entry.name or name))
        return self._known[key]

    def finished(self) -> list[Type]:
        """Raises ``CycleError`` if a structure contains itself."""
        while self._records:
            entry, type = self._records.pop()
            children = entry.children()
            type.members = [
                self._member(child)
                for child in children
                if child.tag in (_MEMBER, _INHERITANCE) and not child.get(dw.AT_DECLARATION)
            ]
            convention = entry.get(_CONVENTION)
            is_managed = not convention and any(_manages(child) for child in children)
            type.is_by_reference = convention == _BY_REFERENCE or is_managed
        parts = {
            index: [type.target] if type.kind == "array" else [its.type for its in type.members]
            for index, type in enumerate(self._types)
        }
        TopologicalSorter(parts).prepare()
        return self._types

    def _add(self, type: Type) -> int:
        self._types.append(type)
        return len(self._types) - 1

    def _type(self, entry: Entry, name: str) -> Type:
        size = _number(entry.get(_BYTE_SIZE))
        if entry.tag in _POINTERS:
            return Type("pointer", "", 8, self.of(entry))
        if entry.tag == _BASE and entry.get(_ENCODING) == _COMPLEX:
            return Type("array", name, size, self._add(Type("float", size=size // 2)))
        if entry.tag in (_BASE, _ENUMERATION):
            return Type(_KINDS.get(entry.get(_ENCODING), "unsigned"), name, size)
        if entry.tag == _ARRAY:
            element = self.of(entry)
            counts = [_count(child) for child in entry.children() if child.tag == _SUBRANGE] or [0]
            for count in reversed(counts[1:]):
                element = self._add(Type("array", "", count * self._types[element].size, element))
            name = name or "vector" if entry.get(_VECTOR) else ""
            return Type("array", name, counts[0] * self._types[element].size, element)
        if entry.tag in _RECORDS and dw.AT_DECLARATION not in entry.values:
            self._records.append((entry, Type("union" if entry.tag == _UNION else "struct", name)))
            self._records[-1][1].size = size
            return self._records[-1][1]
        return Type("opaque", name, size)

    def _member(self, entry: Entry) -> Member:
        type, width, place = self.of(entry), entry.get(_BIT_SIZE, 0), entry.get(_MEMBER_AT, 0)
        offset = entry.get(_BIT_AT, 8 * place)
        if (from_top := entry.get(_BIT_OFFSET)) is not None:  # Before DWARF 5.
            offset += 8 * entry.get(_BYTE_SIZE, self._types[type].size) - from_top - width
        return Member(entry.name, type, offset, width)


def _manages(member: Entry) -> bool:
    """gcc does not say how a class is passed; a destructor of its own is the usual reason."""
    artificial = 0x34
    is_own = not (member.get(artificial) or member.get(_DEFAULTED))
    return bool(member.name.startswith("_vptr") or (member.name.startswith("~") and is_own))


def _count(subrange: Entry) -> int:
    """A length that is computed as the program runs counts as 0."""
    references = range(0x10, 0x16)
    for attribute, more in ((_COUNT, 0), (_UPPER, 1)):
        value = subrange.values.get(attribute)
        if isinstance(value, int) and subrange.shape.forms[attribute] not in references:
            return value + more if 0 <= value < 1 << 48 else 0
    return 0


def _number(value: object) -> int:
    return value if isinstance(value, int) else 0
