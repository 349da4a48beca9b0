"""The answer behind a flame graph."""

from msgspec import Struct

from hotlens.model.answers import Waiting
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


class FlameGraph(Struct, frozen=True):
    recording: str
    metric: Metric
    whole: int
    #: Boxes too thin to see are left out.
    flames: list[Flame]
