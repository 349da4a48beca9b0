"""When each thread was busy."""

import numpy as np

from hotlens.analysis.selected import SelectedFacts
from hotlens.model.flames import Activity
from hotlens.model.metrics import Metric

_SLICES = 200
_MOST_LANES = 8


def activity_of(selected: SelectedFacts, metric: Metric) -> list[Activity]:
    """Return a metric's sum in each slice of the run or, of spans, how many were open in it."""
    if not (extent := selected.recorded.extent()) or extent[0] == extent[1]:
        return []

    def slices(time: np.ndarray) -> np.ndarray:
        fractions = (time - extent[0]) / (extent[1] - extent[0])
        return np.asarray(np.clip(fractions * _SLICES, 0, _SLICES - 1), np.int64)

    # Each row adds a value from its first slice to its last.
    parts = [
        (samples.thread, at := slices(samples.time), at, weights.values)
        for samples in selected.facts.samples
        for weights in samples.weights
        if weights.metric == metric and samples.time is not None
    ]
    if not parts and (spans := selected.facts.spans) and spans.unit == "ns":
        parts = [(spans.thread, slices(spans.start), slices(spans.end), None)]
    lanes: dict[int | None, np.ndarray] = {}
    for threads, firsts, lasts, values in parts:
        ids, rows = ([None], 0) if threads is None else np.unique(threads, return_inverse=True)
        rises, falls = (
            np.bincount(rows * (_SLICES + 1) + at, values, len(ids) * (_SLICES + 1))
            for at in (firsts, lasts + 1)
        )
        sums = (rises - falls).reshape(len(ids), _SLICES + 1).cumsum(axis=1)[:, :_SLICES]
        for id, lane in zip(np.asarray(ids).tolist(), sums, strict=True):
            lanes[id] = lanes.get(id, 0) + lane
    if len(lanes) > _MOST_LANES:
        quiet = sorted(lanes, key=lambda id: -lanes[id].sum())[_MOST_LANES - 1 :]
        others = np.sum([lanes.pop(id) for id in quiet], axis=0)
        lanes[None] = lanes.get(None, 0) + others
    return [
        Activity(id, [round(value) for value in lanes[id].tolist()])
        for id in sorted(lanes, key=lambda id: (id is None, id))
    ]
