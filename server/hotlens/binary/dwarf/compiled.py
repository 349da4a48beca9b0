"""``scan.c``, if it could be compiled when Hotlens was installed. Python does what it leaves."""

import ctypes
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from hotlens.binary.dwarf.encoding import DAMAGE
from hotlens.binary.dwarf.line_table import LineTable
from hotlens.binary.dwarf.units import Unit

_POINTER, _NUMBER = ctypes.c_void_p, ctypes.c_uint64
_NONE = (1 << 64) - 1
_SIZES = {"I": 4, "Q": 8}
#: A row of ``find_scopes`` has so many numbers, and no real entry has fewer bytes.
_ROW, _LEAST_ENTRY = 5, 4


@cache
def library() -> ctypes.CDLL | None:
    """The name holds the source's checksum, so that a stale build is never loaded."""
    source = Path(__file__).with_name("scan.c")
    try:
        found = ctypes.CDLL(str(source.with_name(f"scan-{zlib.crc32(source.read_bytes()):x}.so")))
    except OSError:
        return None
    found.run_lines.argtypes = [_POINTER, _NUMBER, _POINTER, _NUMBER, _NUMBER, *[_POINTER] * 3]
    found.find_scopes.argtypes = [_POINTER, _POINTER, _NUMBER, *[_POINTER] * 3, _NUMBER]
    found.run_lines.restype = found.find_scopes.restype = ctypes.c_int64
    return found


def run_lines(table: LineTable, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the columns per sequence and per row, unsigned, as ``LineColumns`` lists them."""
    if not (scan := library()) or table.order != "<" or moves.shape != (2, 256):
        return None
    program, operands = table.program, table.operands
    sequences, rows = (np.empty((n, len(program)), np.uint64) for n in (4, 3))
    columns = (column.ctypes.data for column in (moves, sequences, rows))
    count = scan.run_lines(program, len(program), operands, len(operands), table.step, *columns)
    return (sequences[:, :count], rows[:, : sequences[3, :count].sum()]) if count >= 0 else None


def find_scopes(unit: Unit, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return what ``scopes.find_scopes`` does, with the scopes as rows."""
    if not (scan := library()) or unit.encoding.order != "<":
        return None
    with suppress(*DAMAGE):
        sections, numbers = _described(unit)
        buffers = [np.frombuffer(section, np.uint8) for section in sections]
        places = [each for buffer in buffers for each in (buffer.ctypes.data, len(buffer))]
        fields = np.array([*places, *numbers], np.uint64)
        wanted = np.ascontiguousarray(addresses, np.uint64)
        functions, owners = np.full((2, len(wanted)), -1, np.int64)
        rows = np.empty((len(unit.data) // _LEAST_ENTRY, _ROW), np.int64)
        given, results = (fields, wanted), (functions, owners, rows)
        count = scan.find_scopes(
            *(c.ctypes.data for c in given),
            len(wanted),
            *(c.ctypes.data for c in results),
            len(rows),
        )
        return (rows[:count], owners) if count >= 0 else None
    return None


def _described(unit: Unit) -> tuple[list[bytes], list[int]]:
    """Return the members of ``struct unit``."""
    file, encoding, live = unit.file, unit.encoding, unit.file.live
    lists, lists_base = unit.range_lists
    addresses = unit.skeleton.file.section(".debug_addr")
    base = unit.skeleton.base_address
    return [unit.data, file.section(".debug_abbrev"), lists, addresses], [
        unit.first_entry,
        unit.abbreviations_at,
        encoding.version,
        _SIZES[encoding.address],
        _SIZES[encoding.offset],
        _NONE if base is None else base,
        _NONE if lists_base is None else lists_base,
        unit.addresses_base,
        live.start,
        live.stop - live.start,
    ]
