"""Stacks merged by function, from either end."""

import numpy as np

from hotlens.analysis.lines.steps import Step, shown_place, steps_of
from hotlens.analysis.lines.timeline import activity_of
from hotlens.analysis.selected import SelectedFacts
from hotlens.model.columns import Ragged, add_up
from hotlens.model.flames import Flame, FlameGraph
from hotlens.model.questions import Flames

#: A box is left out, with all above it, when it is thinner than this share of the whole.
_THINNEST = 1 / 4000
_DEEPEST = 200


def flame_graph(selected: SelectedFacts, question: Flames) -> FlameGraph:
    column = selected.costs.metrics.index(question.metric)
    whole = int(selected.wholes[column])
    groups = [g for g in selected.costs.groups if not g.is_call and g.values[:, column].any()]
    about = question.recording.path, question.metric, whole
    activity = activity_of(selected, question.metric)
    if not groups:
        return FlameGraph(*about, [], [], False, activity)
    steps, stacks = steps_of(selected, Ragged.stacked([group.stacks for group in groups]))
    values = np.concatenate([group.values[:, column] for group in groups])
    flames = _flames(selected, steps, stacks, values, stacks.starts[1:] - 1, -1)
    inverted = _flames(selected, steps, stacks, values, stacks.starts[:-1], 1)
    is_thinned = sum(f.value for f in flames) < int(np.maximum(values, 0) @ stacks.lengths())
    return FlameGraph(*about, flames, inverted, is_thinned, activity)


def _flames(
    selected: SelectedFacts,
    steps: list[Step],
    stacks: Ragged,
    values: np.ndarray,
    firsts: np.ndarray,
    direction: int,
) -> list[Flame]:
    """Return the boxes level by level, and by name within a parent.

    Each stack is walked in a direction from the item that ``firsts`` names.
    """
    names = sorted({(step.function, bool(step.waiting)) for step in steps})
    ranks = {name: rank for rank, name in enumerate(names)}
    name_of = np.array([ranks[step.function, bool(step.waiting)] for step in steps], np.int64)
    thinnest, depths = values.sum() * _THINNEST, stacks.lengths()
    rows = np.flatnonzero(values > 0)
    parents, parent_starts = np.zeros(len(rows), np.int64), [0]
    found = []
    for depth in range(_DEEPEST):
        is_deeper = depths[rows] > depth
        rows, parents = rows[is_deeper], parents[is_deeper]
        if not len(rows):
            break
        step = stacks.items[firsts[rows] + direction * depth]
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
