"""What the kernel's perf events add to a call's time: counters, and when it was preempted."""

import ctypes
import mmap
import os
import struct
import threading
import time
from collections import defaultdict
from contextlib import suppress

import numpy as np

from hotlens.workflows.tracing.ptrace import PAGE, libc
from hotlens.workflows.tracing.x86_64.cpu import SYSCALLS

#: The type and number of the events for instructions and for cycles.
COUNTERS = [(0, 1), (0, 0)]
_DUMMY = (1, 9)
_INHERIT, _PINNED, _USER_ONLY, _USE_CLOCK, _SWITCHES = 1 << 1, 1 << 2, 3 << 5, 1 << 25, 1 << 26
_IDENTIFY_ALL, _WITH_THREAD_AND_TIME = 1 << 18, 6
_SWITCH_RECORD, _LOST_RECORD, _OUT, _PREEMPTED = 14, 2, 1 << 13, 1 << 14
_CAPABILITIES, _MAY_READ, _HEAD, _TAIL = 40, 4, 1024, 1032
_RING_BYTES = 32 * PAGE
_DRAIN_SECONDS = 0.05


def attributes(type: int, number: int, flags: int = _PINNED, sampled: int = 0) -> bytes:
    """Return the first 64 bytes of a ``perf_event_attr``, which are a whole one."""
    return struct.pack("<IIQ8xQ8xQ16x", type, 0, number, sampled, flags | _USER_ONLY)


def has_counters() -> bool:
    """Tell whether a program may count its own instructions and cycles here."""
    try:
        pages = [_open(attributes(*event), 0, -1, PAGE) for event in COUNTERS]
    except OSError:
        return False
    return all(page[_CAPABILITIES] & _MAY_READ for page in pages)


class Preemptions:
    """The times at which a process's threads, and its children's, had to wait for a processor.

    On a busy machine these waits are longer than most calls, and would pass for behaviours.
    """

    def __init__(self, pid: int) -> None:
        flags = _INHERIT | _USE_CLOCK | _SWITCHES | _IDENTIFY_ALL
        event = bytearray(attributes(*_DUMMY, flags, _WITH_THREAD_AND_TIME))
        event += struct.pack("<28xi", time.CLOCK_MONOTONIC)
        struct.pack_into("<I", event, 4, len(event))
        self._rings: list[mmap.mmap] = []
        with suppress(OSError):
            processors = os.sched_getaffinity(pid)
            self._rings = [_open(bytes(event), pid, n, PAGE + _RING_BYTES) for n in processors]
        #: Per thread id, the time and the kind of each switch.
        self._switches: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self.is_known = bool(self._rings)
        self._done = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def close(self) -> None:
        self._done.set()
        self._reader.join()
        for ring in self._rings:
            ring.close()

    def within(self, tid: int, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return the nanoseconds that a thread waited during each of some intervals."""
        if not self.is_known or len(self._switches[tid]) < 2:
            return np.zeros_like(start)
        times, kinds = np.array(sorted(self._switches[tid]), np.int64).T
        is_wait = (kinds[:-1] & _PREEMPTED > 0) & (kinds[1:] & _OUT == 0)
        waited = np.concatenate([[0], np.cumsum(np.diff(times) * is_wait)])
        before, after = (np.interp(t - times[0], times - times[0], waited) for t in (start, end))
        return np.asarray(after - before, np.int64)

    def _read(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._done.wait(_DRAIN_SECONDS)
            for ring in self._rings:
                self._drain(ring)

    def _drain(self, ring: mmap.mmap) -> None:
        head, tail = struct.unpack_from("<QQ", ring, _HEAD)
        data = ring[PAGE:] * 2 if tail < head else b""
        while tail < head:
            type, kind, size, tid, when = struct.unpack_from("<IHH4xIq", data, tail % _RING_BYTES)
            if type == _SWITCH_RECORD:
                self._switches[tid].append((when, kind))
            elif type == _LOST_RECORD:  # A wait might be paired with the wrong end.
                self.is_known = False
            tail += size
        struct.pack_into("<Q", ring, _TAIL, tail)


def _open(event: bytes, pid: int, processor: int, size: int) -> mmap.mmap:
    numbers = map(ctypes.c_long, (pid, processor, -1, 0))
    file = libc.syscall(SYSCALLS["perf_event_open"], ctypes.create_string_buffer(event), *numbers)
    if file < 0:
        raise OSError(ctypes.get_errno(), "perf_event_open failed")
    try:
        return mmap.mmap(file, size)
    finally:
        os.close(file)
