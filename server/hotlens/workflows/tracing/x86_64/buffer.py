"""The memory that the stubs write calls to. It is Hotlens's, so it survives a crash."""

import ctypes
import mmap
import os
import time
from typing import NamedTuple

import numpy as np

from hotlens.model.problems import HotlensError
from hotlens.workflows.tracing.x86_64 import Assembled, words

_STUBS = Assembled("stubs")
_MOST_THREADS = 1 << 16
_NEVER = (1 << 64) - 1
#: lfence; rdtsc; shl rdx, 32; or rax, rdx; ret
_READ_TICKS = bytes.fromhex("0faee8 0f31 48c1e220 4809d0 c3")


class WantedCall(NamedTuple):
    """A call to stop at: counted over the whole run, or within one thread."""

    number: int
    thread: int | None = None


class Records(NamedTuple):
    """Columns with one row per call. All but ``start`` and ``thread`` are 0 unless it returned."""

    #: Nanoseconds of the monotonic clock.
    start: np.ndarray
    time: np.ndarray
    ticks: np.ndarray
    thread: np.ndarray
    instructions: np.ndarray
    cycles: np.ndarray
    result: np.ndarray


class CallBuffer:
    def __init__(self, capacity: int, wanted: WantedCall | None) -> None:
        self._capacity, self._wanted = capacity, wanted
        self._unused = _STUBS["HEADER_SIZE"]
        self._free: list[int] = []
        self.records_offset = self._unused + _MOST_THREADS * _STUBS["BLOCK_SIZE"]
        self.size = self.records_offset + (capacity + 1) * _STUBS["RECORD_SIZE"]
        self._file = open(_memory_file(), "r+b")  # noqa: SIM115
        self._file.truncate(self.size)
        self._memory = mmap.mmap(self._file.fileno(), self.size)
        self.path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"
        #: Recursive calls, in the threads that have ended.
        self.n_nested = 0
        self._set("CAPACITY", 0, capacity)
        self._set("STOP_CALL", 0, self._stop_call(None))
        self._origin = _read_clocks()

    def close(self) -> None:
        self._memory.close()
        self._file.close()

    @property
    def n_calls(self) -> int:
        return self._get("N_CALLS", 0)

    def open_block(self, thread: int, counter_pages: list[int]) -> int:
        if not self._free:
            if self._unused == self.records_offset:
                raise HotlensError(f"the program runs more than {_MOST_THREADS:,} threads at once")
            self._free.append(self._unused)
            self._unused += _STUBS["BLOCK_SIZE"]
        block = self._free.pop()
        self._set("THREAD", block, thread, self._stop_call(thread), *counter_pages, 0, 0, 0)
        return block

    def close_block(self, block: int) -> None:
        self.n_nested += self._get("N_NESTED", block)
        self._free.append(block)

    def records(self) -> Records:
        width, count = _STUBS["RECORD_SIZE"] // 8, min(self.n_calls, self._capacity)
        rows = np.frombuffer(self._memory, np.int64, count * width, self.records_offset)

        def column(name: str) -> np.ndarray:
            return rows[_STUBS[name] // 8 :: width].copy()

        (first_tick, first_ns), (last_tick, last_ns) = self._origin, _read_clocks()
        rate = (last_ns - first_ns) / (last_tick - first_tick)
        start, end = np.maximum(column("START"), first_tick), column("END")
        has_returned = end > 0
        ticks = np.maximum(end - start, 1) * has_returned
        return Records(
            start=first_ns + ((start - first_tick) * rate).astype(np.int64),
            time=np.ceil(ticks * rate).astype(np.int64),
            ticks=ticks,
            thread=column("OWNER"),
            instructions=np.maximum(column("INSTRUCTIONS"), 0) * has_returned,
            cycles=np.maximum(column("CYCLES"), 0) * has_returned,
            result=column("RESULT").view(np.uint64),
        )

    def _stop_call(self, thread: int | None) -> int:
        return self._wanted.number if self._wanted and self._wanted.thread == thread else _NEVER

    def _get(self, field: str, base: int) -> int:
        at = base + _STUBS[field]
        return int.from_bytes(self._memory[at : at + 8], "little")

    def _set(self, field: str, base: int, *values: int) -> None:
        at = base + _STUBS[field]
        self._memory[at : at + 8 * len(values)] = words(*values)


def _read_clocks() -> tuple[int, int]:
    """Return the time stamp counter and the monotonic clock at one moment."""
    protection = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    with mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, protection) as page:
        page.write(_READ_TICKS)
        ticks = ctypes.CFUNCTYPE(ctypes.c_int64)(ctypes.addressof(ctypes.c_char.from_buffer(page)))
        tries = [(ticks(), time.monotonic_ns(), ticks()) for _ in range(16)]
    before, nanoseconds, after = min(tries, key=lambda each: each[2] - each[0])
    return (before + after) // 2, nanoseconds


def _memory_file() -> int:
    """Call libc itself: conda's Python is built without ``os.memfd_create``."""
    close_on_exec = 1
    file: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"hotlens-calls", close_on_exec)
    if file < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return file
