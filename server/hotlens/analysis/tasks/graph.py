"""Longest paths through a task graph, in linear time and without recursion."""

from itertools import accumulate

import numpy as np

from hotlens.analysis.tasks.trace import Trace
from hotlens.model.problems import HotlensError


class Graph:
    """Its nodes are strands where the trace has them, and else tasks."""

    def __init__(self, trace: Trace) -> None:
        spans = trace.spans
        assert spans.edges is not None
        if spans.strands:
            row, time, edges = spans.strands.row, spans.strands.time, spans.strands.edges
            work = np.append(trace.work, 0)[row]
            time = work if time is None else time * (work > 0)
        else:
            row, time, edges = np.arange(trace.size), trace.work, spans.edges
        #: Per node: its task's row or -1, its work, and its region, or one more for none.
        self.row, self.time = row, time
        self.region = np.append(trace.region, trace.n_regions)[row]
        self._n_regions = trace.n_regions
        rank = _ranks(len(row), edges)
        self._edges = edges[:, np.argsort(rank[edges[0]])].astype(np.int64, order="C")

    def lengths(self, weights: np.ndarray) -> np.ndarray:
        """Return, per node, the weight of the heaviest path that ends with it."""
        own, before = weights.tolist(), [0] * len(weights)
        for source, target in zip(self._edges[0].data, self._edges[1].data, strict=True):
            length = before[source] + own[source]
            if length > before[target]:
                before[target] = length
        return np.asarray(np.array(before, weights.dtype) + weights)

    def longest(self, lengths: np.ndarray) -> np.ndarray:
        """Return the greatest length in each region."""
        longest = np.zeros(self._n_regions + 1, lengths.dtype)
        np.maximum.at(longest, self.region, lengths)
        return longest[:-1]

    def critical_paths(self) -> list[np.ndarray]:
        """Return the nodes of each region's heaviest path, first to last."""
        lengths = self.lengths(self.time)
        sources, targets = self._edges
        is_tight = (lengths[sources] > 0) & (lengths[sources] == (lengths - self.time)[targets])
        previous = np.full(len(lengths), -1)
        previous[targets[is_tight]] = sources[is_tight]
        last = np.full(self._n_regions + 1, -1)
        ends = np.flatnonzero(lengths == np.append(self.longest(lengths), -1)[self.region])
        last[self.region[ends]] = ends
        paths, steps = [], previous.data
        for node in last[:-1].tolist():
            path = []
            while node >= 0:
                path.append(node)
                node = steps[node]
            nodes = np.array(path[::-1], np.int64)
            paths.append(nodes[self.time[nodes] > 0])
        return paths


def _ranks(size: int, edges: np.ndarray) -> np.ndarray:
    """Return each node's place in an order in which all edges point forwards."""
    sources, targets = edges
    if (sources < targets).all():
        return np.arange(size)
    following = targets[np.argsort(sources, kind="stable")].data
    starts = [0, *accumulate(np.bincount(sources, minlength=size).tolist())]
    waiting = np.bincount(targets, minlength=size)
    order, counts = np.flatnonzero(waiting == 0).tolist(), waiting.tolist()
    for node in order:
        for target in following[starts[node] : starts[node + 1]]:
            counts[target] -= 1
            if not counts[target]:
                order.append(target)
    if len(order) < size:
        raise HotlensError("its dependences form a cycle, so it is damaged; record again")
    rank = np.empty(size, np.int64)
    rank[order] = np.arange(size)
    return rank
