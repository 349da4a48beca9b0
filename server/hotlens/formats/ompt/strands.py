"""The orderings among tasks: dependences, creation, taskwaits, taskgroups and barriers."""

from functools import cached_property

import numpy as np

from hotlens.formats._spans import WRITE, dependences
from hotlens.formats.ompt.records import TASKS, WAITS, Kind, Records, follow
from hotlens.model.columns import changes
from hotlens.model.problems import Problem
from hotlens.model.spans import Strands

_THREADS = (Kind.INITIAL, Kind.IMPLICIT)
#: OMPT's numbers for ``in``, ``mutexinoutset`` and ``inoutset``, whose tasks form unordered sets.
_SHARED_MODES = (1, 4, 7)
_ALL_MEMORY = (34, 35)


def depend_edges(records: Records, problems: list[Problem]) -> np.ndarray:
    """Return the edges between the records of siblings."""
    at = records.where(Kind.DEPEND)
    at = at[records.is_of(*TASKS, Kind.DEPEND_WAIT)[records.parent[at]]]
    task, type = records.parent[at], records.fields["group"][at].astype(np.int64)
    if np.isin(type, _ALL_MEMORY).any():
        problems.append(Problem("dependences on omp_all_memory are left out of the graph"))
    mode = np.where(np.isin(type, _SHARED_MODES), type, WRITE)
    created = records.fields["created"]
    return dependences(records.parent[task], created[task], task, created[at], mode)


class StrandBuilder:
    """Cuts each task at its events: the tasks, loops and regions that it begins, and its waits."""

    def __init__(self, records: Records, region: np.ndarray) -> None:
        self._records, fields, parent = records, records.fields, records.parent
        self._is_owner = records.is_of(*_THREADS, *TASKS, Kind.LOOP)
        is_event = records.is_of(*TASKS, Kind.LOOP, *WAITS)
        is_event |= (records.kind == Kind.REGION) & (region[parent] > 0)
        events = np.flatnonzero(is_event & self._is_owner[parent])
        events = events[np.argsort(parent[events], kind="stable")]
        #: Per record, its parent's busy time. A region has that of the event before it.
        self._created = fields["created"].copy()
        is_region = records.kind[events] == Kind.REGION
        self._created[events[is_region]] = 0
        has_own = ~is_region | changes(parent[events])
        donors = np.maximum.accumulate(np.where(has_own, np.arange(len(events)), 0))
        self._created[events] = self._created[events[donors]]
        self._events = events[np.lexsort((self._created[events], parent[events]))]
        self._owner, self._kind = parent[self._events], records.kind[self._events]
        self._sizes = np.bincount(self._owner, minlength=len(parent)) + self._is_owner
        self._last = np.cumsum(self._sizes) - 1
        self._first = self._last + 1 - self._sizes
        #: Per record that is an event, the strand of its parent that follows it.
        self._after = np.zeros(len(parent), np.int64)
        self._after[self._events] = self._first[self._owner] + ranks(self._owner) + 1
        self._size = int(self._last[-1]) + 1

    def strands(self, row_of: np.ndarray, depends: np.ndarray) -> Strands:
        after, fields = self._after[self._events], self._records.fields
        children = self._events[self._is_owner[self._events]]
        inline = self._events[np.isin(self._kind, (Kind.UNDEFERRED, Kind.LOOP))]
        sources, targets = depends[:, self._is_owner[depends[0]]]
        barriers, n_barriers = self._barriers()
        edges = [
            (after - 1, after),
            (self._after[children] - 1, self._first[children]),
            (self._last[inline], self._after[inline]),
            (self._last[sources], np.where(self._is_owner, self._first, self._after)[targets]),
            self._taskwaits,
            self._taskgroups,
            *self._nested_regions(),
            *barriers,
        ]
        owner = np.repeat(np.arange(len(self._sizes)), self._sizes)
        begins, ends = np.zeros(self._size, np.int64), fields["busy"][owner]
        begins[after] = ends[after - 1] = self._created[self._events]
        time = np.maximum(ends - begins, 0)
        self._shorten_loops(time)
        self._delay_detached(time)
        return Strands(
            np.append(row_of[owner], np.full(n_barriers, -1)).astype(np.int32),
            np.append(time, np.zeros(n_barriers, np.int64)),
            np.concatenate([np.stack(pair).astype(np.int32) for pair in edges], axis=1),
        )

    def _nested_regions(self) -> list[tuple[np.ndarray, np.ndarray]]:
        parent = self._records.parent
        members = self._records.where(Kind.IMPLICIT)
        members = members[self._after[parent[members]] > 0]
        after = self._after[parent[members]]
        return [(after - 1, self._first[members]), (self._last[members], after)]

    def _shorten_loops(self, time: np.ndarray) -> None:
        """The chunks that a loop hands out could all run at once, so only the longest counts."""
        if self._records.version > 1:
            loops = self._records.where(Kind.LOOP)
            longest, last = self._records.fields["group"][loops].view("<f4"), self._last[loops]
            is_known = (longest > 0) & (longest < time[last])
            time[last[is_known]] = longest[is_known]

    def _delay_detached(self, time: np.ndarray) -> None:
        """A detached task lasts until its event is fulfilled."""
        tasks, body_end, fulfilled = self._records.detached()
        time[self._last[tasks]] += fulfilled - body_end

    def awaited(self) -> np.ndarray:
        """Return, per record, whether a taskwait or a taskgroup waits for it."""
        is_awaited = np.zeros(self._size + 1, bool)
        is_awaited[self._taskwaits[0]] = is_awaited[self._taskgroups[0]] = True
        return np.asarray(is_awaited[self._last] & self._is_owner)

    @cached_property
    def _taskwaits(self) -> tuple[np.ndarray, np.ndarray]:
        wait = self._next_event(Kind.TASKWAIT)
        is_awaited = np.isin(self._kind, TASKS) & (wait > 0)
        return self._last[self._events[is_awaited]], self._after[wait[is_awaited]]

    @cached_property
    def _taskgroups(self) -> tuple[np.ndarray, np.ndarray]:
        """A group awaits the descendants of its tasks too, which have inherited its number."""
        records = self._records
        group = np.where(records.fields["group"] < len(records.kind), records.fields["group"], 0)
        wait_of = np.zeros(len(group), np.int64)
        waits = self._events[self._kind == Kind.GROUP_WAIT]
        wait_of[group[waits]], wait_of[0] = waits, 0
        tasks = records.where(*TASKS)
        # A task that died within a group of its own still has that one's number.
        tasks = tasks[(wait_of[group[tasks]] > 0) & (records.parent[group[tasks]] != tasks)]
        return self._last[tasks], self._after[wait_of[group[tasks]]]

    def _barriers(self) -> tuple[list[tuple[np.ndarray, np.ndarray]], int]:
        """Return the edges through one more node for each barrier that a team meets at."""
        records, parent = self._records, self._records.parent
        waits = self._events[self._kind == Kind.BARRIER]
        thread = parent[waits]
        team = np.where(parent[thread] > 0, parent[thread], thread)
        meetings, which = np.unique(team << 32 | ranks(thread), return_inverse=True)
        node = np.zeros(len(parent), np.int64)
        node[waits] = self._size + which
        following = np.zeros(len(parent), np.int64)
        following[self._events] = self._next_event(Kind.BARRIER)
        tasks = records.where(*TASKS)
        ancestor = follow(parent, records.is_of(*_THREADS)[parent])[tasks]
        tasks, barrier = tasks[following[ancestor] > 0], following[ancestor]
        edges = [(self._after[waits] - 1, node[waits]), (node[waits], self._after[waits])]
        return [*edges, (self._last[tasks], node[barrier[barrier > 0]])], len(meetings)

    def _next_event(self, kind: int) -> np.ndarray:
        """Return, per event, its owner's next one of a kind, or 0."""
        at = np.flatnonzero(self._kind == kind)
        following = np.append(self._events[at], 0)[np.searchsorted(at, np.arange(len(self._kind)))]
        return np.where(self._records.parent[following] == self._owner, following, 0)


def ranks(keys: np.ndarray) -> np.ndarray:
    """Number the entries within each run of equal keys."""
    positions = np.arange(len(keys))
    return positions - np.maximum.accumulate(np.where(changes(keys), positions, 0))
