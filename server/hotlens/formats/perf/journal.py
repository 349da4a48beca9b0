"""The records that are not samples: processes, threads, mappings and losses."""

import re
import struct
from array import array
from collections import Counter

from hotlens.formats.perf import blocking, events
from hotlens.formats.perf.header import HEADER_RECORDS, Header, text_at
from hotlens.formats.perf.records import AUXTRACE
from hotlens.formats.perf.spaces import Map, Mapping, Start, is_file
from hotlens.model.metrics import counted
from hotlens.model.problems import Problem

_MMAP, _LOST, _COMM, _THROTTLE, _FORK, _MMAP2, _LOST_SAMPLES = 1, 2, 3, 5, 7, 10, 13
_SWITCH, _DEFERRED = 14, 22
# Bits of a record's ``misc``.
_IS_DATA = _IS_EXEC = _IS_MADE_UP = _IS_OUT = 1 << 13
_HAS_BUILD_ID, _IS_FILTERED = 1 << 14, 1 << 15
_IS_PREEMPTED = 1 << 14
_NOT_USER = (1, 3, 4, 5)
_JITDUMP = re.compile(r"(^|/)jit-\d+[^/]*\.dump$")


class Journal:
    def __init__(self, header: Header) -> None:
        self.changes: list[tuple[int, Map | Start]] = []
        self.jitdumps: dict[int, list[str]] = {}
        #: User chains that came after their samples, by cookie.
        self.deferred: dict[int, tuple[int, ...]] = {}
        #: Three numbers for each: the thread, the time, and how it was switched.
        self.switches = array("q")
        self.n_damaged = 0
        self._header = header
        #: The time, a thread, and its name or the thread that it has its name from.
        self._names: list[tuple[int, int, str | int]] = []
        self._generators: set[int] = set()
        self._counts: Counter[int] = Counter()

    @property
    def is_timed(self) -> bool:
        """Whether all records have times. If not, their order in the file is all there is."""
        return all(event.trailer_word_of(events.TIME) for event in self._header.events)

    def add(self, kind: int, record: bytes, position: int) -> None:
        try:
            if kind in HEADER_RECORDS:
                self._header.add_record(kind, record)
            elif kind in (_MMAP, _MMAP2):
                self._add_mapping(kind, record, self._time(record, position))
            elif kind in (_COMM, _FORK):
                self._add_task(kind, record, self._time(record, position))
            elif kind == _SWITCH:
                self._add_switch(record, self._time(record, position))
            elif kind == _DEFERRED:
                cookie, count = self._unpack("8xQQ", record)
                self.deferred[cookie] = self._unpack(f"24x{count}Q", record)
            else:
                self._count(kind, record)
        except struct.error:
            self.n_damaged += 1

    def thread_names(self) -> dict[int, str]:
        names: dict[int, str] = {}
        for _, tid, name in sorted(self._names, key=lambda entry: entry[0]):
            names[tid] = name if isinstance(name, str) else names.get(name, "")
        return names

    def generating(self) -> set[int]:
        """Return the processes that may have run code that is in no file."""
        pids = set(self._generators)
        for _, change in sorted(self.changes, key=lambda timed: timed[0]):
            if isinstance(change, Start) and change.parent in pids:
                pids.add(change.pid)
        return pids

    def problems(self) -> list[Problem]:
        problems = []
        # Since 6.1 perf repeats the buffer's losses as lost samples, so the two are not added.
        if n_lost := max(self._counts[_LOST], self._counts[_LOST_SAMPLES]):
            problems.append(lost_records(n_lost))
        if self.n_damaged:
            cause = f"damage left {counted(self.n_damaged, 'record')} unreadable"
            problems.append(Problem(cause, "copy the file again, or record again"))
        if n_throttles := self._counts[_THROTTLE]:
            cause = f"the kernel paused sampling {counted(n_throttles, 'time')} to limit its cost"
            problems.append(Problem(cause, "record with a lower -F", "note"))
        if self._counts[AUXTRACE]:
            cause = "its hardware trace (Intel PT, CoreSight, SPE) is not decoded"
            problems.append(Problem(cause, "make samples of it with perf inject --itrace", "note"))
        return problems

    def _add_mapping(self, kind: int, record: bytes, time: int) -> None:
        misc, pid, start, size, offset = self._unpack("4xH2xi4x3Q", record)
        if misc & 7 in _NOT_USER:
            return
        named = text_at(record, 40 if kind == _MMAP else 72)
        path, build_id = named.removesuffix(" (deleted)"), ""
        if kind == _MMAP2 and misc & _HAS_BUILD_ID:
            build_id = record[44:64][: self._unpack("40xB", record)[0]].hex()
        if _JITDUMP.search(path) and path not in self.jitdumps.setdefault(pid, []):
            self.jitdumps[pid].append(path)
        is_code = is_file(path) and not misc & _IS_DATA
        if not is_code and not misc & _IS_DATA:
            self._generators.add(pid)
        mapping = Mapping(named, build_id, start - offset) if is_code else None
        self.changes.append((time, Map(pid, start, start + size, mapping)))

    def _add_task(self, kind: int, record: bytes, time: int) -> None:
        if kind == _COMM:
            misc, pid, tid = self._unpack("4xH2xii", record)
            self._names.append((time, tid, text_at(record, 16)))
            if misc & _IS_EXEC:
                self.changes.append((time, Start(pid, None)))
            return
        misc, pid, parent, tid, parent_tid = self._unpack("4xH2x4i", record)
        self._names.append((time, tid, parent_tid))
        # For a process that was already running, perf makes up a fork and lists its mappings.
        if pid != parent and not misc & _IS_MADE_UP:
            self.changes.append((time, Start(pid, parent)))

    def _add_switch(self, record: bytes, time: int) -> None:
        """It has nothing but its trailer, which begins with the process and the thread."""
        misc, tid = self._unpack("4xH6xi", record)
        out = blocking.PREEMPTED if misc & _IS_PREEMPTED else blocking.BLOCKED
        self.switches.extend((tid, time, out if misc & _IS_OUT else blocking.IN))

    def _count(self, kind: int, record: bytes) -> None:
        if kind == _LOST:
            self._counts[kind] += self._unpack("16xQ", record)[0]
        elif kind == _LOST_SAMPLES:
            misc, count = self._unpack("4xH2xQ", record)
            self._counts[kind] += 0 if misc & _IS_FILTERED else count
        else:
            self._counts[kind] += 1

    def _time(self, record: bytes, position: int) -> int:
        header = self._header
        if not header.events or not self.is_timed:
            return position
        event = header.events[0]
        if event.sample_type & events.IDENTIFIER:
            event = header.events[header.event_by_id.get(self._unpack("Q", record[-8:])[0], 0)]
        return self._unpack("q", record[-8 * (event.trailer_word_of(events.TIME) or 0) :])[0]

    def _unpack(self, layout: str, record: bytes) -> tuple[int, ...]:
        return struct.unpack_from(self._header.order + layout, record)


def lost_records(count: int) -> Problem:
    cause = f"the kernel lost {counted(count, 'record')} while recording"
    return Problem(cause, "record with a lower -F or a larger buffer (-m)")
