"""An open workspace: every question of the CLI, the server, the report and the API ends here."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, get_args

from msgspec import structs

from hotlens.analysis.lines.comparison import compare
from hotlens.index.binaries import is_system
from hotlens.index.discovery import UNKNOWN, Inventory, Scanner, list_files, why_unknown
from hotlens.index.indexer import Entry, Indexer
from hotlens.index.lookup import Environment, Progress
from hotlens.index.settings import read_settings
from hotlens.model.answers import (
    Comparison,
    Details,
    Filter,
    Selection,
    ShownRecording,
    Snapshot,
    Status,
)
from hotlens.model.paths import relative_to
from hotlens.model.problems import HotlensError, Problem, unforeseen
from hotlens.model.recordings import Kind, Recording, SourceVersion
from hotlens.workspace.selection import choices, named_by, without_copies

if TYPE_CHECKING:
    from hotlens.analysis.placed import Placed

#: When the newest recording of a kind cannot be read, this many older ones are tried.
_FALLBACKS = 3

_T = TypeVar("_T")


class Workspace:
    """A folder's recordings. Not for use from several threads at once."""

    def __init__(
        self,
        root: Path,
        *,
        others: Sequence[str | Path] = (),
        sysroot: Path | None = None,
        debuginfod: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """``others`` are recordings, and folders of recordings or binaries, outside the root."""
        self.root = root.resolve()
        self.others = [Path(path).resolve() for path in others]
        self._sysroot, self._debuginfod, self._progress = sysroot, debuginfod, progress
        self._scanner = Scanner()
        self._indexer: Indexer | None = None
        self._settings_problems: list[Problem] = []
        self._failures: dict[Recording, str] = {}

    def scan(self, listed: Inventory | None = None) -> bool:
        """Look at the files again, or at those just listed; return whether that was all of them."""
        settings, self._settings_problems = read_settings(self.root)
        inventory = listed or list_files(self.root, self.others, settings)
        self._scanner.identify(inventory)
        environment = Environment(
            self.root,
            settings,
            inventory,
            self._sysroot,
            self._debuginfod,
            self._progress or _quiet,
        )
        self._indexer = self._indexer or Indexer(environment)
        self._indexer.environment = environment
        self._failures.clear()
        return inventory.is_complete

    def twin(self) -> "Workspace":
        """Return the same workspace, not yet scanned, for another process."""
        return Workspace(
            self.root, others=self.others, sysroot=self._sysroot, debuginfod=self._debuginfod
        )

    def add(self, paths: Sequence[str]) -> None:
        """Also search these files and folders."""
        self.others += map(Path, paths)
        self.scan()

    @property
    def indexer(self) -> Indexer:
        if self._indexer is None:
            self.scan()
        assert self._indexer
        return self._indexer

    def recordings(self) -> list[Recording]:
        """Return all that were found, newest first."""
        return self.indexer.environment.inventory.recordings

    def recordings_at(self, path: str | Path) -> list[Recording]:
        """Return the recordings at or under a path that the user named; there must be some."""
        if found := named_by(self.recordings(), [str(Path(path).resolve())]):
            return found
        cause = "it holds no recording" if os.path.exists(path) else "no such file or folder"
        raise HotlensError(f"{self.relative(str(path))}: {cause}")

    def has_failed(self, recording: Recording) -> bool:
        """Tell whether a recording was selected since the last scan, and could not be read."""
        return recording in self._failures

    def snapshot(self, selection: Selection, *, with_details: bool = False) -> Snapshot:
        """Read the selected recordings. One that cannot be read is reported in its status."""
        snapshot = Snapshot(root=str(self.root), selection=selection)
        for candidates in choices(self.recordings(), selection):
            readable = self._readable(candidates[: 1 + _FALLBACKS], selection.filter, with_details)
            snapshot.shown += [shown] if (shown := next(readable, None)) else []
        baseline = named_by(self.recordings(), selection.baseline)
        snapshot.baseline = list(self._readable(baseline, selection.filter, False))
        read = {shown.recording: shown for shown in (*snapshot.baseline, *snapshot.shown)}
        snapshot.statuses = [self._status(r, read.get(r)) for r in self.recordings()]
        snapshot.shown = without_copies(snapshot.shown, selection)
        failures = (self.indexer.cache.problem, self.indexer.store.problem)
        snapshot.problems = [
            *self._settings_problems,
            *self.indexer.environment.inventory.problems,
            *filter(None, failures),
        ]
        _compare_with_baseline(snapshot)
        return snapshot

    def shown(
        self, recording: Recording, filter: Filter, *, with_details: bool = False
    ) -> ShownRecording:
        """Return one recording's answers, or raise ``HotlensError``."""
        with _explained():
            entry = self.indexer.entry(recording)
            shown = self._ask(entry, filter, "summary", ShownRecording, lambda p: _show(entry, p))
            if with_details:
                shown.details = self._ask(entry, filter, "details", Details, _details)
        summary = structs.replace(shown.summary)
        summary.problems = [*summary.problems, *entry.mapping.problems]
        return structs.replace(shown, recording=recording, summary=summary)

    def compare(self, before: str, after: str, selection: Selection) -> Comparison:
        """Compare two recordings, or two folders of repeated runs, of one kind."""
        sides = [self.recordings_at(path) for path in (before, after)]
        kinds = [{recording.kind for recording in side} for side in sides]
        kind = next((kind for kind in get_args(Kind) if kind in kinds[0] & kinds[1]), None)
        runs: list[list[ShownRecording]] = []
        for side in sides:
            runs.append([])
            for recording in side:
                with _explained(self.relative(recording.path)):
                    if kind in (None, recording.kind):
                        runs[-1].append(self.shown(recording, selection.filter))
        comparison = compare(runs[0], runs[1], selection)
        comparison.warnings += [
            f"{self.relative(run.recording.path)}: {problem}"
            for run in runs[0] + runs[1]
            for problem in run.summary.problems
            if problem.severity == "partial"
        ]
        return comparison

    def placed(self, recording: Recording, filter: Filter) -> "Placed":
        """Return a recording's facts for an analysis. This loads numpy; ``ask`` may not need to."""
        with _explained(self.relative(recording.path)):
            return self._placed(self.indexer.entry(recording), filter)

    def ask(
        self,
        recording: Recording,
        filter: Filter,
        question: object,
        type: type[_T],
        analyse: "Callable[[Placed], _T]",
    ) -> _T:
        """Return an analysis's answer, cached under ``question``, which includes its arguments."""
        with _explained(self.relative(recording.path)):
            return self._ask(self.indexer.entry(recording), filter, question, type, analyse)

    def relative(self, path: str) -> str:
        return relative_to(self.root, path)

    def _readable(
        self, recordings: Sequence[Recording], filter: Filter, with_details: bool
    ) -> Iterator[ShownRecording]:
        for recording in recordings:
            try:
                if recording not in self._failures:
                    yield self.shown(recording, filter, with_details=with_details)
            except HotlensError as error:
                self._failures[recording] = str(error)

    def _ask(
        self,
        entry: Entry,
        filter: Filter,
        question: object,
        type: type[_T],
        analyse: "Callable[[Placed], _T]",
    ) -> _T:
        mapping = entry.mapping
        key = (question, entry.key, entry.header.token, mapping.files, mapping.ambiguous, filter)
        return self.indexer.cache.get(key, type, lambda: analyse(self._placed(entry, filter)))

    def _placed(self, entry: Entry, filter: Filter) -> "Placed":
        from hotlens.analysis.placed import Placed

        facts = self.indexer.facts(entry)
        files = entry.mapping.files
        lost = {path for path in files if facts.sources.get(path, SourceVersion()).text is None}
        return Placed(facts, files, lost | set(entry.mapping.ambiguous), filter)

    def _status(self, recording: Recording, shown: ShownRecording | None) -> Status:
        if recording in self._failures:
            return Status(recording, "error", self._failures[recording])
        if recording.format == UNKNOWN:
            return Status(recording, "error", why_unknown(recording.path))
        if shown is None:
            return Status(recording, "unread")
        problems = sorted(shown.summary.problems, key=lambda problem: problem.severity == "note")
        is_partial = bool(problems) and problems[0].severity == "partial"
        message = "\n".join(dict.fromkeys(map(str, _with_system_notes_as_one(problems))))
        return Status(recording, "partial" if is_partial else "ok", message)


def quick_listing(root: str, others: Sequence[str]) -> Inventory:
    """List a workspace for its first scan, which opens few files however many there are."""
    paths = [Path(path).resolve() for path in others]
    return list_files(Path(root), paths, read_settings(Path(root))[0], is_quick=True)


@contextmanager
def _explained(name: str = "") -> Iterator[None]:
    """Turn any failure on one recording into a message, so that the others keep working."""
    prefix = f"{name}: " if name else ""
    try:
        yield
    except HotlensError as error:
        raise HotlensError(f"{prefix}{error}") from None
    except OSError as error:
        file = f" {error.filename}" if error.filename else ""
        raise HotlensError(f"{prefix}cannot read{file}: {error.strerror or error}") from None
    except MemoryError:
        raise HotlensError(f"{prefix}it does not fit in memory; record a shorter run") from None
    except Exception as error:
        raise HotlensError(prefix + unforeseen(error)) from None


def _with_system_notes_as_one(problems: list[Problem]) -> list[Problem]:
    """System libraries are seldom the recorded ones, and that changes no line's numbers."""
    system = [p for p in problems if p.severity == "note" and is_system(p.file)]
    if len(system) < 2:
        return problems
    names = ", ".join(sorted({os.path.basename(problem.file) for problem in system}))
    cause = f"system libraries that are missing, stripped or perhaps other builds: {names}"
    note = Problem(cause, "`hotlens status --json` has the details", "note")
    return [*(problem for problem in problems if problem not in system), note]


def _quiet(message: str, fraction: float | None) -> None:
    pass


def _show(entry: Entry, placed: "Placed") -> ShownRecording:
    from hotlens.analysis.costs import costs_of
    from hotlens.analysis.lines.summary import summarise

    summary = summarise(placed, costs_of(placed))
    sources = {f: placed.facts.sources.get(p, SourceVersion()) for p, f in placed.files.items()}
    for file, version in sources.items():
        name = os.path.basename(file)
        if version.text is None:
            why = version.note or "it cannot be read"
            cause = f"{name} has changed since the recording ({why}), so its numbers are withheld"
            remedy = "the recorded version was not found in git: restore it, or record again"
            summary.problems.append(Problem(cause, remedy, file=file))
        elif version.note:
            summary.problems.append(Problem(f"{name}: {version.note}", "", "note", file))
    return ShownRecording(recording=entry.recording, summary=summary, sources=sources)


def _details(placed: "Placed") -> Details:
    from hotlens.analysis.costs import costs_of
    from hotlens.analysis.lines.details import line_details

    return line_details(placed, costs_of(placed))


def _compare_with_baseline(snapshot: Snapshot) -> None:
    if not snapshot.baseline:
        if snapshot.selection.baseline:
            snapshot.problems.append(Problem("the baseline is gone or unreadable", "pick another"))
        return
    kind = snapshot.baseline[0].recording.kind
    before = [shown for shown in snapshot.baseline if shown.recording.kind == kind]
    after = [shown for shown in snapshot.shown if shown.recording.kind == kind][:1]
    if after and after[0].recording not in [shown.recording for shown in before]:
        try:
            snapshot.comparison = compare(before, after, snapshot.selection)
            snapshot.compared = after[0].recording.path
        except HotlensError as error:
            snapshot.problems.append(Problem(str(error), "pick another baseline"))
