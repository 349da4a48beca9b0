"""A trace of our OMPT tool as facts."""

import numpy as np

from hotlens.formats._spans import withhold
from hotlens.formats.ompt.records import Kind, Records, follow, read_records
from hotlens.formats.ompt.sites import IN_RUNTIME, locate
from hotlens.formats.ompt.strands import StrandBuilder, depend_edges
from hotlens.model.facts import Facts
from hotlens.model.frames import Site
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup
from hotlens.model.spans import LATEST, LONGEST, Intervals, Regions, Tasks

_EXPLICIT = (Kind.TASK, Kind.UNDEFERRED, Kind.PIECE)
_WAITS = (Kind.BARRIER, Kind.TASKWAIT, Kind.GROUP_WAIT, Kind.DEPEND_WAIT)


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
    sites, frame_of = _frames(records, is_row, lookup, facts)
    facts.frames = list(sites)
    # The loop of a `parallel for` is no second task on that line.
    is_nameless = np.array([site == IN_RUNTIME for site in sites])[frame_of]
    is_merged = is_row & (records.kind == Kind.LOOP) & (records.kind[parent] == Kind.IMPLICIT)
    is_merged &= is_row[parent] & (is_nameless | (frame_of == frame_of[parent]))
    at = np.flatnonzero(is_row & ~is_merged)
    row_of = np.full(len(parent), -1, np.int32)
    row_of[at] = np.arange(len(at))
    row_of[is_merged] = row_of[parent[is_merged]]
    waits = np.flatnonzero(records.is_of(*_WAITS) & (end > start) & (start > 0))
    start, end = start + records.date, end + records.date
    thread = fields["thread"].astype(np.int32)
    spans = facts.spans = Tasks(
        frame=frame_of[at],
        thread=thread[at],
        start=start[at],
        end=end[at],
        explicit=records.is_of(*_EXPLICIT)[at],
        numa=fields["numa"][at],
        parent=row_of[parent[at]],
        waits=Intervals(thread=thread[waits], start=start[waits], end=end[waits]),
    )
    if (is_piece := records.kind[at] == Kind.PIECE).any():
        spans.task = np.where(is_piece, row_of[parent[at]], row_of[at])
    regions = records.where(Kind.REGION)
    regions = regions[np.argsort(start[regions])]
    index = np.full(len(parent), -1, np.int32)
    index[regions] = np.arange(len(regions))
    spans.region = index[region[at]]
    spans.regions = Regions(np.arange(1, len(regions) + 1), start[regions], end[regions])
    _add_work(spans, records, row_of, at)
    _add_graph(spans, records, row_of, facts.problems)
    if region[parent[regions]].any():
        cause = "it has nested parallel regions, whose spans add up even if they ran side by side"
        facts.problems.append(Problem(cause, severity="note"))
    withhold(spans, spans.end - records.date > records.whole_until, facts.problems)
    facts.run.date = int(spans.end.max()) / 1e9
    return facts


def _times(records: Records, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Close what never ended, and cut the ends that libomp reports late at their region's."""
    is_timed = (records.kind == Kind.REGION) | (records.kind >= Kind.INITIAL)
    start, end = (np.where(is_timed, records.fields[name], 0) for name in ("start", "end"))
    thread, is_open = records.fields["thread"], (end == 0) & (start > 0)
    last = np.zeros(1 << 16, np.int64)
    np.maximum.at(last, thread, np.where(records.kind == Kind.REGION, 0, np.maximum(start, end)))
    limit = np.where((region > 0) & (end[region] > 0), end[region], LATEST)
    end = np.where(is_open, np.where(limit < LATEST, limit, last[thread]), end)
    end[is_open & (records.kind == Kind.REGION)] = last.max()
    start = np.minimum(start, limit)
    return start, np.clip(np.minimum(end, limit), start, start + LONGEST - 1)


def _frames(
    records: Records, is_row: np.ndarray, lookup: Lookup, facts: Facts
) -> tuple[list[Site], np.ndarray]:
    """Return the distinct sites, and each record's."""
    positions, which = np.unique(records.fields["site"][is_row], return_inverse=True)
    sites = locate([records.text(at) for at in positions.tolist()], lookup, facts.sources)
    numbers: dict[Site, int] = {}
    frame_of = np.zeros(len(is_row), np.int32)
    frame_of[is_row] = np.array([numbers.setdefault(site, len(numbers)) for site in sites])[which]
    return list(numbers), frame_of


def _add_work(spans: Tasks, records: Records, row_of: np.ndarray, at: np.ndarray) -> None:
    """Work is that of explicit tasks and loops, and of implicit tasks where there are no others."""
    sources = np.flatnonzero((row_of >= 0) & (records.kind != Kind.PIECE))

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
    spans.is_work[row_of[sources[records.kind[sources] == Kind.LOOP]]] = True


def _add_graph(spans: Tasks, records: Records, row_of: np.ndarray, problems: list[Problem]) -> None:
    depends = depend_edges(records, problems)
    edges = row_of[depends]
    spans.edges = edges[:, (edges >= 0).all(axis=0)]
    spans.strands = StrandBuilder(records).strands(row_of, depends)
