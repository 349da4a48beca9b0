"""What a task trace says of each line, in sentences."""

from collections.abc import Iterable, Iterator

from hotlens.analysis.costs import Costs
from hotlens.analysis.placed import Placed
from hotlens.analysis.task_report import task_report
from hotlens.analysis.task_trace import Trace
from hotlens.analysis.task_wording import too_small, what_if
from hotlens.model.answers import Finding
from hotlens.model.metrics import counted, format_share, format_value
from hotlens.model.task_answers import SPEEDUP, Histogram, TaskLine, TaskReport, imbalance

_BAR_WIDTH = 24
#: A histogram of fewer spans says nothing that their median and maximum do not.
_FEWEST_FOR_HISTOGRAM = 5
_NOTABLE_IMBALANCE = 1.2


def task_findings(placed: Placed, costs: Costs) -> Iterable[tuple[str, Finding]]:
    if placed.facts.spans is None or placed.facts.spans.meaning == "timings":
        return
    report = task_report(Trace(placed, costs.nesting), SPEEDUP)
    for line in report.lines:
        name = report.names[line.key]
        if not (name.file and name.line):
            continue
        if line.is_too_small:
            yield (
                name.file,
                Finding(name.line, too_small(report, line), "tasks too small", "warning"),
            )
        sentences = [] if report.is_calls else list(_sentences(report, line))
        figure: tuple[str, ...] = ()
        if line.statistics.count >= _FEWEST_FOR_HISTOGRAM:
            figure = _figure(line.histogram, report.unit)
            sentences.append(f"Durations of its {'calls' if report.is_calls else 'tasks'}:")
        if sentences:
            label = "" if report.is_calls else _label(report, line)
            yield name.file, Finding(name.line, " ".join(sentences), label, figure=figure)


def _label(report: TaskReport, line: TaskLine) -> str:
    count, span = line.statistics.count, report.span
    parts = [counted(count, "task" if line.is_explicit else "implicit task")]
    parts.append(format_value(line.self_time, report.unit))
    if span and line.critical:
        parts.append(f"{format_share(line.critical, span)} of the critical path")
        gain = format_share(span - (line.faster_span or 0), span)
        parts.append(f"{report.speedup:g}× faster: span -{gain}")
    return " · ".join(parts)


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
