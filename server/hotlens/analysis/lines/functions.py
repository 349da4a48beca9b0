"""Costs by symbol, kernel or task name."""

import os

import numpy as np

from hotlens.analysis.attribution import attribute
from hotlens.analysis.costs import Costs, Group, SiteKeys
from hotlens.analysis.placed import WITHHELD, Placed
from hotlens.model.answers import FunctionCost
from hotlens.model.frames import Site


def function_name(site: Site) -> str:
    """Name a frame by its symbol or, lacking one, by its module."""
    name = site.function or (site.lines[-1].function if site.lines else "")
    module = os.path.basename(site.module)
    return name or (module if module.startswith("[") else f"[{module or 'unknown'}]")


def function_costs(placed: Placed, costs: Costs) -> list[FunctionCost]:
    """Return the functions, hottest first."""
    codes, spans = placed.facts.codes, placed.facts.spans
    examples: dict[tuple[str, str, str], Site] = {}

    def key_of(site: Site) -> list[tuple[str, str, str]]:
        # Without a module, only the file tells two functions of one name apart.
        file = site.lines[-1].file if site.lines and not site.module and site.code < 0 else ""
        key = (function_name(site), site.module, file)
        if key not in examples or examples[key].code < 0 <= site.code:
            examples[key] = site
        return [key]

    keys = SiteKeys(costs.sites, key_of)
    attribution = attribute(costs, keys.table, keys.table.firsts(), len(keys.keys))
    for group in costs.groups:
        if group.meaning == "leaf" and (group.stacks.lengths() > 1).any():
            # Lines have no totals here, but the stacks still say which functions were running.
            as_stacks = Group(group.stacks, group.values, "stack")
            whole = Costs(costs.sites, costs.metrics, [as_stacks])
            columns = np.flatnonzero(group.values.any(axis=0))
            inclusive = attribute(whole, keys.table, keys.table.firsts(), len(keys.keys))
            attribution.total[:, columns] = inclusive.total[:, columns]
            attribution.has_total[:, columns] = True
    functions = []
    for key, own, total in attribution.rows():
        site = examples[keys.keys[key]]
        code = codes[site.code] if site.code >= 0 else None
        if code and code.definition:
            place = placed.place(code.definition)
        elif site.lines and not (code and code.kind == "jit"):
            place = (placed.place if spans else placed.definition)(site.lines[-1])
        else:
            place = None
        file, line = place if place and place != WITHHELD else (None, None)
        functions.append(
            FunctionCost(
                name=keys.keys[key][0],
                module=site.module,
                self=own,
                total=total,
                instructions=len(code.offsets) if code and code.offsets else None,
                file=file,
                line=line,
                kind=code.kind if code else "task" if spans and spans.call is None else "function",
                symbol=code.symbol if code else "",
                labels=code.labels if code else {},
            )
        )
    return sorted(functions, key=lambda f: (f.self, [t or 0 for t in f.total]), reverse=True)
