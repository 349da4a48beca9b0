"""The header of an ``.evt`` file, in trace formats 6, 8 and 10."""

import re
import struct
from typing import Literal, NamedTuple

from hotlens.model.problems import HotlensError

RECORD_BYTES = 48
_CLOCK = re.compile(rb"(ns|us|s|rdtsc|cycles?)\0")
_OLD_CLOCK_AT, _NEW_CLOCK_AT = 36, 76
_COUNTER_SLOTS = 64


class Layout(NamedTuple):
    version: int
    thread: int
    unit: Literal["ns", "cycles"]
    #: Where the counters' names start, and the bytes of each.
    counters: int
    counter_bytes: int
    #: Where the name table starts, the bytes of its keys, and how many entries are used.
    names: int
    key_bytes: int
    n_names: int
    #: Where the records start.
    records: int


def is_event_file(data: bytes) -> bool:
    """There is no magic number: look for three small versions and the name of a clock."""
    if len(data) < 264 or data[1:4] != b"\0\0\0":
        return False
    major, minor, version = struct.unpack_from("<3I", data)
    has_clock = any(_CLOCK.match(data, at) for at in (_OLD_CLOCK_AT, _NEW_CLOCK_AT))
    return bool(0 < major < 32 and minor < 32 and 0 < version < 64 and has_clock)


def layout_of(data: bytes) -> Layout:
    if not is_event_file(data):
        raise HotlensError("its header is cut or damaged; record again")
    version = _word(data, 8)
    if version not in (6, 8, 10):
        raise HotlensError(
            f"its trace format is {version}, and Hotlens reads 6, 8 and 10; "
            "convert it with that runtime's `katracereader --csv`"
        )
    clock = _CLOCK.match(data, _NEW_CLOCK_AT if version == 10 else _OLD_CLOCK_AT)
    if not clock or clock[1] in (b"us", b"s"):
        raise HotlensError("its clock is neither nanoseconds nor cycles; record again")
    if version == 10:
        thread, counters, n_names, entries = _word(data, 44), 264, _word(data, 260), 255
        counter_bytes = 128 if _word(data, 256) else 0
    else:
        thread, counters, n_names, entries = _word(data, 12), 208, _word(data, 204), 128
        counter_bytes = 32
    if n_names > entries:
        raise HotlensError("its table of task names is damaged; record again")
    unit: Literal["ns", "cycles"] = "ns" if clock[1] == b"ns" else "cycles"
    names, key_bytes = counters + _COUNTER_SLOTS * counter_bytes, 4 if version == 6 else 8
    records = names + entries * (key_bytes + 96)
    return Layout(
        version, thread, unit, counters, counter_bytes, names, key_bytes, n_names, records
    )


def task_names(data: bytes, layout: Layout) -> dict[int, str]:
    size = layout.key_bytes
    starts = (layout.names + index * (size + 96) for index in range(layout.n_names))
    return {
        int.from_bytes(data[at : at + size], "little"): _text(data, at + size, 64) for at in starts
    }


def counter_name(data: bytes, layout: Layout, slot: int) -> str:
    size = layout.counter_bytes if slot < _COUNTER_SLOTS else 0
    return _text(data, layout.counters + slot * size, size) or f"counter {slot}"


def _word(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 4], "little")


def _text(data: bytes, at: int, size: int) -> str:
    return data[at : at + size].partition(b"\0")[0].decode(errors="replace")
