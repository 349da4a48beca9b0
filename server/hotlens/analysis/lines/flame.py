"""Stacks merged by function, from the outermost frame in."""

import numpy as np

from hotlens.analysis.lines.steps import shown_place, steps_of
from hotlens.analysis.selected import SelectedFacts
from hotlens.model.columns import Ragged, add_up
from hotlens.model.flames import Flame, FlameGraph
from hotlens.model.questions import Flames

#: A box is left out, with all above it, when it is thinner than this share of the whole.
_THINNEST = 1 / 4000
_DEEPEST = 200


def flame_graph(selected: SelectedFacts, question: Flames) -> FlameGraph:
    column = selected.costs.metrics.index(question.metric)
    whole = int(selected.costs.wholes()[column])
    return FlameGraph(question.recording.path, question.metric, whole, _flames(selected, column))


def _flames(selected: SelectedFacts, column: int) -> list[Flame]:
    """Return the boxes for one metric, level by level and by name within a parent."""
    groups = [g for g in selected.costs.groups if not g.is_call and g.values[:, column].any()]
    if not groups:
        return []
    steps, stacks = steps_of(selected, Ragged.stacked([group.stacks for group in groups]))
    names = sorted({(step.function, bool(step.waiting)) for step in steps})
    ranks = {name: rank for rank, name in enumerate(names)}
    name_of = np.array([ranks[step.function, bool(step.waiting)] for step in steps], np.int64)
    values = np.concatenate([group.values[:, column] for group in groups])
    thinnest, depths = values.sum() * _THINNEST, stacks.lengths()
    rows = np.flatnonzero(values > 0)
    parents, parent_starts = np.zeros(len(rows), np.int64), [0]
    found = []
    for depth in range(_DEEPEST):
        is_deeper = depths[rows] > depth
        rows, parents = rows[is_deeper], parents[is_deeper]
        if not len(rows):
            break
        step = stacks.items[stacks.starts[rows + 1] - 1 - depth]
        keys, boxes = np.unique(parents * len(names) + name_of[step], return_inverse=True)
        sums = add_up(boxes, values[rows], len(keys))
        hottest = _hottest_steps(boxes, step, values[rows], len(keys))
        starts = []
        for key, value, index in zip(keys.tolist(), sums.tolist(), hottest.tolist(), strict=True):
            starts.append(parent_starts[key // len(names)])
            parent_starts[key // len(names)] += value
            if value >= thinnest:
                best = steps[index]
                file, line = shown_place(selected, best.line)
                box = Flame(best.function, depth, starts[-1], value, file, line, best.waiting)
                found.append(box)
        is_wide = sums[boxes] >= thinnest
        rows, parents, parent_starts = rows[is_wide], boxes[is_wide], starts
    return found


def _hottest_steps(
    boxes: np.ndarray, steps: np.ndarray, values: np.ndarray, size: int
) -> np.ndarray:
    pairs, ids = np.unique(boxes << 32 | steps, return_inverse=True)
    ascending = pairs[np.argsort(add_up(ids, values, len(pairs)), kind="stable")]
    hottest = np.zeros(size, np.int64)
    hottest[ascending >> 32] = ascending & 0xFFFFFFFF  # Of repeated indexes, the last is assigned.
    return hottest
