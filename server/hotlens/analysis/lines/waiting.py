"""How much of each line's self cost is waiting, and how much a threading runtime's own."""

import numpy as np

from hotlens.analysis.activity import Activity, activities, has_runtime
from hotlens.analysis.attribution import self_keys
from hotlens.analysis.selected import SelectedFacts
from hotlens.model.answers import NoWork


def no_work(selected: SelectedFacts) -> tuple[dict[int, NoWork], NoWork | None]:
    """Return it by the key of each line that has any, and for the whole recording."""
    placement, costs = selected.placement, selected.costs
    if not (selected.facts.samples and has_runtime(selected)):
        return {}, None
    innermost = placement.innermost(placement.lines)
    is_cost = [metric.role == "cost" and not metric.is_change for metric in costs.metrics]
    # The last key takes the stacks that reach no line.
    sums = np.zeros((len(placement.places) + 1, 2, len(costs.metrics)), np.int64)
    for group in (group for group in costs.groups if group.meaning in ("stack", "leaf")):
        for stacks, values in group.chunks():
            keys = self_keys(group, stacks, placement.lines, innermost)
            found = activities(selected, stacks)
            for side, activity in enumerate((Activity.WAITING, Activity.RUNTIME)):
                np.add.at(
                    sums[:, side], keys[found == activity], values[found == activity] * is_cost
                )

    def of(part: np.ndarray) -> NoWork:
        return NoWork(*map(tuple, part.tolist()))

    used = np.flatnonzero(sums[:-1].any(axis=(1, 2))).tolist()
    return {key: of(sums[key]) for key in used}, of(sums.sum(axis=0)) if sums.any() else None
