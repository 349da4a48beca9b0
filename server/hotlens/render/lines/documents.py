"""Answers as JSON. Every field here is a promise, so each is written out by hand."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from hotlens.model.answers import (
    Change,
    Comparison,
    FunctionCost,
    ShownRecording,
    Snapshot,
    Status,
    TaskStatistics,
)
from hotlens.model.listings import Listing, Origin
from hotlens.model.metrics import Metric
from hotlens.model.paths import relative_to
from hotlens.model.problems import Problem
from hotlens.source.matching import Match
from hotlens.workspace.edits import line_map
from hotlens.workspace.tables import columns_named, definition_today, hottest_functions, line_rows

Document = dict[str, Any]


def status_document(snapshot: Snapshot) -> Document:
    shown = {each.recording: each for each in snapshot.shown}
    return {
        "root": snapshot.root,
        "recordings": [
            _status(snapshot.root, s, shown.get(s.recording)) for s in snapshot.statuses
        ],
        "problems": [_problem(snapshot.root, problem) for problem in snapshot.problems],
    }


def lines_document(
    snapshot: Snapshot, file: str | None = None, metric: str | None = None, top: int | None = None
) -> Document:
    document: Document = {"lines": [], "deleted": [], "unplaced": [], "findings": []}
    for shown in snapshot.shown:
        rows = list(line_rows(shown, file))
        files = {row.file: relative_to(snapshot.root, row.file) for row in rows}
        for column in columns_named(shown, metric):
            its = shown.summary.metrics[column]
            head = _head(snapshot.root, shown, its)
            rows.sort(key=lambda r: (-r.cost.self[column], -(r.cost.total[column] or 0), r.file))
            for row in [r for r in rows if r.cost.self[column] or r.cost.total[column]][:top]:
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
                    | _tasks(row.cost.tasks, its)
                )
            document["unplaced"] += [
                head
                | {"name": u.name, "reason": u.reason, "self": u.self[column]}
                | _tasks(u.tasks, its)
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


def code_document(
    root: str, listings: Iterable[Listing], today: Callable[[Listing, Origin], Match | None]
) -> Document:
    document: Document = {"codes": [], "instructions": [], "data": []}
    for listing in listings:
        document["codes"].append(
            {
                "name": listing.name,
                "recording": relative_to(root, listing.recording),
                "architecture": listing.architecture,
                "module": relative_to(root, listing.module),
                "address": listing.address,
                "labels": listing.labels,
                "notes": listing.notes,
            }
        )
        document["instructions"] += [
            {
                "code": listing.name,
                "offset": instruction.offset,
                "length": instruction.length,
                "text": instruction.text,
                "frames": [
                    {"file": relative_to(root, o.file), "line": match.line, "function": o.function}
                    for o in instruction.frames
                    if (match := today(listing, o))
                ],
            }
            | _costs(listing.metrics, instruction.values)
            | ({"ptx": instruction.ptx} if instruction.ptx else {})
            for instruction in listing.instructions
        ]
        document["data"] += [
            {
                "code": listing.name,
                "offset": gap.offset,
                "length": len(gap.data),
                "kind": "undecoded" if gap.is_undecoded else "data",
                "bytes": gap.data.hex(),
            }
            | _costs(listing.metrics, gap.values)
            for gap in listing.gaps
        ]
    return document


def diff_document(root: str, comparison: Comparison) -> Document:
    def values(change: Change) -> Document:
        is_share = comparison.is_share and change.metric.unit != "instructions"
        return {
            "metric": change.metric.name,
            "unit": "percent" if is_share else change.metric.unit,
            "before": change.before,
            "after": change.after,
            "noise": change.noise,
            "significant": change.is_significant,
        }

    return {
        "lines": [
            {"file": relative_to(root, c.file), "line": c.line, "before_line": c.before_line}
            | values(c)
            for c in comparison.lines
        ],
        "totals": [values(change) for change in comparison.totals],
        "warnings": comparison.warnings,
    }


def _head(root: str, shown: ShownRecording, metric: Metric) -> Document:
    path = relative_to(root, shown.recording.path)
    return {"recording": path, "metric": metric.name, "unit": metric.unit}


def _status(root: str, status: Status, shown: ShownRecording | None) -> Document:
    recording = status.recording
    document: Document = {
        "path": relative_to(root, recording.path),
        "format": recording.format,
        "kind": recording.kind,
        "date": date_of(recording.date).isoformat(timespec="seconds"),
        "state": status.state,
        "message": status.message,
    }
    if shown:
        summary = shown.summary
        document["metrics"] = [
            {"metric": metric.name, "unit": metric.unit, "total": account.whole}
            | {
                "placed": account.placed,
                "outside": account.outside,
                "unresolved": account.unresolved,
            }
            for metric, account in zip(summary.metrics, summary.accounting, strict=True)
        ]
        document["problems"] = [_problem(root, problem) for problem in summary.problems]
        document["command"] = summary.run.command
        document["seconds"] = summary.seconds
        document["threads"] = [
            {"id": thread, "name": summary.run.threads.get(thread, "")}
            for thread in summary.threads
        ]
    return document


def _problem(root: str, problem: Problem) -> Document:
    file = relative_to(root, problem.file) or None
    return {
        "cause": problem.cause,
        "remedy": problem.remedy,
        "severity": problem.severity,
        "file": file,
    }


def _tasks(tasks: TaskStatistics | None, metric: Metric) -> Document:
    if tasks is None or metric.name != "time":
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
            "severity": finding.severity,
            "message": finding.sentence,
        }
        for path, costs in shown.summary.files.items()
        if file in (None, path) and costs.findings and (matched := line_map(shown, path))
        for finding in costs.findings
        if (match := matched.forward(finding.line))
    ]


def _costs(metrics: list[Metric], values: Sequence[int]) -> Document:
    pairs = list(zip(metrics, values, strict=True))
    return {
        "samples": next((value for metric, value in pairs if metric.unit == "samples"), None),
        "costs": [
            {"metric": m.name, "unit": m.unit, "value": value} for m, value in pairs if value
        ],
    }


def date_of(seconds: float) -> datetime:
    """Convert a recording's date, which a damaged file can put anywhere."""
    return datetime.fromtimestamp(min(max(seconds, 0), 2**35), UTC)
