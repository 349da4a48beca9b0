"""How the spans of each thread nest."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hotlens.model import limits
from hotlens.model.columns import Ragged, add_up, changes
from hotlens.model.problems import HotlensError
from hotlens.model.spans import LATEST, Intervals, Tasks, TracedCalls

#: Spans that overlap without nesting may make this many parts each, on average.
_MOST_PARTS = 16
#: Spans are visited this many at a time, which bounds the memory beyond their columns.
_BLOCK = 1 << 16


@dataclass
class Nesting:
    """Parts of spans, by thread and then by start.

    A span is one part, unless it outlasts the span in which it starts: it is cut at that one's end.
    """

    #: Per part, its span.
    row: np.ndarray
    #: The part directly around it, or -1, and how many are around it.
    parent: np.ndarray
    depth: np.ndarray
    #: Its duration less that of the parts directly within it.
    own_time: np.ndarray
    #: The starts and ends of the spans and, by their first part, those of threads with cut ones.
    span_times: tuple[np.ndarray, np.ndarray]
    cut_times: dict[int, np.ndarray]

    def times(self) -> np.ndarray:
        """Return the starts and the ends of the parts."""
        times = np.stack([column[self.row] for column in self.span_times])
        for first, cut in self.cut_times.items():
            times[:, first : first + cut.shape[1]] = cut
        return times


def nest(spans: Intervals) -> Nesting:
    """Spans that a time range has clipped to one start nest as they did before."""
    thread, start, end = spans.thread, spans.start, spans.end
    order = _outer_first(thread, *spans.recorded_times())
    threads, cut_times, size = [], {}, 0
    for rows in np.split(order, np.flatnonzero(changes(thread[order]))[1:]):
        if not (parts := _nested(rows, start, end)):
            parts, cut_times[size] = _swept(rows, start[rows], end[rows])
        parts[1][parts[1] >= 0] += size
        size += len(parts[0])
        threads.append(parts)
    columns = map(np.concatenate, zip(*threads, strict=True)) if threads[1:] else threads[0]
    row, parent, depth, own_time = columns
    return Nesting(row, parent, depth, own_time, (start, end), cut_times)


def nest_with_waits(tasks: Tasks) -> Nesting:
    """Nest the tasks and, as further rows, their waits."""
    parts = [tasks, *([tasks.waits] if tasks.waits else [])]
    thread, start, end = map(
        np.concatenate, zip(*((p.thread, p.start, p.end) for p in parts), strict=True)
    )
    unclipped = None if tasks.unclipped is None else np.hstack([p.recorded_times() for p in parts])
    return nest(Intervals(thread=thread, start=start, end=end, unclipped=unclipped))


def launch_stacks(calls: TracedCalls, nesting: Nesting | None = None) -> tuple[Ragged, np.ndarray]:
    """Return some stacks and, per row, the one that launched it, or -1."""
    assert calls.launcher is not None
    if calls.launch_stacks is not None:
        return calls.launch_stacks, calls.launcher
    nesting = nesting or nest(calls)
    stacks, stack = stacks_of(calls.frame, nesting)
    stack_of_row = np.full(len(calls.frame) + 1, -1)
    stack_of_row[nesting.row] = stack
    return stacks, stack_of_row[calls.launcher]


def stacks_of(frame: np.ndarray, nesting: Nesting) -> tuple[Ragged, np.ndarray]:
    """Return the distinct stacks that the spans' frames form, and each part's."""
    rows: list[tuple[int, ...]] = []
    numbers: dict[int, int] = {}
    stack = np.full(len(nesting.row) + 1, -1, np.int32)  # The extra entry serves the parent -1.
    for first in range(0, len(nesting.row), _BLOCK):
        depth = nesting.depth[first : first + _BLOCK]
        for _, level in grouped(np.arange(first, first + len(depth)), depth):
            outer = stack[nesting.parent[level]].astype(np.int64)
            distinct, inverse = numbered(outer + 1 << 32 | frame[nesting.row[level]])
            for key in distinct.tolist():
                if numbers.setdefault(key, len(rows)) == len(rows):
                    rows.append(
                        _pushed(key & 0xFFFFFFFF, rows[(key >> 32) - 1] if key >> 32 else ())
                    )
            stack[level] = np.take([numbers[key] for key in distinct.tolist()], inverse)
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
    return part, nesting.times()[is_end.astype(np.int8), part], is_end


def innermost_stretches(nesting: Nesting) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, start and end of each stretch in which a span is its thread's innermost."""
    part, time, is_end = steps_of(nesting)
    part = np.where(is_end, nesting.parent[part], part)
    kept = np.flatnonzero((part[:-1] >= 0) & (np.diff(time) > 0))
    return nesting.row[part[kept]], time[kept], time[kept + 1]


def grouped(rows: np.ndarray, keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each key with its rows, ascending."""
    order = stable_order(keys).astype(np.int32)
    starts = np.flatnonzero(changes(keys[order]))
    return zip(keys[order[starts]].tolist(), np.split(rows[order], starts[1:]), strict=False)


def stable_order(keys: np.ndarray) -> np.ndarray:
    """Sort stably; by radix, which is several times faster, if the keys lie close together."""
    if len(keys) and int(keys.max()) - int(keys.min()) < 1 << 16:
        keys = (keys - keys.min()).astype(np.uint16)
    return np.argsort(keys, kind="stable")


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct keys and each key's index among them, by table if they are dense."""
    if not len(keys) or int(keys.max()) - int(keys.min()) > len(keys):
        ascending = np.sort(keys)
        distinct = ascending[changes(ascending)]
        return distinct, np.searchsorted(distinct, keys)
    offsets = keys - keys.min()
    is_used = np.bincount(offsets) > 0
    return np.flatnonzero(is_used) + keys.min(), (np.cumsum(is_used) - 1)[offsets]


def _pushed(frame: int, outer: tuple[int, ...]) -> tuple[int, ...]:
    """Repeats add nothing to self or total, and would make deep stacks quadratic."""
    inner = outer if outer[:1] == (frame,) else (frame, *outer)
    return tuple(dict.fromkeys(inner)) if len(inner) > limits.NESTING else inner


def _outer_first(thread: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Sort by thread, start and falling end. Most traces are nearly in that order already."""
    order = np.argsort(start, kind="stable").astype(np.int32)
    order = order[stable_order(thread[order])]
    starts = start[order]
    is_tied = starts[1:] == starts[:-1]
    del starts
    tied = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
    rows = order[tied]
    order[tied] = rows[np.lexsort((-end[rows], start[rows], thread[rows]))]
    return np.asarray(order)


def _nested(rows: np.ndarray, start: np.ndarray, end: np.ndarray) -> list[np.ndarray] | None:
    """Return row, parent, depth and own time of one thread's spans; None if some overlap.

    A span's depth is the number of earlier ones that have not ended, and its parent is the last
    before it that is one level up.
    """
    parent, depth = np.empty((2, len(rows)), np.int32)
    own_time = np.zeros(len(rows) + 1, np.int64)  # The extra entry takes the parent -1.
    enclosing = np.zeros(0, np.int64)
    for first in range(0, len(rows), _BLOCK):
        block = np.arange(first, min(first + _BLOCK, len(rows)))
        parts, size = np.append(enclosing, block), len(enclosing) + len(block)
        starts, ends = start[rows[parts]], end[rows[parts]]
        closing = np.maximum(ends, starts + 1)
        level = np.arange(size) - np.searchsorted(np.sort(closing), starts, "right")
        by_level = stable_order(level)
        keys = level[by_level] * size + by_level
        outer = np.empty(size, np.int64)
        outer[by_level] = by_level[np.searchsorted(keys, keys - size) - 1]
        if ((closing > closing[outer]) & (level > 0)).any():
            return None
        new = slice(len(enclosing), None)
        parent[block], depth[block] = np.where(level > 0, parts[outer], -1)[new], level[new]
        own_time[block] = duration = (ends - starts)[new]
        np.subtract.at(own_time, parent[block], duration)
        enclosing = parts[closing > starts[-1]]
    return [rows, parent, depth, own_time[:-1]]


def _swept(
    rows: np.ndarray, start: np.ndarray, end: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Like ``_nested``, with the parts' times: a span that outlasts its parent goes on anew."""
    parts = array("q")
    enclosing: list[tuple[int, int, int, int]] = []  # Where it closes, its end, its row, the part.

    def begin(row: int, time: int, end: int) -> None:
        limit, _, _, parent = enclosing[-1] if enclosing else (LATEST, 0, 0, -1)
        enclosing.append((min(end, limit), end, row, len(parts) // 5))
        parts.extend((row, time, min(end, limit), parent, len(enclosing) - 1))

    def close_until(time: int) -> None:
        while enclosing and (now := enclosing[-1][0]) <= time:
            closed = []
            while enclosing and enclosing[-1][0] == now:
                closed.append(enclosing.pop())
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
    columns = np.frombuffer(parts, np.int64).reshape(-1, 5).T
    spans, parent, depth = (columns[at].astype(np.int32) for at in (0, 3, 4))
    duration = columns[2] - columns[1]
    duration -= add_up(parent, duration, len(parent) + 1)[:-1]
    return [spans, parent, depth, duration], columns[1:3].copy()
