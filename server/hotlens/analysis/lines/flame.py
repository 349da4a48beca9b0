"""Stacks merged by function, from the outermost frame in."""

import numpy as np

from hotlens.analysis.costs import Costs, SiteKeys
from hotlens.analysis.lines.details import steps_of
from hotlens.analysis.placed import WITHHELD, Placed
from hotlens.model.columns import Ragged, add_up
from hotlens.model.flames import Flame

#: A box is left out, with all above it, when it is thinner than this share of the whole.
_THINNEST = 1 / 4000
_DEEPEST = 200


def flames(placed: Placed, costs: Costs, column: int) -> list[Flame]:
    """Return the boxes for one metric, level by level and by name within a parent."""
    steps = SiteKeys(costs.sites, lambda site: steps_of(placed, site))
    names = sorted({step.function for step in steps.keys})
    ranks = {name: rank for rank, name in enumerate(names)}
    name_of = np.array([ranks[step.function] for step in steps.keys], np.int64)
    groups = [g for g in costs.groups if not g.is_call and g.values[:, column].any()]
    if not groups:
        return []
    stacks = Ragged.stacked([group.stacks for group in groups]).expand(steps.table)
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
                best = steps.keys[index]
                file, line = best.place if best.place and best.place != WITHHELD else (None, None)
                box = Flame(best.function, depth, starts[-1], value, file, line, best.is_waiting)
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
