"""DWARF 4 for captured code at its run-time addresses: lines, functions and inlined calls.

The originals' own sections would not do: they are of several binaries, at link-time addresses.
"""

import struct
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from hotlens.model.code import Code
from hotlens.model.frames import SourceLine

_UNIT, _FUNCTION, _INLINED, _ABSTRACT = range(1, 5)
_NAME, _RANGE, _DECLARED = "0308", "1101 1207", "3a0f 3b0f"
#: Each has its code, its tag, whether it has children, and pairs of attribute and form.
_ABBREVIATIONS = bytes.fromhex(
    f"01 11 01 {_NAME} {_RANGE} 1017 0000"  # compile_unit, with stmt_list
    f"02 2e 01 {_NAME} {_DECLARED} {_RANGE} 0000"  # subprogram
    f"03 1d 01 3113 {_RANGE} 580f 590f 0000"  # inlined_subroutine: origin, call_file, call_line
    f"04 2e 00 {_NAME} {_DECLARED} 200b 0000"  # subprogram, with inline
    "00"
)
_UNIT_HEADER_BYTES = 11
#: Instruction size and count, is_stmt, line base and range, opcode base, and operand counts.
_LINE_PARAMETERS = bytes([1, 1, 1, 0xFB, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1])


class _Row(NamedTuple):
    start: int
    end: int
    #: Outermost first.
    frames: tuple[SourceLine, ...]


def debug_sections(codes: Sequence[Code]) -> dict[str, bytes]:
    """Describe each function that has lines in a unit of its own."""
    info, lines = b"", b""
    for code in codes:
        rows = [
            _Row(code.address + offset, code.address + offset + length, code.stack_of(index)[::-1])
            for index, (offset, length) in enumerate(zip(code.offsets, code.lengths, strict=True))
        ]
        paths = dict.fromkeys(line.file for row in rows for line in row.frames)
        if files := {path: number for number, path in enumerate(paths, 1)}:
            info += _unit(code, rows, files, len(lines))
            lines += _line_program(rows, files)
    sections = {".debug_abbrev": _ABBREVIATIONS, ".debug_info": info, ".debug_line": lines}
    return sections if info else {}


def _unit(code: Code, rows: list[_Row], files: dict[str, int], line_offset: int) -> bytes:
    extent = struct.pack("<QQ", code.address, len(code.data))
    outer = next(row.frames[0] for row in rows if row.frames)
    outer = code.definition or outer
    body = bytes([_UNIT]) + _text(outer.file) + extent + struct.pack("<I", line_offset)
    origins: dict[tuple[str, str, int], int] = {}
    for line in (line for row in rows for line in row.frames[1:]):
        if _identity(line) not in origins:
            origins[_identity(line)] = _UNIT_HEADER_BYTES + len(body)
            body += bytes([_ABSTRACT]) + _declaration(line, files) + b"\1"

    def inlined(rows: list[_Row], depth: int) -> Iterator[bytes]:
        def call_of(row: _Row) -> tuple[SourceLine, tuple[str, str, int]] | None:
            is_inlined = len(row.frames) > depth
            return (row.frames[depth - 1], _identity(row.frames[depth])) if is_inlined else None

        for call, run in ((call, list(run)) for call, run in groupby(rows, call_of)):
            if call:
                (site, callee), start = call, run[0].start
                yield struct.pack("<BIQQ", _INLINED, origins[callee], start, run[-1].end - start)
                yield _number(files[site.file]) + _number(site.line)
                yield from inlined(run, depth + 1)
        yield b"\0"

    body += bytes([_FUNCTION]) + _declaration(outer, files) + extent
    return _sized(struct.pack("<HIB", 4, 0, 8) + body + b"".join(inlined(rows, 1)) + b"\0")


def _line_program(rows: list[_Row], files: dict[str, int]) -> bytes:
    names = b"".join(_text(path) + b"\0\0\0" for path in files)
    program = bytearray(struct.pack("<BBBQ", 0, 9, 2, rows[0].start))  # set_address
    address, number = rows[0].start, 1
    for line, run in groupby(rows, lambda row: row.frames[-1] if row.frames else None):
        start, new_number = next(run).start, line.line if line else 0
        program += b"\4" + _number(files[line.file] if line else 1)  # set_file
        program += b"\2" + _number(start - address)  # advance_pc
        program += b"\3" + _number(new_number - number) + b"\1"  # advance_line, copy
        address, number = start, new_number
    program += b"\2" + _number(rows[-1].end - address) + b"\0\1\1"  # end_sequence
    return _sized(struct.pack("<H", 4) + _sized(_LINE_PARAMETERS + b"\0" + names + b"\0") + program)


def _identity(line: SourceLine) -> tuple[str, str, int]:
    return line.function, line.file, line.function_line


def _declaration(line: SourceLine, files: dict[str, int]) -> bytes:
    return _text(line.function) + _number(files[line.file]) + _number(line.function_line)


def _sized(data: bytes) -> bytes:
    return struct.pack("<I", len(data)) + data


def _text(text: str) -> bytes:
    return (text.encode(errors="replace") or b"?") + b"\0"


def _number(value: int) -> bytes:
    """Encode signed LEB128, which for a value that is not negative reads as unsigned too."""
    data = bytearray()
    while not -0x40 <= value < 0x40:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*data, value & 0x7F])
