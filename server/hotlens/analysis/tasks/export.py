"""A task trace as other tools take it: filtered, and with this workspace's paths."""

import re

import numpy as np
from msgspec.structs import replace

from hotlens.analysis.nesting import steps_of
from hotlens.analysis.selected import SelectedFacts
from hotlens.analysis.tasks.trace import Trace
from hotlens.model.frames import Site
from hotlens.model.problems import HotlensError
from hotlens.model.questions import ExportTimeline
from hotlens.model.timeline import Timeline


def export_timeline(selected: SelectedFacts, question: ExportTimeline) -> Timeline:
    trace, exported = Trace(selected), selected.placement.files.exported
    spans, nesting = trace.spans, trace.nesting
    if not trace.size:
        raise HotlensError("there is nothing to export: the selection holds no tasks")
    start, end = spans.recorded_times()
    rows = np.lexsort((-end, start))
    part, time, is_end = steps_of(nesting)
    row = nesting.row[part]
    steps = np.stack([np.where(is_end, -1, row), spans.thread[row], time], axis=1)
    sites = [
        replace(s, lines=tuple(map(exported, s.lines)), function=s.name)
        for s in selected.facts.sites
    ]
    names = [re.sub(r"[\0-\x1f\x7f-\x9f]", " ", name) for name in spans.names or map(_name, sites)]
    threads = {
        thread: " ".join(trace.thread_names.get(thread, "").split()) or f"thread {thread}"
        for thread in np.unique(spans.thread).tolist()
    }
    return Timeline(
        spans, sites, names, threads, rows, steps[np.argsort(steps[:, 2], kind="stable")]
    )


def _name(site: Site) -> str:
    """Name a task as clang does for libKOMP."""
    if not site.lines:
        return site.function
    line = site.lines[0]
    return f";{line.file};{line.function};{line.line};0;;"
