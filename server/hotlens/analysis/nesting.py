"""How the spans of each thread nest."""

from dataclasses import dataclass

import numpy as np

from hotlens.model.columns import Ragged, add_up
from hotlens.model.spans import Spans


@dataclass
class Nesting:
    #: Per span, the span directly around it on its thread, or -1, and how many are around it.
    parent: np.ndarray
    depth: np.ndarray
    #: Its duration less that of the spans directly within it.
    own_time: np.ndarray


def nest(spans: Spans) -> Nesting:
    """Nest the spans. One that outlasts the span in which it starts is cut at that one's end."""
    parent = np.full(len(spans.start), -1, np.int64)
    depth = np.zeros(len(parent), np.int64)
    end = spans.end.copy()
    order = np.lexsort((-spans.end, spans.start, spans.thread))
    threads, starts, ends = (c[order].tolist() for c in (spans.thread, spans.start, spans.end))
    around: list[int] = []
    parents, depths = [], []
    for row, (thread, start) in enumerate(zip(threads, starts, strict=True)):
        while around and (threads[around[-1]] != thread or ends[around[-1]] <= start):
            around.pop()
        if around:
            ends[row] = min(ends[row], ends[around[-1]])
        parents.append(around[-1] if around else -1)
        depths.append(len(around))
        around.append(row)
    rows = np.array(parents, np.int64)
    parent[order], depth[order], end[order] = np.where(rows >= 0, order[rows], -1), depths, ends
    duration, inner = end - spans.start, parent >= 0
    return Nesting(parent, depth, duration - add_up(parent[inner], duration[inner], len(parent)))


def stacks_of(frame: np.ndarray, nesting: Nesting) -> tuple[Ragged, np.ndarray]:
    """Return the distinct stacks of frames that the spans form, and each span's."""
    rows: list[tuple[int, ...]] = []
    stack = np.full(len(frame) + 1, -1, np.int64)  # The extra entry serves the parent -1.
    by_depth = np.argsort(nesting.depth, kind="stable")
    size = int(frame.max(initial=0)) + 1
    for level in np.split(by_depth, np.flatnonzero(np.diff(nesting.depth[by_depth])) + 1):
        keys = (stack[nesting.parent[level]] + 1) * size + frame[level]
        distinct, inverse = np.unique(keys, return_inverse=True)
        stack[level] = len(rows) + inverse
        for key in distinct.tolist():
            outer = rows[key // size - 1] if key >= size else ()
            # Direct recursion adds nothing to any answer, and would make deep stacks quadratic.
            rows.append(outer if outer[:1] == (key % size,) else (key % size, *outer))
    return Ragged.from_rows(rows), stack[:-1]
