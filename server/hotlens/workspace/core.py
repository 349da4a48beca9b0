"""An open workspace: every question of the CLI, the server, the report and the API ends here."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from hotlens.binary.elf import Identity
from hotlens.index.cache import Cache, FileMemo
from hotlens.index.discovery import Inventory, Scanner, list_files
from hotlens.index.indexer import Entry, Indexer
from hotlens.index.lookup import Environment, Progress
from hotlens.index.settings import read_settings
from hotlens.model import questions
from hotlens.model.answers import Filter
from hotlens.model.paths import relative_to
from hotlens.model.problems import HotlensError, Problem, unforeseen
from hotlens.model.questions import AboutRecording, Answer, Question
from hotlens.model.recordings import Recording
from hotlens.workspace.selection import named_by

if TYPE_CHECKING:
    from hotlens.analysis.selected import SelectedFacts

#: Who answers what. They are imported when needed, so that a cached answer loads no numpy.
#: A function of ``analysis`` is given the selected facts, and one of ``workspace`` the workspace.
ANSWERERS: dict[type, str] = {
    questions.Overview: "workspace.snapshots:overview",
    questions.Compare: "workspace.snapshots:compare_runs",
    questions.RankKernels: "workspace.kernels:rank_kernels",
    questions.DescribeKernels: "workspace.kernels:describe_kernels",
    questions.CodeAtLine: "workspace.code:at_line",
    questions.CodeNamed: "workspace.code:named",
    questions.CodeInFile: "workspace.code:in_file",
    questions.CompiledUnit: "workspace.code:compiled_unit",
    questions.CodeByIndex: "workspace.code:by_index",
    questions.HottestCode: "workspace.code:hottest",
    questions.LinesWithCode: "workspace.code:lines_with_code",
    questions.WhyNoCode: "workspace.code:why_none",
    questions.FindLoops: "workspace.loops:loops",
    questions.Summarise: "analysis.lines.summary:summarise",
    questions.Details: "analysis.lines.details:line_details",
    questions.Flames: "analysis.lines.flame:flame_graph",
    questions.ExportProfile: "analysis.lines.export:export_profile",
    questions.ReportTasks: "analysis.tasks.report:report_tasks",
    questions.ChartTasks: "analysis.tasks.charts:chart_tasks",
    questions.ExportGraph: "analysis.tasks.charts:export_graph",
    questions.ExportTimeline: "analysis.tasks.export:export_timeline",
    questions.GroupCalls: "analysis.calls.findings:group_calls",
}
#: So many recordings keep their latest selection in memory.
_KEPT_SELECTIONS = 4


class Setup(NamedTuple):
    """What a workspace is made from."""

    root: str
    #: Recordings, and folders of recordings or binaries, outside the root.
    others: tuple[str, ...] = ()
    sysroot: str = ""
    debuginfod: bool = False
    #: If any are given, only these programs, libraries and objects are asked for code.
    builds: tuple[str, ...] = ()

    def list_files(self, *, is_quick: bool = False) -> Inventory:
        root, others = Path(self.root).resolve(), [Path(path).resolve() for path in self.others]
        return list_files(root, others, read_settings(root)[0], is_quick=is_quick)


class Workspace:
    """A folder's recordings, as of its last scan. Not for use from several threads at once."""

    def __init__(self, setup: Setup | Path, progress: Progress | None = None) -> None:
        self.setup = setup if isinstance(setup, Setup) else Setup(str(setup))
        self.root = Path(self.setup.root).resolve()
        #: Why recordings that were selected since the last scan could not be read.
        self.failures: dict[Recording, str] = {}
        self._progress, self._cache = progress or (lambda message, fraction: None), Cache()
        self._scanner = Scanner(self._cache, self.root, self._progress)
        self._indexer: Indexer | None = None
        self._settings_problems: list[Problem] = []
        self._entries: dict[Recording, Entry] = {}
        self._selections: dict[str, tuple[Filter, SelectedFacts]] = {}

    def answer(self, question: Question[Answer]) -> Answer:
        """Raises ``HotlensError``, which names the recording if the question is about one."""
        if not isinstance(question, AboutRecording):
            return cast(Answer, self._compute(question))
        with explained(self.relative(question.recording.path)):
            if not question.cached_as:
                return cast(Answer, self._compute(question))
            key = question, self.entry(question.recording).version
            return cast(
                Answer, self._cache.get(key, question.cached_as, lambda: self._compute(question))
            )

    def scan(self, listed: Inventory | None = None) -> None:
        """Look at the files again, or at those just listed."""
        settings, self._settings_problems = read_settings(self.root)
        inventory = listed or self.setup.list_files()
        if not inventory.is_identified:
            self._scanner.identify(inventory)
        sysroot = Path(self.setup.sysroot) if self.setup.sysroot else None
        identities = FileMemo[Identity | None](
            self._cache, ("identities", self.root), Identity | None
        )
        environment = Environment(
            self.root,
            settings,
            inventory,
            sysroot,
            self.setup.debuginfod,
            self._progress,
            identities,
        )
        self._indexer = self._indexer or Indexer(environment, self._cache)
        self._indexer.environment = environment
        self.failures.clear()
        self._entries.clear()

    def add(self, paths: Sequence[str]) -> None:
        """Also search these files and folders."""
        self.setup = self.setup._replace(others=(*self.setup.others, *paths))
        self.scan()

    @property
    def indexer(self) -> Indexer:
        if self._indexer is None:
            self.scan()
        assert self._indexer
        return self._indexer

    def problems(self) -> list[Problem]:
        """Return those of the workspace itself: its settings, its folders, the cache, the store."""
        found, failures = self.indexer.environment.inventory, (self._cache, self.indexer.store)
        return [
            *self._settings_problems,
            *found.problems,
            *(f.problem for f in failures if f.problem),
        ]

    def recordings(self) -> list[Recording]:
        """Return all that were found, newest first."""
        return self.indexer.environment.inventory.recordings

    def recordings_at(self, path: str | Path) -> list[Recording]:
        """Return the recordings at or under a path that the user named; there must be some."""
        if found := named_by(self.recordings(), [str(Path(path).resolve())]):
            return found
        cause = "it holds no recording" if os.path.exists(path) else "no such file or folder"
        raise HotlensError(f"{self.relative(str(path))}: {cause}")

    def entry(self, recording: Recording) -> Entry:
        if recording not in self._entries:
            with explained(self.relative(recording.path)):
                self._entries[recording] = self.indexer.entry(recording)
        return self._entries[recording]

    def select(self, recording: Recording, filter: Filter) -> "SelectedFacts":
        """Place a recording once, and apply a filter to it."""
        from hotlens.analysis.select import select
        from hotlens.analysis.selected import SelectedFacts

        entry = self.entry(recording)
        last_filter, last = self._selections.pop(entry.version, (None, None))
        if not last or last_filter != filter:
            with explained(self.relative(recording.path)):
                recorded = last.recorded if last else self.indexer.facts(entry)
                placement = last.placement if last else self.indexer.placement(entry, recorded)
                facts, notes = select(recorded, filter)
            last = SelectedFacts(facts, placement, recorded, notes, last.lasting if last else {})
        self._selections[entry.version] = filter, last
        if len(self._selections) > _KEPT_SELECTIONS:
            del self._selections[next(iter(self._selections))]
        return last

    def relative(self, path: str) -> str:
        return relative_to(self.root, path)

    def _compute(self, question: Question[Any]) -> object:
        answerer = ANSWERERS[type(question)]
        if isinstance(question, AboutRecording) and answerer.startswith("analysis."):
            selected = self.select(question.recording, question.filter)
            return resolve_name(f"hotlens.{answerer}")(selected, question)
        return resolve_name(f"hotlens.{answerer}")(self, question)


class RecordingError(HotlensError):
    """A failure on one recording, which the message names."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name}: {cause}")
        self.cause = cause


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn any failure on one recording into a message, so that the others keep working."""
    try:
        yield
    except RecordingError:
        raise
    except HotlensError as error:
        raise RecordingError(name, str(error)) from None
    except OSError as error:
        file = f" {error.filename}" if error.filename else ""
        raise RecordingError(name, f"cannot read{file}: {error.strerror or error}") from None
    except MemoryError:
        raise RecordingError(name, "it does not fit in memory; record a shorter run") from None
    except Exception as error:
        raise RecordingError(name, unforeseen(error)) from None
