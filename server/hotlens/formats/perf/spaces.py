"""Which file each process had at each address, over time."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hotlens.formats.perf.interning import paired

_NO_FILE = re.compile(
    r"//anon|/anon_hugepage|/dev/zero|/memfd:|/SYSV|anon_inode:|/tmp/perf-\d+\.map$|$"
    r"|\[(heap|stack|anon|unknown)"
)
_START = attrgetter("start")


class Mapping(NamedTuple):
    """A file of code in memory, or a piece of the system such as ``[vdso]``."""

    path: str
    build_id: str
    #: Address minus file offset.
    bias: int


class Map(NamedTuple):
    """Memory replaces whatever was there; without a mapping it is not a file's code."""

    pid: int
    start: int
    end: int
    mapping: Mapping | None


class Start(NamedTuple):
    """A process begins with a copy of its parent's memory or, after ``exec``, with none."""

    pid: int
    parent: int | None


def is_file(path: str) -> bool:
    return not _NO_FILE.match(path)


class Spaces:
    """Each change to a process's code makes a new *state*. State 0 has nothing mapped."""

    def __init__(self, changes: Iterable[tuple[int, Map | Start]]) -> None:
        """Replay changes, each with its time; those of one time keep their order."""
        self._pids, times = [0], []
        self._spaces: list[list[_Piece]] = [[]]
        self._histories: dict[tuple[int, int], tuple[list[int], list[Mapping | None]]] = {}
        current: dict[int | None, list[_Piece]] = {}
        files = set()
        for time, change in sorted(changes, key=lambda timed: timed[0]):
            if isinstance(change, Start):
                current[change.pid] = list(current.get(change.parent, ()))
            elif not _place(current.setdefault(change.pid, []), change, len(self._pids)):
                continue
            if isinstance(change, Map) and change.mapping:
                files.add((change.start, min(change.end, (1 << 64) - 1)))
            times.append(time)
            self._pids.append(change.pid)
            self._spaces.append(current[change.pid])
        self._times = np.array(times, np.int64)
        self._files = np.array([(0, 0), *sorted(files)], np.uint64).T
        pids = np.array(self._pids, np.int32).view(np.uint32)
        self._keys = np.sort(paired(pids, np.arange(len(pids))))

    def states(self, pids: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the state that each process was in at each time."""
        wanted = paired(pids.view(np.uint32), self._times.searchsorted(times, "right"))
        found = self._keys.take(self._keys.searchsorted(wanted, "right") - 1)
        states: np.ndarray = found.astype(np.int32)
        states[found ^ wanted >= 1 << 32] = 0
        return states

    def pid(self, state: int) -> int:
        return self._pids[state]

    def history_until(self, time: int) -> list[int]:
        """Return when each state began, of those that there were at a time."""
        return list(self._times[: self._times.searchsorted(time, "right")].tolist())

    def is_ever_mapped(self, addresses: np.ndarray) -> np.ndarray:
        """Tell, per address, whether any process ever had a file's code there."""
        starts, ends = self._files
        before = starts.searchsorted(addresses, "right") - 1
        return np.asarray(addresses < np.maximum.accumulate(ends)[before])

    def mapping(self, state: int, address: int) -> Mapping | None:
        pieces = self._spaces[state]
        after = bisect_right(pieces, address, key=_START)
        if after and address < (latest := pieces[after - 1]).end and latest.birth <= state:
            return latest.mapping
        key = id(pieces), address
        if key not in self._histories:
            self._histories[key] = _history(pieces, address)
        births, mappings = self._histories[key]
        return mappings[bisect_right(births, state) - 1]


class _Piece(NamedTuple):
    start: int
    end: int
    #: The first state that has it.
    birth: int
    mapping: Mapping | None
    #: What it replaced.
    older: list["_Piece"]


def _place(pieces: list[_Piece], new: Map, state: int) -> bool:
    """Lay a mapping over sorted pieces, and tell whether that changes anything."""
    first = bisect_right(pieces, new.start, key=lambda piece: piece.end)
    last = bisect_left(pieces, new.end, key=_START)
    older = pieces[first:last]
    is_same = all(piece.mapping == new.mapping for piece in older)
    is_inside = len(older) == 1 and older[0].start <= new.start and new.end <= older[0].end
    if new.start >= new.end or (is_same and (is_inside or new.mapping is None)):
        return False
    laid = [_Piece(new.start, new.end, state, new.mapping, older)]
    if older and older[0].start < new.start:
        laid.insert(0, older[0]._replace(end=new.start))
    if older and older[-1].end > new.end:
        laid.append(older[-1]._replace(start=new.end))
    pieces[first:last] = laid
    return True


def _history(pieces: list[_Piece], address: int) -> tuple[list[int], list[Mapping | None]]:
    """Return what an address held, oldest first, and the state from which it did."""
    births, mappings = [], []
    while index := bisect_right(pieces, address, key=_START):
        piece = pieces[index - 1]
        if address >= piece.end:
            break
        births.append(piece.birth)
        mappings.append(piece.mapping)
        pieces = piece.older
    return [0, *reversed(births)], [None, *reversed(mappings)]
