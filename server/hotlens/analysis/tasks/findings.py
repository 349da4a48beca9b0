"""What a task trace says of each line, in sentences."""

from collections.abc import Iterable, Iterator

import numpy as np

from hotlens.analysis.costs import Costs
from hotlens.analysis.nesting import grouped
from hotlens.analysis.placed import Placed
from hotlens.analysis.tasks.lines import histogram_of
from hotlens.analysis.tasks.report import task_report
from hotlens.analysis.tasks.trace import Trace
from hotlens.model.answers import Finding
from hotlens.model.metrics import format_share, format_value
from hotlens.model.task_answers import SPEEDUP, Histogram, TaskLine, TaskReport, imbalance
from hotlens.render.tasks.wording import too_small, what_if

_BAR_WIDTH = 24
#: A histogram of fewer spans says nothing that their median and maximum do not.
_FEWEST_FOR_HISTOGRAM = 5
_NOTABLE_IMBALANCE = 1.2


def task_findings(placed: Placed, costs: Costs) -> Iterable[tuple[str, Finding]]:
    spans = placed.facts.spans
    if spans is None or spans.meaning == "timings":
        return ()
    trace = Trace(placed, costs.nesting)
    return _of_calls(trace) if spans.meaning == "calls" else _of_tasks(trace)


def _of_calls(trace: Trace) -> Iterator[tuple[str, Finding]]:
    spans, rows = trace.spans, np.flatnonzero(trace.is_task & trace.is_placed).astype(np.int32)
    for key, its in grouped(rows, trace.key[rows]):
        name = trace.names[key]
        if name.file and name.line and len(its) >= _FEWEST_FOR_HISTOGRAM:
            figure = _figure(histogram_of(np.sort(spans.end[its] - spans.start[its])), spans.unit)
            yield name.file, Finding(name.line, "Durations of its calls:", figure=figure)


def _of_tasks(trace: Trace) -> Iterator[tuple[str, Finding]]:
    report = task_report(trace, SPEEDUP)
    for line in report.lines:
        name = report.names[line.key]
        if not (name.file and name.line):
            continue
        if line.is_too_small:
            warning = Finding(name.line, too_small(report, line), "tasks too small", "warning")
            yield name.file, warning
        sentences = list(_sentences(report, line))
        figure: tuple[str, ...] = ()
        if line.statistics.count >= _FEWEST_FOR_HISTOGRAM:
            figure = _figure(line.histogram, report.unit)
            sentences.append("Durations of its tasks:")
        if sentences:
            label = _label(report, line)
            yield name.file, Finding(name.line, " ".join(sentences), label, figure=figure)


def _label(report: TaskReport, line: TaskLine) -> str:
    """The lens before this one has the line's count and percentiles."""
    if report.span and line.critical:
        share = format_share(line.critical, report.span)
        gain = format_share(report.span - (line.faster_span or 0), report.span)
        return f"{share} of the critical path · {report.speedup:g}× faster: span -{gain}"
    if line.waited:
        return f"{format_share(line.waited, line.self_time)} waiting"
    return f"{format_share(line.work, report.work)} of the work" if line.work else ""


def _sentences(report: TaskReport, line: TaskLine) -> Iterator[str]:
    unit = report.unit
    if report.span and line.critical:
        time, share = format_value(line.critical, unit), format_share(line.critical, report.span)
        yield f"It has {time} of the critical path ({share}). {what_if(report, line)}"
    elif report.span and line.work:
        yield "It is not on the critical path: faster tasks would cut the work, but not the span."
    if line.waited:
        share = format_share(line.waited, line.self_time)
        yield f"{format_value(line.waited, unit)} of its self time ({share}) is spent waiting."
    elif line.waited is None and line.self_time and not line.is_explicit:
        yield "Its self time is idleness, task creation and any work outside tasks."
    ratio = imbalance(line.threads, len(report.threads))
    if ratio and ratio >= _NOTABLE_IMBALANCE:
        busiest = max(line.threads, key=lambda load: load.work).id
        yield f"Thread {busiest} does {ratio:.2f} times the mean thread's share of it."
    means = [(load.work / load.tasks, load.id) for load in line.nodes if load.work]
    if len(means) > 1:
        (low, fastest), (high, slowest) = min(means), max(means)
        yield (
            f"A task takes {format_value(high, unit)} on NUMA node {slowest}, "
            f"and {format_value(low, unit)} on node {fastest}."
        )
    if line.instructions_per_cycle is not None:
        yield f"IPC: {line.instructions_per_cycle:.2f}."


def _figure(histogram: Histogram, unit: str) -> tuple[str, ...]:
    bounds = [format_value(bound, unit) for bound in histogram.bounds[:-1]]
    width, most = max(map(len, bounds)), max(histogram.counts)
    return tuple(
        f"≥ {bound:>{width}} {'█' * -(-_BAR_WIDTH * count // most):<{_BAR_WIDTH}} {count:,}"
        for bound, count in zip(bounds, histogram.counts, strict=True)
    )
