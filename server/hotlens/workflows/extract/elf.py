"""Writing a static ELF executable, with the sections that profilers and debuggers read."""

import hashlib
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hotlens.binary.elf import MAGIC, PT_LOAD, PT_NOTE, SHT_NOBITS, SHT_NOTE, SHT_SYMTAB
from hotlens.binary.symbols import Symbol
from hotlens.workflows.tracing.ptrace import PAGE

#: Most kernels want the program headers to fit in a page, which holds 73.
MOST_SEGMENTS = 68
_PROGBITS, _STRTAB, _GNU_STACK = 1, 3, 0x6474E551
_GLOBAL_FUNCTION = 0x12


class Segment(NamedTuple):
    name: str
    address: int
    data: bytes
    #: Some of ``rwx``.
    permissions: str
    #: For zeroed memory, which has no data.
    size: int = 0


def executable(
    machine: int,
    entry: int,
    segments: Sequence[Segment],
    symbols: Sequence[Symbol],
    debug: Mapping[str, bytes],
) -> bytearray:
    file = _File()
    segments = sorted(segments, key=lambda segment: segment.address)
    headers = [file.add_segment(segment) for segment in segments]
    identity = hashlib.sha1(file.data, usedforsecurity=False).digest()
    note = struct.pack("<III4s", 4, len(identity), 3, b"GNU") + identity
    offset = file.add_section(".note.gnu.build-id", SHT_NOTE, note)
    headers.append(struct.pack("<IIQQQQQQ", PT_NOTE, 4, offset, 0, 0, len(note), len(note), 4))
    headers.append(struct.pack("<II48x", _GNU_STACK, 6))
    for name, data in debug.items():
        file.add_section(name, _PROGBITS, data)
    rows = [bytes(24)]
    for name, address, size in symbols:
        index = sum(segment.address <= address for segment in segments)
        rows.append(struct.pack("<IBxHQQ", file.text(name), _GLOBAL_FUNCTION, index, address, size))
    n_sections = len(file.sections) + 2
    file.add_section(".symtab", SHT_SYMTAB, b"".join(rows), link=n_sections - 1)
    file.add_section(".strtab", _STRTAB, file.texts)  # Its own name is added before it is copied.
    table = file.add(b"".join(file.sections))
    head = struct.pack("<4sBBB9xHHIQQQI", MAGIC, 2, 1, 1, 2, machine, 1, entry, 64, table, 0)
    head += struct.pack("<6H", 64, 56, len(headers), 64, n_sections, n_sections - 1)
    head += b"".join(headers)
    file.data[: len(head)] = head
    return file.data


class _File:
    def __init__(self) -> None:
        self.data = bytearray(PAGE)
        self.texts = bytearray(1)
        self.sections = [bytes(64)]

    def add(self, data: bytes | bytearray, alignment: int = 8) -> int:
        self.data += bytes(-len(self.data) % alignment)
        self.data += data
        return len(self.data) - len(data)

    def text(self, text: str) -> int:
        offset = len(self.texts)
        self.texts += text.encode(errors="replace") + b"\0"
        return offset

    def add_section(self, name: str, type: int, data: bytes | bytearray, link: int = 0) -> int:
        named = self.text(name)
        offset = self.add(data)
        symbols = (link, 1, 8, 24) if link else (0, 0, 4 if type == SHT_NOTE else 1, 0)
        self._describe(named, type, 0, 0, offset, len(data), *symbols)
        return offset

    def add_segment(self, segment: Segment) -> bytes:
        """Add it as a section too, and return its program header."""
        name, address, data, letters, size = segment
        offset, size = self.add(data, PAGE), size or len(data)
        writes, runs = "w" in letters, "x" in letters
        type, flags = _PROGBITS if data else SHT_NOBITS, 2 | writes | 4 * runs
        self._describe(self.text(name), type, flags, address, offset, size, 0, 0, PAGE, 0)
        fields = (PT_LOAD, 4 | 2 * writes | runs, offset, address, address, len(data), size, PAGE)
        return struct.pack("<IIQQQQQQ", *fields)

    def _describe(self, *fields: int) -> None:
        self.sections.append(struct.pack("<IIQQQQIIQQ", *fields))
