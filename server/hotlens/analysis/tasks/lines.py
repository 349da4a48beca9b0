"""What the tasks of each line, and each thread, did."""

from collections import Counter
from functools import cached_property

import numpy as np

from hotlens.analysis.nesting import grouped, numbered
from hotlens.analysis.tasks.statistics import percentile
from hotlens.analysis.tasks.trace import Trace
from hotlens.model.columns import add_up
from hotlens.model.task_answers import Histogram, Load, TaskLine

#: Creating, queueing and stealing a task takes about a microsecond. Tasks that are on average
#: shorter than this lose a fifth of their time or more to it.
SMALL = {"ns": 5_000, "cycles": 15_000}
#: Fewer small tasks than this cost nothing worth a warning.
_MANY = 100
_PERCENTILES = (0, 25, 50, 75, 90, 95, 99, 100)
_BINS = 12
_IPC_COUNTERS = (("instructions", "cycles"), ("papi_tot_ins", "papi_tot_cyc"))


class Team:
    """The threads of a trace, and their NUMA nodes."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._ids, self._thread = numbered(trace.spans.thread)
        self._is_active = np.bincount(self._thread[trace.is_on_cpu], minlength=len(self._ids)) > 0
        self._node = np.zeros(len(self._ids), np.int64)
        if trace.spans.numa is not None:
            self._node[self._thread] = trace.spans.numa

    def loads(self, rows: np.ndarray, work: np.ndarray) -> list[Load]:
        """Return the share of each thread in some tasks."""
        thread = self._thread[rows]
        tasks = add_up(thread, self._trace.durations.is_counted[rows], len(self._ids))
        used, work = np.flatnonzero(np.bincount(thread)), add_up(thread, work, len(tasks))
        columns = (column[used].tolist() for column in (self._ids, tasks, work))
        return [Load(id, 1, count, time) for id, count, time in zip(*columns, strict=True)]

    def whole_loads(self, duration: int) -> list[Load]:
        """A thread idles within its implicit tasks or, if the trace has none, throughout."""
        trace, spans, size = self._trace, self._trace.spans, len(self._ids)
        tasks = np.bincount(self._thread[trace.is_counted], minlength=size)
        work = add_up(self._thread, trace.work, size)
        busy = work if spans.busy is None else add_up(self._thread, trace.busy, size)
        present = np.full(size, duration)
        if not spans.explicit_rows().all() or spans.is_doubtful is not None:
            present = add_up(self._thread, trace.self_time, size)
        idle = np.maximum(present - busy, 0)
        columns = (c[self._is_active].tolist() for c in (self._ids, tasks, work, idle))
        loads = [Load(id, 1, *rest) for id, *rest in zip(*columns, strict=True)]
        if trace.is_scheduled:
            unused = trace.thread_names.keys() - self._node_of.keys()
            loads += [Load(id, 1, 0, 0, duration) for id in sorted(unused)]
        return loads

    def by_node(self, loads: list[Load]) -> list[Load]:
        """Add loads up by NUMA node; there is nothing to say of a single one."""
        if len(self._node_sizes) < 2:
            return []
        sums = {node: np.zeros(3, np.int64) for node in self._node_sizes}
        for load in loads:
            if load.id in self._node_of:
                sums[self._node_of[load.id]] += (load.tasks, load.work, load.idle)
        return [Load(n, self._node_sizes[n], *sums[n].tolist()) for n in sorted(sums)]

    @cached_property
    def _node_of(self) -> dict[int, int]:
        ids, nodes = self._ids[self._is_active], self._node[self._is_active]
        return dict(zip(ids.tolist(), nodes.tolist(), strict=True))

    @cached_property
    def _node_sizes(self) -> Counter[int]:
        return Counter(self._node_of.values())


def task_lines(trace: Trace, team: Team) -> list[TaskLine]:
    spans, tasks = trace.spans, np.flatnonzero(trace.is_task)
    all_self, explicit = spans.by_task(trace.self_time_on_lines), spans.explicit_rows()
    lines = []
    for key, rows in grouped(tasks, trace.key[tasks]):
        statistics, durations = trace.durations.statistics(rows)
        work, own = trace.work[rows], int(all_self[rows].sum())
        is_explicit, loads = bool(explicit[rows].any()), team.loads(rows, work)
        known = work[
            trace.is_counted[rows] & (spans.is_doubtful is None or ~spans.is_doubtful[rows])
        ]
        has_waits = spans.waits is not None and spans.is_doubtful is None
        lines.append(
            TaskLine(
                key=key,
                is_explicit=is_explicit,
                statistics=statistics,
                percentiles={percent: percentile(durations, percent) for percent in _PERCENTILES},
                histogram=histogram_of(durations),
                self_time=own,
                work=int(work.sum()),
                waited=max(own - int(trace.busy[rows].sum()), 0) if has_waits else None,
                threads=loads,
                nodes=team.by_node(loads),
                instructions_per_cycle=_instructions_per_cycle(statistics.counters),
                is_too_small=trace.is_scheduled
                and len(known) >= _MANY
                and bool(known.mean() < SMALL[spans.unit]),
            )
        )
    return lines


def histogram_of(ascending: np.ndarray) -> Histogram:
    """Bin by ratio, since a few preempted tasks can take a hundred times as long as the rest."""
    low, high = int(ascending[0]), int(ascending[-1]) + 1
    base, bins = max(low, 1), min(_BINS, len(ascending))
    bounds = sorted(
        {low, high, *(round(base * (high / base) ** (n / bins)) for n in range(1, bins))}
    )
    return Histogram(bounds, np.diff(np.searchsorted(ascending, bounds)).tolist())


def _instructions_per_cycle(counters: dict[str, float]) -> float | None:
    sums = {name.lower(): value for name, value in counters.items()}
    return next((sums[i] / sums[c] for i, c in _IPC_COUNTERS if i in sums and sums.get(c)), None)
