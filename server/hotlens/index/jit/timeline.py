"""Which of many overlapping ranges held an address at a given moment."""

import numpy as np


class Timeline:
    """Ranges of points, laid down in order, each over those before it.

    It is a segment tree: a range is kept in at most two nodes of each level, and a point is
    looked up in one, so a runtime that reuses one buffer for all its code costs no more.
    """

    def __init__(self, starts: np.ndarray, ends: np.ndarray) -> None:
        """Range ``i`` covers the points from ``starts[i]`` up to, not including, ``ends[i]``."""
        self._stride = len(starts) + 1
        self._levels: list[np.ndarray] = []
        order = np.flatnonzero(starts < ends)
        low, high = starts[order].astype(np.int64), ends[order].astype(np.int64)
        while len(order):
            left, right = low % 2 == 1, high % 2 == 1
            nodes = np.concatenate([low[left], high[right] - 1])
            keys = nodes * self._stride + np.concatenate([order[left], order[right]])
            self._levels.append(np.sort(np.append(keys, -1)))
            low, high = (low + 1) // 2, high // 2
            low, high, order = (column[low < high] for column in (low, high, order))

    def latest(self, points: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
        """Return, of the first ``counts`` ranges, the last that covers each point, or -1."""
        found = np.full(len(points), -1, np.int64)
        for level, keys in enumerate(self._levels):
            first = (points.astype(np.int64) >> level) * self._stride
            np.maximum(found, keys[np.searchsorted(keys, first + counts) - 1] - first, out=found)
        return found
