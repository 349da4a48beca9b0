"""The Spans fact. It is written into the store by field name: add fields with a default."""

from typing import Literal

import numpy as np
from msgspec import Struct

#: Readers take a later time or a longer span for damage, so that sums stay within 64 bits.
LATEST, LONGEST = 1 << 62, 1 << 52


class Regions(Struct):
    """Parallel regions, in the order in which they start."""

    id: np.ndarray
    start: np.ndarray
    end: np.ndarray


class Waits(Struct):
    """Barriers and taskwaits. Each lies within a span, and encloses the tasks run meanwhile."""

    thread: np.ndarray
    start: np.ndarray
    end: np.ndarray


class Strands(Struct):
    """The tasks cut wherever they create or await others, with every ordering between the parts."""

    #: Per strand, its task's row, or -1. A task's strands are adjacent and in order.
    row: np.ndarray
    #: How long it ran.
    time: np.ndarray
    #: Two rows of strands: each of the first precedes the one below it.
    edges: np.ndarray


class Spans(Struct, kw_only=True, omit_defaults=True):
    """Timed tasks or calls, one row each. A column that is None was not recorded."""

    #: Per row, an index into ``Facts.frames``.
    frame: np.ndarray
    thread: np.ndarray
    #: int64, in ``unit``.
    start: np.ndarray
    end: np.ndarray
    unit: Literal["ns", "cycles"] = "ns"
    #: Per row, whether the program created the task itself. None means that all are explicit.
    explicit: np.ndarray | None = None
    #: Per-task counters by name.
    counters: dict[str, np.ndarray] = {}
    #: A span within a ``tasks`` span interrupts it. One within a ``calls`` span was called by it,
    #: so time outside the workspace goes to the innermost caller inside. ``timings`` are counted
    #: like tasks, but say nothing of scheduling.
    meaning: Literal["tasks", "calls", "timings"] = "timings"
    #: Per row, whether spans within it may have been lost, which leaves its self time unknown.
    is_doubtful: np.ndarray | None = None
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
    #: Per row, the row of the task that created it or of the call that launched it, or -1.
    parent: np.ndarray | None = None
    #: Per row, whether it ran on a GPU. That time is a metric of its own.
    is_on_gpu: np.ndarray | None = None
    #: The dependences, as two rows of rows: each of the first precedes the one below it.
    edges: np.ndarray | None = None
    strands: Strands | None = None
    waits: Waits | None = None
    #: Per row of call timings, the number of the call, from 0.
    call: np.ndarray | None = None
    #: For exports: the frames' names as recorded, and columns that mean nothing to Hotlens.
    names: list[str] = []
    attributes: dict[str, np.ndarray] = {}

    def explicit_rows(self) -> np.ndarray:
        return np.ones(len(self.frame), bool) if self.explicit is None else self.explicit

    def work_rows(self) -> np.ndarray:
        return self.explicit_rows() if self.is_work is None else self.is_work

    def first_pieces(self) -> np.ndarray:
        """Return, per row, whether it stands for its task."""
        size = len(self.frame)
        return np.ones(size, bool) if self.task is None else self.task == np.arange(size)


def is_plausible(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Tell times that a clock can have given from damaged ones."""
    return np.asarray((start > -LATEST) & (start <= end) & (end < LATEST) & (end - start < LONGEST))
