"""All that is known about a line, as Markdown."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from msgspec.structs import replace

from hotlens.binary.names import short_name
from hotlens.model.answers import Copy, HotInstruction, Link, ShownRecording, Snapshot
from hotlens.model.metrics import (
    GENERATED,
    Metric,
    counted,
    format_number,
    format_share,
    format_value,
)
from hotlens.model.paths import relative_to
from hotlens.model.task_answers import TaskStatistics
from hotlens.render.common import markdown
from hotlens.render.common.amounts import difference, waiting_label
from hotlens.render.common.plain import shortened
from hotlens.render.lines.changes import warnings_of
from hotlens.render.lines.findings import worded
from hotlens.render.lines.hints import SEPARATOR, Column, Display, merged
from hotlens.workspace.edits import LineNumbers
from hotlens.workspace.live.views import LineView

_NAME_WIDTH = 56
_MOST_LINKS = 5
_MOST_COPIES = 4
_MOST_PROBLEMS = 2


class Targets(Protocol):
    """Where a hover's links lead."""

    def source(self, shown: ShownRecording, file: str, line: int) -> tuple[str, int] | None:
        """Return the address and today's number of a recorded line; None if it is gone."""

    def code(self, copy: int | None) -> str:
        """Return the address that shows one copy of the line's code; None offers them all."""


def hover(snapshot: Snapshot, line: LineView, display: Display, targets: Targets) -> str:
    """Return nothing if there is nothing to say."""
    columns = display.columns([numbers.shown for numbers in line.numbers])
    by_path = {numbers.shown.recording.path: numbers for numbers in line.numbers}
    rows = [(by_path[column.shown.recording.path], column) for column in columns]
    rows = [(n, column) for n, column in rows if any(n.cost.self) or any(n.cost.total)]
    blocks = [*_headline(line, targets)]
    blocks += _findings(line, "warning")
    for numbers, _ in rows:
        blocks += _costs(snapshot.root, numbers)
    blocks += _changes(snapshot, line)
    blocks += _findings(line, "info")
    for numbers, column in rows:
        detail = line.detail(numbers)
        blocks += _links("Calls", detail.callees, column, snapshot.root, targets)
        blocks += _links("Called from", detail.callers, column, snapshot.root, targets)
        blocks += _instructions(detail.instructions, column)
    blocks += _copies(line.copies, display, targets)
    for numbers, _ in rows:
        blocks += _caveats(snapshot.root, numbers)
    return "\n\n".join(blocks)


def name_of(function: str) -> str:
    return shortened(short_name(function), _NAME_WIDTH)


def describe_copy(column: Column, copy: Copy) -> list[str]:
    """Return a copy's cost, size and labels."""
    value = copy.values[column.at]
    parts = [column.spell(value)] if column.metric.role != "size" and value else []
    parts.append(format_value(copy.instructions, GENERATED.unit))
    return parts + [
        copy.labels[key] for key in ("layer", "primitive", "variant") if key in copy.labels
    ]


def _headline(line: LineView, targets: Targets) -> Iterator[str]:
    if line.n_copies:
        parts = [markdown.link("Show instructions", targets.code(0))]
        if size := max(numbers.cost.instructions for numbers in line.numbers):
            parts.append(counted(size, "instruction"))
        if line.n_copies > 1:
            parts.append(markdown.link("choose a copy…", targets.code(None)))
        yield SEPARATOR.join(parts)
    if any(numbers.is_old for numbers in line.numbers):
        yield "⚠ **Old:** this line has been edited since the recording."


def _findings(line: LineView, severity: str) -> Iterator[str]:
    notes = (note for _, finding in line.findings for note in worded(finding))
    for note in dict.fromkeys(note for note in notes if note.severity == severity):
        yield ("⚠ " if severity == "warning" else "") + markdown.text(note.sentence)
        if note.figure:
            yield markdown.block(note.figure, "text")


def _costs(root: str, numbers: LineNumbers) -> Iterator[str]:
    summary, cost = numbers.shown.summary, numbers.cost
    rows: list[list[str]] = []
    for metric, account, own, total in zip(
        summary.metrics, summary.accounting, cost.self, cost.total, strict=True
    ):
        label = markdown.code(metric.label)
        cells = ["" if any(row[0] == label for row in rows) else label]
        for value in (own, total):
            spelt = "" if value is None else format_value(value, _inert(metric).unit)
            if value and metric.has_share:
                spelt = f"**{format_share(value, account.whole)}**{SEPARATOR}{spelt}"
            cells.append(spelt)
        rows.append([*cells, format_value(account.whole, _inert(metric).unit)])
    name = markdown.code(shortened(relative_to(root, numbers.shown.recording.path), _NAME_WIDTH))
    yield markdown.table([name, "self", "total", "of"], rows, range(1, 4))
    if cost.tasks:
        yield from _tasks(cost.tasks, _inert(summary.metrics[0]).unit, numbers.shown.span_noun)


def _tasks(tasks: TaskStatistics, unit: str, noun: str) -> Iterator[str]:
    times = (tasks.total, tasks.mean, tasks.median, tasks.p95, tasks.maximum)
    row = [format_number(tasks.count), *(format_value(time, unit) for time in times)]
    yield markdown.table([f"{noun}s", "total", "mean", "median", "p95", "max"], [row], range(6))
    if tasks.counters:
        rows = [
            [markdown.code(name), format_number(value), format_number(value / (tasks.count or 1))]
            for name, value in tasks.counters.items()
        ]
        yield markdown.table(["counter", "sum", f"per {noun}"], rows, range(1, 3))


def _changes(snapshot: Snapshot, line: LineView) -> Iterator[str]:
    if not (snapshot.comparison and line.changes):
        return
    is_share, rows = snapshot.comparison.is_share, []
    for metric in dict.fromkeys(change.metric for change in line.changes):
        change = merged(line.changes, metric)
        assert change
        is_percent = is_share and metric.role != "size"
        sides = [
            f"{value:.1f}%" if is_percent else format_value(value, _inert(metric).unit)
            for value in (change.before, change.after)
        ]
        delta = f"**{difference(change.after - change.before, _inert(metric), is_share)}**"
        verdict = "no change" if change.before == change.after else "no change (within noise)"
        is_measured = any(total.metric == metric for total in snapshot.comparison.totals)
        name = f"{markdown.code(metric.name)} self" if is_measured else "in sampled functions"
        rows.append([name, *sides, delta if change.is_significant else verdict])
    baseline = markdown.code(relative_to(snapshot.root, snapshot.baseline[0].recording.path))
    was = line.changes[0].before_line
    headings = [f"against {baseline}", f"line {was} before" if was else "new line", "now", "change"]
    yield markdown.table(headings, rows, range(1, 4))
    yield from (f"⚠ {markdown.text(w)}" for w in warnings_of(snapshot.comparison)[:_MOST_PROBLEMS])


def _links(
    title: str, links: Sequence[Link], column: Column, root: str, targets: Targets
) -> Iterator[str]:
    links = sorted((x for x in links if x.values[column.at]), key=lambda x: -x.values[column.at])
    rows = []
    for link in links[:_MOST_LINKS]:
        name = markdown.code(name_of(link.name))
        if link.waiting:
            name = f"*{waiting_label(link.waiting)}*"
        elif link.file and link.line and (to := targets.source(column.shown, link.file, link.line)):
            place = f"{relative_to(root, link.file).rpartition('/')[2]}:{to[1]}"
            name += " " + markdown.link(markdown.text(place), to[0])
        rows.append(f"{markdown.text(column.spell(link.values[column.at]))} {name}")
    if rows:
        more = [f"and {len(links) - len(rows)} more"] if len(links) > len(rows) else []
        yield markdown.titled(title, [*rows, *more])


def _instructions(instructions: list[HotInstruction], column: Column) -> Iterator[str]:
    hot = [each for each in instructions if each.values[column.at]]
    if hot and column.metric.role != "size":
        hot.sort(key=lambda each: -each.values[column.at])
        lines = [f"{column.spell(i.values[column.at]):>6} {i.offset:5x}  {i.text}" for i in hot]
        yield "**Hottest instructions**\n" + markdown.block(lines, "hotlens-listing")


def _copies(
    copies: Sequence[tuple[ShownRecording, Copy]], display: Display, targets: Targets
) -> Iterator[str]:
    if len(copies) < 2 and not any(copy.labels for _, copy in copies):
        return
    rows = [
        f"{markdown.link(markdown.code(name_of(copy.name)), targets.code(number))} "
        + markdown.text(SEPARATOR.join(describe_copy(display.column(shown), copy)))
        for number, (shown, copy) in enumerate(copies[:_MOST_COPIES])
    ]
    if len(copies) > len(rows):
        rows.append(markdown.link("more…", targets.code(None)))
    yield markdown.titled("Generated in", rows)


def _caveats(root: str, numbers: LineNumbers) -> Iterator[str]:
    summary = numbers.shown.summary
    name = markdown.code(relative_to(root, numbers.shown.recording.path))
    partial = [problem for problem in summary.problems if problem.severity == "partial"]
    notes = [p for p in summary.problems if p.severity == "note" and p.file == numbers.file]
    yield from (f"⚠ {name} is partial: {markdown.text(str(p))}" for p in partial[:_MOST_PROBLEMS])
    yield from (markdown.text(str(note)) for note in (*notes, *summary.run.caveats))


def _inert(metric: Metric) -> Metric:
    """A pack can name any unit."""
    return replace(metric, unit=markdown.text(" ".join(metric.unit.split())))
