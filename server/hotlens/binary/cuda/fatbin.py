"""Fatbins: containers of cubins and PTX, in a file of their own or in a section of a program."""

import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hotlens.binary import compression
from hotlens.binary.elf import ElfError
from hotlens.model import limits

MAGIC = b"\x50\xed\x55\xba"
SECTION = ".nv_fatbin"
_CONTAINER = struct.Struct("<4s2xHQ")
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_CUBIN = 2
_LZ4, _ZSTD = 0x2000, 0x8000
#: An LZ4 block cannot grow by more than this factor.
_LZ4_RATIO = 255
#: Linkers align the containers with zeros.
_MOST_PADDING = 4096

#: Returns the bytes at (offset, size), or fewer at the end.
Read = Callable[[int, int], bytes]


class Entry(NamedTuple):
    """The code of one translation unit for one architecture."""

    is_cubin: bool
    sm: int
    offset: int
    size: int
    flags: int
    unpacked_size: int


def containers(read: Read) -> Iterator[list[Entry]]:
    """Yield the entries of each container. Raises ``ElfError`` where the damage starts."""
    position = 0
    while window := read(position, _MOST_PADDING):
        rest = window.lstrip(b"\0")
        position += len(window) - len(rest)
        if not rest:
            continue
        magic, header_size, size = _unpack(_CONTAINER, read, position)
        if magic != MAGIC or header_size < _CONTAINER.size:
            raise ElfError("its fatbin is damaged")
        position += header_size
        yield list(_entries(read, position, position + size))
        position += size


def unpack(read: Read, entry: Entry) -> bytes:
    if max(entry.size, entry.unpacked_size) > limits.WHOLE_BYTES:
        raise ElfError(f"a cubin is larger than the limit of {limits.WHOLE_BYTES >> 30} GiB")
    stored = read(entry.offset, entry.size)
    if entry.flags & _ZSTD:
        return _from_zstd(stored, entry.unpacked_size)
    if entry.flags & _LZ4:
        return _from_lz4(stored, entry.unpacked_size)
    return stored


def _entries(read: Read, position: int, end: int) -> Iterator[Entry]:
    while position < end:
        kind, header_size, padded, packed, sm, flags, size = _unpack(_ENTRY, read, position)
        if header_size < _ENTRY.size or packed > padded or position + header_size + padded > end:
            raise ElfError("its fatbin is damaged")
        yield Entry(kind == _CUBIN, sm, position + header_size, packed or padded, flags, size)
        position += header_size + padded


def _unpack(layout: struct.Struct, read: Read, position: int) -> tuple[Any, ...]:
    data = read(position, layout.size)
    if len(data) < layout.size:
        raise ElfError("its fatbin is cut short")
    return layout.unpack(data)


def _from_zstd(stored: bytes, size: int) -> bytes:
    try:
        return compression.unpack(stored, size, "zstd")
    except ValueError as error:
        raise ElfError(f"a compressed cubin {error}") from error


def _from_lz4(stored: bytes, size: int) -> bytes:
    from lz4 import block

    try:
        size = min(size, len(stored) * _LZ4_RATIO)
        return bytes(block.decompress(stored, uncompressed_size=size))
    except (block.LZ4BlockError, ValueError, OverflowError) as error:
        raise ElfError("a compressed cubin is damaged") from error
