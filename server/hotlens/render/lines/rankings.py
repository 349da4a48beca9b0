"""The hottest lines and functions and the largest changes, as an editor lists them."""

import heapq
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from hotlens.model.answers import FunctionCost, ShownRecording, Snapshot
from hotlens.model.metrics import GENERATED, format_value
from hotlens.render.common.amounts import difference
from hotlens.render.lines.hints import SEPARATOR, Column, Display
from hotlens.render.lines.hover import name_of
from hotlens.source.text import split_lines
from hotlens.workspace.edits import line_map
from hotlens.workspace.live.views import FileIndex

_MOST = 25


class Ranked(NamedTuple):
    value: str
    label: str
    #: The recording whose version of ``file`` has ``line``.
    shown: ShownRecording
    file: str | None
    line: int | None
    #: The whole name of a function or kernel.
    name: str = ""
    note: str = ""


def hottest_lines(column: Column, display: Display, file: str | None = None) -> Iterator[Ranked]:
    rows = (
        (display.value(cost, column), path, line, cost.self[column.at] - cost.work(column.at))
        for path, costs in column.shown.summary.files.items()
        if file in (None, path)
        for line, cost in costs.lines.items()
    )
    for value, path, line, _ in heapq.nlargest(_MOST, rows, key=lambda row: abs(row[0] - row[3])):
        if value:
            yield Ranked(
                column.spell(value), _source(column.shown, path, line), column.shown, path, line
            )


def line_shares(index: FileIndex, text: str, display: Display) -> dict[int, float]:
    """Return today's lines' shares of the most important recording that has a cost in the file."""
    for column in display.columns(index.shown):
        matched = line_map(column.shown, index.file, text)
        found: dict[int, float] = {}
        for line, cost in column.shown.summary.files[index.file].lines.items():
            value = display.value(cost, column)
            if value > 0 and column.whole > 0 and (match := matched.forward(line)):
                found[match.line] = found.get(match.line, 0) + value / column.whole
        if found:
            return found
    return {}


def hottest_functions(column: Column, display: Display, *, kernels: bool) -> Iterator[Ranked]:
    functions = (f for f in column.shown.summary.functions if (f.kind in ("jit", "gpu")) == kernels)
    for each in heapq.nlargest(_MOST, functions, key=lambda f: abs(display.value(f, column))):
        if value := display.value(each, column):
            notes = [each.labels[key] for key in ("layer", "primitive") if key in each.labels]
            if each.instructions and column.metric.role != "size":
                notes.append(format_value(each.instructions, GENERATED.unit))
            place = (column.shown, each.file, each.line)
            name = each.name if each.instructions else ""
            yield Ranked(
                column.spell(value), name_of(label_of(each)), *place, name, SEPARATOR.join(notes)
            )


def label_of(function: FunctionCost) -> str:
    """A task is named after its recorded line, which may no longer be its own."""
    return function.name.removesuffix(f":{function.line}")


def largest_changes(snapshot: Snapshot, display: Display) -> list[Ranked]:
    compared = [shown for shown in snapshot.shown if shown.recording.path == snapshot.compared]
    if not (snapshot.comparison and compared):
        return []
    metric, rows = display.column(compared[0]).metric, []
    changes = [c for c in snapshot.comparison.lines if c.metric == metric and c.is_significant]
    for change in changes[:_MOST]:
        value = difference(change.after - change.before, metric, snapshot.comparison.is_share)
        shown = compared[0] if change.line else snapshot.baseline[0]
        source = _source(shown, change.file, change.line or change.before_line or 0)
        note = "removed" if not change.line else "" if change.before_line else "new"
        rows.append(Ranked(value, source, shown, change.file, change.line, note=note))
    return rows


def _source(shown: ShownRecording, file: str, line: int) -> str:
    version = shown.sources.get(file)
    return "".join(_lines((version and version.text) or "")[line - 1 : line]).strip().expandtabs(1)


_lines = lru_cache(maxsize=8)(split_lines)
