"""The timed calls of one function, and their groups."""

from typing import Literal

import numpy as np
from msgspec import Struct

from hotlens.model.benchmarks import Origin
from hotlens.model.task_answers import Histogram

Measure = Literal["instructions", "cycles", "time"]
_BINS = 48


class Calls(Struct, kw_only=True):
    """Columns whose row is the call's number. A call that was not measured has zeros."""

    #: Nanoseconds; whole microseconds' worth unless there is an ``origin``.
    time: np.ndarray
    cycles: np.ndarray
    instructions: np.ndarray
    #: Only Hotlens records these: ns from the first call, the thread's number, and ``rax``.
    start: np.ndarray | None = None
    thread: np.ndarray | None = None
    result: np.ndarray | None = None
    origin: Origin | None = None
    #: False for a damaged row and for a call that did not return. None: all are True.
    is_measured: np.ndarray | None = None
    #: The later calls, which were beyond the limit.
    n_dropped: int = 0

    def measured(self) -> np.ndarray:
        """Return the numbers of the calls that have a cost."""
        if self.origin:
            return np.flatnonzero(self.time)
        everything = np.arange(len(self.time))
        return everything if self.is_measured is None else everything[self.is_measured]


class Cluster(Struct, kw_only=True):
    #: Call numbers, ascending.
    calls: np.ndarray
    #: Its share of the cost of all calls, from 0 to 1.
    weight: float
    representative: int


class Behaviours(Struct, kw_only=True):
    #: Heaviest first.
    clusters: list[Cluster]
    #: The calls that are in no cluster.
    noise: np.ndarray
    measure: Measure
    #: Per call, its cost in that measure.
    cost: np.ndarray

    @property
    def unit(self) -> str:
        return "ns" if self.measure == "time" else self.measure

    def median(self, cluster: Cluster) -> float:
        return float(np.median(self.cost[cluster.calls]))

    def error(self) -> float:
        """Return by what share the representatives, each times its calls, miss the real cost."""
        measured = sum(self.cost[c.calls].sum(dtype=float) for c in self.clusters)
        predicted = sum(len(c.calls) * float(self.cost[c.representative]) for c in self.clusters)
        return float(predicted / measured - 1) if measured else 0.0

    def histogram(self) -> Histogram | None:
        """Count the costs in bins of equal ratio, of which only the outer bounds are given."""
        if not len(cost := self.cost[self.cost > 0]):
            return None
        counts = np.histogram(np.log(cost), _BINS)[0].tolist()
        return Histogram([int(cost.min()), int(cost.max())], counts)
