"""Placing the frames whose line is not known."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from hotlens.model.columns import Ragged
from hotlens.model.frames import Site
from hotlens.model.gaps import is_gap
from hotlens.model.placement import Placement


def with_gaps(placement: Placement, sites: Sequence[Site]) -> Placement:
    """Give the gaps that may be the workspace's the withheld lines' key, to take the self cost."""
    own = {*placement.files.mapped, *placement.files.withheld}
    gaps = [
        index
        for index, site in enumerate(sites)
        if is_gap(site) and (not site.lines or any(line.file in own for line in site.lines))
    ]
    if not gaps:
        return placement
    lengths, at = placement.lines.lengths(), placement.lines.starts[gaps]
    lengths[gaps] += 1
    lines = Ragged.from_lengths(lengths, np.insert(placement.lines.items, at, 0))
    definitions = np.insert(placement.definitions, at, 0)
    return replace(placement, lines=lines, definitions=definitions, names={0: ""} | placement.names)
