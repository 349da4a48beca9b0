"""The Spans fact. It is written into the store by field name: add fields with a default."""

from enum import IntEnum
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from hotlens.model.columns import Ragged, add_up

#: Readers take a later time or a longer span for damage, so that sums stay within 64 bits.
LATEST, LONGEST = 1 << 62, 1 << 52


class Regions(Struct):
    """Parallel regions, in the order in which they start."""

    id: np.ndarray
    start: np.ndarray
    end: np.ndarray
    #: An index into ``Facts.frames``, and how many threads took part.
    frame: np.ndarray | None = None
    threads: np.ndarray | None = None


class Intervals(Struct, kw_only=True, omit_defaults=True):
    """Stretches of time on threads, one row each."""

    thread: np.ndarray
    #: int64, in the spans' unit.
    start: np.ndarray
    end: np.ndarray
    #: Where a time range has clipped them: two rows, with the starts and ends as recorded.
    unclipped: np.ndarray | None = None

    def recorded_times(self) -> tuple[np.ndarray, np.ndarray]:
        whole = self.unclipped
        return (self.start, self.end) if whole is None else (whole[0], whole[1])


class Use(IntEnum):
    """What became of a stretch of a thread's time. The numbers are stored."""

    #: The whole run. All other stretches lie within this one, and never overlap each other.
    RUN = 0
    #: Work outside the parallel regions.
    SERIAL_WORK = 1
    #: Idle during the serial code that precedes a region, or that follows the last.
    BEFORE_REGION = 2
    AFTER_REGION = 3
    #: Idle while one thread runs a block or a region alone.
    ALONE = 4
    #: Idle during a region whose team is smaller.
    LEFT_OUT = 5
    IMBALANCE = 6
    LOCK = 7
    DEPENDENCE = 8
    OVERHEAD = 9
    START_UP = 10


class Stretches(Intervals, kw_only=True):
    #: Per row, an index into ``Facts.frames``: its cause.
    frame: np.ndarray
    #: Per row, a ``Use`` or the number of a lock.
    what: np.ndarray


class ThreadTime(Struct, kw_only=True):
    """Where the threads' time went. What no stretch accounts for is work in parallel."""

    uses: Stretches
    #: When locks were held. Short holds are summed into longer ones.
    holds: Stretches
    n_threads: int
    #: That the program could run on; 0 if unknown.
    n_cores: int
    #: The share of the whole run's thread time in which threads were ready and had no core.
    starved_share: float = 0.0
    #: False if the program was killed, so that the run ends at its last event.
    has_ended: bool = True
    #: False if the recorder saw neither locks nor the program's start.
    is_whole: bool


class Strands(Struct):
    """The tasks cut wherever they create or await others, with every ordering between the parts."""

    #: Per strand, its task's row, or -1. A task's strands are adjacent and in order.
    row: np.ndarray
    #: How long it ran; None if each task is one strand.
    time: np.ndarray | None
    #: Two rows of strands: each of the first precedes the one below it.
    edges: np.ndarray


class Spans(Intervals, kw_only=True, tag=True):
    """What all timed spans have. A column that is None was not recorded."""

    #: Per row, an index into ``Facts.frames``.
    frame: np.ndarray
    unit: Literal["ns", "cycles"] = "ns"
    #: Per-span counters by name.
    counters: dict[str, np.ndarray] = {}
    #: Per row, whether spans within it may have been lost, which leaves its self time unknown.
    is_doubtful: np.ndarray | None = None
    #: Per row, whether it began outside the selection: its time counts, but it is not counted.
    is_continued: np.ndarray | None = None
    #: For exports: the frames' names as recorded, and columns that mean nothing to Hotlens.
    names: list[str] = []
    attributes: dict[str, np.ndarray] = {}

    def as_tasks(self) -> "Tasks":
        """See any spans as explicit tasks, of whose scheduling nothing is known."""
        return Tasks(**{name: getattr(self, name) for name in Spans.__struct_fields__})

    def columns(self) -> dict[str, np.ndarray]:
        """Return the fields that have an entry per row."""
        fields = structs.asdict(self).items()
        return {
            name: value
            for name, value in fields
            if isinstance(value, np.ndarray) and name not in ("edges", "unclipped")
        }


class Tasks(Spans, kw_only=True):
    """Scheduled tasks. A span within another interrupts it."""

    #: Per row, whether the program created the task itself. None means that all are explicit.
    explicit: np.ndarray | None = None
    #: Per row, the row of its task's first piece: an untied task runs in several.
    task: np.ndarray | None = None
    #: Per row, whether it counts as work. By default the explicit tasks do.
    is_work: np.ndarray | None = None
    #: Per task, how long it ran, less nested tasks and waits.
    busy: np.ndarray | None = None
    numa: np.ndarray | None = None
    #: Per row, an index into ``regions``, or -1.
    region: np.ndarray | None = None
    regions: Regions | None = None
    #: Per row, the row of the task that created it, or -1.
    parent: np.ndarray | None = None
    #: The dependences, as two rows of rows: each of the first precedes the one below it.
    edges: np.ndarray | None = None
    strands: Strands | None = None
    #: Barriers and taskwaits. Each lies within a span, and encloses the tasks run meanwhile.
    waits: Intervals | None = None
    thread_time: ThreadTime | None = None

    def as_tasks(self) -> "Tasks":
        return self

    def explicit_rows(self) -> np.ndarray:
        return np.ones(len(self.frame), bool) if self.explicit is None else self.explicit

    def work_rows(self) -> np.ndarray:
        return self.explicit_rows() if self.is_work is None else self.is_work

    def first_pieces(self) -> np.ndarray:
        """Return, per row, whether it stands for its task."""
        size = len(self.frame)
        return np.ones(size, bool) if self.task is None else self.task == np.arange(size)

    def by_task(self, values: np.ndarray) -> np.ndarray:
        """Move the values of a task's pieces to its first."""
        return values if self.task is None else add_up(self.task, values, len(values))


class TracedCalls(Spans, kw_only=True):
    """A span within another was called by it, so time outside the workspace goes to its caller."""

    #: Per row, whether it ran on a GPU. That time is a metric of its own.
    is_on_gpu: np.ndarray | None = None
    #: Per row, the row of the call that launched it, or -1.
    launcher: np.ndarray | None = None
    #: In a selection, which may lack those calls: their stacks, which ``launcher`` then indexes.
    launch_stacks: Ragged | None = None


class TimedCalls(Spans, kw_only=True):
    """The calls of one function, which say nothing of each other."""

    #: Per row, the number of the call, from 0.
    call: np.ndarray


def is_plausible(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Tell times that a clock can have given from damaged ones."""
    return np.asarray((start > -LATEST) & (start <= end) & (end < LATEST) & (end - start < LONGEST))
