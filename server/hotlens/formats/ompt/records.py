"""The records of a trace. ``workflows/ompt/trace.h`` says what their fields mean."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hotlens.formats._input import read_bytes
from hotlens.formats.ompt import HEADER, VERSION
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.spans import LATEST, LONGEST

Kind = IntEnum(
    "Kind",
    "CHUNK TEXT COUNTS REGION GROUP DEPEND INITIAL IMPLICIT TASK UNDEFERRED HELPER LOOP PIECE "
    "BARRIER TASKWAIT GROUP_WAIT DEPEND_WAIT LOCK SINGLE FULFILMENT START_UP EXIT",
)
TASKS = (Kind.TASK, Kind.UNDEFERRED, Kind.HELPER)
WAITS = (Kind.BARRIER, Kind.TASKWAIT, Kind.GROUP_WAIT, Kind.DEPEND_WAIT)
OF_TASKLOOP = 128
_RECORD = np.dtype(
    [("kind", "u1"), ("numa", "u1"), ("thread", "<u2")]
    + [(name, "<u4") for name in ("site", "parent", "group")]
    + [(name, "<i8") for name in ("created", "busy", "start", "end")]
)
_KIND_MASK, _COUNTS_PER_RECORD, _MOST_COUNTERS = 31, 5, 10
_HAS_ENDED, _IS_FULL, _HAS_FORKED = 1, 2, 4


@dataclass
class Records:
    """Records name each other by position. Position 0 is the header's, and stands for none."""

    fields: np.ndarray
    #: Per record; 0 for an unused or damaged one.
    kind: np.ndarray
    parent: np.ndarray
    #: What turns the times into nanoseconds since 1970.
    date: int
    #: The counters that worked, with their places in the COUNTS records.
    counters: dict[str, int]
    #: Records from this time on may be missing.
    whole_until: int
    version: int
    has_ended: bool
    #: That the program could run on; 0 if unknown.
    n_cores: int

    def where(self, *kinds: int) -> np.ndarray:
        return np.flatnonzero(self.is_of(*kinds))

    def is_of(self, *kinds: int) -> np.ndarray:
        return np.asarray(np.isin(np.arange(_KIND_MASK + 1), kinds)[self.kind])

    def detached(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the tasks that outlasted their bodies, when those ended, and when they did."""
        at = self.where(Kind.FULFILMENT)
        tasks, fulfilled = self.parent[at], self.fields["start"][at]
        ended = self.fields["end"][tasks]
        is_late = self.is_of(*TASKS)[tasks] & (ended > 0) & (ended < fulfilled)
        is_late &= fulfilled - ended < LONGEST
        return tasks[is_late], ended[is_late], fulfilled[is_late]

    def text(self, position: int) -> str:
        pieces: list[bytes] = []
        while self.kind[position : position + 1].tolist() == [Kind.TEXT] and len(pieces) < 256:
            pieces.append(self.fields[position].tobytes()[1:])
            if b"\0" in pieces[-1]:
                return b"".join(pieces).partition(b"\0")[0].decode(errors="replace")
            position += 1
        return ""

    def counts(self, positions: np.ndarray, slot: int) -> np.ndarray:
        record, word = divmod(slot, _COUNTS_PER_RECORD)
        at = np.minimum(positions + 1 + record, len(self.kind) - 1)
        values = self.fields.view("<i8").reshape(len(self.kind), -1)[at, 1 + word]
        return np.where(
            (self.kind[at] == Kind.COUNTS) & (values >= 0) & (values < LONGEST), values, 0
        )


def read_records(path: str, problems: list[Problem]) -> Records:
    data = read_bytes(path, problems)
    if len(data) < HEADER.size:
        raise HotlensError("it ends within its header; record again")
    _, version, flags, _, _, size, date, failed, n_cores, counters = HEADER.unpack_from(data)
    if not 1 <= version <= VERSION:
        raise HotlensError(f"its format version is {version}; upgrade Hotlens to read it")
    fields = np.frombuffer(data, _RECORD, len(data) // _RECORD.itemsize)
    kind = fields["kind"] & _KIND_MASK
    kind[: HEADER.size // _RECORD.itemsize] = 0
    whole_until = LATEST
    if flags & _IS_FULL:
        problems.append(Problem("tracing stopped early: the disk was full", "free some space"))
    elif not flags & _HAS_ENDED:
        cause = "the program did not end normally, so running tasks end at their last event"
        problems.append(Problem(cause))
    elif len(fields) < size:
        problems.append(Problem("the file is cut", "copy it again"))
    if len(fields) < size and flags & _HAS_ENDED:
        whole_until = int(fields["start"][kind == Kind.CHUNK][-1:].sum())
    if flags & _HAS_FORKED:
        problems.append(Problem("processes that it forked were not traced", severity="note"))
    if damaged := _drop_damaged(fields, kind):
        problems.append(Problem(f"{damaged:,} of its records are damaged", "copy it again"))
        whole_until = 0
    parent = np.where((kind > Kind.COUNTS) & (fields["parent"] < len(fields)), fields["parent"], 0)
    date = date if 0 <= date < LATEST // 2 else 0
    return Records(
        fields,
        kind,
        parent.astype(np.int64),
        date,
        _counters(counters, failed, problems),
        whole_until,
        version,
        bool((flags & _HAS_ENDED and not flags & _IS_FULL) or (kind == Kind.EXIT).any()),
        n_cores,
    )


def _drop_damaged(fields: np.ndarray, kind: np.ndarray) -> int:
    start, end, busy = fields["start"], fields["end"], fields["busy"]
    is_good = (start >= 0) & (start < LATEST // 2) & (busy >= 0) & (busy < LONGEST)
    is_good &= (end == 0) | ((end >= start) & (start > 0) & (end - start < LONGEST))
    is_good &= np.isin(kind, (Kind.DEPEND, Kind.REGION, Kind.LOCK)) | (
        (fields["created"] >= 0) & (fields["created"] < LONGEST)
    )
    is_damaged = (kind > Kind.COUNTS) & ~is_good | (kind > max(Kind))
    kind[is_damaged] = 0
    return int(is_damaged.sum())


def _counters(spelt: bytes, failed: int, problems: list[Problem]) -> dict[str, int]:
    items = spelt.partition(b"\0")[0].decode(errors="replace").split(",")[:_MOST_COUNTERS]
    names = [item.partition(":")[0] for item in items if item]
    if missing := [name for slot, name in enumerate(names) if failed >> slot & 1]:
        remedy = (
            "virtual machines often have no hardware counters, and the kernel's events need "
            "kernel.perf_event_paranoid=1"
        )
        problems.append(Problem(f"the machine could not count {', '.join(missing)}", remedy))
    return {name: slot for slot, name in enumerate(names) if name not in missing}


def follow(links: np.ndarray, is_goal: np.ndarray) -> np.ndarray:
    """Return, per record, the first that is a goal among it and those that it links to, or 0."""
    found = np.where(is_goal, np.arange(len(links)), links)
    found[0] = 0
    for _ in range(len(links).bit_length()):
        found, before = found[found], found
        if np.array_equal(found, before):
            break
    return np.where(is_goal[found], found, 0)
