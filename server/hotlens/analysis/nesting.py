"""How the spans of each thread nest."""

from array import array
from dataclasses import dataclass

import numpy as np

from hotlens.model import limits
from hotlens.model.columns import Ragged, add_up
from hotlens.model.problems import HotlensError
from hotlens.model.spans import LATEST

#: Spans that overlap without nesting may make this many parts each, on average.
_MOST_PARTS = 16


@dataclass
class Nesting:
    """Parts of spans, by thread and then by start.

    A span is one part, unless it outlasts the span in which it starts: it is cut at that one's end.
    """

    #: Per part, its span.
    row: np.ndarray
    start: np.ndarray
    end: np.ndarray
    #: The part directly around it, or -1, and how many are around it.
    parent: np.ndarray
    depth: np.ndarray
    #: Its duration less that of the parts directly within it.
    own_time: np.ndarray


def nest(thread: np.ndarray, start: np.ndarray, end: np.ndarray) -> Nesting:
    order = _outer_first(thread, start, end)
    threads, size = [], 0
    for rows in np.split(order, np.flatnonzero(np.diff(thread[order])) + 1):
        parts = _nested(rows, start[rows], end[rows]) or _swept(rows, start[rows], end[rows])
        parts[3][parts[3] >= 0] += size
        size += len(parts[0])
        threads.append(parts)
    row, start, end, parent, depth = map(np.concatenate, zip(*threads, strict=True))
    duration = end - start
    inside = add_up(parent, duration, size + 1)[:-1]  # The extra entry takes the parent -1.
    return Nesting(row, start, end, parent, depth, duration - inside)


def stacks_of(frame: np.ndarray, nesting: Nesting) -> tuple[Ragged, np.ndarray]:
    """Return the distinct stacks that the spans' frames form, and each part's."""
    frame = frame[nesting.row]
    rows: list[tuple[int, ...]] = []
    stack = np.full(len(frame) + 1, -1, np.int64)  # The extra entry serves the parent -1.
    by_depth = stable_order(nesting.depth)
    size = int(frame.max(initial=0)) + 1
    for level in np.split(by_depth, np.flatnonzero(np.diff(nesting.depth[by_depth])) + 1):
        distinct, inverse = numbered((stack[nesting.parent[level]] + 1) * size + frame[level])
        stack[level] = len(rows) + inverse
        for key in distinct.tolist():
            outer = rows[key // size - 1] if key >= size else ()
            # Repeats add nothing to self or total, and would make deep stacks quadratic.
            inner = outer if outer[:1] == (key % size,) else (key % size, *outer)
            rows.append(tuple(dict.fromkeys(inner)) if len(inner) > limits.NESTING else inner)
    return Ragged.from_rows(rows), stack[:-1]


def steps_of(nesting: Nesting) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the part and time of each beginning and end, thread by thread, and which are ends."""
    size = len(nesting.row)
    opening = 2 * np.arange(size) - nesting.depth
    is_end = np.ones(2 * size, bool)
    is_end[opening] = False
    part = np.empty(2 * size, np.int64)
    part[opening] = np.arange(size)
    # At each depth beginnings and ends take turns, so the nth of each belong together.
    closing = np.flatnonzero(is_end)
    depth_after = closing - 2 * np.arange(size) - 1
    part[closing[stable_order(depth_after)]] = stable_order(nesting.depth)
    return part, np.where(is_end, nesting.end[part], nesting.start[part]), is_end


def innermost_stretches(nesting: Nesting) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, start and end of each stretch in which a span is its thread's innermost."""
    part, time, is_end = steps_of(nesting)
    part = np.where(is_end, nesting.parent[part], part)
    kept = np.flatnonzero((part[:-1] >= 0) & (np.diff(time) > 0))
    return nesting.row[part[kept]], time[kept], time[kept + 1]


def stable_order(keys: np.ndarray) -> np.ndarray:
    """Sort stably; by radix, which is several times faster, if the keys lie close together."""
    if len(keys) and int(keys.max()) - int(keys.min()) < 1 << 16:
        keys = (keys - keys.min()).astype(np.uint16)
    return np.argsort(keys, kind="stable")


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct keys and each key's index among them, by table if they are dense."""
    if not len(keys) or int(keys.max()) - int(keys.min()) > len(keys):
        return np.unique(keys, return_inverse=True)
    offsets = keys - keys.min()
    is_used = np.bincount(offsets) > 0
    return np.flatnonzero(is_used) + keys.min(), (np.cumsum(is_used) - 1)[offsets]


def _outer_first(thread: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Sort by thread, start and falling end. Most traces are nearly in that order already."""
    order = np.argsort(start, kind="stable")
    order = order[stable_order(thread[order])]
    is_tied = np.diff(start[order]) == 0
    tied = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
    rows = order[tied]
    order[tied] = rows[np.lexsort((-end[rows], start[rows], thread[rows]))]
    return np.asarray(order)


def _nested(rows: np.ndarray, start: np.ndarray, end: np.ndarray) -> list[np.ndarray] | None:
    """Nest one thread's spans without a loop; None if some overlap."""
    size, closing = len(rows), np.maximum(end, start + 1)
    depth = np.arange(size) - np.searchsorted(np.sort(closing), start, "right")
    by_depth = stable_order(depth)
    keys = depth[by_depth] * size + by_depth
    parent = np.empty(size, np.int64)
    parent[by_depth] = by_depth[np.searchsorted(keys, keys - size) - 1]
    parent[depth == 0] = -1
    if (closing > np.append(closing, LATEST)[parent]).any():
        return None
    return [rows, start, end, parent, depth]


def _swept(rows: np.ndarray, start: np.ndarray, end: np.ndarray) -> list[np.ndarray]:
    """Nest one thread's spans. Those that outlast the one around them go on in a new part."""
    parts = array("q")
    around: list[tuple[int, int, int, int]] = []  # Where it closes, its end, its row, the part.

    def begin(row: int, time: int, end: int) -> None:
        limit, _, _, parent = around[-1] if around else (LATEST, 0, 0, -1)
        around.append((min(end, limit), end, row, len(parts) // 5))
        parts.extend((row, time, min(end, limit), parent, len(around) - 1))

    def close_until(time: int) -> None:
        while around and (now := around[-1][0]) <= time:
            closed = []
            while around and around[-1][0] == now:
                closed.append(around.pop())
            for _, end, row, _ in reversed(closed):
                if end > now:
                    begin(row, now, end)
            if len(parts) > 5 * _MOST_PARTS * max(len(rows), 1 << 16):
                raise HotlensError(
                    "too many spans of one thread overlap without nesting; "
                    "record them as asynchronous, or on threads of their own"
                )

    for row, time, until in zip(rows.data, start.data, end.data, strict=True):
        close_until(time)
        begin(row, time, until)
    close_until(LATEST)
    return list(np.frombuffer(parts, np.int64).reshape(-1, 5).T)
