"""The summaries and actions above functions, kernels and tasks."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Literal, NamedTuple

from hotlens.model.answers import Definition, ShownRecording
from hotlens.model.metrics import counted
from hotlens.model.paths import relative_to
from hotlens.render.common.amounts import amount, difference
from hotlens.render.common.plain import editor_text, shortened
from hotlens.render.lines.changes import warnings_of
from hotlens.render.lines.findings import worded
from hotlens.render.lines.hints import SEPARATOR, Column, Display, cost_parts
from hotlens.workspace.live.views import FileIndex


class Lens(NamedTuple):
    shown: ShownRecording
    #: In the recorded version of the file; 0 for the top of the file, whatever its edits.
    line: int
    title: str
    #: The command that a click runs, less ``hotlens.``.
    action: Literal["showHotLines", "showCode", "showChanges", "showFindings", "runAction"]
    #: The recorded line that the command is about, if it is about one.
    target: int | None = None


def lenses(index: FileIndex, display: Display) -> list[Lens]:
    found = list(_comparison(index, display))
    for column in display.columns(index.shown):
        found += _definitions(index, column, display)
        found += _tasks(index, column)
    found += [
        Lens(
            shown,
            finding.line,
            note.label,
            "runAction" if note.action else "showFindings",
            finding.line,
        )
        for shown in index.shown
        for finding in shown.summary.files[index.file].findings
        for note in worded(finding)
        if note.label
    ]
    found.sort(key=lambda lens: lens.action == "showCode")
    return [lens._replace(title=editor_text(lens.title)) for lens in found]


def is_partial(shown: ShownRecording) -> bool:
    return any(problem.severity == "partial" for problem in shown.summary.problems)


def _definitions(index: FileIndex, column: Column, display: Display) -> Iterator[Lens]:
    shown = column.shown
    costs = shown.summary.files[index.file]
    with_code = sorted(line for line, cost in costs.lines.items() if cost.copies)
    definitions = sorted(costs.definitions, key=lambda definition: definition.line)
    ends = [definition.line for definition in definitions[1:]] + [1 << 62]
    mark = " (partial)" if is_partial(shown) else ""
    for definition, end in zip(definitions, ends, strict=False):
        is_task = definition.line in costs.lines and costs.lines[definition.line].tasks
        if is_task or display.is_hidden(definition, column):
            continue
        yield Lens(
            shown, definition.line, _summary(definition, column, display) + mark, "showHotLines"
        )
        if body := with_code[bisect_left(with_code, definition.line) : bisect_left(with_code, end)]:
            hottest = max(body, key=lambda line: costs.lines[line].self[column.at])
            yield Lens(shown, definition.line, "Show instructions", "showCode", hottest)


def _tasks(index: FileIndex, column: Column) -> Iterator[Lens]:
    summary = column.shown.summary
    mark = " (partial)" if is_partial(column.shown) else ""
    for line, cost in summary.files[index.file].lines.items():
        if (tasks := cost.tasks) and "timings" not in summary.holds:  # It has a finding.
            times = {"median": tasks.median, "p95": tasks.p95, "max": tasks.maximum}
            parts = [counted(tasks.count, column.shown.span_noun)]
            parts += [f"{name} {amount(time, summary.metrics[0])}" for name, time in times.items()]
            yield Lens(column.shown, line, SEPARATOR.join(parts) + mark, "showHotLines")


def _summary(definition: Definition, column: Column, display: Display) -> str:
    own, total = definition.self[column.at], definition.total[column.at]
    if not column.is_share:
        return SEPARATOR.join(cost_parts(definition, column, display))
    spelt = f"{column.spell(own)} self"
    if not total or total == own:
        return f"{spelt} ({amount(own, column.metric)})"
    return f"{spelt}{SEPARATOR}{column.spell(total)} total ({amount(total, column.metric)})"


def _comparison(index: FileIndex, display: Display) -> Iterator[Lens]:
    """Sum up the file's change, with the removed lines, which have nowhere else to show."""
    snapshot = index.snapshot
    compared = [shown for shown in snapshot.shown if shown.recording.path == snapshot.compared]
    if not (snapshot.comparison and compared and index.changes):
        return
    metric, is_share = display.column(compared[0]).metric, snapshot.comparison.is_share
    changes = [c for c in index.changes if c.metric == metric and c.is_significant]
    removed = [change for change in changes if change.line is None]
    delta = sum(change.after - change.before for change in index.changes if change.metric == metric)
    noise = sum(change.noise**2 for change in index.changes if change.metric == metric) ** 0.5
    unchanged = "no change beyond noise" if delta else "no change"
    verdict = difference(delta, metric, is_share) if abs(delta) > noise else unchanged
    baseline = relative_to(snapshot.root, snapshot.baseline[0].recording.path)
    parts = [f"{verdict} in this file against {baseline}"]
    if removed:
        saved = difference(-sum(change.before for change in removed), metric, is_share)
        parts.append(f"{saved} on {counted(len(removed), 'removed line')}")
    if warnings := warnings_of(snapshot.comparison):
        parts.append(f"⚠ {shortened(warnings[0].partition(':')[0], 60)}")
    yield Lens(compared[0], 0, SEPARATOR.join(parts), "showChanges")
