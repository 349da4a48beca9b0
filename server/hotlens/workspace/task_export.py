"""A task trace as other tools take it: filtered, and with this workspace's paths."""

import re

import numpy as np
from msgspec.structs import replace

from hotlens.analysis.lines.functions import function_name
from hotlens.analysis.nesting import steps_of
from hotlens.analysis.placed import Placed
from hotlens.analysis.tasks.charts import whole_graph
from hotlens.analysis.tasks.trace import Trace
from hotlens.formats._timeline import Timeline
from hotlens.model.frames import Site
from hotlens.model.problems import HotlensError
from hotlens.model.task_answers import TaskGraph, TaskReport


def timeline_of(placed: Placed) -> Timeline:
    trace = Trace(placed)
    spans, nesting = trace.spans, trace.nesting
    rows = np.flatnonzero(trace.is_in_filter)
    if not len(rows):
        raise HotlensError("there is nothing to export: the selection holds no tasks")
    rows = rows[np.lexsort((-spans.end[rows], spans.start[rows]))]
    part, time, is_end = steps_of(nesting)
    row = nesting.row[part]
    steps = np.stack([np.where(is_end, -1, row), spans.thread[row], time], axis=1)
    steps = steps[trace.is_in_filter[row]]
    sites = [replace(placed.exported(s), function=function_name(s)) for s in placed.facts.sites]
    names = [re.sub(r"[\0-\x1f\x7f-\x9f]", " ", name) for name in spans.names or map(_name, sites)]
    known = placed.facts.run.threads
    threads = {
        thread: " ".join(known.get(thread, "").split()) or f"thread {thread}"
        for thread in np.unique(spans.thread[rows]).tolist()
    }
    return Timeline(
        spans, sites, names, threads, rows, steps[np.argsort(steps[:, 2], kind="stable")]
    )


def graph_of(placed: Placed, report: TaskReport) -> TaskGraph:
    if report.edges is None:
        raise HotlensError("the trace has no dependences; use .evt files, or `record --tasks`")
    return whole_graph(Trace(placed), report)


def _name(site: Site) -> str:
    """Name a task as clang does for libKOMP."""
    if not site.lines:
        return site.function
    line = site.lines[0]
    return f";{line.file};{line.function};{line.line};0;;"
