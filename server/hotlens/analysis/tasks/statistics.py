"""The distribution of task durations."""

import numpy as np

from hotlens.analysis.costs import counted_rows, on_cpu
from hotlens.analysis.nesting import grouped
from hotlens.analysis.selected import SelectedFacts
from hotlens.model.spans import Spans
from hotlens.model.task_answers import TaskStatistics


def task_statistics(selected: SelectedFacts, key_of_site: np.ndarray) -> dict[int, TaskStatistics]:
    """Return the statistics of the spans of each key; sites with the key -1 are left out."""
    spans = selected.facts.spans
    if spans is None or not (key_of_site >= 0).any():
        return {}
    keys = key_of_site.astype(np.int32)[spans.frame]
    rows = np.flatnonzero(on_cpu(spans) & spans.as_tasks().first_pieces() & (keys >= 0))
    groups = grouped(rows.astype(np.int32), keys[rows])
    del keys, rows
    durations = Durations(spans)
    return {key: durations.statistics(rows)[0] for key, rows in groups}


class Durations:
    """A time range clips the total. The others describe whole tasks, since a part is no task."""

    def __init__(self, spans: Spans) -> None:
        self.is_counted, self._counters = counted_rows(spans), spans.counters
        by_task, (start, end) = spans.as_tasks().by_task, spans.recorded_times()
        self._whole = self._clipped = by_task(end - start)
        if spans.unclipped is not None:
            self._clipped = by_task(spans.end - spans.start)

    def statistics(self, rows: np.ndarray) -> tuple[TaskStatistics, np.ndarray]:
        """Also return the tasks' durations, ascending."""
        count, total = int(self.is_counted[rows].sum()), int(self._clipped[rows].sum())
        whole = self._whole[rows]
        whole.sort()
        counters = {name: values[rows].sum().item() for name, values in self._counters.items()}
        spread = int(whole.sum()) / len(rows), percentile(whole, 50), percentile(whole, 95)
        return TaskStatistics(count, total, *spread, int(whole[-1]), counters), whole


def percentile(ascending: np.ndarray, percent: int) -> float:
    """Interpolate between ranks, as numpy and R do, without their cost per call."""
    rank, part = divmod((len(ascending) - 1) * percent, 100)
    low, high = int(ascending[rank]), int(ascending[rank + bool(part)])
    return low + (high - low) * part / 100
