"""Selecting spans: their time is clipped, and each is counted where it starts."""

from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from hotlens.analysis.nesting import innermost_stretches, launch_stacks, nest_with_waits
from hotlens.model.columns import add_up, changes
from hotlens.model.spans import (
    LATEST,
    Intervals,
    Regions,
    Spans,
    Strands,
    Stretches,
    Tasks,
    TracedCalls,
)

_Spans = TypeVar("_Spans", bound=Spans)


def select_spans(spans: _Spans, is_wanted: np.ndarray, window: range, thread: int | None) -> _Spans:
    rows = np.flatnonzero(is_wanted & _meets(spans.start, spans.end, window))
    is_continued = spans.start[rows] < window.start
    is_continued |= False if spans.is_continued is None else spans.is_continued[rows]
    fields: dict[str, Any] = {name: column[rows] for name, column in spans.columns().items()}
    fields |= _clipped(spans, rows, window) | {"is_continued": is_continued}
    if isinstance(spans, Tasks):
        fields |= _task_fields(spans, rows, is_wanted, window, thread)
        is_continued |= ~spans.first_pieces()[rows]
    elif isinstance(spans, TracedCalls) and spans.launcher is not None:
        stacks, launchers = launch_stacks(spans)
        fields |= {"launch_stacks": stacks, "launcher": launchers[rows]}
    counters = {name: column[rows] * ~is_continued for name, column in spans.counters.items()}
    attributes = {name: column[rows] for name, column in spans.attributes.items()}
    return replace(spans, counters=counters, attributes=attributes, **fields)


def _meets(start: np.ndarray, end: np.ndarray, window: range) -> np.ndarray:
    is_within = (start < window.stop) & ((end > window.start) | (start >= window.start))
    return np.asarray(is_within & bool(window))


def _clipped(intervals: Intervals, rows: np.ndarray, window: range) -> dict[str, np.ndarray]:
    start, end = np.clip([intervals.start[rows], intervals.end[rows]], window.start, window.stop)
    unclipped = np.stack([column[rows] for column in intervals.recorded_times()])
    return {"thread": intervals.thread[rows], "start": start, "end": end, "unclipped": unclipped}


def _task_fields(
    tasks: Tasks, rows: np.ndarray, is_wanted: np.ndarray, window: range, thread: int | None
) -> dict[str, Any]:
    """The strands keep the tasks that are left out, with no time, since those order the others."""
    size = len(tasks.frame)
    task = rows if tasks.task is None else tasks.task[rows]
    new_row = np.full(size + 1, -1)  # Of each task's first piece that is kept; the last serves -1.
    new_row[task[::-1]] = np.arange(len(rows))[::-1]
    is_first = task == rows
    new_row[task[is_first]] = np.flatnonzero(is_first)
    fields: dict[str, Any] = {"task": None if tasks.task is None else new_row[task]}
    strands = tasks.strands
    if tasks.busy is not None:
        before, until = _busy_until(tasks, tasks.busy, is_wanted, window)
        fields["busy"] = (until - before)[task] * (new_row[task] == np.arange(len(rows)))
        strands = strands and _clipped_strands(strands, tasks.busy, before, until)
    if tasks.edges is not None:
        edges = new_row[tasks.edges]
        strands = strands or Strands(np.arange(size), None, tasks.edges)
        fields["edges"] = edges[:, (edges >= 0).all(axis=0)]
        fields["strands"] = replace(strands, row=new_row[strands.row])
    if tasks.parent is not None:
        fields["parent"] = new_row[tasks.parent[rows]]
    if waits := tasks.waits:
        fields["waits"] = Intervals(**_clipped(waits, _within(waits, window, thread), window))
    if time := tasks.thread_time:
        uses, holds = (_select_stretches(each, window, thread) for each in (time.uses, time.holds))
        fields["thread_time"] = replace(time, uses=uses, holds=holds)
    if (regions := tasks.regions) and tasks.region is not None:
        is_kept = np.append(_meets(regions.start, regions.end, window), False)
        is_kept[tasks.region[rows]] = True
        kept = np.flatnonzero(is_kept[:-1])
        times = np.clip([regions.start[kept], regions.end[kept]], window.start, window.stop)
        frame, threads = (None if c is None else c[kept] for c in (regions.frame, regions.threads))
        fields["regions"] = Regions(regions.id[kept], times[0], times[1], frame, threads)
        fields["region"] = np.append(np.cumsum(is_kept[:-1]) - 1, -1)[tasks.region[rows]]
    return fields


def _within(intervals: Intervals, window: range, thread: int | None) -> np.ndarray:
    is_of_thread = thread is None or intervals.thread == thread
    return np.flatnonzero(_meets(intervals.start, intervals.end, window) & is_of_thread)


def _select_stretches(stretches: Stretches, window: range, thread: int | None) -> Stretches:
    rows = _within(stretches, window, thread)
    times = _clipped(stretches, rows, window)
    return Stretches(frame=stretches.frame[rows], what=stretches.what[rows], **times)


def _busy_until(
    tasks: Tasks, busy: np.ndarray, is_wanted: np.ndarray, window: range
) -> list[np.ndarray]:
    """Return each task's busy time before the window, and before its end.

    The recorder gives only the sum, which is spread over the stretches in which the task ran.
    """
    row, start, end = innermost_stretches(nest_with_waits(tasks))
    row, start, end = (column[row < len(busy)] for column in (row, start, end))

    def ran(until: int, is_taken: np.ndarray | bool) -> np.ndarray:
        time = (np.minimum(end, until) - np.minimum(start, until)) * is_taken
        return tasks.by_task(add_up(row, time, len(busy)))

    whole = ran(LATEST, True)
    return [
        np.rint(busy * np.where(whole > 0, share, is_wanted & (tasks.start < at))).astype(np.int64)
        for at in (window.start, window.stop)
        for share in [ran(at, is_wanted[row]) / np.maximum(whole, 1)]
    ]


def _clipped_strands(
    strands: Strands, busy: np.ndarray, before: np.ndarray, until: np.ndarray
) -> Strands:
    if strands.time is None:
        return strands
    ends = np.cumsum(strands.time)
    ends -= np.maximum.accumulate(np.where(changes(strands.row), ends - strands.time, 0))
    bounds = before[strands.row], np.where(until == busy, LATEST, until)[strands.row]
    return replace(strands, time=np.clip(ends, *bounds) - np.clip(ends - strands.time, *bounds))
