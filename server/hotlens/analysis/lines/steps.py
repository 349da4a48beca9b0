"""Stacks as they read in a hover or a flame graph: one step for each frame, inlined or not."""

from typing import NamedTuple, cast

import numpy as np

from hotlens.analysis.activity import waiting_in
from hotlens.analysis.selected import SelectedFacts
from hotlens.model.answers import Waiting
from hotlens.model.columns import Ragged
from hotlens.model.placement import Place


class Step(NamedTuple):
    function: str
    #: Keys of the placement; -1 outside the workspace, and 0 where they cannot be shown.
    line: int = -1
    definition: int = 0
    waiting: Waiting | None = None


def steps_of(selected: SelectedFacts, stacks: Ragged) -> tuple[list[Step], Ragged]:
    """Return the distinct steps of some stacks of sites, and the stacks in terms of those."""
    known = cast(dict[int, list[Step]], selected.lasting.setdefault(Step, {}))
    sites, items = np.unique(stacks.items, return_inverse=True)
    numbers: dict[Step, int] = {}
    rows = []
    for site in sites.tolist():
        steps = known.get(site) or known.setdefault(site, _steps(selected, site))
        rows.append([numbers.setdefault(step, len(numbers)) for step in steps])
    return list(numbers), Ragged(stacks.starts, items).expand(Ragged.from_rows(rows))


def shown_place(selected: SelectedFacts, key: int) -> Place | tuple[None, None]:
    return selected.placement.places[key] if key > 0 else (None, None)


def _steps(selected: SelectedFacts, row: int) -> list[Step]:
    site, placement = selected.site(row), selected.placement
    first, end = placement.lines.starts[row : row + 2]
    keys = zip(placement.lines.row(row), placement.definitions[first:end].tolist(), strict=True)
    steps = [
        Step(line.function or site.name, *next(keys) if placement.files.place(line) else (-1, 0))
        for line in site.lines
        if line.line
    ]
    if site.code >= 0 and selected.facts.codes[site.code].kind == "jit":
        steps = [step for step in steps if step.line >= 0]  # The assembler's frames did not run.
    if first == end and (waiting := waiting_in(site)):
        return [Step(waiting.runtime, waiting=waiting)]
    return steps or [Step(site.name)]
