"""A snapshot's numbers on today's text. Edits are applied here, when a question is asked."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from msgspec.structs import astuple, replace

from hotlens.model.answers import (
    Change,
    Definition,
    FileCosts,
    LineCost,
    NoWork,
    ShownRecording,
    Snapshot,
)
from hotlens.model.findings import Finding
from hotlens.model.listings import Origin
from hotlens.model.task_answers import TaskCharts, TaskName
from hotlens.source.matching import LineMap, Match, match_lines
from hotlens.source.text import read_source

#: Gives a file's present text: an editor's buffer, or the saved file.
Texts = Callable[[str], str | None]
Follower = Callable[[str, int], int | None]


@dataclass(frozen=True)
class LineNumbers:
    """What one recording says of one of today's lines."""

    shown: ShownRecording
    file: str
    #: Today's line; None if it has been deleted.
    line: int | None
    #: The recorded lines that it holds: several if they have been joined.
    recorded_lines: tuple[int, ...]
    cost: LineCost
    #: The line has been edited since the recording.
    is_old: bool


@dataclass
class FileView:
    """Everything about one file, by today's 1-based lines."""

    #: Per line, one entry per recording, in the snapshot's order.
    lines: dict[int, list[LineNumbers]] = field(default_factory=dict)
    definitions: dict[int, list[tuple[ShownRecording, Definition]]] = field(default_factory=dict)
    findings: dict[int, list[tuple[ShownRecording, Finding]]] = field(default_factory=dict)
    #: Against the baseline, one entry per metric.
    changes: dict[int, list[Change]] = field(default_factory=dict)


def view_file(snapshot: Snapshot, file: str, text: str | None = None) -> FileView:
    """Return a file's numbers on its text: an editor's buffer or, by default, the saved file."""
    view = FileView()
    text = (read_source(file) or "") if text is None else text
    for shown in snapshot.shown:
        costs, matched = shown.summary.files.get(file, FileCosts()), line_map(shown, file, text)
        for numbers in _moved_lines(shown, file, matched):
            if numbers.line:
                view.lines.setdefault(numbers.line, []).append(numbers)
        for definition in costs.definitions:
            if match := matched.forward(definition.line):
                view.definitions.setdefault(match.line, []).append((shown, definition))
        for finding in costs.findings:
            if match := matched.forward(finding.line):
                view.findings.setdefault(match.line, []).append((shown, finding))
        if snapshot.comparison and shown.recording.path == snapshot.compared:
            for change in snapshot.comparison.lines:
                if change.file == file and change.line and (match := matched.forward(change.line)):
                    view.changes.setdefault(match.line, []).append(change)
    return view


def saved_lines(shown: ShownRecording, file: str, text: str | None = None) -> list[LineNumbers]:
    """Return one recording's numbers on a saved file or a text, with those of deleted lines."""
    return list(_moved_lines(shown, file, line_map(shown, file, text)))


def line_map(shown: ShownRecording, file: str, text: str | None = None) -> LineMap:
    """Match a file's recorded version with a text, by default the saved file's."""
    text = (read_source(file) or "") if text is None else text
    version = shown.sources.get(file)
    recorded = text if version is None or version.text is None else version.text
    return match_lines(recorded, text, file)


def line_today(
    shown: ShownRecording, file: str, line: int, text: str | None = None
) -> Match | None:
    """Follow one recorded line; None if it has been deleted."""
    return line_map(shown, file, text).forward(line)


def line_follower(shown: ShownRecording, text_of: Texts = read_source) -> Follower:
    """Return a function that gives a recorded line's number today; None if it has been deleted."""
    matched = cache(lambda file: line_map(shown, file, text_of(file) or ""))
    return lambda file, line: match.line if (match := matched(file).forward(line)) else None


def charts_today(charts: TaskCharts, follow: Follower) -> TaskCharts:
    """Return charts whose names have today's lines."""

    def moved(name: TaskName) -> TaskName:
        if not (name.file and name.line):
            return name
        function = name.name.removesuffix(f":{name.line}")
        if line := follow(name.file, name.line):
            return replace(name, name=function, line=line)
        return replace(name, name=f"{function} (deleted)", file=None, line=None)

    return replace(charts, report=replace(charts.report, names=[*map(moved, charts.report.names)]))


def origin_follower(
    sources: Mapping[str, str], text_of: Texts = read_source
) -> Callable[[Origin], Match | None]:
    """Return a function that finds the lines that a listing names in today's files."""
    matched = cache(lambda file: match_lines(sources.get(file, ""), text_of(file) or "", file))
    return lambda origin: matched(origin.file).forward(origin.line)


def _moved_lines(shown: ShownRecording, file: str, matched: LineMap) -> Iterator[LineNumbers]:
    moved: dict[int, LineNumbers] = {}
    for line, cost in sorted(shown.summary.files.get(file, FileCosts()).lines.items()):
        match = matched.forward(line)
        if match is None:
            yield LineNumbers(shown, file, None, (line,), cost, True)
        elif other := moved.get(match.line):
            lines, is_old = (*other.recorded_lines, line), other.is_old or match.is_edited
            joined = _joined(other.cost, cost)
            moved[match.line] = LineNumbers(shown, file, match.line, lines, joined, is_old)
        else:
            moved[match.line] = LineNumbers(shown, file, match.line, (line,), cost, match.is_edited)
    yield from moved.values()


def _joined(first: LineCost, second: LineCost) -> LineCost:
    """Add up two lines that are now one. Their totals may overlap, so a lower bound is given."""
    own = tuple(a + b for a, b in zip(first.self, second.self, strict=True))
    total = tuple(
        None if a is None or b is None else max(a, b, least)
        for a, b, least in zip(first.total, second.total, own, strict=True)
    )
    instructions = first.instructions + second.instructions
    # Percentiles cannot be added.
    tasks = None if first.tasks and second.tasks else first.tasks or second.tasks
    lost = first.no_work or second.no_work
    if first.no_work and second.no_work:
        pairs = zip(astuple(first.no_work), astuple(second.no_work), strict=True)
        lost = NoWork(*(tuple(map(sum, zip(*pair, strict=True))) for pair in pairs))
    return LineCost(own, total, instructions, tasks, max(first.copies, second.copies), lost)
