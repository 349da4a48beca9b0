"""Functions that a profile knows only as inlined copies, whose cost their callers' rows include."""

from collections.abc import Iterator

from hotlens.binary.names import short_name
from hotlens.model.answers import Definition, ShownRecording, Snapshot
from hotlens.model.metrics import format_number, format_share
from hotlens.model.paths import relative_to
from hotlens.render.common.documents import Document
from hotlens.render.common.plain import shortened
from hotlens.render.common.terminal import Cell, heat, more, place, table, title
from hotlens.workspace.edits import line_follower
from hotlens.workspace.tables import columns_named


def inlined_rows(snapshot: Snapshot, metric: str | None) -> Iterator[Document]:
    """Their ``self`` is 0, as they have no addresses of their own; so the column still adds up."""
    for shown in snapshot.shown:
        for column in columns_named(shown, metric):
            measure = shown.summary.metrics[column]
            for file, line, each in _inlined(shown, column):
                yield {
                    "recording": relative_to(snapshot.root, shown.recording.path),
                    "metric": measure.name,
                    "unit": measure.unit,
                    "name": each.name,
                    "self": 0,
                    "total": each.total[column],
                    "instructions": each.instructions,
                    "coverage": None,
                    "symbol": each.name,
                    "module": "",
                    "file": relative_to(snapshot.root, file),
                    "line": line,
                    "inlined_self": each.self[column],
                }


def inlined_text(snapshot: Snapshot, metric: str | None, top: int) -> Iterator[str]:
    for shown in snapshot.shown:
        metrics, columns = shown.summary.metrics, columns_named(shown, metric)
        column = next(
            (at for at in columns if metrics[at].counts_samples), min(columns, default=-1)
        )
        if column < 0 or not (found := _inlined(shown, column)):
            continue
        whole = shown.summary.accounting[column].whole
        rows = [
            (
                format_number(each.self[column]),
                Cell(format_share(each.self[column], whole), heat(each.self[column], whole)),
                format_number(each.total[column] or each.self[column]),
                Cell(shortened(short_name(each.name), 60), "", "cut middle"),
                place(relative_to(snapshot.root, file) + (f":{line}" if line else "")),
            )
            for file, line, each in found[:top]
        ]
        name = relative_to(snapshot.root, shown.recording.path)
        yield from title("Inlined", f"{name}: {metrics[column]}, which their callers include")
        yield from table(("self", "share", "total", "function", "in"), rows, 3)
        yield from more(len(found) - top, "function")
        yield ""


def _inlined(shown: ShownRecording, column: int) -> list[tuple[str, int | None, Definition]]:
    summary = shown.summary
    if not any(f.instructions and f.kind == "function" for f in summary.functions):
        return []
    names = {short_name(function.name) for function in summary.functions}
    places = {(function.file, function.line) for function in summary.functions}
    follow = line_follower(shown)
    found = [
        (file, follow(file, each.line), each)
        for file, costs in summary.files.items()
        for each in costs.definitions
        if each.instructions and (each.self[column] or each.total[column])
        if short_name(each.name) not in names and (file, each.line) not in places
    ]
    return sorted(
        found, key=lambda row: (-abs(row[2].self[column]), -abs(row[2].total[column] or 0))
    )
