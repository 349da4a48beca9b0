"""Answers about tasks. Times are in the trace's unit, and lines are the recorded ones."""

from typing import Literal, get_args

from msgspec import Struct

#: The speed-up that a what-if assumes unless the user names another.
SPEEDUP = 2.0
#: The levels of a call stack that get a lane.
DEEPEST = 40
#: A program scales well if this share of its thread time is useful work.
_WELL = 0.9
#: A smaller share of thread time is not worth a row, or a note on its line.
_NOTABLE = 0.005

LossKind = Literal["serial", "imbalance", "lock", "dependence", "overhead"]
LOSS_KINDS: tuple[LossKind, ...] = get_args(LossKind)
#: Where a loss lies from its line. ``beside``: on threads that the line's region leaves out.
#: ``start``: in the runtime's own start-up.
Position = Literal["at", "before", "after", "beside", "start"]


class TaskStatistics(Struct, frozen=True):
    """The durations of a line's tasks, in the unit of their trace."""

    count: int
    total: int
    mean: float
    median: float
    p95: float
    maximum: int
    #: Sums over the tasks.
    counters: dict[str, int | float] = {}


class TaskName(Struct, frozen=True):
    """A workspace line or, for tasks that reach none, a name."""

    name: str
    file: str | None = None
    line: int | None = None


class Histogram(Struct, frozen=True):
    #: Durations; there is one more of them than of counts.
    bounds: list[int]
    counts: list[int]


class Load(Struct, frozen=True):
    """What some threads did: one of them, or those of a NUMA node."""

    id: int
    threads: int
    tasks: int
    work: int
    idle: int = 0


class TaskLine(Struct, kw_only=True):
    #: An index into ``TaskReport.names``.
    key: int
    is_explicit: bool
    statistics: TaskStatistics
    percentiles: dict[int, float]
    histogram: Histogram
    self_time: int
    #: The part of its self time that counts in the graph.
    work: int
    #: The part that it spent in barriers and taskwaits, if those were recorded.
    waited: int | None
    threads: list[Load]
    nodes: list[Load]
    instructions_per_cycle: float | None
    is_too_small: bool
    #: The busiest thread's work over the mean; at each barrier, where those were recorded.
    imbalance: float | None = None
    #: Its time on the critical paths, and the span if its tasks ran faster. None without a graph.
    critical: int | None = None
    faster_span: int | None = None


class Step(Struct, frozen=True, array_like=True, gc=False):
    """A task on a critical path, and its time there."""

    row: int
    key: int
    thread: int
    start: int
    time: int


class Figures(Struct, kw_only=True):
    """The size of a task graph. Without dependences, only tasks and work are known."""

    tasks: int
    work: int
    edges: int | None = None
    #: In tasks.
    longest_path: int | None = None
    span: int | None = None

    @property
    def parallelism(self) -> float | None:
        return self.work / self.span if self.span else None


class Region(Figures, kw_only=True):
    #: None for the tasks outside every known region.
    id: int | None
    start: int
    duration: int
    critical_path: list[Step] = []
    #: By the key of each line on the critical path: its time there, and the what-if's span.
    shares: dict[int, tuple[int, int]] = {}
    #: The key of its own line, where that was recorded.
    key: int | None = None
    #: The key of a lock that is held for longer than the critical path lasts, and so is the span.
    lock: int | None = None


class Loss(Struct, frozen=True):
    kind: LossKind
    position: Position
    #: An index into ``TaskReport.names``.
    key: int
    #: Summed over the threads.
    time: int
    #: The wall time that removing it would save.
    saving: int


class Part(Struct):
    """The parallel regions of one line or, without a key, the code outside all."""

    key: int | None
    count: int
    duration: int
    lost: dict[LossKind, int]


class Split(Struct, kw_only=True):
    """Threads times wall time, as work and losses."""

    #: Those that are selected, and those that the run had.
    threads: int
    n_threads: int
    #: 0 if unknown.
    n_cores: int
    #: The share of the whole run's thread time in which threads were ready and had no core.
    starved_share: float
    start: int
    duration: int
    whole: int
    #: Largest first.
    losses: list[Loss]
    #: The work outside regions, and that together with the blocks that one thread ran alone.
    serial_work: int
    serial_time: int
    #: By thread, its losses and its work outside regions.
    idle: dict[int, int]
    serial_by_thread: dict[int, int]
    #: False if the program was killed, so that the run ends at its last event.
    has_ended: bool
    #: False if the recorder saw neither locks nor the program's start.
    is_whole: bool
    #: Longest first.
    parts: list[Part] = []

    @property
    def work(self) -> int:
        return self.whole - sum(loss.time for loss in self.losses)

    @property
    def shares(self) -> dict[str, int]:
        lost = {k: sum(x.time for x in self.losses if x.kind == k) for k in LOSS_KINDS}
        return {"work": self.work, **{str(kind): time for kind, time in lost.items()}}

    @property
    def amdahl_bound(self) -> float | None:
        is_known = self.serial_time and self.threads == self.n_threads
        return max(self.work / self.serial_time, 1) if is_known else None

    @property
    def notable(self) -> list[Loss]:
        return [
            x for rank, x in enumerate(self.losses) if x.time >= _NOTABLE * self.whole or not rank
        ]

    @property
    def is_crowded(self) -> bool:
        if self.starved_share:  # Some kernels do not count it.
            return self.starved_share > 1 - _WELL
        return 0 < self.n_cores < self.n_threads

    @property
    def largest_loss(self) -> Loss | None:
        """None if the program scales well."""
        return self.losses[0] if self.losses and self.work < _WELL * self.whole else None


class TaskReport(Figures, kw_only=True):
    """Over several regions the spans add up, and the longest path is the longest of any.

    Where the whole run was seen, work and span include the serial code between the regions.
    """

    unit: str
    is_calls: bool
    speedup: float
    start: int
    duration: int
    names: list[TaskName]
    #: Those that limit the speed-up most come first.
    lines: list[TaskLine]
    regions: list[Region]
    threads: list[Load]
    nodes: list[Load]
    split: Split | None = None
    #: As in ``TaskLine``.
    imbalance: float | None = None


class Point(Struct, frozen=True):
    """A run, or a part of it, on some number of threads."""

    threads: int
    duration: int
    predicted: int | None
    lost: dict[LossKind, int]

    @property
    def work(self) -> int:
        return self.threads * self.duration - sum(self.lost.values())


class Scaling(Struct):
    #: The threads of the run that the predictions come from.
    basis: int
    #: By ascending threads.
    whole: list[Point]
    #: By the line of the regions; None for the code outside all. Longest first.
    parts: dict[TaskName | None, list[Point]]


class Lane(Struct, kw_only=True):
    """A row of a Gantt chart: bars in order of time, as little-endian columns."""

    #: Empty for the further rows of a thread.
    label: str
    #: Drawn faintly, behind the next lane: the thread is in a region, and waits or idles.
    is_background: bool = False
    #: float64, from the start of the trace.
    starts: bytes
    #: float32.
    lengths: bytes
    #: uint32: twice the bar's key, and one more on the critical path.
    marks: bytes


class Node(Struct, frozen=True, array_like=True, gc=False):
    key: int
    tasks: int
    work: int
    is_critical: bool


class Arrow(Struct, frozen=True, array_like=True, gc=False):
    source: int
    target: int
    count: int
    #: The source created the target; otherwise the target depends on it.
    is_creation: bool
    is_critical: bool


class TaskGraph(Struct):
    nodes: list[Node]
    arrows: list[Arrow]
    #: A node is all the tasks of a line.
    is_grouped: bool
    #: How many of the lightest nodes and arrows were left out.
    omitted: int = 0


class TaskCharts(Struct):
    recording: str
    report: TaskReport
    lanes: list[Lane]
    graph: TaskGraph | None


def imbalance(loads: list[Load], threads: int) -> float | None:
    """Return the work per thread of the busiest, over the mean of so many threads."""
    work = sum(load.work for load in loads)
    if not work or threads < 2:
        return None
    return max(load.work / load.threads for load in loads) * threads / work
