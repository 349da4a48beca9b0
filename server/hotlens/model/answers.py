"""Answers about lines: plain data that needs no numpy and can cross a process boundary.

Files are absolute workspace paths. Lines are 1-based and, unless a type says otherwise, are
those of the recorded version of the file; ``workspace.edits`` moves them to today's text.
A tuple of values runs parallel to its summary's ``metrics``.
"""

from typing import Literal

from msgspec import Struct

from hotlens.model.metrics import Metric
from hotlens.model.problems import Problem
from hotlens.model.recordings import Recording, Run, SourceVersion

Values = tuple[int, ...]
#: None where the format cannot give a total.
Totals = tuple[int | None, ...]


class Filter(Struct, frozen=True, kw_only=True):
    """Which samples and spans count."""

    thread: int | None = None
    #: Seconds from the recording's first sample or span.
    start: float | None = None
    end: float | None = None
    #: The name of a kernel, primitive or layer; may be a glob pattern.
    kernel: str | None = None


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


class TaskStatistics(Struct, frozen=True):
    """The durations of a line's tasks, in the unit of the ``time`` metric."""

    count: int
    total: int
    mean: float
    median: float
    p95: float
    maximum: int
    #: Sums over the tasks.
    counters: dict[str, float] = {}


class LineCost(Struct, frozen=True, array_like=True, gc=False):
    self: Values
    total: Totals
    #: The instructions whose innermost workspace line this is, in the code that was kept.
    instructions: int = 0
    tasks: TaskStatistics | None = None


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


class Unplaced(Struct, frozen=True, array_like=True):
    """Cost that reached no workspace line, by the name that it has."""

    name: str
    reason: str
    self: Values
    tasks: TaskStatistics | None = None


class Finding(Struct, frozen=True, omit_defaults=True):
    """A conclusion about a line, for its hover."""

    line: int
    sentence: str
    #: A few words for a code lens; empty for none.
    label: str = ""
    #: ``warning`` also shows as a diagnostic.
    severity: Literal["info", "warning"] = "info"
    #: Lines of fixed-width text that follow the sentence, such as a histogram.
    figure: tuple[str, ...] = ()
    #: Arguments of ``hotlens`` that a click on the lens offers to run on the user's program.
    action: tuple[str, ...] = ()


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
    #: Its spans are calls of functions, not tasks.
    counts_calls: bool = False


class Link(Struct, frozen=True, array_like=True):
    """A caller or callee of a line, and the cost that went that way."""

    name: str
    values: Values
    #: Its line, if that lies in the workspace.
    file: str | None = None
    line: int | None = None
    #: The callee is a runtime's spin or wait loop.
    is_waiting: bool = False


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


Details = dict[str, dict[int, LineDetail]]


class ShownRecording(Struct, kw_only=True):
    """A recording that was read, with its answers."""

    recording: Recording
    summary: Summary
    #: By workspace file, the version that the line numbers refer to.
    sources: dict[str, SourceVersion]
    #: Empty unless the snapshot was taken with details.
    details: Details = {}

    @property
    def span_noun(self) -> str:
        """What its ``tasks`` metric counts."""
        return "call" if self.summary.counts_calls else "task"


class Status(Struct, frozen=True):
    recording: Recording
    state: Literal["ok", "partial", "error", "unread"]
    #: Every cause with its remedy; empty if there is nothing to say.
    message: str = ""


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
    warnings: list[str]
    #: Values are percentages of each run's total.
    is_share: bool = False
