"""Lines, annotated sources and functions as terminal text."""

from collections.abc import Callable, Iterator, Sequence

from hotlens.binary.names import short_name
from hotlens.model.answers import (
    FunctionCost,
    LineCost,
    ShownRecording,
    Snapshot,
)
from hotlens.model.metrics import (
    counted,
    format_number,
    format_share,
    format_value,
)
from hotlens.model.paths import relative_to
from hotlens.model.task_answers import TaskStatistics
from hotlens.render.common.amounts import activity_split, bare, self_heading
from hotlens.render.common.plain import shortened
from hotlens.render.common.terminal import Cell, heat, more, paragraph, place, styled, table, title
from hotlens.render.lines.findings import reason_of, worded
from hotlens.source.text import read_source, split_lines
from hotlens.workspace.edits import LineNumbers, view_file
from hotlens.workspace.tables import (
    columns_named,
    definition_today,
    hottest_functions,
    hottest_lines,
    line_rows,
)

_MOST_UNPLACED = 5
_SOURCE_WIDTH = 40
_LEAST_NO_WORK = 0.01
_TIMES = ("mean", "median", "p95", "max")


def lines_text(snapshot: Snapshot, file: str | None, metric: str | None, top: int) -> Iterator[str]:
    for shown, column in _sections(snapshot, metric):
        rows = hottest_lines(line_rows(shown, file), column)
        deleted = sum(row.cost.self[column] for row in rows if not row.line)
        rows = [row for row in rows if row.line]
        yield from _title(snapshot, shown, column)
        yield from _activity(shown, column)
        texts = {
            path: split_lines(read_source(path) or "") for path in {r.file for r in rows[:top]}
        }
        measure = shown.summary.metrics[column]
        costs = (
            self_heading(measure),
            "share",
            "total",
            "work",
            "waiting",
            "runtime",
            "instr",
            f"{shown.span_noun}s",
            *_TIMES,
        )
        yield from table(
            (*costs, "line", "source"),
            [_line_cells(snapshot.root, row, column, texts[row.file]) for row in rows[:top]],
            len(costs),
            spare=("mean", "max", "p95", "instr", "median", "runtime"),
        )
        yield from more(len(rows) - top, "line")
        notes = [f"{format_value(deleted, measure.unit)} on lines deleted since"] if deleted else []
        for note in notes + ([] if file else _unplaced(shown, column)):
            yield from paragraph(note, "dim", indent=2)
        yield ""


def annotated_text(
    snapshot: Snapshot, file: str, metric: str | None, context: int | None = None
) -> Iterator[str]:
    """Show a file with its numbers; with ``context``, only that many lines around each."""
    view = view_file(snapshot, file)
    sections = [(s, c) for s, c in _sections(snapshot, metric) if file in s.summary.files]
    for shown, column in sections:
        yield from _title(snapshot, shown, column)
    rows: list[list[str | Cell]] = []
    last = 0
    for number, text in enumerate(split_lines((read_source(file) or "").rstrip("\r\n")), 1):
        near = range(number - (context or 0), number + (context or 0) + 1)
        if context is not None and not any(line in view.lines for line in near):
            continue
        by_recording = {each.shown.recording: each for each in view.lines.get(number, ())}
        cells = [c for s, at in sections for c in cost_cells(by_recording.get(s.recording), at)]
        if last and number > last + 1:
            rows.append([*[""] * len(cells), Cell("⋮", "dim"), ""])
        rows.append([*cells, Cell(str(number), "dim"), text.expandtabs(4)])
        for note in (note for _, each in view.findings.get(number, ()) for note in worded(each)):
            style = "yellow" if note.severity == "warning" else "cyan"
            texts = [Cell(f"↳ {line}", style, "wrap") for line in note.sentence.splitlines()]
            texts += [Cell(f"  {line}", style) for line in note.figure]
            rows += [[*[""] * len(cells), "", cell] for cell in texts]
        last = number
    names = [self_heading(shown.summary.metrics[column]) for shown, column in sections]
    headings = [heading for name in names for heading in (name, "share", "total")]
    headings += ["", relative_to(snapshot.root, file)]
    yield from table(headings, rows, len(headings) - 1, ("share", "total"), _SOURCE_WIDTH)
    if any(numbers.is_old for row in view.lines.values() for numbers in row):
        yield styled("~ marks a number from before its line was edited.", "dim")


def functions_text(
    snapshot: Snapshot,
    metric: str | None,
    choose: Callable[[ShownRecording, int, list[FunctionCost]], Sequence[FunctionCost]],
) -> Iterator[str]:
    for shown, column in _sections(snapshot, metric):
        measure, whole = shown.summary.metrics[column], shown.summary.accounting[column].whole
        has_share = measure.role != "weight" and not measure.is_change
        rows, covered = [], 0
        for function in choose(shown, column, hottest_functions(shown, column)):
            own, size = function.self[column], function.instructions
            covered += own
            line = definition_today(shown, function)
            rows.append(
                (
                    Cell(bare(own, measure.unit), heat(own, whole)),
                    Cell(
                        format_share(own, whole) if has_share else "",
                        heat(own, whole),
                    ),
                    format_share(covered, whole) if has_share else "",
                    bare(function.total[column], measure.unit),
                    format_number(size) if size and measure.role != "size" else "",
                    Cell(shortened(short_name(function.name), 60), "", "cut middle"),
                    place(f"{relative_to(snapshot.root, function.file or '')}:{line}")
                    if line
                    else Cell(function.module.rpartition("/")[2], "dim"),
                )
            )
        yield from _title(snapshot, shown, column)
        headings = (self_heading(measure), "share", "so far", "total", "instr", "function", "in")
        yield from table(headings, rows, 5, spare=("instr",), room=30)
        yield ""


def cost_cells(numbers: LineNumbers | None, column: int) -> list[Cell]:
    """Return a line's self, share and total."""
    if numbers is None:
        return [Cell("")] * 3
    summary = numbers.shown.summary
    metric, whole = summary.metrics[column], summary.accounting[column].whole
    own, total = numbers.cost.self[column], numbers.cost.total[column]
    mark = "~" if numbers.is_old else ""
    has_share = own and metric.has_share
    return [
        Cell(mark + bare(own, metric.unit) if own else "", heat(own, whole)),
        Cell(format_share(own, whole) if has_share else "", heat(own, whole)),
        Cell(mark + bare(total, metric.unit) if total else "", "dim" if total == own else ""),
    ]


def _sections(snapshot: Snapshot, metric: str | None) -> list[tuple[ShownRecording, int]]:
    """Return each recording with the one metric that is shown of it."""
    return [(s, column) for s in snapshot.shown for column in columns_named(s, metric)[:1]]


def _title(snapshot: Snapshot, shown: ShownRecording, column: int) -> list[str]:
    metric, account = shown.summary.metrics[column], shown.summary.accounting[column]
    others = dict.fromkeys(
        other.name
        for other in shown.summary.metrics
        if other.name != metric.name and other.label == other.name
    )
    placed = format_share(account.placed, account.whole)
    placed = format_value(account.placed, metric.unit) if metric.is_change else placed
    return title(
        relative_to(snapshot.root, shown.recording.path),
        f"{metric.label}: {format_value(account.whole, metric.unit)}, {placed} on workspace lines"
        + (f" (--metric: {shortened(', '.join(others), 50)})" if others else ""),
    )


def _line_cells(root: str, row: LineNumbers, column: int, text: list[str]) -> list[str | Cell]:
    assert row.line
    metrics = row.shown.summary.metrics
    return [
        *cost_cells(row, column),
        *_activity_cells(row.cost, column, metrics[column].unit),
        bare(row.cost.instructions or None, "count") if metrics[column].role != "size" else "",
        *_task_cells(row.cost.tasks, metrics[0].unit),
        place(f"{relative_to(root, row.file)}:{row.line}"),
        "".join(text[row.line - 1 : row.line]).strip().expandtabs(4),
    ]


def _activity_cells(cost: LineCost, column: int, unit: str) -> list[str]:
    if not cost.no_work or cost.work(column) == cost.self[column]:
        return [""] * 3
    parts = (
        cost.work(column),
        cost.no_work.waiting[column] or None,
        cost.no_work.runtime[column] or None,
    )
    return [bare(part, unit) for part in parts]


def _activity(shown: ShownRecording, column: int) -> list[str]:
    lost, whole = shown.summary.no_work, shown.summary.accounting[column].whole
    waiting, runtime = (lost.waiting[column], lost.runtime[column]) if lost else (0, 0)
    if waiting + runtime <= _LEAST_NO_WORK * abs(whole):
        return []
    split = activity_split(whole - waiting - runtime, waiting, runtime)
    return paragraph(f"{split}; lines are ranked by work", "dim", indent=2)


def _task_cells(tasks: TaskStatistics | None, unit: str) -> list[str]:
    if tasks is None:
        return [""] * (1 + len(_TIMES))
    times = (tasks.mean, tasks.median, tasks.p95, tasks.maximum)
    return [format_number(tasks.count), *(bare(time, unit) for time in times)]


def _unplaced(shown: ShownRecording, column: int) -> list[str]:
    unit = shown.summary.metrics[column].unit
    entries = [entry for entry in shown.summary.unplaced if entry.self[column]]
    entries.sort(key=lambda entry: -entry.self[column])
    notes = [
        f"unplaced: {format_value(entry.self[column], unit)} in {shortened(entry.name, 60)}"
        + (f", {counted(entry.tasks.count, shown.span_noun)}" if entry.tasks else "")
        + f" ({reason_of(entry)})"
        for entry in entries[:_MOST_UNPLACED]
    ]
    if rest := sum(entry.self[column] for entry in entries[_MOST_UNPLACED:]):
        notes.append(f"unplaced: {format_value(rest, unit)} elsewhere; --json lists all")
    return notes
