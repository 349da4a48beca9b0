"""Status, lines, annotated sources, functions and changes as terminal text."""

from collections.abc import Callable, Iterator, Sequence

from hotlens.binary.names import short_name
from hotlens.model.answers import (
    Change,
    Comparison,
    FunctionCost,
    Shown,
    Snapshot,
    TaskStatistics,
)
from hotlens.model.metrics import (
    GENERATED,
    Metric,
    counted,
    format_number,
    format_share,
    format_value,
)
from hotlens.render.documents import date_of
from hotlens.render.plain import shortened
from hotlens.render.terminal import Cell, heat, styled, table
from hotlens.source.text import read_source, split_lines
from hotlens.workspace.core import relative_to
from hotlens.workspace.edits import LineNumbers, view_file
from hotlens.workspace.tables import columns_named, definition_today, hottest_functions, line_rows

_STATE_STYLES = {"ok": "green", "partial": "yellow", "error": "red", "unread": "dim"}
_MOST_UNPLACED = 5
_MOST_UNREAD = 20


def status_text(snapshot: Snapshot) -> Iterator[str]:
    shown = {each.recording: each for each in snapshot.shown}
    unread = [status for status in snapshot.statuses if status.state == "unread"]
    for status in [s for s in snapshot.statuses if s.state != "unread"] + unread[:_MOST_UNREAD]:
        recording = status.recording
        date = date_of(recording.date).astimezone().strftime("%Y-%m-%d %H:%M")
        yield " ".join(
            (
                styled(status.state.ljust(7), _STATE_STYLES[status.state]),
                styled(relative_to(snapshot.root, recording.path), "bold"),
                styled(f"({recording.format}, {date})", "dim"),
            )
        )
        details = [*_accounts(shown[recording])] if recording in shown else []
        yield from (" " * 8 + styled(line) for line in [*details, *status.message.splitlines()])
    if len(unread) > _MOST_UNREAD:
        yield styled(f"and {len(unread) - _MOST_UNREAD} older ones; --json lists all", "dim")
    if any(status.recording.kind != "companion" for status in unread):
        yield styled("The newest recording of each kind is read; --only PATH picks another.", "dim")
    yield from (styled(str(problem), "yellow") for problem in snapshot.problems)
    if not snapshot.statuses:
        yield "No recording was found here. Make one with `hotlens record -- COMMAND`."


def lines_text(snapshot: Snapshot, file: str | None, metric: str | None, top: int) -> Iterator[str]:
    for shown, column in _sections(snapshot, metric):
        rows = [r for r in line_rows(shown, file) if r.cost.self[column] or r.cost.total[column]]
        deleted = sum(row.cost.self[column] for row in rows if not row.line)
        rows = [row for row in rows if row.line]
        rows.sort(key=lambda r: (-r.cost.self[column], -(r.cost.total[column] or 0)))
        yield _title(snapshot, shown, column)
        texts = {
            path: split_lines(read_source(path) or "") for path in {r.file for r in rows[:top]}
        }
        yield from table(
            ("self", "share", "total", "instr", *_TASK_HEADINGS, "line", "source"),
            [_line_cells(snapshot.root, row, column, texts[row.file]) for row in rows[:top]],
            numbers=4 + len(_TASK_HEADINGS),
        )
        unit = shown.summary.metrics[column].unit
        notes = [f"{counted(len(rows) - top, 'more line')}; see --top"] if len(rows) > top else []
        notes += [f"{format_value(deleted, unit)} on lines deleted since"] if deleted else []
        notes += [] if file else _unplaced(shown, column)
        yield from (styled(f"  {note}", "dim") for note in notes)
        yield ""


def annotated_text(
    snapshot: Snapshot, file: str, metric: str | None, context: int | None = None
) -> Iterator[str]:
    """Show a file with its numbers; with ``context``, only that many lines around each."""
    view = view_file(snapshot, file)
    sections = [(s, c) for s, c in _sections(snapshot, metric) if file in s.summary.files]
    yield from (_title(snapshot, shown, column) for shown, column in sections)
    rows: list[list[str | Cell]] = []
    last = 0
    for number, text in enumerate(split_lines((read_source(file) or "").rstrip("\r\n")), 1):
        near = range(number - (context or 0), number + (context or 0) + 1)
        if context is not None and not any(line in view.lines for line in near):
            continue
        by_recording = {each.shown.recording: each for each in view.lines.get(number, ())}
        cells = [c for s, at in sections for c in _cost_cells(by_recording.get(s.recording), at)]
        if last and number > last + 1:
            rows.append([*[""] * len(cells), Cell("⋮", "dim"), ""])
        rows.append([*cells, Cell(str(number), "dim"), text.expandtabs(4)])
        for _, finding in view.findings.get(number, ()):
            style = "yellow" if finding.severity == "warning" else "cyan"
            notes = [*finding.sentence.splitlines(), *finding.figure]
            rows += [[*[""] * len(cells), "", Cell(f"↳ {note}", style)] for note in notes]
        last = number
    names = [_column_name(shown.summary.metrics[column]) for shown, column in sections]
    headings = [heading for name in names for heading in (name, "share", "total")]
    yield from table([*headings, "", relative_to(snapshot.root, file)], rows, len(headings) + 1)
    if any(numbers.is_old for its in view.lines.values() for numbers in its):
        yield styled("~ marks a number from before its line was edited.", "dim")


def functions_text(
    snapshot: Snapshot,
    metric: str | None,
    choose: Callable[[Shown, int, list[FunctionCost]], Sequence[FunctionCost]],
) -> Iterator[str]:
    for shown, column in _sections(snapshot, metric):
        whole, unit = shown.summary.accounting[column].whole, shown.summary.metrics[column].unit
        rows, covered = [], 0
        for function in choose(shown, column, hottest_functions(shown, column)):
            own, total = function.self[column], function.total[column]
            covered += own
            line = definition_today(shown, function)
            rows.append(
                (
                    Cell(_value(own, unit), heat(own, whole)),
                    Cell(format_share(own, whole), heat(own, whole)),
                    format_share(covered, whole),
                    "" if total is None else _value(total, unit),
                    str(function.instructions or ""),
                    shortened(short_name(function.name), 60),
                    Cell(f"{relative_to(snapshot.root, function.file or '')}:{line}", "cyan")
                    if line
                    else Cell(function.module.rpartition("/")[2], "dim"),
                )
            )
        yield _title(snapshot, shown, column)
        yield from table(("self", "share", "so far", "total", "instr", "function", "in"), rows, 5)
        yield ""


def diff_text(root: str, comparison: Comparison, metric: Metric, top: int) -> Iterator[str]:
    def spelt(value: float) -> str:
        return f"{value:.1f}%" if comparison.is_share else format_value(value, metric.unit)

    def difference(change: Change) -> Cell:
        delta = change.after - change.before
        if not change.is_significant:
            return Cell("no change", "dim")
        return Cell(
            ("+" if delta > 0 else "-") + spelt(abs(delta)), "red" if delta > 0 else "green"
        )

    for total in (total for total in comparison.totals if total.metric == metric):
        ratio = f", {total.after / total.before - 1:+.1%}" if total.before else ""
        verdict = ratio if total.is_significant else ", within noise"
        yield styled(
            f"{metric.name}: {spelt(total.before)} → {spelt(total.after)}{verdict}", "bold"
        )
    sizes = {
        (c.file, c.line, c.before_line): f"{c.before:.0f} → {c.after:.0f}"
        for c in comparison.lines
        if c.metric == GENERATED != metric and c.before != c.after
    }
    changes = [change for change in comparison.lines if change.metric == metric]
    significant = [change for change in changes if change.is_significant]
    rows = [
        (
            difference(change),
            spelt(change.before),
            spelt(change.after),
            sizes.get((change.file, change.line, change.before_line), ""),
            Cell(f"{relative_to(root, change.file)}:{change.line or change.before_line}", "cyan"),
            _movement(change),
        )
        for change in significant[:top]
    ]
    yield from table(("change", "before", "after", "instr", "line", ""), rows, numbers=4)
    if len(significant) > top:
        yield styled(f"  {counted(len(significant) - top, 'more line')}; see --top", "dim")
    if quiet := len(changes) - len(significant):
        yield styled(f"  {counted(quiet, 'line')} with no change beyond noise", "dim")


_TASK_HEADINGS = ("tasks", "mean", "median", "p95", "max")


def _sections(snapshot: Snapshot, metric: str | None) -> list[tuple[Shown, int]]:
    """Return each recording with the one metric that is shown of it."""
    return [(s, column) for s in snapshot.shown for column in columns_named(s, metric)[:1]]


def _title(snapshot: Snapshot, shown: Shown, column: int) -> str:
    metric, account = shown.summary.metrics[column], shown.summary.accounting[column]
    others = dict.fromkeys(m.name for m in shown.summary.metrics if m.name != metric.name)
    return styled(relative_to(snapshot.root, shown.recording.path), "bold") + styled(
        f"  {metric.name}: {format_value(account.whole, metric.unit)}, "
        f"{format_share(account.placed, account.whole)} on workspace lines"
        + (f" (--metric: {shortened(', '.join(others), 50)})" if others else ""),
        "dim",
    )


def _accounts(shown: Shown) -> Iterator[str]:
    for metric, account in zip(shown.summary.metrics, shown.summary.accounting, strict=True):
        yield (
            f"{metric.name}: {format_value(account.whole, metric.unit)} = "
            f"{_value(account.placed, metric.unit)} placed + "
            f"{_value(account.outside, metric.unit)} outside the workspace + "
            f"{_value(account.unresolved, metric.unit)} unresolved"
        )


def _value(value: float, unit: str) -> str:
    """Spell a value in a column whose heading says what is counted."""
    return format_value(value, unit) if unit in ("ns", "bytes") else format_number(value)


def _column_name(metric: Metric) -> str:
    return "instr" if metric == GENERATED else "count" if metric.name == "afdo" else "self"


def _cost_cells(numbers: LineNumbers | None, column: int) -> list[Cell]:
    if numbers is None:
        return [Cell("")] * 3
    summary = numbers.shown.summary
    metric, whole = summary.metrics[column], summary.accounting[column].whole
    own, total = numbers.cost.self[column], numbers.cost.total[column]
    mark = "~" if numbers.is_old else ""
    has_share = own and metric != GENERATED and metric.name != "afdo"
    return [
        Cell(mark + _value(own, metric.unit) if own else "", heat(own, whole)),
        Cell(format_share(own, whole) if has_share else "", heat(own, whole)),
        Cell(mark + _value(total, metric.unit) if total else "", "dim" if total == own else ""),
    ]


def _line_cells(root: str, row: LineNumbers, column: int, text: list[str]) -> list[str | Cell]:
    assert row.line
    metrics = row.shown.summary.metrics
    return [
        *_cost_cells(row, column),
        str(row.cost.instructions or "") if metrics[column] != GENERATED else "",
        *_task_cells(row.cost.tasks, metrics[0].unit),
        Cell(f"{relative_to(root, row.file)}:{row.line}", "cyan"),
        "".join(text[row.line - 1 : row.line]).strip().expandtabs(4),
    ]


def _task_cells(tasks: TaskStatistics | None, unit: str) -> list[str]:
    if tasks is None:
        return [""] * len(_TASK_HEADINGS)
    times = (tasks.mean, tasks.median, tasks.p95, tasks.maximum)
    return [format_number(tasks.count), *(_value(time, unit) for time in times)]


def _unplaced(shown: Shown, column: int) -> list[str]:
    unit = shown.summary.metrics[column].unit
    entries = [entry for entry in shown.summary.unplaced if entry.self[column]]
    entries.sort(key=lambda entry: -entry.self[column])
    notes = [
        f"unplaced: {format_value(entry.self[column], unit)} in {shortened(entry.name, 60)}"
        + (f", {counted(entry.tasks.count, 'task')}" if entry.tasks else "")
        + f" ({entry.reason})"
        for entry in entries[:_MOST_UNPLACED]
    ]
    if rest := sum(entry.self[column] for entry in entries[_MOST_UNPLACED:]):
        notes.append(f"unplaced: {format_value(rest, unit)} elsewhere; --json lists all")
    return notes


def _movement(change: Change) -> str:
    if change.line is None:
        return "removed"
    if change.before_line is None:
        return "added"
    return "" if change.line == change.before_line else f"was line {change.before_line}"
