"""The answer behind a flame graph."""

from bisect import bisect_right
from collections.abc import Sequence

from msgspec import Struct

from hotlens.model.answers import Change, Waiting
from hotlens.model.metrics import Metric


class Flame(Struct, frozen=True, array_like=True):
    """One box. It covers ``value`` from ``start``, in the graph's metric."""

    name: str
    #: 0 for the outermost frames.
    depth: int
    start: int
    value: int
    #: The function's hottest line under these callers, in the file's recorded version.
    file: str | None
    line: int | None
    waiting: Waiting | None = None


class Activity(Struct, frozen=True, array_like=True):
    """How busy a thread was in each of the equal slices of a run."""

    #: None for the threads that have no lane of their own, or if none are recorded.
    thread: int | None
    values: list[int]


class FlameGraph(Struct, frozen=True):
    recording: str
    metric: Metric
    whole: int
    #: Boxes too thin to see are left out.
    flames: list[Flame]
    #: The same stacks merged from the innermost frame out, which has depth 0.
    inverted: list[Flame]
    #: Whether any box was left out of ``flames``.
    is_thinned: bool
    #: Over the whole recording's seconds; empty if it has no times.
    activity: list[Activity]


class FlameChanges(Struct, frozen=True):
    #: Parallel to the graph's boxes.
    boxes: list[Change]
    #: The outermost boxes that only the baseline has, largest first, each after its caller.
    gone: list[tuple[Flame | None, Flame, Change]]


def parents_of(flames: Sequence[Flame]) -> list[int]:
    """Return the index of the box that each stands on, or -1."""
    keys = [(flame.depth, flame.start) for flame in flames]
    return [bisect_right(keys, (depth - 1, start)) - 1 for depth, start in keys]
