"""A trace of our OMPT tool as facts."""

import numpy as np
from msgspec.structs import replace

from hotlens.formats._spans import withhold
from hotlens.formats.ompt.records import OF_TASKLOOP, WAITS, Kind, Records, follow, read_records
from hotlens.formats.ompt.sites import IN_RUNTIME, locate
from hotlens.formats.ompt.strands import StrandBuilder, depend_edges
from hotlens.formats.ompt.thread_time import Run, thread_time
from hotlens.model.columns import changes, distinct_pairs
from hotlens.model.facts import Facts
from hotlens.model.frames import Frame, Site
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Lookup
from hotlens.model.spans import LATEST, LONGEST, Intervals, Regions, Tasks

_EXPLICIT = (Kind.TASK, Kind.UNDEFERRED, Kind.PIECE)


def read_trace(path: str, lookup: Lookup) -> Facts:
    facts = Facts()
    records = read_records(path, facts.problems)
    fields, parent = records.fields, records.parent
    region = follow(parent, records.is_of(Kind.REGION))
    start, end = _times(records, region)
    is_row = records.is_of(Kind.IMPLICIT, Kind.LOOP, *_EXPLICIT) & (start > 0)
    is_row &= (records.kind != Kind.PIECE) | is_row[parent] & (records.kind[parent] != Kind.PIECE)
    if not is_row.any():
        raise HotlensError("it holds no task and no parallel region; the program ran none")
    is_placed = is_row | records.is_of(Kind.REGION, Kind.HELPER, Kind.LOCK, Kind.SINGLE)
    is_placed |= (records.kind == Kind.BARRIER) & (records.version > 1)
    facts.frames, frame_of = _frames(records, is_placed, lookup, facts)
    # The loop of a `parallel for` is no second task on that line.
    is_inner = (frame_of == 0) | (frame_of == frame_of[parent])
    is_of_implicit = (records.kind[parent] == Kind.IMPLICIT) & is_row[parent]
    is_merged = is_row & (records.kind == Kind.LOOP) & is_of_implicit & is_inner
    frame_of = np.where(
        is_of_implicit & is_inner & (records.kind >= Kind.LOOP), frame_of[parent], frame_of
    )
    row_end = end.copy()
    is_row[_give_barriers(records, is_of_implicit & ~is_inner, frame_of, row_end)] = True
    at = np.flatnonzero(is_row & ~is_merged)
    row_of = np.full(len(parent), -1, np.int32)
    row_of[at] = np.arange(len(at))
    row_of[is_merged] = row_of[parent[is_merged]]
    waits = np.flatnonzero(records.is_of(*WAITS, Kind.LOCK) & (end > start) & (start > 0))
    date, thread = records.date, fields["thread"].astype(np.int32)
    spans = facts.spans = Tasks(
        frame=frame_of[at],
        thread=thread[at],
        start=start[at] + date,
        end=row_end[at] + date,
        explicit=records.is_of(*_EXPLICIT)[at],
        numa=fields["numa"][at],
        parent=row_of[parent[at]],
        waits=Intervals(thread=thread[waits], start=start[waits] + date, end=end[waits] + date),
    )
    if (is_piece := records.kind[at] == Kind.PIECE).any():
        spans.task = np.where(is_piece, row_of[parent[at]], row_of[at])
    run = Run(records, start, end, thread, frame_of, region)
    outer, index = _outermost_regions(run)
    spans.region = index[region[at]]
    spans.regions = replace(outer, start=outer.start + date, end=outer.end + date)
    _add_work(spans, records, row_of, at)
    depends, builder = depend_edges(records, facts.problems), StrandBuilder(records, region)
    edges = row_of[depends]
    spans.edges = edges[:, (edges >= 0).all(axis=0)]
    spans.strands = builder.strands(row_of, depends)
    if records.whole_until == LATEST:
        is_awaited = builder.awaited() & (fields["kind"] & OF_TASKLOOP == 0)
        is_awaited[depends.reshape(-1)] = True
        del builder
        spans.thread_time = thread_time(run, outer, depends, is_awaited)
    withhold(spans, spans.end - date > records.whole_until, facts.problems)
    facts.run.date = int(spans.end.max()) / 1e9
    return facts


def _give_barriers(
    records: Records, has_own_line: np.ndarray, frame_of: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """Prolong each loop by its barrier, and return the barriers that stand for themselves.

    Those are explicit, or all that is seen of a static loop of gcc's.
    """
    at = np.flatnonzero(records.is_of(Kind.LOOP, Kind.BARRIER) & has_own_line & (end > 0))
    at = at[np.argsort(records.parent[at], kind="stable")]
    is_barrier = records.kind[at] == Kind.BARRIER
    is_first = ~is_barrier | changes(records.parent[at]) | changes(frame_of[at])
    first = at[np.maximum.accumulate(np.where(is_first, np.arange(len(at)), 0))]
    is_of_loop = records.kind[first] == Kind.LOOP
    np.maximum.at(end, first[is_of_loop], end[at[is_of_loop]])
    at = at[~is_of_loop]
    return np.asarray(at[~np.isin(frame_of[at], frame_of[records.where(Kind.SINGLE)])])


def _outermost_regions(run: Run) -> tuple[Regions, np.ndarray]:
    """Take regions that overlap in time as one. Also return its index for each, by record."""
    at = run.records.where(Kind.REGION)
    at = at[run.start[at] > 0]
    at = at[np.argsort(run.start[at], kind="stable")]
    is_first = run.start[at] >= np.append(0, np.maximum.accumulate(run.end[at]))[:-1]
    index = np.full(len(run.start), -1, np.int32)
    index[at] = np.cumsum(is_first) - 1
    first, members = at[is_first], run.records.where(Kind.IMPLICIT)
    ends = np.zeros(len(first), np.int64)
    np.maximum.at(ends, index[at], run.end[at])
    members = members[(index[run.region[members]] >= 0) & (run.start[members] > 0)]
    teams = distinct_pairs(index[run.region[members]], run.thread[members])[0]
    threads = np.maximum(np.bincount(teams, minlength=len(first)), 1)
    ids = np.arange(1, len(first) + 1)
    return Regions(ids, run.start[first], ends, run.frame[first], threads), index


def _times(records: Records, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Close what never ended, and cut the ends that libomp reports late at their region's."""
    is_timed = (records.kind == Kind.REGION) | (records.kind >= Kind.INITIAL)
    start, end = (np.where(is_timed, records.fields[name], 0) for name in ("start", "end"))
    thread, is_open = records.fields["thread"], (end == 0) & (start > 0)
    limit = np.where((region > 0) & (end[region] > 0), end[region], LATEST)
    last, latest = np.zeros(1 << 16, np.int64), np.minimum(np.maximum(start, end), limit)
    np.maximum.at(last, thread, np.where(records.kind == Kind.REGION, 0, latest))
    end = np.where(is_open, np.where(limit < LATEST, limit, last[thread]), end)
    end[is_open & (records.kind == Kind.REGION)] = last.max()
    start = np.minimum(start, limit)
    return start, np.clip(np.minimum(end, limit), start, start + LONGEST - 1)


def _frames(
    records: Records, is_row: np.ndarray, lookup: Lookup, facts: Facts
) -> tuple[list[Frame], np.ndarray]:
    """Return the distinct sites, of which the first is the runtime's, and each record's."""
    site = records.fields["site"].astype(np.int64)
    # A barrier that has a loop's site is that loop's. One that has none follows its region's code.
    is_barrier = (records.kind == Kind.BARRIER) & ~np.isin(site, site[records.where(Kind.LOOP)])
    site = np.where(is_barrier & (site == 0), site[records.parent], site)
    keys, which = np.unique((2 * site + is_barrier)[is_row], return_inverse=True)
    descriptions = [(records.text(key // 2), bool(key % 2)) for key in keys.tolist()]
    sites = locate(descriptions, lookup, facts.sources)
    numbers: dict[Site, int] = {IN_RUNTIME: 0}
    frame_of = np.zeros(len(is_row), np.int32)
    frame_of[is_row] = np.array([numbers.setdefault(site, len(numbers)) for site in sites])[which]
    return list(numbers), frame_of


def _add_work(spans: Tasks, records: Records, row_of: np.ndarray, at: np.ndarray) -> None:
    """Work is that of explicit tasks and loops, and of implicit tasks where there are no others."""
    sources = np.flatnonzero((row_of >= 0) & ~records.is_of(Kind.PIECE, Kind.BARRIER))

    def by_row(values: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(at), np.int64)
        np.add.at(sums, row_of[sources], values)
        return sums

    spans.busy = by_row(records.fields["busy"][sources])
    spans.counters = {
        name: by_row(records.counts(sources, slot)) for name, slot in records.counters.items()
    }
    assert spans.region is not None
    has_tasks = np.isin(spans.region, np.unique(spans.region[spans.explicit_rows()]))
    spans.is_work = (records.kind[at] != Kind.IMPLICIT) | ~has_tasks
    spans.is_work &= records.kind[at] != Kind.BARRIER
    spans.is_work[row_of[sources[records.kind[sources] == Kind.LOOP]]] = True
