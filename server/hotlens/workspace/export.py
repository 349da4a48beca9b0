"""A recording as other tools take it: filtered, and with this workspace's paths."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from hotlens.analysis.costs import costs_of
from hotlens.analysis.placed import Placed
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts, Samples, Weights
from hotlens.model.frames import Site
from hotlens.model.metrics import Metric
from hotlens.model.problems import HotlensError


def exported(placed: Placed, metrics: list[Metric]) -> Facts:
    """Return located facts with one row per stack. Inclusive costs of calls are left out."""
    costs = costs_of(placed)
    groups = [group for group in costs.groups if not group.is_call and len(group.stacks)]
    if not groups:
        raise HotlensError("there is nothing to export: the selection holds no samples")
    lengths = np.concatenate([group.stacks.lengths() for group in groups])
    stacks = Ragged.from_lengths(lengths, np.concatenate([group.stacks.items for group in groups]))
    values = np.concatenate([group.values for group in groups])
    weights = [Weights(metric, values[:, costs.metrics.index(metric)]) for metric in metrics]
    # A line of a lost version would be wrong in today's file, so it keeps its recorded path.
    files = {path: file for path, file in placed.files.items() if path not in placed.withheld}
    return Facts(
        sites=[_mapped(site, files) for site in costs.sites],
        stacks=stacks,
        samples=[Samples(stack=np.arange(len(stacks), dtype=np.int32), weights=weights)],
        codes=placed.facts.codes,
        run=placed.facts.run,
    )


def _mapped(site: Site, files: Mapping[str, str]) -> Site:
    lines = tuple(replace(line, file=files.get(line.file, line.file)) for line in site.lines)
    return replace(site, lines=lines)
