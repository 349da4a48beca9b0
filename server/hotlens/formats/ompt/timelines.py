"""Arithmetic on stretches of time."""

from dataclasses import dataclass

import numpy as np

from hotlens.model.columns import Ragged
from hotlens.model.spans import LATEST


@dataclass
class Pieces:
    """Stretches of time, each with a number that says what it is."""

    start: np.ndarray
    end: np.ndarray
    label: np.ndarray

    def take(self, rows: np.ndarray) -> "Pieces":
        return Pieces(self.start[rows], self.end[rows], self.label[rows])

    @property
    def length(self) -> np.ndarray:
        return np.asarray(self.end - self.start)


def joined(*parts: Pieces) -> Pieces:
    columns = zip(*((part.start, part.end, part.label) for part in parts), strict=True)
    return Pieces(*map(np.concatenate, columns))


def innermost(nested: Pieces) -> Pieces:
    """Cut the time that some pieces cover into the stretches in which each is the innermost."""
    nested = nested.take(np.flatnonzero(nested.end > nested.start))
    nested = nested.take(np.lexsort((-nested.end, nested.start)))
    size = len(nested.label)
    times = np.concatenate([nested.end, nested.start])
    order = np.argsort(times, kind="stable")
    times, is_start = times[order], order >= size
    depth = np.cumsum(np.where(is_start, 1, -1))
    # After any step, the innermost is the last that began at the depth that is reached.
    by_depth = np.argsort(depth.astype(np.uint16), kind="stable")
    last_start = np.maximum.accumulate(np.where(is_start[by_depth], np.arange(2 * size), 0))
    owner = np.empty(2 * size, np.int64)
    owner[by_depth] = order[by_depth[last_start]] - size
    kept = np.flatnonzero((depth[:-1] > 0) & (np.diff(times) > 0))
    return Pieces(times[kept], times[kept + 1], nested.label[owner[kept]])


def longest_lasting(pieces: Pieces) -> Pieces:
    """Return, in order, the stretches in which each piece is the one present that ends last."""
    pieces = pieces.take(np.argsort(pieces.start, kind="stable"))
    pieces = pieces.take(pieces.end > np.append(0, np.maximum.accumulate(pieces.end))[:-1])
    following = np.append(pieces.start, LATEST)[1:]
    return Pieces(pieces.start, np.minimum(pieces.end, following), pieces.label)


def overlaid(pieces: Pieces, timeline: Pieces) -> tuple[Pieces, np.ndarray]:
    """Cut pieces along ascending ones. Also return the label of those for each part, or -1."""
    bounds = np.concatenate([[0], np.stack([timeline.start, timeline.end], 1).ravel(), [LATEST]])
    labels = np.full(len(bounds) - 1, -1)
    labels[1::2] = timeline.label
    firsts = np.searchsorted(bounds, pieces.start, "right") - 1
    met = Ragged.from_ranges(firsts, np.maximum(np.searchsorted(bounds, pieces.end), firsts))
    parts = pieces.take(met.owners())
    parts.start = np.maximum(parts.start, bounds[met.items])
    parts.end = np.minimum(parts.end, bounds[met.items + 1])
    kept = np.flatnonzero(parts.end > parts.start)
    return parts.take(kept), labels[met.items[kept]]
