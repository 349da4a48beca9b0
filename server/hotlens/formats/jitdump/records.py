"""The records of a jitdump: which code lay where, and from when."""

import struct
from pathlib import Path

from msgspec import Struct

from hotlens.formats._input import read_bytes, read_head
from hotlens.formats.jitdump import BYTE_ORDERS, own
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem

_HEADER_BYTES, _PREFIX_BYTES, _FIXED_BYTES = 40, 16, 56
_LOAD, _MOVE, _DEBUG_INFO, _CLOSE = range(4)
_V8_PADDING = 0xDEADBEEF


class Load(Struct, eq=False, gc=False):
    """One piece of generated code, as it was first loaded."""

    name: str
    pid: int
    time: int
    address: int
    data: bytes
    #: Its debug record from the entry count on; empty if it has none.
    debug: bytes
    #: The number that moves and `perf inject` know it by.
    index: int = 0
    origins: own.Origins | None = None


class Placement(Struct, gc=False):
    """From ``time`` on, a range holds a load, or nothing if the load has moved away."""

    time: int
    address: int
    load: Load
    is_vacated: bool = False


class Jitdump(Struct, eq=False, kw_only=True):
    path: str
    #: As ``struct`` spells it.
    byte_order: str
    machine: int
    pid: int
    is_v8: bool
    #: Whether times are ``CLOCK_MONOTONIC`` nanoseconds rather than CPU counter ticks.
    is_monotonic: bool
    loads: list[Load] = []
    #: In the order written.
    placements: list[Placement] = []
    #: When the runtime closed the file, if it did.
    end: int | None = None
    #: (thread, start, end) of the times in which the process worked for Hotlens.
    pauses: list[tuple[int, int, int]] = []
    problems: list[Problem] = []


def read_jitdump(path: str) -> Jitdump:
    """Read every whole record. The problems do not name the file."""
    problems: list[Problem] = []
    data = read_bytes(path, problems)
    order = BYTE_ORDERS.get(data[:4])
    if order is None or len(data) < _HEADER_BYTES:
        raise HotlensError("the jitdump's header is cut or missing; record again")
    start, machine, padding, pid, _, flags = struct.unpack_from(order + "IIIIQQ", data, 8)
    if not _HEADER_BYTES <= start <= len(data):
        raise HotlensError("the jitdump's header is damaged; record again")
    dump = Jitdump(
        path=path,
        byte_order=order,
        machine=machine,
        pid=pid,
        is_v8=padding == _V8_PADDING,
        # Only bit 0 is defined, and some LLVM versions leave garbage in all of them.
        is_monotonic=flags != 1,
        problems=problems,
    )
    _read_records(dump, data, start)
    return dump


def header_pid(path: str) -> int | None:
    """Return the pid that a jitdump's writer had, without reading the records."""
    try:
        data = read_head(Path(path)).data
        return int(struct.unpack_from(BYTE_ORDERS[data[:4]] + "I", data, 20)[0])
    except (HotlensError, OSError, KeyError, struct.error):
        return None


def named(problems: list[Problem], path: str) -> list[Problem]:
    """Return a side file's problems as those of the recording that it serves."""
    return [Problem(f"{Path(path).name}: {p.cause}", p.remedy, p.severity) for p in problems]


def _read_records(dump: Jitdump, data: bytes, position: int) -> None:
    prefix, load_fields, move_fields, word = (
        struct.Struct(dump.byte_order + fields).unpack_from
        for fields in ("IIQ", "I12xQQQ", "16xQQ8xQ", "Q")
    )
    debug_records: dict[int, bytes] = {}
    origins: dict[int, own.Origins | None] = {}
    by_index: dict[int, Load] = {}
    damaged = 0
    while position + _PREFIX_BYTES <= len(data):
        kind, size, time = prefix(data, position)
        body, end = position + _PREFIX_BYTES, position + size
        if size < _PREFIX_BYTES or end > len(data):
            break
        if kind == _LOAD and size > _FIXED_BYTES:
            pid, address, length, index = load_fields(data, body)
            code = data.find(0, position + _FIXED_BYTES, end) + 1
            debug = debug_records.pop(address, b"")
            if code and code + length <= end:
                name = data[position + _FIXED_BYTES : code - 1].decode(errors="replace")
                load = Load(name, pid, time, address, data[code : code + length], debug, index)
                load.origins = origins.pop(address, None)
                by_index[index] = load
                dump.loads.append(load)
                dump.placements.append(Placement(time, address, load))
            else:
                damaged += 1
        elif kind == _MOVE and size >= _FIXED_BYTES + 8:
            old, new, index = move_fields(data, body)
            if moved := by_index.get(index):
                dump.placements += Placement(time, old, moved, True), Placement(time, new, moved)
            else:
                damaged += 1
        elif kind == _DEBUG_INFO and size >= _PREFIX_BYTES + 16:
            debug_records[word(data, body)[0]] = data[body + 8 : end]
        elif kind == own.ORIGINS and size > _PREFIX_BYTES + 8:
            found = origins[word(data, body)[0]] = own.read_origins(data[body + 8 : end])
            damaged += found is None
        elif kind == own.PAUSE and size >= _PREFIX_BYTES + 24:
            dump.pauses.append(struct.unpack_from(dump.byte_order + "3Q", data, body))
        elif kind == _CLOSE:
            dump.end = time
        else:
            damaged += kind < _CLOSE
        position = end
    if position < len(data):
        cause = f"the records are cut or damaged after byte {position:,} of {len(data):,}"
        dump.problems.append(Problem(cause, "let the program exit before copying its jitdump"))
    if damaged:
        dump.problems.append(
            Problem(f"skipped {counted(damaged, 'damaged record')}", "record again")
        )
