"""A few lines of a file at a time, so that an answer after a keystroke costs little."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from msgspec import structs

from hotlens.model.answers import Change, Copy, FileCosts, LineDetail, ShownRecording, Snapshot
from hotlens.model.findings import Finding
from hotlens.source.matching import LineMap
from hotlens.workspace.edits import FileView, LineNumbers, line_map, view_file

#: For more lines than this, following every recorded line is quicker than searching for theirs.
_FEW_LINES = 500


@dataclass(frozen=True)
class LineView:
    """Everything about one of today's lines."""

    numbers: list[LineNumbers]
    findings: list[tuple[ShownRecording, Finding]]
    changes: list[Change]
    #: By recording; empty until they are asked for.
    details: dict[str, LineDetail] = field(default_factory=dict)

    @property
    def n_copies(self) -> int:
        return len(self.copies) or max((numbers.cost.copies for numbers in self.numbers), default=0)

    def detail(self, numbers: LineNumbers) -> LineDetail:
        return self.details.get(numbers.shown.recording.path) or LineDetail()

    @property
    def copies(self) -> list[tuple[ShownRecording, Copy]]:
        """Return the code that holds its instructions, hottest first.

        A kernel that a profile has with its samples is not repeated from a dump.
        """
        found: list[tuple[ShownRecording, Copy]] = []
        for numbers in self.numbers:
            names = {(copy.name, copy.labels.get("variant")) for _, copy in found}
            found += [
                (numbers.shown, c)
                for c in self.detail(numbers).copies
                if (c.name, c.labels.get("variant")) not in names
            ]
        return found


class FileIndex:
    """One snapshot's numbers for one file."""

    def __init__(self, snapshot: Snapshot, file: str) -> None:
        self.snapshot, self.file = snapshot, file
        self.shown = [shown for shown in snapshot.shown if file in shown.summary.files]
        changes = snapshot.comparison.lines if snapshot.comparison else []
        self.changes = [change for change in changes if change.file == file]
        self._changes_at: dict[int | None, list[Change]] = {}
        for change in self.changes:
            self._changes_at.setdefault(change.line, []).append(change)

    def lines(self, text: str, wanted: range) -> dict[int, LineView]:
        """Return those of a text's 1-based lines that have something to show, in order."""
        view = view_file(self._narrowed(text, wanted), self.file, text)
        lines = sorted({*view.lines, *view.findings, *view.changes})
        return {line: _line_of(view, line) for line in lines if line in wanted}

    def line(self, text: str, line: int) -> LineView:
        return self.lines(text, range(line, line + 1)).get(line) or LineView([], [], [])

    def _narrowed(self, text: str, wanted: range) -> Snapshot:
        if len(wanted) > _FEW_LINES:
            return self.snapshot
        narrowed = structs.replace(self.snapshot, shown=[])
        for shown in self.snapshot.shown:
            if self.file not in shown.sources:
                continue
            recorded = set(_recorded_lines(line_map(shown, self.file, text), wanted))
            narrowed.shown.append(_with_only(shown, self.file, recorded))
            if narrowed.comparison and shown.recording.path == narrowed.compared:
                changes = [c for line in recorded for c in self._changes_at.get(line, ())]
                narrowed.comparison = structs.replace(narrowed.comparison, lines=changes)
        return narrowed


def _line_of(view: FileView, line: int) -> LineView:
    return LineView(
        view.lines.get(line, []), view.findings.get(line, []), view.changes.get(line, [])
    )


def _recorded_lines(matched: LineMap, wanted: range) -> Iterator[int]:
    """Searching backward is slow, so each search is followed by a walk along its neighbours."""
    reached: set[int] = set()
    for line in wanted:
        for start in () if line in reached else matched.backward(line):
            deleted = 0
            for recorded in count(start):
                match = matched.forward(recorded)
                deleted = 0 if match else deleted + 1
                if deleted > len(wanted) or (match and match.line not in wanted):
                    break
                if match:
                    reached.add(match.line)
                    yield recorded


def _with_only(shown: ShownRecording, file: str, lines: set[int]) -> ShownRecording:
    costs = shown.summary.files.get(file, FileCosts())
    kept = FileCosts(
        lines={line: costs.lines[line] for line in lines if line in costs.lines},
        findings=[finding for finding in costs.findings if finding.line in lines],
    )
    return structs.replace(shown, summary=structs.replace(shown.summary, files={file: kept}))
