"""What a perf.data says about itself: its events, machine, command and build ids."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO

from hotlens.formats._input import open_bytes
from hotlens.formats.perf.events import LINK_REGISTER, REGS_USER, Event, parse_event
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Head

_PIPE_HEADER_BYTES, _FILE_HEADER_BYTES = 16, 104
_SECTION_BYTES = 64 << 20
_BUILD_IDS, _HOST, _KERNEL, _ARCHITECTURE, _CPU, _COMMAND, _EVENT_NAMES = 2, 3, 4, 6, 8, 11, 12
_FOLDER, _CLOCK = 24, 29
_WANTED = (_BUILD_IDS, _KERNEL, _ARCHITECTURE, _CPU, _COMMAND, _EVENT_NAMES, _CLOCK)
_ATTR, _BUILD_ID, _EVENT_UPDATE, _FEATURE = 64, 67, 78, 80
#: The records by which a pipe delivers what a file has in its header.
HEADER_RECORDS = (_ATTR, _BUILD_ID, _EVENT_UPDATE, _FEATURE)


@dataclass
class Header:
    #: ``<`` or ``>``.
    order: str
    #: Where the records start, and their size; None if they run to the end of the file.
    start: int = _PIPE_HEADER_BYTES
    size: int | None = None
    events: list[Event] = field(default_factory=list)
    #: Indexes into ``events``.
    event_by_id: dict[int, int] = field(default_factory=dict)
    #: By path. More than one means that the file was replaced during the run.
    build_ids: dict[str, set[str]] = field(default_factory=dict)
    architecture: str = ""
    #: The release, as ``uname -r`` gives it.
    kernel: str = ""
    cpu: str = ""
    command: list[str] = field(default_factory=list)
    #: One moment, in nanoseconds since 1970 and on the samples' clock.
    moment: tuple[int, int] | None = None

    @property
    def has_stack_copies(self) -> bool:
        return any(event.has_stack_copy for event in self.events)

    @property
    def needs_unwinding(self) -> bool:
        return self.has_stack_copies or any(map(self.has_link_register, self.events))

    def has_link_register(self, event: Event) -> bool:
        """Whether samples hold AArch64's x30 beside a chain, as since perf 5.17."""
        is_arm = self.architecture in ("aarch64", "arm64") and self.order == "<"
        has_register = bool(event.sample_type & REGS_USER and event.registers >> LINK_REGISTER & 1)
        return is_arm and has_register and event.follows_frame_pointers

    def add_record(self, kind: int, record: bytes) -> None:
        """Take in one of ``HEADER_RECORDS``."""
        if kind == _ATTR:
            (size,) = struct.unpack_from(self.order + "I", record, 12)
            self.add_event(record[8 : 8 + size], record[8 + size :])
        elif kind == _BUILD_ID:
            self._add_build_ids(record)
        elif kind == _FEATURE:
            self.add_feature(struct.unpack_from(self.order + "Q", record, 8)[0], record[16:])
        else:
            update, id = struct.unpack_from(self.order + "QQ", record, 8)
            if update == 2 and id in self.event_by_id:
                self.events[self.event_by_id[id]].name = text_at(record, 24)

    def add_event(self, attr: bytes, ids: bytes) -> None:
        for id in struct.unpack_from(f"{self.order}{len(ids) // 8}Q", ids):
            self.event_by_id[id] = len(self.events)
        self.events.append(parse_event(attr, self.order))

    def add_feature(self, bit: int, data: bytes) -> None:
        cursor = _Cursor(data, self.order)
        if bit == _BUILD_IDS:
            self._add_build_ids(data)
        elif bit == _ARCHITECTURE:
            self.architecture = cursor.string()
        elif bit == _KERNEL:
            self.kernel = cursor.string()
        elif bit == _CPU and data:
            self.cpu = cursor.string()
        elif bit == _COMMAND:
            self.command = [cursor.string() for _ in range(cursor.number())]
        elif bit == _EVENT_NAMES:
            self._add_names(cursor)
        elif bit == _CLOCK:
            self.moment = struct.unpack_from(self.order + "QQ", data, 8)

    def _add_names(self, cursor: "_Cursor") -> None:
        count, attr_size = cursor.number(), cursor.number()
        for position in range(count):
            cursor.take(attr_size)
            n_ids, name = cursor.number(), cursor.string()
            ids = struct.unpack(f"{self.order}{n_ids}Q", cursor.take(8 * n_ids))
            index = self.event_by_id.get(ids[0], position) if ids else position
            if name and index < len(self.events):
                self.events[index].name = name

    def _add_build_ids(self, data: bytes) -> None:
        at = 0
        while at < len(data):
            misc, size, id, length = struct.unpack_from(self.order + "4xHH4x20sB", data, at)
            if size <= 36:
                raise struct.error
            id = id[:length] if misc & 1 << 15 else id
            if any(id):
                self.build_ids.setdefault(text_at(data[at : at + size], 36), set()).add(id.hex())
            at += size


def read_header(file: BinaryIO, problems: list[Problem]) -> Header:
    """Read the header, events and features of a file that can seek."""
    start = _section(file, 0, _FILE_HEADER_BYTES)
    if start.startswith(b"PERFFILE"):
        raise HotlensError("it is in the format of perf before 3.4; record it with a newer perf")
    header = Header(_order(start))
    if start[8:16] == struct.pack(header.order + "Q", _PIPE_HEADER_BYTES):
        return header
    if len(start) < _FILE_HEADER_BYTES:
        raise HotlensError("it ends inside its header; wait for perf to finish, or record again")
    entry_size, at, size, header.start, n_bytes = struct.unpack_from(header.order + "5Q", start, 16)
    _read_events(file, header, _section(file, at, size), entry_size)
    if not n_bytes:
        cause = "perf was killed or is still writing, so the last samples may be missing"
        problems.append(Problem(cause, "wait for it, or stop it with Ctrl-C next time"))
        return header
    header.size = n_bytes
    try:
        for bit, data in _features(file, start, _WANTED):
            header.add_feature(bit, data)
    except struct.error:
        cause = "the file's closing tables (build ids, event names) are cut or damaged"
        problems.append(Problem(cause, "copy the file again"))
    return header


def is_folder(start: bytes) -> bool:
    """Tell from a file's first bytes whether more records lie in files beside it."""
    return _FOLDER in _feature_bits(start)


def own_date(head: Head) -> float:
    """Return the date that ``perf record -k`` stores, or 0."""
    if _CLOCK in _feature_bits(head.data):
        with suppress(OSError, struct.error), open_bytes(head.path, []) as file:
            if file.seekable():  # Unpacking a whole file is not worth a date.
                for _, data in _features(file, head.data, (_CLOCK,)):
                    return int(struct.unpack_from(_order(head.data) + "Q", data, 8)[0]) / 1e9
    return 0.0


def text_at(data: bytes, offset: int) -> str:
    return data[offset:].partition(b"\0")[0].decode(errors="replace")


def _read_events(file: BinaryIO, header: Header, entries: bytes, entry_size: int) -> None:
    if entry_size < 80 or not entries or len(entries) % entry_size:
        raise HotlensError("the description of its events is cut or damaged; copy the file again")
    budget = _SECTION_BYTES
    for end in range(entry_size, len(entries) + 1, entry_size):
        at, size = struct.unpack_from(header.order + "QQ", entries, end - 16)
        ids = _section(file, at, min(size, budget))
        budget -= len(ids)
        header.add_event(entries[end - entry_size : end - 16], ids)


def _features(file: BinaryIO, start: bytes, wanted: tuple[int, ...]) -> Iterator[tuple[int, bytes]]:
    order, bits = _order(start), _feature_bits(start)
    table = _section(file, sum(struct.unpack_from(order + "QQ", start, 40)), 16 * len(bits))
    for slot, bit in enumerate(bits):
        if bit in wanted:
            at, size = struct.unpack_from(order + "QQ", table, 16 * slot)
            data = _section(file, at, size)
            if len(data) < size:
                raise struct.error
            yield bit, data


def _feature_bits(start: bytes) -> list[int]:
    order = _order(start)
    if len(start) < _FILE_HEADER_BYTES or start[8:16] == struct.pack(order + "Q", 16):
        return []
    # The bitmap is made of the recorder's longs. The host name, always there, shows their size.
    words, width = struct.unpack_from(order + "4Q", start, 72), 64
    if not words[0] >> _HOST & 1 and words[0] >> 32 + _HOST & 1:
        words, width = struct.unpack_from(order + "8I", start, 72), 32
    return [bit for bit in range(256) if words[bit // width] >> bit % width & 1]


def _order(start: bytes) -> str:
    return ">" if start.startswith(b"2ELIFREP") else "<"


def _section(file: BinaryIO, offset: int, size: int) -> bytes:
    end = file.seek(0, os.SEEK_END)
    file.seek(min(offset, end))
    return file.read(min(size, end, _SECTION_BYTES))


class _Cursor:
    def __init__(self, data: bytes, order: str) -> None:
        self._data, self._order, self._at = data, order, 0

    def take(self, size: int) -> bytes:
        self._at += size
        if self._at > len(self._data):
            raise struct.error
        return self._data[self._at - size : self._at]

    def number(self) -> int:
        return int(struct.unpack(self._order + "I", self.take(4))[0])

    def string(self) -> str:
        return text_at(self.take(self.number()), 0)
