"""What every analysis is given: a recording's facts under a filter, and where they lie."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hotlens.analysis.costs import Costs, costs_of
from hotlens.model.answers import FilterNote
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts
from hotlens.model.frames import Site
from hotlens.model.placement import LAST_SITES, Placement, origin_site


@dataclass
class SelectedFacts:
    facts: Facts
    placement: Placement
    #: The same facts before the filter.
    recorded: Facts
    notes: Sequence[FilterNote] = ()
    #: What analyses have worked out and no filter changes. The next selection inherits it.
    lasting: dict[object, object] = field(default_factory=dict)

    @cached_property
    def costs(self) -> Costs:
        return costs_of(self.facts, self.placement)

    @cached_property
    def wholes(self) -> np.ndarray:
        return self.costs.wholes()

    @cached_property
    def stacks_by_site(self) -> list[Ragged]:
        """Per group of costs and per site, the stacks that hold it."""
        return [group.stacks.inverted(self.costs.n_sites) for group in self.costs.groups]

    @cached_property
    def instructions(self) -> np.ndarray:
        """Per site, how many instructions of the selected codes it stands for."""
        placement = self.placement
        is_excluded = np.isin(placement.code, list(self.facts.excluded_codes))
        return np.asarray(placement.instructions * ~is_excluded)

    @cached_property
    def instruction_costs(self) -> dict[int, dict[int, np.ndarray]]:
        """By code and by the offset of an instruction or other byte, the cost right there."""
        found: dict[int, dict[int, np.ndarray]] = {}
        leaves = self.costs.at_leaves()[: len(self.facts.sites)]
        for index in np.flatnonzero(leaves.any(axis=1)).tolist():
            if (site := self.facts.sites[index]).code >= 0 and site.offset >= 0:
                code, costs = self.facts.codes[site.code], found.setdefault(site.code, {})
                instruction = code.instruction_at(site.offset)
                offset = site.offset if instruction is None else code.offsets[instruction]
                costs[offset] = costs.get(offset, 0) + leaves[index]
        return found

    def site(self, row: int) -> Site:
        """Return the site of a row of the placement."""
        if row < len(self.facts.sites):
            return self.facts.sites[row]
        if (code := int(self.placement.code[row])) < 0:
            return LAST_SITES[row - len(self.placement.code)]
        origin = row - int(self.placement.first_origins[code])
        return origin_site(self.facts.codes[code], code, origin)
