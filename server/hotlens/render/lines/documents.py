"""Lines and functions as JSON."""

from collections.abc import Callable, Sequence

from hotlens.model.answers import (
    FunctionCost,
    LineCost,
    ShownRecording,
    Snapshot,
)
from hotlens.model.metrics import Metric
from hotlens.model.paths import relative_to
from hotlens.model.task_answers import TaskStatistics
from hotlens.render.common.documents import Document
from hotlens.render.lines.findings import reason_of, worded
from hotlens.workspace.edits import line_map
from hotlens.workspace.tables import (
    columns_named,
    definition_today,
    hottest_functions,
    hottest_lines,
    line_rows,
)


def lines_document(
    snapshot: Snapshot, file: str | None = None, metric: str | None = None, top: int | None = None
) -> Document:
    document: Document = {"lines": [], "deleted": [], "unplaced": [], "findings": []}
    for shown in snapshot.shown:
        rows = list(line_rows(shown, file))
        files = {row.file: relative_to(snapshot.root, row.file) for row in rows}
        for column in columns_named(shown, metric):
            measure = shown.summary.metrics[column]
            head = _head(snapshot.root, shown, measure)
            for row in hottest_lines(rows, column)[:top]:
                document["lines" if row.line else "deleted"].append(
                    head
                    | {
                        "file": files[row.file],
                        "line": row.line,
                        "self": row.cost.self[column],
                        "total": row.cost.total[column],
                        "instructions": row.cost.instructions,
                        "recorded_line": row.recorded_lines[0],
                        "edited": row.is_old,
                    }
                    | _activity(row.cost, column)
                    | _tasks(row.cost.tasks, measure)
                )
            document["unplaced"] += [
                head
                | {"name": u.name, "reason": reason_of(u), "self": u.self[column]}
                | _tasks(u.tasks, measure)
                for u in shown.summary.unplaced
                if u.self[column] and file is None
            ][:top]
        document["findings"] += _findings(snapshot.root, shown, file)
    return document


def functions_document(
    snapshot: Snapshot,
    metric: str | None = None,
    choose: Callable[[ShownRecording, int, list[FunctionCost]], Sequence[FunctionCost]]
    | None = None,
) -> Document:
    """``choose`` cuts a recording's functions, given hottest first in one metric."""
    rows = []
    for shown in snapshot.shown:
        for column in columns_named(shown, metric):
            head = _head(snapshot.root, shown, shown.summary.metrics[column])
            whole, covered = shown.summary.accounting[column].whole, 0
            functions = hottest_functions(shown, column)
            for function in choose(shown, column, functions) if choose else functions:
                covered += function.self[column]
                rows.append(
                    head
                    | {
                        "name": function.name,
                        "self": function.self[column],
                        "total": function.total[column],
                        "instructions": function.instructions,
                        "coverage": covered / whole if whole else None,
                        "symbol": function.symbol or function.name,
                        "module": relative_to(snapshot.root, function.module),
                        "file": function.file and relative_to(snapshot.root, function.file),
                        "line": definition_today(shown, function),
                    }
                )
    return {"functions": rows}


def _head(root: str, shown: ShownRecording, metric: Metric) -> Document:
    path = relative_to(root, shown.recording.path)
    return {"recording": path, "metric": metric.name, "unit": metric.unit}


def _activity(cost: LineCost, column: int) -> Document:
    if not (lost := cost.no_work):
        return {}
    return {
        "work": cost.work(column),
        "waiting": lost.waiting[column],
        "runtime": lost.runtime[column],
    }


def _tasks(tasks: TaskStatistics | None, metric: Metric) -> Document:
    if tasks is None or metric.role != "duration":
        return {}
    statistics = {"count": tasks.count, "total": tasks.total, "mean": tasks.mean}
    statistics |= {"median": tasks.median, "p95": tasks.p95, "max": tasks.maximum}
    return {"statistics": statistics, "counters": tasks.counters}


def _findings(root: str, shown: ShownRecording, file: str | None) -> list[Document]:
    return [
        {
            "recording": relative_to(root, shown.recording.path),
            "file": relative_to(root, path),
            "line": match.line,
            "severity": note.severity,
            "message": note.sentence,
        }
        for path, costs in shown.summary.files.items()
        if file in (None, path) and costs.findings and (matched := line_map(shown, path))
        for finding in costs.findings
        if (match := matched.forward(finding.line))
        for note in worded(finding)
    ]
