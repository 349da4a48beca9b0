"""The sentences that hovers, the terminal and the charts share."""

from hotlens.model.metrics import format_share, format_value
from hotlens.model.task_answers import TaskLine, TaskReport


def too_small(report: TaskReport, line: TaskLine) -> str:
    mean = format_value(line.work / line.statistics.count, report.unit)
    return (
        f"These {line.statistics.count:,} tasks work for {mean} each, too little to pay for their "
        "scheduling (about 1 µs a task), and tracing distorts them. Make them larger, or cut them "
        "off with an `if`, `final` or `grainsize` clause."
    )


def what_if(report: TaskReport, line: TaskLine) -> str:
    span, faster = report.span or 0, line.faster_span or 0
    pace = "twice" if report.speedup == 2 else f"{report.speedup:g} times"
    return (
        f"If its tasks ran {pace} as fast, the span would shrink by "
        f"{format_share(span - faster, span)}, from {format_value(span, report.unit)} "
        f"to {format_value(faster, report.unit)}."
    )
