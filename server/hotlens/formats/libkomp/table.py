"""katracereader's ``tasks.csv``, with the regions and threads of the tables beside it."""

import os

import numpy as np

from hotlens.formats._spans import around_gaps, withhold
from hotlens.formats.libkomp import DATES, TASK_COLUMNS
from hotlens.formats.libkomp.names import site_of
from hotlens.formats.libkomp.rows import Table
from hotlens.model.facts import Facts
from hotlens.model.metrics import format_value
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.recordings import Recording
from hotlens.model.spans import Regions, Tasks, is_plausible

_ATTRIBUTES = ("Aff", "Strict", "Tag", "TaskId")
_ORIGINAL = "use the file as katracereader wrote it"


def read_tables(recording: Recording) -> Facts:
    problems: list[Problem] = []
    table = Table(recording.path, TASK_COLUMNS, problems)
    if not table.size:
        raise HotlensError("it holds no whole task; export it again with `katracereader --csv`")
    step = _rounding(table.columns)
    _drop_damaged(table, step)
    columns = table.columns
    spans = Tasks(
        frame=columns["name"].astype(np.int32),
        thread=columns["resource"],
        start=columns["start"],
        end=columns["end"],
        explicit=columns["explicit"] != 0 if "explicit" in columns else None,
        numa=_narrow(columns["numa"]) if "numa" in columns else None,
        counters={heading: columns[key] for key, heading in table.counters.items()},
        names=list(table.names),
        attributes={h: _narrow(columns[h.lower()]) for h in _ATTRIBUTES if h.lower() in columns},
    )
    if table.gaps:
        cause = f"{len(table.gaps):,} of its rows are cut or damaged"
        problems.append(Problem(cause, "export it again"))
        withhold(spans, around_gaps(spans, table.gaps, spans.thread), problems)
    if step:
        problems.append(_restore_durations(spans, columns.get("duration"), step))
    if table.is_in_seconds:
        problems.append(Problem("its times have fractions, and were taken as seconds", "", "note"))
    elif int(spans.start[0]) not in DATES:
        cause = "its times were taken as nanoseconds, but are cycles if the clock was rdtsc"
        problems.append(Problem(cause, "the .evt files name their clock", "note"))
    facts = Facts(frames=[site_of(name) for name in table.names], spans=spans, problems=problems)
    for path in recording.files:
        if path != recording.path and os.path.getsize(path):
            _add_side_table(facts, spans, path, recording.path)
    return facts


def _rounding(columns: dict[str, np.ndarray]) -> int:
    """Return the step to which a program that keeps 15 digits has rounded the times, or 0."""
    start, end = columns["start"][:1000], columns["end"][:1000]
    step = int(np.gcd.reduce(np.append(start, end)))
    if "duration" not in columns:
        return step if step >= 1000 and int(start[0]) in DATES else 0
    error = np.abs(end - start - columns["duration"][:1000])
    return max(step, int(np.median(error)) * 4) if step >= 10 and error.max() > 1 else 0


def _drop_damaged(table: Table, step: int) -> None:
    columns = table.columns
    is_good = is_plausible(columns["start"], columns["end"]) & (columns["start"] >= 0)
    if "duration" in columns:
        duration = columns["duration"]
        agrees = np.abs(columns["end"] - columns["start"] - duration) <= 2 * step + 1
        if step or 2 * agrees.sum() > len(agrees):  # Otherwise it is in some other unit.
            is_good &= agrees & is_plausible(np.zeros_like(duration), duration)
    if not is_good.any():
        raise HotlensError(f"its times are negative, huge or out of order; {_ORIGINAL}")
    if not is_good.all():
        kept_before = np.append(0, np.cumsum(is_good))
        table.gaps = sorted(kept_before[[*table.gaps, *np.flatnonzero(~is_good)]].tolist())
        table.columns = {key: values[is_good] for key, values in columns.items()}


def _restore_durations(spans: Tasks, duration: np.ndarray | None, step: int) -> Problem:
    """Give rounded tasks their durations, and part those that only the rounding made overlap."""
    cause = f"its times were rounded to {format_value(step, 'ns')}, as by R or a spreadsheet"
    if duration is None:
        if step > np.median(spans.end - spans.start):
            raise HotlensError(f"{cause}, and it has no Duration; {_ORIGINAL}")
        return Problem(f"{cause}, so durations are approximate", _ORIGINAL)
    is_explicit = spans.explicit_rows()
    order = np.lexsort((is_explicit, spans.start, spans.thread))
    around: list[tuple[int, int, int, bool]] = []  # Thread, start, end, and whether explicit.
    starts, free = [], 0
    columns = (c[order].tolist() for c in (spans.thread, spans.start, duration, is_explicit))
    for thread, rounded, length, explicit in zip(*columns, strict=True):
        if around and around[-1][0] != thread:
            around, free = [], 0
        while around:
            _, first, end, can_yield = around[-1]
            is_near = (can_yield or not explicit) and end - rounded <= 2 * step
            if not is_near and max(rounded, first, free) + length <= end + step * explicit:
                break
            free = max(free, around.pop()[2])
        start = max(rounded, free)
        if around:
            start = max(around[-1][1], free, min(start, around[-1][2] - length))
        around.append((thread, start, start + length, explicit))
        starts.append(start)
    spans.start[order] = starts
    spans.end = spans.start + duration
    cause += "; durations come from Duration, but which tasks nest in which is inferred"
    return Problem(cause, _ORIGINAL, "partial" if step > np.median(duration) else "note")


def _add_side_table(facts: Facts, spans: Tasks, path: str, tasks: str) -> None:
    name = os.path.basename(path)
    is_threads = name == os.path.basename(tasks).replace("tasks", "threads")
    try:
        table = Table(path, ("resource" if is_threads else "id", "start", "end"), facts.problems)
    except HotlensError as error:
        facts.problems.append(Problem(f"{name} was not read: {error}", severity="note"))
        return
    if table.gaps:
        facts.problems.append(Problem(f"{name} has cut or damaged rows", "export it again"))
    if table.size and is_threads:
        facts.run.threads = dict.fromkeys(table.columns["resource"].tolist(), "")
    elif table.size:
        start, end = table.columns["start"], table.columns["end"]
        kept = np.flatnonzero(is_plausible(start, end))
        kept = kept[np.argsort(start[kept])]
        spans.regions = Regions(table.columns["id"][kept], start[kept], end[kept])
        region = np.searchsorted(start[kept], spans.start, "right") - 1
        region[spans.start > np.append(end[kept], 0)[region]] = -1
        spans.region = region.astype(np.int32)


def _narrow(column: np.ndarray) -> np.ndarray:
    return column.astype(np.uint8) if 0 <= column.min() <= column.max() < 256 else column
