"""What each thread did from the program's start to its end, and what caused each wait.

Waiting is charged to its cause, as Scalasca's delay analysis does. At a barrier that is whatever
the last thread to arrive spent more time on than its team. Among tasks it is whatever runs
meanwhile.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hotlens.formats.ompt.records import TASKS, WAITS, Kind, Records, follow
from hotlens.formats.ompt.strands import ranks
from hotlens.formats.ompt.timelines import Pieces, innermost, joined, longest_lasting, overlaid
from hotlens.model.columns import Ragged, add_up, changes, distinct
from hotlens.model.spans import LATEST, Regions, Stretches, ThreadTime, Use

#: A shorter pause between tasks, in ns, is the time that it takes to fetch one.
_FETCHING = 5_000
#: Code that creates a task more often than this does little else.
_CREATING = 1_500
#: A smaller share of a barrier's delay is noise.
_LEAST_SHARE = 0.04
_USE_BITS = 4
#: OMPT's number for ``mutexinoutset``, whose tasks exclude each other without an edge.
_MUTEX = 4
_RUNNING = (Kind.IMPLICIT, Kind.LOOP, Kind.SINGLE, Kind.PIECE, *TASKS)

#: Stretches whose labels are records, and a cause for each.
_Charged = tuple[Pieces, np.ndarray]


@dataclass
class Run:
    """The records with, for each, its mended times, its frame and its innermost region."""

    records: Records
    start: np.ndarray
    end: np.ndarray
    thread: np.ndarray
    frame: np.ndarray
    region: np.ndarray

    def pieces(self, at: np.ndarray) -> Pieces:
        return Pieces(self.start[at], self.end[at], at)

    def where(self, *kinds: int) -> np.ndarray:
        return np.flatnonzero(self.records.is_of(*kinds) & (self.start > 0))


def thread_time(
    run: Run, regions: Regions, depends: np.ndarray, is_awaited: np.ndarray
) -> ThreadTime | None:
    """``is_awaited`` says, per record, whether it is a task that is ordered against others."""
    if not len(run.where(Kind.INITIAL, Kind.IMPLICIT)):
        return None
    # What never ended lasted as long as its region or, if that never did, as the trace.
    is_open = (run.records.fields["end"] == 0) & (run.start > 0)
    limit = np.where(run.region > 0, run.end[run.region], run.end.max())
    run = replace(run, end=np.where(is_open, np.maximum(limit, run.start), run.end))
    ledger = _Ledger(run, regions, depends, is_awaited)
    parts, causes = zip(*ledger.charges(), strict=True)
    pieces, cause = joined(*parts), np.concatenate(causes)
    kept = np.flatnonzero(pieces.length > 0)
    pieces, cause, date = pieces.take(kept), cause[kept], run.records.date
    uses = Stretches(
        thread=run.thread[pieces.label % len(run.thread)],
        start=pieces.start + date,
        end=pieces.end + date,
        frame=(cause >> _USE_BITS).astype(np.int32),
        what=_use_of(cause).astype(np.uint8),
    )
    locks, fields = run.where(Kind.LOCK), run.records.fields
    locks = locks[fields["busy"][locks] > 0]
    holds = Stretches(
        thread=run.thread[locks],
        start=run.end[locks] - fields["busy"][locks] + date,
        end=run.end[locks] + date,
        frame=run.frame[locks],
        what=np.unique(fields["created"][locks], return_inverse=True)[1].astype(np.int32),
    )
    starved = int(fields["busy"][run.records.where(Kind.EXIT)].max(initial=0))
    return ThreadTime(
        uses=uses,
        holds=holds,
        n_threads=len(ledger.threads),
        n_cores=run.records.n_cores,
        starved_share=min(starved / max(ledger.whole, 1), 1.0),
        has_ended=run.records.has_ended,
        is_whole=run.records.version > 1,
    )


def _cause(frame: np.ndarray | int, use: np.ndarray | int) -> np.ndarray:
    return np.asarray(np.asarray(frame, np.int64) << _USE_BITS | use)


def _use_of(cause: np.ndarray) -> np.ndarray:
    return np.asarray(cause & (1 << _USE_BITS) - 1)


class _Ledger:
    def __init__(
        self, run: Run, regions: Regions, depends: np.ndarray, is_awaited: np.ndarray
    ) -> None:
        self._run, self._regions = run, regions
        self._kind, self._parent = run.records.kind, run.records.parent
        members = run.where(Kind.INITIAL, Kind.IMPLICIT)
        #: A record of each thread.
        self.threads = members[np.unique(run.thread[members], return_index=True)[1]]
        self._first, self._last = run.start[members].min(), run.end[members].max()
        self.whole = len(self.threads) * int(self._last - self._first)
        self._depends = depends
        self._causes = self._causes_by_record(is_awaited)

    def charges(self) -> Iterator[_Charged]:
        run, size, count = self._run, len(self._kind), len(self.threads)
        whole = Pieces(np.full(count, self._first), np.full(count, self._last), self.threads)
        yield whole, np.full(count, Use.RUN)
        pieces = self._stretches(whole)
        layer = pieces.label // size
        yield from self._outside_teams(pieces.take(layer == 2))
        forks = pieces.take(layer == 1)
        yield forks, _cause(run.frame[forks.label - size], Use.OVERHEAD)
        pieces = pieces.take(layer == 0)
        record = pieces.label
        is_lost = np.isin(_use_of(self._causes[record]), (Use.LOCK, Use.OVERHEAD, Use.START_UP))
        yield pieces.take(is_lost), self._causes[record[is_lost]]
        is_serial = (run.region[record] == 0) & run.records.is_of(Kind.INITIAL, Kind.SINGLE)[record]
        serial = pieces.take(is_serial & ~is_lost)
        serial, beside = overlaid(serial, self._region_times())
        yield serial.take(beside < 0), np.full(int((beside < 0).sum()), Use.SERIAL_WORK)
        running = pieces.take(run.records.is_of(*_RUNNING, Kind.LOCK)[record])
        waits = pieces.take(run.records.is_of(*WAITS)[record])
        barriers = _Barriers(run)
        is_plain = barriers.is_plain[waits.label]
        yield from barriers.charges(waits.take(is_plain), running, self._causes)
        yield from self._among_tasks(waits.take(~is_plain), running)

    def _stretches(self, whole: Pieces) -> Pieces:
        """Partition each thread's time. A label is a record, plus their number times a layer.

        Layer 1 is the region around an implicit task, and layer 2 the run around everything.
        """
        run, size = self._run, len(self._kind)
        members = run.where(Kind.IMPLICIT)
        members = members[run.start[run.region[members]] > 0]
        forks = run.pieces(run.region[members])
        nested = joined(
            Pieces(whole.start, whole.end, whole.label + 2 * size),
            run.pieces(run.where(Kind.INITIAL)),
            Pieces(forks.start, forks.end, members + size),
            run.pieces(run.where(*_RUNNING, *WAITS, Kind.LOCK, Kind.START_UP)),
        )
        nested.start, nested.end = np.clip([nested.start, nested.end], self._first, self._last)
        thread = run.thread[nested.label % size].astype(np.uint16)
        order = np.argsort(thread, kind="stable")
        parts = np.split(order, np.flatnonzero(changes(thread[order]))[1:])
        known = set(run.thread[self.threads].tolist())
        return joined(*(innermost(nested.take(p)) for p in parts if int(thread[p[0]]) in known))

    def _causes_by_record(self, is_awaited: np.ndarray) -> np.ndarray:
        """Return what others' waiting is put down to while each record runs."""
        run, kind, parent = self._run, self._kind, self._parent
        use = np.where(is_awaited | (kind == Kind.UNDEFERRED), Use.DEPENDENCE, Use.IMBALANCE)
        use[kind == Kind.SINGLE], use[kind == Kind.LOCK] = Use.ALONE, Use.LOCK
        use[kind == Kind.START_UP] = Use.START_UP
        causes = _cause(run.frame, use)
        tasks = run.records.where(*TASKS)
        n_children = np.bincount(parent[tasks], minlength=len(kind))
        is_creating = run.records.fields["busy"] < n_children * _CREATING
        is_creating &= run.records.is_of(Kind.IMPLICIT, *TASKS)
        created = tasks[is_creating[parent[tasks]]]
        causes[parent[created]] = _cause(run.frame[created], Use.OVERHEAD)
        parts = run.records.where(Kind.PIECE, Kind.SINGLE)
        parts = parts[(kind[parts] == Kind.PIECE) | is_creating[parent[parts]]]
        causes[parts] = causes[parent[parts]]
        return causes

    def _with_locks(self) -> np.ndarray:
        """A task that mostly holds a lock for which others queued is late because of that lock."""
        run = self._run
        locks, busy = run.where(Kind.LOCK), run.records.fields["busy"]
        frame, size = run.frame[locks], int(run.frame.max()) + 1
        waited = add_up(frame, run.pieces(locks).length, size)
        is_contended = (4 * waited > add_up(frame, busy[locks], size))[frame]
        return self._blaming(self._causes.copy(), locks[is_contended])

    def _of_late_starts(self) -> np.ndarray:
        """Starting a task sooner gains nothing if it mostly holds a lock that is mostly taken."""
        run, fields = self._run, self._run.records.fields
        locks, busy = run.where(Kind.LOCK), fields["busy"]
        region = run.region[locks]
        lock = np.unique(fields["created"][locks], return_inverse=True)[1]
        pairs, pair = np.unique(region.astype(np.int64) << 32 | lock, return_inverse=True)
        is_taken = 2 * add_up(pair, busy[locks], len(pairs))[pair] > run.pieces(region).length
        return self._blaming(_cause(run.frame, Use.OVERHEAD), locks[is_taken])

    def _blaming(self, causes: np.ndarray, locks: np.ndarray) -> np.ndarray:
        """Give each task that mostly holds these locks the cause of one of them."""
        busy, task = self._run.records.fields["busy"], self._parent[locks]
        is_mostly_held = 2 * add_up(task, busy[locks], len(causes))[task] > busy[task]
        causes[task[is_mostly_held]] = self._causes[locks[is_mostly_held]]
        return causes

    def _region_times(self) -> Pieces:
        regions = self._regions
        return Pieces(regions.start, regions.end, np.arange(len(regions.id)))

    def _outside_teams(self, idle: Pieces) -> Iterator[_Charged]:
        run, regions = self._run, self._regions
        assert regions.frame is not None and regions.threads is not None
        idle, start_up = overlaid(idle, longest_lasting(run.pieces(run.where(Kind.START_UP))))
        yield idle.take(start_up >= 0), self._causes[start_up[start_up >= 0]]
        idle, region = overlaid(idle.take(start_up < 0), self._region_times())
        # The threads of a nested team idle with its master, while that waits in the outer team.
        masters = self._parent[run.where(Kind.REGION)]
        barriers = run.where(Kind.BARRIER)
        barriers = barriers[np.isin(self._parent[barriers], masters[run.region[masters] > 0])]
        within = Pieces(idle.start, idle.end, region << 32 | idle.label).take(region >= 0)
        within, barrier = overlaid(within, longest_lasting(run.pieces(barriers)))
        its, within.label = within.label >> 32, within.label & 0xFFFFFFFF
        use = np.where(regions.threads[its] == 1, Use.ALONE, Use.LEFT_OUT)
        yield within, _cause(regions.frame[its], np.where(barrier < 0, use, Use.IMBALANCE))
        idle = idle.take(region < 0)
        last = _cause(regions.frame[-1] if len(regions.id) else 0, Use.AFTER_REGION)
        causes = np.append(_cause(regions.frame, Use.BEFORE_REGION), last)
        yield idle, causes[np.searchsorted(regions.start, idle.end)]

    def _ready(self, running: Pieces) -> Pieces:
        """Return when some task was certainly ready to run, and had not begun."""
        run, records, parent = self._run, self._run.records, self._parent
        is_wanted = records.is_of(Kind.TASK) & (run.start > 0)
        is_wanted &= run.region[parent[run.region]] == 0  # Other teams cannot help a nested one.
        is_wanted[parent[records.is_of(Kind.DEPEND) & (records.fields["group"] == _MUTEX)]] = False
        tasks = np.flatnonzero(is_wanted)
        # It was created before its parent last stopped running.
        owner = running.label
        owner = np.where(records.is_of(Kind.IMPLICIT, *TASKS)[owner], owner, parent[owner])
        order = np.lexsort((running.start, owner))
        starts = np.sort(running.start)
        keys = np.append(-1, owner[order] << 32 | np.searchsorted(starts, running.start[order]))
        last = np.searchsorted(
            keys, parent[tasks] << 32 | np.searchsorted(starts, run.start[tasks])
        )
        since = np.full(len(parent), LATEST)
        is_found = keys[last - 1] >> 32 == parent[tasks]
        since[tasks[is_found]] = running.end[order[last[is_found] - 2]]
        over, pieces = run.end.copy(), run.where(Kind.PIECE)
        np.maximum.at(over, parent[pieces], run.end[pieces])
        detached, _, fulfilled = records.detached()
        over[detached] = fulfilled
        np.maximum.at(since, self._depends[1], over[self._depends[0]])
        tasks = tasks[since[tasks] < run.start[tasks]]
        return longest_lasting(Pieces(since[tasks], run.start[tasks], tasks))

    def _among_tasks(self, waits: Pieces, running: Pieces) -> Iterator[_Charged]:
        run = self._run
        if not len(waits.label):
            return
        # Fetching is charged to the task that is fetched, and else to the one that waits.
        tasks = run.where(Kind.PIECE, *TASKS)
        tasks = np.append(tasks[np.argsort(run.start[tasks], kind="stable")], 0)
        fetched = tasks[np.searchsorted(run.start[tasks[:-1]], waits.end)]
        is_fetching = (run.start[fetched] == waits.end) & (waits.length < _FETCHING)
        is_short = waits.length < _FETCHING
        owner = np.where(is_fetching, fetched, self._parent[waits.label])
        yield waits.take(is_short), _cause(run.frame[owner[is_short]], Use.OVERHEAD)
        waits, ready = overlaid(waits.take(~is_short), self._ready(running))
        # In a taskwait a thread may run only some tasks, but in a barrier any.
        is_slow = (ready >= 0) & (self._kind[waits.label] == Kind.BARRIER)
        yield waits.take(is_slow), self._of_late_starts()[ready[is_slow]]
        waits, culprit = overlaid(waits.take(~is_slow), longest_lasting(running))
        yield waits.take(culprit >= 0), self._with_locks()[culprit[culprit >= 0]]
        detached, ended, fulfilled = run.records.detached()
        pending = longest_lasting(Pieces(ended, fulfilled, detached))
        waits, culprit = overlaid(waits.take(culprit < 0), pending)
        owner = np.where(culprit < 0, self._parent[waits.label], culprit)
        yield waits, _cause(run.frame[owner], np.where(culprit < 0, Use.OVERHEAD, Use.DEPENDENCE))


class _Barriers:
    """The barriers at which teams met, and what delayed each meeting."""

    def __init__(self, run: Run) -> None:
        self._run, parent = run, run.records.parent
        at = run.where(Kind.BARRIER)
        at = at[run.records.kind[parent[at]] == Kind.IMPLICIT]
        self._at = at = at[np.lexsort((run.start[at], parent[at]))]
        keys, meeting = np.unique(run.region[at] << 32 | ranks(parent[at]), return_inverse=True)
        #: Per record, the meeting that it is part of, or -1.
        self._meeting = np.full(len(parent), -1)
        self._meeting[at] = meeting
        self._sizes = np.bincount(meeting, minlength=len(keys))
        #: Per meeting, the barrier of the last thread to arrive.
        self._latest = at[np.lexsort((run.start[at], meeting))][np.cumsum(self._sizes) - 1]
        self._member = follow(parent, run.records.kind == Kind.IMPLICIT)
        is_odd = np.zeros(len(keys) + 1, bool)
        is_odd[self._meeting[self._next(run.pieces(run.where(*TASKS)))]] = True
        is_odd[-1] = True
        # A barrier that some thread never reached has no last arrival to go by.
        teams = np.bincount(run.region[run.where(Kind.IMPLICIT)], minlength=len(parent))
        is_odd[:-1] |= self._sizes < teams[keys >> 32]
        #: Per record, whether it is a barrier that all reached, and that no explicit task precedes.
        self.is_plain = ~is_odd[self._meeting]

    def charges(self, waits: Pieces, running: Pieces, causes: np.ndarray) -> Iterator[_Charged]:
        run, meeting = self._run, self._meeting[waits.label]
        arrival = np.clip(run.start[self._latest[meeting]], waits.start, waits.end)
        yield Pieces(arrival, waits.end, waits.label), _cause(run.frame[waits.label], Use.OVERHEAD)
        delays, bounds = self._delays(running, causes)
        shares = Ragged.from_ranges(delays.starts[meeting], delays.starts[meeting + 1])
        wait = shares.owners()
        start, length = waits.start[wait], (arrival - waits.start)[wait]
        first, last = (start + np.rint(length * b[shares.items]).astype(np.int64) for b in bounds)
        yield Pieces(first, last, waits.label[wait]), delays.items[shares.items]

    def _delays(
        self, running: Pieces, causes: np.ndarray
    ) -> tuple[Ragged, tuple[np.ndarray, np.ndarray]]:
        """Return each meeting's causes, and where their shares of its waits begin and end."""
        run, kind, parent = self._run, self._run.records.kind, self._run.records.parent
        # A nested region, or a late start, delays a thread as its own code does.
        members = run.where(Kind.IMPLICIT)
        late = Pieces(run.start[run.region[members]], run.start[members], members)
        pieces = joined(late, running, run.pieces(run.where(Kind.REGION)))
        barrier = self._next(pieces)
        cause = causes[pieces.label]
        # Code in no construct of its own is told apart by the barrier that follows it.
        is_bare = (kind[pieces.label] == Kind.IMPLICIT) & (parent[barrier] > 0)
        cause = np.where(is_bare, _cause(run.frame[barrier], Use.IMBALANCE), cause)
        cause[: len(members)] = _cause(run.frame[members], Use.OVERHEAD)
        kept = np.flatnonzero(self.is_plain[barrier])
        barrier, length = barrier[kept], pieces.length[kept]
        meeting, everyone = self._meeting[barrier], np.arange(len(self._sizes))
        # The barrier itself is the cause where no other is found.
        fallback = everyone << 32 | _cause(run.frame[self._latest], Use.OVERHEAD)
        keys = distinct(np.append(meeting << 32 | cause[kept], fallback))
        weight = self._sizes[meeting] * (barrier == self._latest[meeting]) - 1
        excess = add_up(
            np.searchsorted(keys, meeting << 32 | cause[kept]), length * weight, len(keys)
        )
        excess = np.maximum(excess, 0)
        excess[np.searchsorted(keys, fallback)] += 1
        meeting = keys >> 32
        greatest = np.zeros(len(everyone), np.int64)
        np.maximum.at(greatest, meeting, excess)
        kept = np.flatnonzero(excess >= _LEAST_SHARE * greatest[meeting])
        meeting, excess = meeting[kept], excess[kept]
        delays = Ragged.from_lengths(np.bincount(meeting, minlength=len(everyone)), keys[kept])
        delays.items &= 0xFFFFFFFF
        sums = np.append(0, np.cumsum(excess))
        before, whole = sums[delays.starts[meeting]], np.diff(sums[delays.starts])[meeting]
        return delays, ((sums[:-1] - before) / whole, (sums[1:] - before) / whole)

    def _next(self, pieces: Pieces) -> np.ndarray:
        """Return the first barrier of each piece's implicit task to end after it begins, or 0."""
        run, at, owner = self._run, self._at, self._member[pieces.label]
        ends = np.sort(run.end[at])
        keys = run.records.parent[at] << 32 | np.searchsorted(ends, run.end[at], "right")
        wanted = owner << 32 | np.searchsorted(ends, pieces.start, "right")
        found = np.append(at, 0)[np.searchsorted(keys, wanted, "right")]
        return np.where(run.records.parent[found] == owner, found, 0)
