"""The calls of small functions that cost enough for the compiler's reasons to matter."""

from collections.abc import Mapping, Sequence

from hotlens.analysis.attribution import attribute
from hotlens.analysis.code.callees import Callee
from hotlens.analysis.selected import SelectedFacts
from hotlens.binary.names import short_name
from hotlens.binary.operations import READERS
from hotlens.model.columns import Ragged
from hotlens.model.listings import Listing
from hotlens.model.loops import HotCall

_LEAST_SHARE = 0.01


def hot_calls(
    selected: SelectedFacts,
    listings: Mapping[int, Listing],
    callees: Mapping[str, Callee],
    columns: Sequence[int],
) -> list[HotCall]:
    """Return one per line and callee, costliest first. ``listings`` go by their codes' indexes."""
    facts, found = selected.facts, dict[tuple[str, int, str], tuple[int, HotCall]]()
    rows: list[list[int]] = [[] for _ in range(selected.costs.n_sites)]
    for row, site in enumerate(facts.sites):
        at = facts.codes[site.code].instruction_at(site.offset) if site.code in listings else None
        if at is None:
            continue
        listing = listings[site.code]
        instruction = listing.instructions[at]
        callee = READERS[listing.architecture](instruction.text).callee.removesuffix("@plt")
        # A library's template makes its own calls, on lines that are not the workspace's.
        is_own = instruction.frames and not instruction.library_line
        if is_own and callee in callees and callee != short_name(listing.name):
            first, unit = instruction.frames[0], instruction.frames[-1].file
            call = HotCall(first.file, first.line, callee, listing.name, listing.module, unit)
            rows[row] = [found.setdefault((first.file, first.line, callee), (len(found), call))[0]]
    if not found:
        return []
    table = Ragged.from_rows(rows)
    totals = attribute(selected.costs, table, table.firsts(), len(found)).total[:, columns]
    least = _LEAST_SHARE * selected.wholes[columns[0]]
    for number, call in found.values():
        call.total = tuple(totals[number].tolist())
    calls = [call for _, call in found.values() if call.total[0] >= max(least, 1)]
    calls = [call for call in calls if callees[call.callee].is_light(call.total[0])]
    return sorted(calls, key=lambda call: -call.total[0])
