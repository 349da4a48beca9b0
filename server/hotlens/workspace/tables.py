"""A snapshot as rows: lines and functions on today's text."""

from collections.abc import Iterable, Iterator

from hotlens.model.answers import FunctionCost, ShownRecording, Snapshot
from hotlens.model.paths import relative_to
from hotlens.model.problems import HotlensError
from hotlens.workspace.edits import LineNumbers, line_today, saved_lines


def line_rows(shown: ShownRecording, file: str | None = None) -> Iterator[LineNumbers]:
    """Yield a recording's lines, deleted ones too, in one file or in all."""
    for path in shown.summary.files if file is None else [file]:
        yield from saved_lines(shown, path)


def columns_named(shown: ShownRecording, name: str | None) -> list[int]:
    """Return the metrics that have a name or a unit; all of them for None.

    The first is shown. In a trace whose spans have no lines, that is its samples.
    """
    metrics, accounts = shown.summary.metrics, shown.summary.accounting
    columns = [i for i, metric in enumerate(metrics) if metric.is_called(name)]
    if columns and metrics[0].role == "duration" and not accounts[0].placed:
        columns.sort(key=lambda i: not (metrics[i].counts_samples and accounts[i].placed))
    return columns


def check_metric(snapshot: Snapshot, name: str | None) -> None:
    if name is not None and not any(columns_named(shown, name) for shown in snapshot.shown):
        known = dict.fromkeys(str(m) for shown in snapshot.shown for m in shown.summary.metrics)
        raise HotlensError(f"no metric is called {name}; there are: {', '.join(known) or 'none'}")


def definition_today(shown: ShownRecording, function: FunctionCost) -> int | None:
    match = function.file and function.line and line_today(shown, function.file, function.line)
    return match.line if match else None


def hottest_lines(rows: Iterable[LineNumbers], column: int) -> list[LineNumbers]:
    """In a difference of two profiles, a loss ranks as high as a gain of its size."""
    return sorted(
        (row for row in rows if row.cost.self[column] or row.cost.total[column]),
        key=lambda r: (-abs(r.cost.work(column)), -abs(r.cost.total[column] or 0), r.file),
    )


def hottest_functions(shown: ShownRecording, column: int) -> list[FunctionCost]:
    functions = [f for f in shown.summary.functions if f.self[column] or f.total[column]]
    return sorted(functions, key=lambda f: (-abs(f.self[column]), -abs(f.total[column] or 0)))


def is_trace(shown: ShownRecording) -> bool:
    return bool(shown.summary.holds & {"tasks", "calls"})


def chosen_trace(snapshot: Snapshot) -> ShownRecording:
    traces = list(filter(is_trace, snapshot.shown))
    if not traces:
        remedy = "make one with `hotlens record --tasks -- COMMAND`"
        raise HotlensError(f"there is no task trace here; {remedy}")
    if len(traces) > 1:
        names = ", ".join(relative_to(snapshot.root, shown.recording.path) for shown in traces)
        raise HotlensError(f"name one trace: {names}")
    return traces[0]
