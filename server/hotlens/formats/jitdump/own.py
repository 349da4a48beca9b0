"""The jitdumps that Hotlens writes itself, and the two records that it adds to the format.

Other readers skip records that they do not know. A change to either needs a new id.
"""

import re
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from hotlens.model.frames import SourceLine

#: Before a load, as a debug record is: its code's address, and ``Origins`` as JSON.
ORIGINS = 0x484C0001
#: A thread id, and the start and end of a time in which that thread worked for Hotlens.
PAUSE = 0x484C0002
_NAME = re.compile(r"jit-\d+-(jvm|numba|julia|emitters)\.dump")
_MACHINES = {"x86_64": 62, "aarch64": 183}

Stack = tuple[SourceLine, ...]


class Origins(Struct, omit_defaults=True):
    """A line table with whole stacks. Each row holds from its offset to the next row's."""

    lines: list[SourceLine] = []
    #: An offset, and indexes into ``lines``, innermost first.
    rows: list[tuple[int, list[int]]] = []
    definition: SourceLine | None = None
    #: Why an instruction has no stack; empty if it is the runtime's own.
    missing: str = ""
    #: How to get those stacks, if there is a way.
    remedy: str = ""
    #: Of a kernel that the tracer had no time for: the number that selects it for a second run.
    untraced: int | None = None
    #: The load is announced some time after its code began to run.
    is_late: bool = False

    def set_stacks(self, stacks: Mapping[int, Stack]) -> None:
        ids: dict[SourceLine, int] = {}
        previous = None
        for offset, stack in sorted(stacks.items()):
            if stack != previous:
                self.rows.append((offset, [ids.setdefault(line, len(ids)) for line in stack]))
            previous = stack
        self.lines = list(ids)


def writer_of(path: str) -> str:
    """Return which of Hotlens's agents a jitdump is from; empty if it is a runtime's own."""
    match = _NAME.fullmatch(Path(path).name)
    return match[1] if match else ""


def read_origins(data: bytes) -> Origins | None:
    """Return None for a damaged record. The JVM's strings are not always UTF-8."""
    try:
        origins = msgspec.json.decode(data.decode(errors="replace"), type=Origins)
    except msgspec.DecodeError:
        return None
    is_whole = all(0 <= at < len(origins.lines) for _, stack in origins.rows for at in stack)
    return origins if is_whole else None


class Writer:
    """Collects one process's records. Times are ``CLOCK_MONOTONIC`` nanoseconds."""

    def __init__(self, pid: int, machine: str) -> None:
        self._pid, self._machine = pid, _MACHINES.get(machine, 0)
        self._records: list[tuple[int, int, bytes]] = []

    def load(self, name: str, time: int, address: int, data: bytes, origins: Origins) -> None:
        fields = self._pid, self._pid, address, address, len(data), len(self._records)
        load = struct.pack("=II4Q", *fields) + name.encode(errors="replace") + b"\0" + data
        table = struct.pack("=Q", address) + msgspec.json.encode(origins)
        self._records += (time, ORIGINS, table), (time, 0, load)

    def pauses(self, pauses: Iterable[tuple[int, int, int]]) -> None:
        self._records += [(pause[1], PAUSE, struct.pack("=3Q", *pause)) for pause in pauses]

    def save(self, folder: Path, writer: str, end: int) -> None:
        if not self._records:
            return
        with (folder / f"jit-{self._pid}-{writer}.dump").open("wb") as file:
            file.write(struct.pack("=6I2Q", 0x4A695444, 1, 40, self._machine, 0, self._pid, 0, 0))
            for time, kind, body in [*sorted(self._records, key=lambda r: r[0]), (end, 3, b"")]:
                file.write(struct.pack("=IIQ", kind, 16 + len(body), time) + body)
