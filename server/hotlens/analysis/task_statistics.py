"""The distribution of task durations."""

import numpy as np

from hotlens.analysis.costs import selected_spans
from hotlens.analysis.placed import Placed
from hotlens.model.answers import TaskStatistics


def task_statistics(placed: Placed, key_of_site: np.ndarray) -> dict[int, TaskStatistics]:
    """Return the statistics of the spans of each key; sites with the key -1 are left out."""
    spans = placed.facts.spans
    if spans is None or not (key_of_site >= 0).any():
        return {}
    rows = np.arange(len(spans.frame))[selected_spans(placed.facts, placed.filter)]
    keys = key_of_site[spans.frame[rows]]
    order = np.argsort(keys, kind="stable")
    rows, keys = rows[order], keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-2))
    found = {}
    for key, its in zip(keys[starts].tolist(), np.split(rows, starts[1:]), strict=False):
        if key >= 0:
            durations = spans.end[its] - spans.start[its]
            median, p95 = np.percentile(durations, [50, 95]).tolist()
            total = int(durations.sum())
            counters = {name: values[its].sum().item() for name, values in spans.counters.items()}
            found[key] = TaskStatistics(
                len(its), total, total / len(its), median, p95, int(durations.max()), counters
            )
    return found
