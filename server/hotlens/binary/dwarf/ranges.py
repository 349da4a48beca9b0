"""The address ranges of units and functions, less those of code that the linker removed."""

import struct
from collections.abc import Callable

from hotlens.binary.dwarf.encoding import Encoding, initial_length, uleb

#: Start and exclusive end.
Range = tuple[int, int]

_BASE_ADDRESSX, _STARTX_ENDX, _STARTX_LENGTH, _OFFSET_PAIR = 1, 2, 3, 4
_BASE_ADDRESS, _START_END, _START_LENGTH = 5, 6, 7


def read_aranges(data: bytes, order: str) -> dict[int, list[Range]]:
    """Read ``.debug_aranges``, by the offset of the unit. Removed code is among the ranges."""
    ranges: dict[int, list[Range]] = {}
    start = 0
    while start < len(data):
        end, offset_code, position = initial_length(data, start, order)
        header = struct.Struct(f"{order}2x{offset_code}BB")
        unit, address_size, segment_size = header.unpack_from(data, position)
        if segment_size or end > len(data):
            raise ValueError("the list of addresses is unusual")
        position += header.size
        position += (start - position) % (2 * address_size)
        pairs = struct.iter_unpack(order + 2 * {4: "I", 8: "Q"}[address_size], data[position:end])
        ranges.setdefault(unit, []).extend((first, first + size) for first, size in pairs if size)
        start = end
    return ranges


def read_range_list(
    data: bytes,
    position: int,
    encoding: Encoding,
    base: int | None,
    live: range,
    indexed_address: Callable[[int], int],
) -> list[Range]:
    """Read a list of DWARF 5's ``.debug_rnglists``.

    Linkers leave removed code at 0, 1, -1 or -2, which lie outside ``live``. A range that counts
    from such a base may well reach into live code, so it is dropped too.
    """
    ranges = []
    while kind := data[position]:
        if kind == _OFFSET_PAIR:
            # Nearly all ranges are of this kind, so short numbers are read in place.
            if (start := data[position + 1]) < 0x80:
                position += 2
            elif (high := data[position + 2]) < 0x80:
                start, position = (high << 7) + start - 0x80, position + 3
            else:
                start, position = uleb(data, position + 1)
            if (end := data[position]) < 0x80:
                position += 1
            elif (high := data[position + 1]) < 0x80:
                end, position = (high << 7) + end - 0x80, position + 2
            else:
                end, position = uleb(data, position)
            if base is not None and start < end and base + start in live:
                ranges.append((base + start, base + end))
            continue
        if kind >= _BASE_ADDRESS:
            start, position = encoding.unpack(encoding.address, data, position + 1)
        else:
            index, position = uleb(data, position + 1)
            start = indexed_address(index)
        if kind in (_BASE_ADDRESS, _BASE_ADDRESSX):
            base = start if start in live else None
            continue
        if kind == _START_END:
            end, position = encoding.unpack(encoding.address, data, position)
        elif kind in (_START_LENGTH, _STARTX_LENGTH, _STARTX_ENDX):
            value, position = uleb(data, position)
            end = indexed_address(value) if kind == _STARTX_ENDX else start + value
        else:
            raise ValueError(f"the range entry {kind:#x} is unknown")
        if start < end and start in live:
            ranges.append((start, end))
    return ranges


def read_old_range_list(
    data: bytes, position: int, encoding: Encoding, base: int | None, live: range
) -> list[Range]:
    """Read a list of ``.debug_ranges``, where a base of 0 means absolute addresses."""
    pair = struct.Struct(encoding.order + 2 * encoding.address)
    selects_base = (1 << 4 * pair.size) - 1
    ranges = []
    while (entry := pair.unpack_from(data, position)) != (0, 0):
        (start, end), position = entry, position + pair.size
        if start == selects_base:
            base = end if end == 0 or end in live else None
        elif base is not None and start < end and base + start in live:
            ranges.append((base + start, base + end))
    return ranges
