"""``hotlens status`` as terminal text and as JSON."""

from collections.abc import Iterator
from datetime import UTC, datetime

from hotlens.model.answers import ShownRecording, Snapshot, Status
from hotlens.model.metrics import format_value
from hotlens.model.paths import relative_to
from hotlens.model.problems import Problem
from hotlens.model.recordings import Recording
from hotlens.render.common.amounts import bare
from hotlens.render.common.documents import Document
from hotlens.render.common.terminal import paragraph, styled

_STATE_STYLES = {"ok": "green", "partial": "yellow", "error": "red", "unread": "dim"}
_MOST_UNREAD = 20
_INDENT = 8


def status_document(snapshot: Snapshot) -> Document:
    shown = {each.recording: each for each in snapshot.shown}
    return {
        "root": snapshot.root,
        "recordings": [
            _status(snapshot.root, s, shown.get(s.recording)) for s in snapshot.statuses
        ],
        "problems": [_problem(snapshot.root, problem) for problem in snapshot.problems],
    }


def status_text(snapshot: Snapshot) -> Iterator[str]:
    unread = [status for status in snapshot.statuses if status.state == "unread"]
    for status in [s for s in snapshot.statuses if s.state != "unread"] + unread[:_MOST_UNREAD]:
        yield " ".join(
            (
                styled(status.state.ljust(_INDENT - 1), _STATE_STYLES[status.state]),
                styled(relative_to(snapshot.root, status.recording.path), "bold"),
                styled(f"({origin_of(status.recording)})", "dim"),
            )
        )
        for line in [*accounts(snapshot, status), *status.message.splitlines()]:
            yield from paragraph(line, indent=_INDENT)
    if len(unread) > _MOST_UNREAD:
        yield styled(f"and {len(unread) - _MOST_UNREAD} older ones; --json lists all", "dim")
    if any(status.recording.kind != "companion" for status in unread):
        yield styled("The newest recording of each kind is read; --only PATH picks another.", "dim")
    for problem in snapshot.problems:
        yield from paragraph(str(problem), "yellow")
    if not snapshot.statuses:
        yield "No recording was found here. Make one with `hotlens record -- COMMAND`."


def origin_of(recording: Recording) -> str:
    """Spell a recording's format and date."""
    date = _date_of(recording.date).astimezone()
    return f"{recording.format}, {date:%Y-%m-%d %H:%M}"


def accounts(snapshot: Snapshot, status: Status) -> list[str]:
    """Say where the whole of each of a recording's metrics went."""
    for shown in snapshot.shown:
        if shown.recording == status.recording:
            return [_account(shown, column) for column in range(len(shown.summary.metrics))]
    is_copy = status.state in ("ok", "partial") and status.recording.kind == "code"
    return ["its code is shown from another recording that holds it"] if is_copy else []


def _account(shown: ShownRecording, column: int) -> str:
    metric, account = shown.summary.metrics[column], shown.summary.accounting[column]
    return (
        f"{metric.label}: {format_value(account.whole, metric.unit)} = "
        f"{bare(account.placed, metric.unit)} placed + "
        f"{bare(account.outside, metric.unit)} outside the workspace + "
        f"{bare(account.unresolved, metric.unit)} unresolved"
    )


def _status(root: str, status: Status, shown: ShownRecording | None) -> Document:
    recording = status.recording
    document: Document = {
        "path": relative_to(root, recording.path),
        "format": recording.format,
        "kind": recording.kind,
        "date": _date_of(recording.date).isoformat(timespec="seconds"),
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


def _date_of(seconds: float) -> datetime:
    """Convert a recording's date, which a damaged file can put anywhere."""
    return datetime.fromtimestamp(min(max(seconds, 0), 2**35), UTC)
