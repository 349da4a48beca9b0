"""How DWARF writes numbers and attribute values."""

import struct
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from hotlens.binary.elf import ElfError

#: What reading damaged DWARF raises. It is caught once per unit, not checked for at every byte.
DAMAGE = (ElfError, LookupError, ValueError, TypeError, ArithmeticError, struct.error)

FORM_ADDR, FORM_STRING, FORM_REF_ADDR, FORM_REF4 = 0x01, 0x08, 0x10, 0x13
FORM_STRP, FORM_LINE_STRP, FORM_IMPLICIT_CONST, FORM_RNGLISTX = 0x0E, 0x1F, 0x21, 0x23
#: Indexes into ``.debug_addr`` and ``.debug_str_offsets``.
FORMS_ADDRX = (0x1B, 0x29, 0x2A, 0x2B, 0x2C, 0x1F01)
FORMS_STRX = (0x1A, 0x25, 0x26, 0x27, 0x28, 0x1F02)
#: Offsets into the supplementary file that dwz makes.
FORMS_REF_SUP = (0x1C, 0x24, 0x1F20)
FORMS_STRP_SUP = (0x1D, 0x1F21)
FORMS_REF_IN_UNIT = (0x11, 0x12, 0x13, 0x14, 0x15)
FORM_FLAG_PRESENT = 0x19

_FIXED = {
    **dict.fromkeys((0x0B, 0x0C, 0x11, 0x25, 0x29), "B"),
    **dict.fromkeys((0x05, 0x12, 0x26, 0x2A), "H"),
    **dict.fromkeys((0x06, 0x13, 0x1C, 0x28, 0x2C), "I"),
    **dict.fromkeys((0x07, 0x14, 0x20, 0x24), "Q"),
    0x1E: "16s",
}
_OFFSETS = (0x0E, 0x10, 0x17, 0x1D, 0x1F, 0x1F20, 0x1F21)
_UNSIGNED = frozenset((0x0F, 0x15, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02))
_SDATA, _INDIRECT, _BLOCK, _EXPRLOC = 0x0D, 0x16, 0x09, 0x18
_BLOCK_LENGTHS = {0x0A: "B", 0x03: "H", 0x04: "I"}
_THREE_BYTES = (0x27, 0x2B)


class Encoding(NamedTuple):
    """A unit's byte order and sizes, as ``struct`` writes them."""

    order: str
    address: str
    offset: str
    version: int

    def unpack(self, layout: str, data: bytes, position: int) -> tuple[int, int]:
        """Return one number and the position after it."""
        number = _struct(self.order + layout)
        return number.unpack_from(data, position)[0], position + number.size


_struct = cache(struct.Struct)


def uleb(data: bytes, position: int) -> tuple[int, int]:
    """Return an unsigned LEB128 number and the position after it."""
    value = data[position]
    if value < 0x80:
        return value, position + 1
    value &= 0x7F
    for shift in range(7, 140, 7):
        position += 1
        byte = data[position]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position + 1
    raise ValueError("a number does not end")


def sleb(data: bytes, position: int) -> tuple[int, int]:
    value, end = uleb(data, position)
    return value - (1 << 7 * (end - position)) if data[end - 1] & 0x40 else value, end


def initial_length(data: bytes, position: int, order: str) -> tuple[int, str, int]:
    """Return where a unit ends, the ``struct`` code of its offsets, and where its header starts."""
    (length,) = struct.unpack_from(order + "I", data, position)
    if length != 0xFFFFFFFF:
        return position + 4 + length, "I", position + 4
    (length,) = struct.unpack_from(order + "Q", data, position + 4)
    return position + 12 + length, "Q", position + 12


class Layout:
    """A sequence of forms, compiled to runs of fixed size that each end in one variable form."""

    def __init__(self, forms: Iterable[int], encoding: Encoding) -> None:
        self._encoding = encoding
        self._runs: list[tuple[struct.Struct, int, int]] = []
        fixed = encoding.order
        for form in forms:
            if code := _fixed_code(form, encoding):
                fixed += code
            else:
                self._runs.append((_struct(fixed), struct.calcsize(fixed), form))
                fixed = encoding.order
        self._runs.append((_struct(fixed), struct.calcsize(fixed), 0))
        #: Both are None if the size varies.
        self.fixed = self._runs[0][0] if len(self._runs) == 1 else None
        self.size = self.fixed.size if self.fixed else None

    def read(self, data: bytes, position: int) -> tuple[list[Any], int]:
        """Return the values (None for a block) and the position after them."""
        values: list[Any] = []
        for run, size, form in self._runs:
            if size:
                values += run.unpack_from(data, position)
                position += size
            if form in _UNSIGNED:
                value, position = uleb(data, position)
                values.append(value)
            elif form:
                value, position = self._variable(form, data, position)
                values.append(value)
        return values, position

    def skip(self, data: bytes, position: int) -> int:
        for _, size, form in self._runs:
            position += size
            if not form:
                break
            byte = data[position]
            if byte < 0x80 and form == _EXPRLOC:
                position += 1 + byte
            elif byte < 0x80 and form in _UNSIGNED:
                position += 1
            else:
                position = self._variable(form, data, position)[1]
        return position

    def _variable(self, form: int, data: bytes, position: int) -> tuple[Any, int]:
        if form == FORM_STRING:
            end = data.index(0, position)
            return data[position:end], end + 1
        if form in _UNSIGNED:
            return uleb(data, position)
        if form == _SDATA:
            return sleb(data, position)
        if form in (_EXPRLOC, _BLOCK):
            return None, sum(uleb(data, position))
        if form in _BLOCK_LENGTHS:
            return None, sum(self._encoding.unpack(_BLOCK_LENGTHS[form], data, position))
        if form in _THREE_BYTES:
            three = data[position : position + 3]
            return int.from_bytes(three[:: 1 if self._encoding.order == ">" else -1]), position + 3
        if form == _INDIRECT and data[position] != _INDIRECT:
            form, position = uleb(data, position)
            values, position = Layout([form], self._encoding).read(data, position)
            return values[0], position
        raise ValueError(f"the form {form:#x} is unknown")


def _fixed_code(form: int, encoding: Encoding) -> str | None:
    if form == FORM_ADDR or (form == FORM_REF_ADDR and encoding.version == 2):
        return encoding.address
    if form == 0:
        raise ValueError("a form is missing")
    return encoding.offset if form in _OFFSETS else _FIXED.get(form)
