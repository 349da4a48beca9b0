"""A recording as other tools take it: filtered, and with this workspace's paths."""

import numpy as np
from msgspec.structs import replace

from hotlens.analysis.selected import SelectedFacts
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts, Samples, Weights
from hotlens.model.problems import HotlensError
from hotlens.model.questions import ExportProfile


def export_profile(selected: SelectedFacts, question: ExportProfile) -> Facts:
    """Inclusive costs of calls are left out."""
    costs, metrics, exported = selected.costs, question.metrics, selected.placement.files.exported
    groups = [group for group in costs.groups if not group.is_call and len(group.stacks)]
    if not groups:
        raise HotlensError("there is nothing to export: the selection holds no samples")
    stacks = Ragged.stacked([group.stacks for group in groups])
    values = np.concatenate([group.values for group in groups])
    weights = [Weights(metric, values[:, costs.metrics.index(metric)]) for metric in metrics]
    used, items = np.unique(stacks.items, return_inverse=True)
    sites = map(selected.site, used.tolist())
    return Facts(
        sites=[replace(site, lines=tuple(map(exported, site.lines))) for site in sites],
        stacks=Ragged(stacks.starts, items),
        samples=[Samples(stack=np.arange(len(stacks), dtype=np.int32), weights=weights)],
        codes=selected.facts.codes,
        run=selected.facts.run,
    )
