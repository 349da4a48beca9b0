"""The distribution of task durations."""

import numpy as np

from hotlens.analysis.costs import selected_spans
from hotlens.analysis.nesting import grouped
from hotlens.analysis.placed import Placed
from hotlens.model.answers import TaskStatistics
from hotlens.model.columns import add_up
from hotlens.model.spans import Spans


def task_statistics(placed: Placed, key_of_site: np.ndarray) -> dict[int, TaskStatistics]:
    """Return the statistics of the spans of each key; sites with the key -1 are left out."""
    spans = placed.facts.spans
    if spans is None or not (key_of_site >= 0).any():
        return {}
    keys = key_of_site.astype(np.int32)[spans.frame]
    rows = np.flatnonzero(selected_rows(placed) & spans.first_pieces() & (keys >= 0))
    rows = rows.astype(np.int32)
    groups = grouped(rows, keys[rows])
    del keys, rows
    durations = durations_of(spans)
    return {key: statistics_of(spans, its, durations[its]) for key, its in groups}


def durations_of(spans: Spans) -> np.ndarray:
    return by_task(spans, spans.end - spans.start)


def statistics_of(spans: Spans, rows: np.ndarray, durations: np.ndarray) -> TaskStatistics:
    """This sorts ``durations``."""
    durations.sort()
    size, total = len(rows), int(durations.sum())
    counters = {name: values[rows].sum().item() for name, values in spans.counters.items()}
    median, p95 = percentile(durations, 50), percentile(durations, 95)
    return TaskStatistics(size, total, total / size, median, p95, int(durations[-1]), counters)


def percentile(ascending: np.ndarray, percent: int) -> float:
    """Interpolate between ranks, as numpy and R do, without their cost per call."""
    rank, part = divmod((len(ascending) - 1) * percent, 100)
    low, high = int(ascending[rank]), int(ascending[rank + bool(part)])
    return low + (high - low) * part / 100


def selected_rows(placed: Placed) -> np.ndarray:
    """Return, per span, whether the filter takes it and it ran on a CPU."""
    spans = placed.facts.spans
    assert spans is not None
    is_selected = np.zeros(len(spans.frame), bool)
    is_selected[selected_spans(placed.facts, placed.filter)] = True
    return is_selected if spans.is_on_gpu is None else is_selected & ~spans.is_on_gpu


def by_task(spans: Spans, values: np.ndarray) -> np.ndarray:
    """Move the values of a task's pieces to its first."""
    return values if spans.task is None else add_up(spans.task, values, len(values))
