"""The sentences that hovers, the terminal and the charts share."""

from collections.abc import Iterator

from hotlens.model.findings import CallDurations, WaitingOfLine
from hotlens.model.metrics import format_share, format_value
from hotlens.model.task_answers import Histogram, Loss, Split, TaskLine, TaskReport
from hotlens.render.common.amounts import activity_split
from hotlens.render.common.notes import Note
from hotlens.render.tasks.losses import on_line

_BAR_WIDTH = 24
#: A histogram of fewer spans says nothing that their median and maximum do not.
_FEWEST_FOR_HISTOGRAM = 5
_NOTABLE_IMBALANCE = 1.2


def about_calls(finding: CallDurations) -> Iterator[Note]:
    if sum(finding.histogram.counts) >= _FEWEST_FOR_HISTOGRAM:
        yield Note("Durations of its calls:", figure=_figure(finding.histogram, finding.unit))


def about_tasks(report: TaskReport, line: TaskLine) -> Iterator[Note]:
    if line.is_too_small:
        yield Note(too_small(report, line), "tasks too small", "warning")
    sentences, figure = list(_sentences(report, line)), tuple[str, ...]()
    if line.statistics.count >= _FEWEST_FOR_HISTOGRAM:
        figure = _figure(line.histogram, report.unit)
        sentences.append("Durations of its tasks:")
    if sentences:
        yield Note(" ".join(sentences), _label(report, line), figure=figure)


def about_waiting(line: WaitingOfLine) -> Note:
    split = activity_split(line.work, line.waiting, line.runtime)
    return Note(f"Its self cost is {split}.")


def about_loss(split: Split, loss: Loss) -> Note:
    return Note(*on_line(split, loss))


def too_small(report: TaskReport, line: TaskLine) -> str:
    mean = format_value(line.work / line.statistics.count, report.unit)
    return (
        f"These {line.statistics.count:,} tasks work for {mean} each, too little to pay for their "
        "scheduling (about 1 µs a task), and tracing distorts them. Make them larger, or cut them "
        "off with an `if`, `final` or `grainsize` clause."
    )


def limit(report: TaskReport) -> str:
    """Say what the first line means for the span. In our own traces, losses give the verdict."""
    if not (report.lines and (line := report.lines[0]).critical):
        return ""
    if not (report.split or any(region.key is not None for region in report.regions)):
        return f"limits the speed-up most. {what_if(report, line)}"
    return f"weighs most on the critical path. {what_if(report, line)}" if line.is_explicit else ""


def what_if(report: TaskReport, line: TaskLine) -> str:
    span, faster = report.span or 0, line.faster_span or 0
    pace = "twice" if report.speedup == 2 else f"{report.speedup:g} times"
    return (
        f"If its tasks ran {pace} as fast, the span would shrink by "
        f"{format_share(span - faster, span)}, from {format_value(span, report.unit)} "
        f"to {format_value(faster, report.unit)}."
    )


def _label(report: TaskReport, line: TaskLine) -> str:
    """The lens before this one has the line's count and percentiles."""
    if report.span and line.critical:
        share = format_share(line.critical, report.span)
        gain = format_share(report.span - (line.faster_span or 0), report.span)
        change = f"{gain} shorter" if gain.startswith("<") else f"-{gain}"
        return f"{share} of the critical path · {report.speedup:g}× faster: span {change}"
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
    if line.imbalance and line.imbalance >= _NOTABLE_IMBALANCE:
        yield f"The busiest thread does {line.imbalance:.2f} times the mean thread's share of it."
    means = [(load.work / load.tasks, load.id) for load in line.nodes if load.work and load.tasks]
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
