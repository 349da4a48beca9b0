"""A recording as other tools take it: filtered, and with this workspace's paths."""

import numpy as np

from hotlens.analysis.costs import costs_of
from hotlens.analysis.placed import Placed
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts, Samples, Weights
from hotlens.model.metrics import Metric
from hotlens.model.problems import HotlensError


def exported(placed: Placed, metrics: list[Metric]) -> Facts:
    """Return located facts with one row per stack. Inclusive costs of calls are left out."""
    costs = costs_of(placed)
    groups = [group for group in costs.groups if not group.is_call and len(group.stacks)]
    if not groups:
        raise HotlensError("there is nothing to export: the selection holds no samples")
    stacks = Ragged.stacked([group.stacks for group in groups])
    values = np.concatenate([group.values for group in groups])
    weights = [Weights(metric, values[:, costs.metrics.index(metric)]) for metric in metrics]
    return Facts(
        sites=list(map(placed.exported, costs.sites)),
        stacks=stacks,
        samples=[Samples(stack=np.arange(len(stacks), dtype=np.int32), weights=weights)],
        codes=placed.facts.codes,
        run=placed.facts.run,
    )
