"""Answers about lines: plain data that needs no numpy and can cross a process boundary.

Files are absolute workspace paths. Lines are 1-based and, unless a type says otherwise, are
those of the recorded version of the file; ``workspace.edits`` moves them to today's text.
A tuple of values runs parallel to its summary's ``metrics``.
"""

import math
from typing import Literal

from msgspec import Struct

from hotlens.model.findings import Finding
from hotlens.model.metrics import Metric
from hotlens.model.problems import Problem, UsageError
from hotlens.model.recordings import Recording, Run, SourceVersion
from hotlens.model.task_answers import TaskStatistics

Values = tuple[int, ...]
#: None where the format cannot give a total.
Totals = tuple[int | None, ...]
#: ``tasks``, ``calls`` and ``timings`` are the kinds of spans. ``kernels`` are generated at run
#: time or for a GPU, and a ``listing`` is a disassembler's text.
Holding = Literal["tasks", "calls", "timings", "gpu run", "kernels", "log", "listing"]


class Filter(Struct, frozen=True, kw_only=True):
    """Which samples and spans count."""

    thread: int | None = None
    #: Seconds from the recording's first sample or span. The end itself is left out.
    start: float | None = None
    end: float | None = None
    #: The name of a kernel, primitive or layer; may be a glob pattern.
    kernel: str | None = None

    def check(self) -> None:
        if not all(math.isfinite(time or 0) for time in (self.start, self.end)):
            raise UsageError("--from and --to take finite numbers of seconds")
        if self.end is not None and self.end < (self.start or 0):
            raise UsageError("--to must not come before --from")


class FilterNote(Struct, frozen=True):
    """A part of a filter that did not do what it says."""

    part: Literal["thread", "time", "kernel", "all"]
    #: ``unrecorded``: rows were kept for lack of threads or times. ``untimed lines``: samples were
    #: kept without their lines.
    outcome: Literal["no match", "unrecorded", "untimed lines"]


class Selection(Struct, frozen=True, kw_only=True):
    """What the user has picked. Paths are absolute, and name a recording or a folder of them."""

    #: If given, exactly the recordings at or under these paths are shown.
    only: tuple[str, ...] = ()
    #: Each takes the place of the newest recording of its kind.
    chosen: tuple[str, ...] = ()
    #: Several recordings here are repeated runs, whose spread gives the noise.
    baseline: tuple[str, ...] = ()
    #: ``share`` compares shares of each run's total.
    compare: Literal["absolute", "share"] = "absolute"
    #: Iterations of the (baseline, shown) runs; absolute costs are divided by them.
    iterations: tuple[float, float] = (1.0, 1.0)
    filter: Filter = Filter()


class Accounting(Struct, frozen=True):
    """Where one metric's whole went."""

    placed: int
    outside: int
    unresolved: int

    @property
    def whole(self) -> int:
        return self.placed + self.outside + self.unresolved


class NoWork(Struct, frozen=True, array_like=True):
    """The parts of a sampled cost that are no work."""

    waiting: Values
    #: A threading runtime's own code: scheduling, creating tasks, taking free locks.
    runtime: Values


class LineCost(Struct, frozen=True, array_like=True, gc=False):
    self: Values
    total: Totals
    #: The instructions whose innermost workspace line this is, in the code that was kept.
    instructions: int = 0
    tasks: TaskStatistics | None = None
    #: How many functions and kernels hold instructions of it, or of calls inlined at it.
    copies: int = 0
    #: Of its self cost.
    no_work: NoWork | None = None

    def work(self, column: int) -> int:
        """Return the self cost by which lines are ranked."""
        lost = self.no_work
        return self.self[column] - (lost.waiting[column] + lost.runtime[column] if lost else 0)


class FunctionCost(Struct, frozen=True, array_like=True):
    """A symbol, kernel or task name. Self is the cost at its own addresses."""

    name: str
    module: str
    self: Values
    total: Totals
    instructions: int | None = None
    #: Its definition, if that lies in the workspace.
    file: str | None = None
    line: int | None = None
    kind: Literal["function", "jit", "gpu", "task"] = "function"
    symbol: str = ""
    labels: dict[str, str] = {}


class Definition(Struct, frozen=True, array_like=True):
    """A function, inlined or not, or a task in a workspace file. Self adds up its lines'."""

    name: str
    line: int
    self: Values
    total: Totals
    instructions: int = 0


class Waiting(Struct, frozen=True, array_like=True):
    """A threading runtime's spin or wait loop."""

    runtime: str
    #: False where the runtime has no symbols, so that it may as well be scheduling.
    is_certain: bool = True


class Unplaced(Struct, frozen=True, array_like=True):
    """Cost that reached no workspace line, by the name that it has."""

    name: str
    reason: Literal["outside", "withheld", "unresolved"]
    #: What the recording lacks for it, if it is unresolved or on line 0.
    lack: str
    self: Values
    tasks: TaskStatistics | None = None
    waiting: Waiting | None = None


class FileCosts(Struct):
    lines: dict[int, LineCost] = {}
    definitions: list[Definition] = []
    findings: list[Finding] = []


class Summary(Struct, kw_only=True):
    """One recording on the workspace's lines."""

    #: The first is the default one to show.
    metrics: list[Metric] = []
    accounting: list[Accounting] = []
    files: dict[str, FileCosts] = {}
    #: Hottest first.
    functions: list[FunctionCost] = []
    unplaced: list[Unplaced] = []
    problems: list[Problem] = []
    run: Run
    #: The ids of the threads that have samples or spans, and the seconds that those cover.
    threads: list[int] = []
    seconds: float | None = None
    #: The workspace files that the recorded code names, with or without numbers.
    known_files: list[str] = []
    holds: frozenset[Holding] = frozenset()
    filter_notes: list[FilterNote] = []
    no_work: NoWork | None = None


class Link(Struct, frozen=True, array_like=True):
    """A caller or callee of a line, and the cost that went that way."""

    name: str
    values: Values
    #: Its line, if that lies in the workspace.
    file: str | None = None
    line: int | None = None
    waiting: Waiting | None = None


class HotInstruction(Struct, frozen=True, array_like=True):
    code: str
    offset: int
    text: str
    values: Values


class Copy(Struct, frozen=True, array_like=True):
    """A function or kernel that holds instructions of a line."""

    #: An index into the recording's codes.
    index: int
    name: str
    instructions: int
    values: Values
    labels: dict[str, str] = {}


class LineDetail(Struct, omit_defaults=True):
    """What a hover adds to a line's numbers. Each list is hottest first."""

    callers: list[Link] = []
    callees: list[Link] = []
    instructions: list[HotInstruction] = []
    copies: list[Copy] = []


class ShownRecording(Struct, kw_only=True):
    """A recording that was read, with its answers."""

    recording: Recording
    summary: Summary
    #: By workspace file, the version that the line numbers refer to.
    sources: dict[str, SourceVersion]
    #: What the filter did not do here. They are among the summary's problems too.
    filter_problems: list[Problem] = []

    @property
    def span_noun(self) -> str:
        """What its spans are."""
        return "task" if "tasks" in self.summary.holds else "call"


class Status(Struct, frozen=True):
    recording: Recording
    state: Literal["ok", "partial", "error", "unread"]
    #: The most serious first.
    problems: tuple[Problem, ...] = ()

    @property
    def message(self) -> str:
        return "\n".join(map(str, self.problems))


class Snapshot(Struct, kw_only=True):
    """A workspace at one moment. Nothing changes it, so requests can share it."""

    root: str
    selection: Selection = Selection()
    #: Every recording that was found, newest first.
    statuses: list[Status] = []
    #: Most important kind first.
    shown: list[ShownRecording] = []
    baseline: list[ShownRecording] = []
    #: The baseline against the shown recording of its kind, whose path is ``compared``.
    comparison: "Comparison | None" = None
    compared: str = ""
    #: About the workspace itself: its settings, unreadable folders, the cache.
    problems: list[Problem] = []

    @property
    def recordings(self) -> tuple[Recording, ...]:
        return tuple(shown.recording for shown in self.shown)


class Change(Struct, frozen=True, kw_only=True):
    """One line's self cost before and after. Lines are those of the two recorded versions."""

    file: str
    #: None if the line was removed, or added.
    line: int | None
    before_line: int | None
    metric: Metric
    before: float
    after: float
    #: A difference of up to this much is no change.
    noise: float = 0.0

    @property
    def is_significant(self) -> bool:
        return abs(self.after - self.before) > self.noise


class Comparison(Struct, kw_only=True):
    #: Largest change first.
    lines: list[Change]
    #: The same for each metric's whole; ``file`` is empty.
    totals: list[Change]
    #: The commands, and the CPUs, of the runs that name one; each once.
    commands: list[str]
    cpus: list[str]
    #: The files that are left out, since a recorded version of each is lost.
    lost_files: list[str]
    #: What is wrong with each run, after its name.
    problems: list[Problem] = []
    #: Values are percentages of each run's total.
    is_share: bool = False
