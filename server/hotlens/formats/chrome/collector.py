"""Events gathered into columns of spans."""

import heapq
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from decimal import Decimal

import numpy as np

from hotlens.formats.chrome.javascript import Profiles
from hotlens.formats.chrome.stream import DAMAGED, Arguments, Event
from hotlens.model.spans import LATEST, LONGEST

#: What a frame is made from: name, file, line and call stack.
FrameKey = tuple[str, ...]
#: Process, thread, and a number for a lane of asynchronous spans.
TrackKey = tuple[Hashable, Hashable, int]

_GPU_WORK = frozenset(("kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset"))
#: These cover the time of other spans again, on tracks of PyTorch's own.
_PYTORCH_MARKS = frozenset(("Trace", "gpu_user_annotation", "cuda_sync"))
_NO_DURATION = frozenset("MiICstfRcNODn")
_LATEST_MICROSECONDS, _THOUSAND = Decimal(LATEST // 2000), Decimal(1000)


class Collector:
    def __init__(self) -> None:
        self.frames: dict[FrameKey, int] = {}
        self.tracks: dict[TrackKey, int] = {}
        #: By (process, thread), and by (process, None).
        self.track_names: dict[tuple[Hashable, Hashable], str] = {}
        #: The rows before which an event was damaged.
        self.gaps: list[int] = []
        self.profiles = Profiles()
        self.skipped: Counter[str] = Counter()
        self.n_unopened = self.n_unclosed = 0
        #: Pairs of a row and its correlation id.
        self.launches, self.kernels = array("q"), array("q")
        # A series is one category on one track: PyTorch writes them one after another.
        self._series: dict[tuple[Hashable, Hashable, str | None, int], int] = {}
        self._categories: set[str | None] = set()
        self._track_of_series: list[int] = []
        self._frame_of, self._series_of_row = array("i"), array("i")
        self._starts, self._ends = array("q"), array("q")
        #: By what matches beginnings with ends: triples of time, frame (-1 ends) and series.
        self._edges: dict[tuple[Hashable, ...], array[int]] = defaultdict(lambda: array("q"))

    def __len__(self) -> int:
        return len(self._starts)

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            try:
                if event.ph == "X" and event.dur is not None:
                    self._add_complete(event)
                else:
                    self._add_other(event)
            except (ArithmeticError, TypeError, ValueError):
                self.gaps.append(len(self))

    def close(self, *, is_cut: bool) -> None:
        """Match beginnings with ends. What stays open ends at the last time that is known."""
        times = [np.frombuffer(self._ends, np.int64)]
        times += [np.frombuffer(edges, np.int64)[::3] for edges in self._edges.values()]
        last = max(int(column.max(initial=-LATEST)) for column in times)
        del times
        asynchronous: list[list[int]] = []
        keys = list(self.frames)
        for key in list(self._edges):
            edges = np.frombuffer(self._edges.pop(key), np.int64).reshape(-1, 3)
            # The rest of a cut file may have ended them earlier than another thread's last event.
            for span in self._matched(edges, keys, int(edges[:, 0].max()) if is_cut else last):
                if span[1] - span[0] >= LONGEST:
                    self.gaps.append(len(self))
                elif key[0] == "B":
                    self._append(*span)
                else:
                    asynchronous.append(span)
        self._add_to_lanes(asynchronous)

    def has_only(self, category: str) -> bool:
        """Tell whether all beginnings and ends are of one category, and there is nothing else."""
        return self._categories == {category} and not any(cat for _, _, cat, _ in self._series)

    def columns(self) -> tuple[np.ndarray, ...]:
        """Return each span's frame, track, series, start and end."""
        frame, series = (np.frombuffer(c, np.int32) for c in (self._frame_of, self._series_of_row))
        start, end = (np.frombuffer(column, np.int64) for column in (self._starts, self._ends))
        return frame, np.array(self._track_of_series, np.int32)[series], series, start, end

    def _append(self, start: int, end: int, frame: int, series: int) -> None:
        self._starts.append(start)
        self._ends.append(end)
        self._frame_of.append(frame)
        self._series_of_row.append(series)

    def _add_complete(self, event: Event) -> None:
        if event.cat in _PYTORCH_MARKS and (event.cat != "Trace" or event.pid == "Spans"):
            return
        if type(event.args) is Arguments and event.args.average is not None:
            return  # clang ends with a span for the sum of each kind.
        start, duration = nanoseconds(event.ts), nanoseconds(event.dur)
        if not 0 <= duration < LONGEST:
            raise ValueError(duration)
        correlation = event.args.correlation if type(event.args) is Arguments else None
        is_linked = type(correlation) is int and 0 <= correlation < LATEST
        if event.cat in _GPU_WORK and is_linked:
            self.kernels.extend((len(self), correlation))  # type: ignore[arg-type]
        elif is_linked:
            self.launches.extend((len(self), correlation))  # type: ignore[arg-type]
        series = self._series_of(event.pid, event.tid, event.cat)
        self._append(start, start + duration, self._frame(event), series)

    def _add_other(self, event: Event) -> None:
        phase = event.ph
        if event is DAMAGED:
            raise ValueError(event)
        if phase in ("B", "E", "X"):  # Chrome leaves the duration out of an unfinished span.
            key: tuple[Hashable, ...] = ("B", event.pid, event.tid)
        elif phase in ("b", "e") and event.cat == "Source":  # clang's includes, on its own thread.
            key = ("B", event.pid, event.tid, event.cat)
        elif phase in ("b", "e", "S", "F"):
            key = ("b", event.pid, event.cat, str(event.id2 or event.id))
        else:
            if phase == "M" and isinstance(event.args, Arguments):
                if event.name in ("thread_name", "process_name"):
                    thread = event.tid if event.name == "thread_name" else None
                    self.track_names[event.pid, thread] = str(event.args.name)
            elif phase == "P" and event.name in ("Profile", "ProfileChunk"):
                self.profiles.add(event)
            elif phase and phase not in _NO_DURATION:
                self.skipped[phase[:8]] += 1
            return
        time = nanoseconds(event.ts)
        self._categories.add(event.cat)
        frame = self._frame(event) if phase in "BXbS" else -1
        if phase == "E" and len(place := _frame_key(event)) > 1:
            frame = -2 - self.frames.setdefault(place, len(self.frames))
        self._edges[key].extend((time, frame, self._series_of(event.pid, event.tid, None)))

    def _frame(self, event: Event) -> int:
        return self.frames.setdefault(_frame_key(event), len(self.frames))

    def _series_of(self, pid: Hashable, tid: Hashable, cat: str | None, lane: int = 0) -> int:
        series = self._series.get((pid, tid, cat, lane))
        if series is None:
            series = self._series[pid, tid, cat, lane] = len(self._series)
            self._track_of_series.append(self.tracks.setdefault((pid, tid, lane), len(self.tracks)))
        return series

    def _matched(self, edges: np.ndarray, keys: list[FrameKey], last: int) -> Iterator[list[int]]:
        """Yield the start, end, frame and series of one stack's spans, outer ones first."""
        if (edges[1:, 0] < edges[:-1, 0]).any():
            edges = edges[np.argsort(edges[:, 0], kind="stable")]
        cells = edges.reshape(-1).data
        ends, opened = array("q", [last]) * len(edges), []
        for at in range(len(edges)):
            if (frame := cells[3 * at + 1]) >= 0:
                opened.append(at)
            elif opened:
                ends[begun := opened.pop()] = cells[3 * at]
                if frame < -1:  # The end has the location.
                    merged = (keys[cells[3 * begun + 1]][0], *keys[-2 - frame][1:])
                    cells[3 * begun + 1] = self.frames.setdefault(merged, len(self.frames))
            else:
                self.n_unopened += 1
        self.n_unclosed += len(opened)
        for at, end in enumerate(ends):
            if cells[3 * at + 1] >= 0:
                yield [cells[3 * at], end, cells[3 * at + 1], cells[3 * at + 2]]

    def _add_to_lanes(self, spans: list[list[int]]) -> None:
        """Asynchronous spans may overlap anything, so each takes a lane that is free."""
        processes = [pid for pid, *_ in self._series]
        lanes: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        for start, end, frame, series in sorted(spans):
            its = lanes[processes[series]]
            lane = heapq.heappop(its)[1] if its and its[0][0] <= start else len(its) + 1
            heapq.heappush(its, (end, lane))
            self._append(start, end, frame, self._series_of(processes[series], None, None, lane))


def nanoseconds(microseconds: Decimal | None) -> int:
    if not abs(microseconds) < _LATEST_MICROSECONDS:  # type: ignore[arg-type]
        raise ValueError(microseconds)
    return round(microseconds * _THOUSAND)  # type: ignore[operator]


def _frame_key(event: Event) -> FrameKey:
    name, args = str(event.name or "[unnamed]"), event.args
    if type(args) is Arguments:
        if args.line is not None and (file := args.file or args.filename or args.url):
            return name, str(file), str(args.line).removesuffix(".0")
        if stack := args.call_stack:
            return name, "", "", ";".join(map(str, stack)) if type(stack) is list else str(stack)
    return (name,)
