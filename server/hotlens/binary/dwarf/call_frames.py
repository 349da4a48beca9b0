"""Call-frame information: how, at one address, the caller's registers are recovered."""

import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from hotlens.binary.dwarf.encoding import DAMAGE, Encoding, initial_length, sleb, uleb

#: ``at``: saved at the frame address plus an offset; ``value``: that sum itself.
How = Literal["at", "value", "register", "at expression", "expression", "undefined"]
#: An opcode in its long form, its numbers and its block.
_Instruction = tuple[int, int, int, bytes]

_POINTER_CODES = {2: "H", 3: "I", 4: "Q", 0xA: "h", 0xB: "i", 0xC: "q"}
_PC_RELATIVE = 0x10
#: A version, any pointer to ``.eh_frame`` in 4 bytes, a 4-byte count, and 4-byte distances.
_USUAL_INDEX = (b"\x01\x1b\x03\x3b", b"\x01\x03\x03\x3b")
#: Per opcode, its operands: unsigned, signed, a block, a pointer, or a ``struct`` code.
_OPERANDS = {
    **dict.fromkeys((0x00, 0x0A, 0x0B, 0x2D), ""),
    **dict.fromkeys((0x06, 0x07, 0x08, 0x0D, 0x0E, 0x2E), "u"),
    **dict.fromkeys((0x05, 0x09, 0x0C, 0x14), "uu"),
    **dict.fromkeys((0x11, 0x12, 0x15), "us"),
    **dict.fromkeys((0x10, 0x16), "ub"),
    **dict(zip((0x01, 0x02, 0x03, 0x04, 0x0F, 0x13), "pBHIbs", strict=True)),
}
_SET_LOC, _ADVANCE, _OFFSET, _RESTORE, _DEF_CFA_OFFSET = 0x01, 0x02, 0x05, 0x06, 0x0E
_KEPT_FUNCTIONS = 4096


class Row(NamedTuple):
    #: The canonical frame address: a register and an offset, or an expression.
    frame_address: tuple[int, int] | bytes
    #: Registers that are not listed keep their value.
    registers: dict[int, tuple[How, int | bytes]]
    return_register: int
    is_signal: bool


class _Common(NamedTuple):
    """A common information entry."""

    code_factor: int
    data_factor: int
    return_register: int
    pointer_encoding: int
    augmentation: bytes
    start: int
    end: int


class CallFrames:
    """One ``.eh_frame`` or ``.debug_frame`` section. Damage raises one of ``DAMAGE``."""

    def __init__(
        self,
        data: bytes,
        address: int | None,
        encoding: Encoding,
        index: bytes = b"",
        index_address: int = 0,
    ) -> None:
        """``address`` is None for ``.debug_frame``; ``index`` is ``.eh_frame_hdr``."""
        self._data, self._address, self._encoding = data, address, encoding
        self._index, self._index_address = index, index_address
        self._commons: dict[int, _Common] = {}
        self._description = lru_cache(_KEPT_FUNCTIONS)(self._read_description)
        self._rows = lru_cache(_KEPT_FUNCTIONS)(self._run_description)

    def extent_at(self, address: int) -> range | None:
        """Return the addresses of the function, or of the part of one, that holds an address."""
        found = self._description_at(address)
        return range(found[1], found[1] + found[2]) if found else None

    def row_at(self, address: int) -> Row | None:
        if not (found := self._description_at(address)):
            return None
        ends, rows = self._rows(found)
        return rows[bisect_right(ends, address)]

    def _run_description(
        self, description: tuple[_Common, int, int, int, int]
    ) -> tuple[list[int], list[Row]]:
        """Return where each of a function's rows ends, and the rows up to any damage."""
        common, start, size, position, end = description
        if common.augmentation.startswith(b"z"):
            position = sum(uleb(self._data, position))
        state = _State(common, start)
        with suppress(*DAMAGE):
            state.run(self._instructions(common, common.start, common.end))
            state.initial = state.registers
            state.run(self._instructions(common, position, end))
            state.run([(_SET_LOC, start + size, 0, b"")])
        return state.ends, state.rows

    def _description_at(self, address: int) -> tuple[_Common, int, int, int, int] | None:
        starts, offsets, base, shift = self._table
        if (index := bisect_right(starts, address - base) - 1) < 0:
            return None
        found = self._description(offsets[index] + shift)
        return found if 0 <= address - found[1] < found[2] else None

    @cached_property
    def _table(self) -> tuple[Sequence[int], Sequence[int], int, int]:
        """The descriptions' first addresses and positions, and what each of those counts from."""
        if self._index.startswith(_USUAL_INDEX) and self._address is not None:
            count = self._encoding.unpack("I", self._index, 8)[0]
            words = struct.unpack_from(f"{self._encoding.order}{2 * count}i", self._index, 12)
            return words[::2], words[1::2], self._index_address, self._index_address - self._address
        entries, position = [], 0
        while position + 8 <= len(self._data):
            end, common, _ = self._header(position)
            # Removed code is left at address 0.
            if common is not None and (start := self._read_description(position)[1]):
                entries.append((start, position))
            position = end
        entries.sort()
        return [start for start, _ in entries], [position for _, position in entries], 0, 0

    def _header(self, position: int) -> tuple[int, int | None, int]:
        """Return an entry's end, its common entry's position (None if it is one), and its body."""
        end, code, position = initial_length(self._data, position, self._encoding.order)
        if end == position:
            return end, None, end
        common, body = self._encoding.unpack(code, self._data, position)
        if self._address is None:
            return end, None if common in (2**32 - 1, 2**64 - 1) else common, body
        return end, position - common if common else None, body

    def _read_description(self, position: int) -> tuple[_Common, int, int, int, int]:
        end, at, position = self._header(position)
        if at is None:
            raise ValueError("a frame description is missing")
        if at not in self._commons:
            self._commons[at] = self._common(at)
        common = self._commons[at]
        start, position = self._pointer(common.pointer_encoding, position)
        size, position = self._pointer(common.pointer_encoding & 15, position)
        return common, start, size, position, end

    def _common(self, position: int) -> _Common:
        data = self._data
        end, _, position = self._header(position)
        version, augmentation = data[position], data[position + 1 : data.index(0, position + 1)]
        position += len(augmentation) + 2 + 2 * (version >= 4)
        code_factor, position = uleb(data, position)
        data_factor, position = sleb(data, position)
        register, start = uleb(data, position) if version > 1 else (data[position], position + 1)
        pointers = 0
        if augmentation.startswith(b"z"):
            size, position = uleb(data, start)
            start = position + size
            for letter in augmentation.decode():
                if letter == "R":
                    pointers = data[position]
                if letter == "P":
                    position = self._pointer(data[position], position + 1)[1]
                position += letter in "RL"
        return _Common(code_factor, data_factor, register, pointers, augmentation, start, end)

    def _pointer(self, kind: int, position: int) -> tuple[int, int]:
        if kind & 7 == 1:
            value, end = (sleb if kind & 8 else uleb)(self._data, position)
        else:
            code = _POINTER_CODES.get(kind & 15, self._encoding.address)
            value, end = self._encoding.unpack(code, self._data, position)
        if kind & 0x70 == _PC_RELATIVE:
            value += (self._address or 0) + position
        return value, end

    def _instructions(self, common: _Common, position: int, end: int) -> Iterator[_Instruction]:
        data = self._data
        while position < end:
            opcode = data[position]
            position += 1
            if opcode >= 0xC0:
                yield _RESTORE, opcode - 0xC0, 0, b""
            elif opcode >= 0x80:
                offset, position = uleb(data, position)
                yield _OFFSET, opcode - 0x80, offset, b""
            elif opcode >= 0x40:
                yield _ADVANCE, opcode - 0x40, 0, b""
            elif opcode == _DEF_CFA_OFFSET:
                offset, position = uleb(data, position)
                yield opcode, offset, 0, b""
            elif opcode:
                numbers, block = [0, 0], b""
                for at, kind in enumerate(_OPERANDS[opcode]):
                    if kind in "usb":
                        value, position = (sleb if kind == "s" else uleb)(data, position)
                    elif kind == "p":
                        value, position = self._pointer(common.pointer_encoding, position)
                    else:
                        value, position = self._encoding.unpack(kind, data, position)
                    if kind == "b":
                        block, position = data[position : position + value], position + value
                    numbers[at] = value
                yield opcode, numbers[0], numbers[1], block


class _State:
    """Rows share ``registers``, so it is replaced and never changed."""

    def __init__(self, common: _Common, location: int) -> None:
        self._common, self._location = common, location
        self.ends: list[int] = []
        self.rows: list[Row] = []
        self.register = self.offset = 0
        self.expression = b""
        self.registers: dict[int, tuple[How, int | bytes]] = {}
        self.initial = self.registers
        self._remembered: list[tuple[int, int, bytes, dict[int, tuple[How, int | bytes]]]] = []

    def run(self, instructions: Iterable[_Instruction]) -> None:
        common, ends, rows = self._common, self.ends, self.rows
        rest = common.return_register, b"S" in common.augmentation
        for opcode, first, second, block in instructions:
            if opcode <= 0x04:
                step = first - self._location if opcode == _SET_LOC else first * common.code_factor
                self._location += step
                ends.append(self._location)
                frame_address = self.expression or (self.register, self.offset)
                rows.append(Row(frame_address, self.registers, *rest))
            elif opcode == _DEF_CFA_OFFSET:
                self.offset = first
            else:
                self._apply(opcode, first, second, block)

    def _apply(self, opcode: int, first: int, second: int, block: bytes) -> None:
        factor, registers = self._common.data_factor, self.registers
        match opcode:
            case 0x05 | 0x11:  # offset
                self.registers = {**registers, first: ("at", second * factor)}
            case 0x0A:  # remember_state
                self._remembered.append((self.register, self.offset, self.expression, registers))
            case 0x0B:  # restore_state
                self.register, self.offset, self.expression, self.registers = self._remembered.pop()
            case 0x0C | 0x12:  # def_cfa
                self.register, self.expression = first, b""
                self.offset = second * (factor if opcode == 0x12 else 1)
            case 0x14 | 0x15:  # val_offset
                self.registers = {**registers, first: ("value", second * factor)}
            case 0x06 if first in self.initial:  # restore
                self.registers = {**registers, first: self.initial[first]}
            case 0x06 | 0x08:  # same_value
                self.registers = dict(registers)
                self.registers.pop(first, None)
            case 0x07:
                self.registers = {**registers, first: ("undefined", 0)}
            case 0x09:
                self.registers = {**registers, first: ("register", second)}
            case 0x10:
                self.registers = {**registers, first: ("at expression", block)}
            case 0x16:
                self.registers = {**registers, first: ("expression", block)}
            case 0x0D:  # def_cfa_register
                self.register, self.expression = first, b""
            case 0x13:  # def_cfa_offset_sf
                self.offset = first * factor
            case 0x0F:  # def_cfa_expression
                self.expression = block
