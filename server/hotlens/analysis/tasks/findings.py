"""What a trace says of each line."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from hotlens.analysis.nesting import grouped
from hotlens.analysis.selected import SelectedFacts
from hotlens.analysis.tasks.lines import histogram_of
from hotlens.analysis.tasks.report import task_report
from hotlens.analysis.tasks.trace import Trace
from hotlens.model.findings import CallDurations, Finding, LossOfLine, TasksOfLine
from hotlens.model.spans import Tasks, TracedCalls
from hotlens.model.task_answers import SPEEDUP


def task_findings(selected: SelectedFacts) -> Iterator[tuple[str, Finding]]:
    if isinstance(selected.facts.spans, Tasks):
        report = task_report(Trace(selected), SPEEDUP)
        whole = replace(report, names=[], lines=[], regions=[], split=None)
        if split := report.split:
            for loss in split.notable:
                if (name := report.names[loss.key]).file and name.line:
                    yield name.file, LossOfLine(name.line, loss, replace(split, parts=[]))
        for line in report.lines:
            if (name := report.names[line.key]).file and name.line:
                yield name.file, TasksOfLine(name.line, line, whole)
    elif isinstance(selected.facts.spans, TracedCalls):
        trace = Trace(selected)
        calls = np.flatnonzero(trace.is_task & trace.is_placed).astype(np.int32)
        for key, rows in grouped(calls, trace.key[calls]):
            if (name := trace.names[key]).file and name.line:
                histogram = histogram_of(trace.durations.statistics(rows)[1])
                yield name.file, CallDurations(name.line, histogram, trace.spans.unit)
