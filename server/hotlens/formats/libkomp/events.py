"""The ``.evt`` files of one run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hotlens.formats._input import read_bytes
from hotlens.formats._spans import WRITE, dependences, distinct_edges, open_during, withhold
from hotlens.formats.libkomp.layout import RECORD_BYTES, Layout, counter_name, layout_of, task_names
from hotlens.formats.libkomp.names import site_of
from hotlens.model.facts import Facts
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.spans import LATEST, Intervals, Regions, Tasks, is_plausible

_RECORD = np.dtype(
    [("event", "u1"), ("", "V3"), ("thread", "<u4"), ("time", "<i8"), ("d", "<i8", 4)]
)
_BEGIN, _END, _ACCESS, _ENTER, _LEAVE = 2, 3, 5, 32, 33
# Format 10 has a kind in the two high bits of the event.
_CREATED_10, _BEGIN_10, _END_10 = 2, 2 | 2 << 6, 2 | 3 << 6
_EDGE_10, _ACCESS_10, _WAIT_10, _RESUME_10 = 3, 3 | 1 << 6, 9, 9 | 1 << 6
_COUNTERS_AT_BEGIN_10, _COUNTERS_AT_END_10 = 11, 11 | 1 << 6
_WRITE_BIT, _NO_COUNTER = 4, 255


@dataclass
class _Run:
    """All threads' records: thread by thread or, in format 10, by time."""

    layout: Layout
    header: bytes
    records: np.ndarray
    names: dict[int, str] = field(default_factory=dict)

    def where(self, *events: int) -> np.ndarray:
        return np.flatnonzero(np.isin(self.records["event"], events))

    def word(self, at: np.ndarray, index: int) -> np.ndarray:
        return np.asarray(self.records["d"][at, index])


def read_events(files: Sequence[str]) -> Facts:
    problems: list[Problem] = []
    run = _load(files, problems)
    is_new = run.layout.version == 10
    begin, end, loose = _pairs(run, *((_BEGIN_10, _END_10) if is_new else (_BEGIN, _END)))
    if not len(begin):
        raise HotlensError("it holds no whole task; record with `compute` in KAAPI_RECORD_MASK")
    time, thread = run.records["time"], run.records["thread"].astype(np.int64)
    mask = 0xFFFFFFFF if run.layout.key_bytes == 4 else -1
    keys, frame = np.unique(run.word(begin, 1) & mask, return_inverse=True)
    names = [run.names.get(key % 2**64, f"task {key % 2**64:#x}") for key in keys.tolist()]
    spans = Tasks(frame=frame, thread=thread[begin], start=time[begin], end=time[end], names=names)
    spans.unit = run.layout.unit
    spans.attributes = {"TaskId": run.word(begin, 0)}
    (_add_format_10 if is_new else _add_formats_6_and_8)(spans, run, begin, problems)
    if len(loose):
        cause = f"{counted(len(loose), 'task')} with no beginning or no end had to be left out"
        problems.append(Problem(cause, "the run was killed, or a file is cut or damaged"))
        is_doubtful = np.zeros(len(begin), bool)
        for its in np.unique(thread[loose]):
            times = np.sort(time[loose[thread[loose] == its]])
            is_doubtful |= (spans.thread == its) & open_during(spans, times, times)
        withhold(spans, is_doubtful, problems)
    return Facts(frames=[site_of(name) for name in names], spans=spans, problems=problems)


def _load(files: Sequence[str], problems: list[Problem]) -> _Run:
    runs: list[_Run] = []
    failures = []
    for path in files:
        name = os.path.basename(path)
        try:
            run = _load_thread(path, problems)
            if runs and (run.layout.version, run.layout.unit) != runs[0].layout[:3:2]:
                raise HotlensError("its format or clock is not that of the other threads")
            if any(other.layout.thread == run.layout.thread for other in runs):
                raise HotlensError(f"another file holds thread {run.layout.thread} too")
            runs.append(run)
        except HotlensError as error:
            failures.append(f"{name}: {error}")
    if not runs:
        raise HotlensError(failures[0])
    problems += map(Problem, failures)
    threads = {run.layout.thread for run in runs}
    if runs[0].layout.version != 10 and max(threads) >= len(threads):
        cause = "the files of some threads are missing, and with them tasks and dependences"
        problems.append(Problem(cause, "put all of the run's .evt files in one folder"))
    records = np.concatenate([run.records for run in runs])
    if runs[0].layout.version == 10:
        records = records[np.argsort(records["time"], kind="stable")]
    names = {key: name for run in runs for key, name in run.names.items()}
    return _Run(runs[0].layout, runs[0].header, records, names)


def _load_thread(path: str, problems: list[Problem]) -> _Run:
    data = read_bytes(path, problems)
    layout = layout_of(data)
    count, rest = divmod(len(data) - layout.records, RECORD_BYTES)
    if count < 0:
        raise HotlensError("it ends within its header; record again")
    records = np.frombuffer(data, _RECORD, count, layout.records)
    records = records[(records["time"] >= 0) & (records["time"] < LATEST)]
    records["thread"] = layout.thread
    if rest or len(records) < count:
        cause = f"{os.path.basename(path)} has records that are cut or damaged"
        problems.append(Problem(cause, "copy it again, or let the program end"))
    return _Run(layout, data[: layout.records], records, task_names(data, layout))


def _pairs(run: _Run, opening: int, closing: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Match records by their first word. Return the beginnings, their ends, and the unmatched."""
    at = run.where(opening, closing)
    at = at[np.argsort(run.word(at, 0), kind="stable")]
    event, time, thread = (run.records[name][at] for name in ("event", "time", "thread"))
    is_pair = (event[:-1] == opening) & (event[1:] == closing) & (np.diff(run.word(at, 0)) == 0)
    is_pair &= is_plausible(time[:-1], time[1:])
    if run.layout.version != 10:
        is_pair &= thread[:-1] == thread[1:]
    first = np.flatnonzero(is_pair)
    first = first[np.argsort(at[first])]
    return at[first], at[first + 1], np.delete(at, np.append(first, first + 1))


def _add_formats_6_and_8(
    spans: Tasks, run: _Run, begin: np.ndarray, problems: list[Problem]
) -> None:
    flags, ids = run.word(begin, 2), run.word(begin, 0)
    spans.explicit = flags & 255 != 0
    spans.attributes |= {"Aff": flags >> 8 & 255, "Strict": flags >> 16 & 255}
    spans.attributes["Tag"] = run.word(begin, 3)
    spans.regions, spans.region = _regions(run, begin)
    at = run.where(_ACCESS)
    row = _latest(ids, begin, run.word(at, 0), at)
    at, row = at[row >= 0], row[row >= 0]
    # An id is a counter above the number of the thread that created the task.
    siblings = spans.region[row] << 8 | ids[row] & 255
    mode = np.where(run.word(at, 1) & _WRITE_BIT, WRITE, WRITE + 1)
    _set_edges(spans, dependences(siblings, ids[row], row, run.word(at, 2), mode), problems)


def _regions(run: _Run, begin: np.ndarray) -> tuple[Regions, np.ndarray]:
    """Return the regions, each from its first entry to its last exit, and each task's."""
    at = run.where(_ENTER, _LEAVE)
    extents: dict[int, tuple[int, int]] = {}
    entered: list[tuple[int, int]] = []
    inside = [(-1, -1)]
    records = run.records[at]
    columns = records["event"], records["thread"], records["time"], records["d"][:, 0]
    for event, thread, time, id in zip(*(column.tolist() for column in columns), strict=True):
        entered = [each for each in entered if each[0] == thread and each[1] != id]
        if event == _ENTER:
            entered = [*entered[-64:], (thread, id)]
        start, end = extents.get(id, (time, time))
        extents[id] = min(start, time), max(end, time)
        inside.append(entered[-1] if entered else (-1, -1))
    ids = sorted(extents, key=extents.__getitem__)
    index = {id: number for number, id in enumerate(ids)}
    after = np.array([(thread, index.get(id, -1)) for thread, id in inside])
    thread, region = after[np.searchsorted(at, begin)].T
    starts, ends = np.array([extents[id] for id in ids], np.int64).reshape(-1, 2).T
    region = np.where(thread == run.records["thread"][begin], region, -1)
    return Regions(np.array(ids, np.int64), starts, ends), region


def _add_format_10(spans: Tasks, run: _Run, begin: np.ndarray, problems: list[Problem]) -> None:
    """Ids are reused here: a record is about the task that was last created with its id."""
    ids, created = run.word(begin, 0), run.where(_CREATED_10)
    creation = _latest(run.word(created, 0), created, ids, begin)
    born = np.where(creation >= 0, np.append(created, 0)[creation], begin)
    # A creation that an earlier run of the id has used up is not this task's.
    born = np.where(
        _latest(ids, begin, ids, begin - 1) >= np.searchsorted(begin, born), begin, born
    )

    def rows_of(at: np.ndarray, word: int = 0) -> np.ndarray:
        return _latest(ids, born, run.word(at, word), at)

    at = run.where(_EDGE_10)
    sources, targets = rows_of(at), rows_of(at, 1)
    if len(at):
        is_known = (sources >= 0) & (targets >= 0)
        edges = distinct_edges(sources[is_known], targets[is_known])
    else:
        at = run.where(_ACCESS_10)
        row = rows_of(at)
        at, row = at[row >= 0], row[row >= 0]
        mode = np.where(run.word(at, 3) & _WRITE_BIT, WRITE, WRITE + 1)
        creator = np.where(born == begin, 0, run.records["thread"][born])[row]
        edges = dependences(creator, born[row], row, run.word(at, 1), mode)
    _set_edges(spans, edges, problems)
    before, after = run.where(_COUNTERS_AT_BEGIN_10), run.where(_COUNTERS_AT_END_10)
    _add_counters(spans, run, (before, rows_of(before)), (after, rows_of(after)))
    wait, resume, _ = _pairs(run, _WAIT_10, _RESUME_10)
    if len(wait):
        time, thread = run.records["time"], run.records["thread"].astype(np.int64)
        spans.waits = Intervals(thread=thread[wait], start=time[wait], end=time[resume])


def _add_counters(spans: Tasks, run: _Run, *sides: tuple[np.ndarray, np.ndarray]) -> None:
    """Subtract the readings at each task's beginning from those at its end."""
    readings: dict[int, np.ndarray] = {}
    for side, (at, rows) in enumerate(sides):
        for half in (0, 1):
            slots = np.where(rows >= 0, run.word(at, 1) >> 8 * half & 255, _NO_COUNTER)
            for slot in set(np.unique(slots).tolist()) - {_NO_COUNTER}:
                values = readings.setdefault(slot, np.full((2, len(spans.frame)), -1))
                values[side, rows[slots == slot]] = run.word(at[slots == slot], 2 + half)
    for slot, (first, last) in sorted(readings.items()):
        name = counter_name(run.header, run.layout, slot)
        spans.counters[name] = np.where((first >= 0) & (last >= first), last - first, 0)


def _latest(
    ids: np.ndarray, positions: np.ndarray, wanted: np.ndarray, at: np.ndarray
) -> np.ndarray:
    """Return the index of the last entry with each wanted id up to a position, or -1."""
    size = len(ids)
    both = np.append(ids, wanted)
    order = np.lexsort((np.append(positions, at), both))
    last = order[np.maximum.accumulate(np.where(order < size, np.arange(len(order)), 0))]
    found = np.empty(len(order), np.int64)
    found[order] = np.where((last < size) & (both[last] == both[order]), last, -1)
    return found[size:]


def _set_edges(spans: Tasks, edges: np.ndarray, problems: list[Problem]) -> None:
    is_possible = spans.end[edges[0]] <= spans.start[edges[1]]
    spans.edges = edges[:, is_possible]
    if dropped := int((~is_possible).sum()):
        cause = f"{counted(dropped, 'dependence')} that the times contradict had to be dropped"
        remedy = "the trace does not say which tasks are siblings; `hotlens record --tasks` does"
        problems.append(Problem(cause, remedy, "note"))
