"""What a hover adds to a line: callers, callees, hottest instructions and copies of its code."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import cast

import numpy as np
from msgspec.structs import replace

from hotlens.analysis.lines.steps import shown_place, steps_of
from hotlens.analysis.selected import SelectedFacts
from hotlens.binary.disassembly import describe
from hotlens.model.answers import Copy, HotInstruction, LineDetail, Link, Values
from hotlens.model.columns import Ragged, distinct, distinct_pairs
from hotlens.model.placement import Place
from hotlens.model.questions import Details

_MOST_LINKS = 12
_MOST_INSTRUCTIONS = 5
_MOST_COPIES = 100


def line_details(selected: SelectedFacts, question: Details) -> dict[int, LineDetail]:
    keys, sites_of = _by_line(selected)
    places = (Place(question.file, line) for line in question.lines)
    details = {keys[place]: LineDetail() for place in places if place in keys}
    sites = sites_of.take(np.array(list(details), np.int64))
    _add_links(details, selected, sites.items)
    for row, (key, detail) in enumerate(details.items()):
        _add_code(detail, selected, key, sites.row(row))
    return {selected.placement.places[key].line: detail for key, detail in details.items()}


def _by_line(selected: SelectedFacts) -> tuple[dict[Place, int], Ragged]:
    """Return each place's key and each key's sites, so that a line costs no more than its share."""
    if _by_line not in selected.lasting:
        keys = {place: key for key, place in enumerate(selected.placement.places)}
        selected.lasting[_by_line] = keys, selected.placement.lines.inverted(len(keys))
    return cast(tuple[dict[Place, int], Ragged], selected.lasting[_by_line])


def _add_links(details: dict[int, LineDetail], selected: SelectedFacts, sites: np.ndarray) -> None:
    # By line, then by the other end: whether it is a callee, and its link without values.
    sums: dict[int, dict[tuple[bool, Link], np.ndarray]] = defaultdict(dict)
    for group, holders in zip(selected.costs.groups, selected.stacks_by_site, strict=True):
        # The outer frames of a leaf are no call sites, and a recursive call's cost counts twice.
        if group.meaning in ("leaf", "recursive call"):
            continue
        for stacks, values in group.chunks(distinct(holders.take(sites).items)):
            for key, end, cost in _links(selected, stacks, values, list(details)):
                sums[key][end] = sums[key].get(end, 0) + cost
    for key, ends in sums.items():
        for (is_callee, link), cost in sorted(ends.items(), key=lambda e: e[1].tolist())[::-1]:
            links = details[key].callees if is_callee else details[key].callers
            if len(links) < _MOST_LINKS:
                links.append(replace(link, values=tuple(cost.tolist())))


def _links(
    selected: SelectedFacts, stacks: Ragged, values: np.ndarray, wanted: list[int]
) -> Iterator[tuple[int, tuple[bool, Link], np.ndarray]]:
    """Yield the cost between each wanted line and its callers and callees, once per stack."""
    steps, expanded = steps_of(selected, stacks)
    rows, items = expanded.owners(), expanded.items
    line = np.array([step.line for step in steps], np.int64)[items]
    inside = np.flatnonzero(line >= 0)
    is_wanted = np.isin(line[inside], wanted)
    is_called = is_wanted[:-1] & (rows[inside[1:]] == rows[inside[:-1]])
    calling = inside[is_wanted & (inside > 0) & (rows[inside - 1] == rows[inside])]
    is_waiting = np.array([bool(step.waiting) for step in steps], bool)[items]
    for is_callee, own, other in (
        (False, inside[:-1][is_called], inside[1:][is_called]),
        (True, calling, _waits_first(calling, rows, line >= 0, is_waiting)),
    ):
        # The lines of one callee count as one.
        ends: dict[Link, int] = {}
        used, which = np.unique(items[other], return_inverse=True)
        end = [
            ends.setdefault(Link(s.function, (), file, number, s.waiting), len(ends))
            for s in map(steps.__getitem__, used.tolist())
            for file, number in [shown_place(selected, (is_callee and s.definition) or s.line)]
        ]
        pairs, ids = np.unique(line[own] << 32 | np.array(end, int)[which], return_inverse=True)
        holders, ids = distinct_pairs(rows[own], ids)
        sums, links = np.zeros((len(pairs), values.shape[1]), np.int64), list(ends)
        np.add.at(sums, ids, values[holders])
        for pair, cost in zip(pairs.tolist(), sums, strict=True):
            yield pair >> 32, (is_callee, links[pair & 0xFFFFFFFF]), cost


def _waits_first(
    calling: np.ndarray, rows: np.ndarray, is_placed: np.ndarray, is_waiting: np.ndarray
) -> np.ndarray:
    """Return each call's callee: the frame before it, or a wait with no workspace frame between."""
    latest = np.maximum.accumulate(np.where(is_placed | is_waiting, np.arange(len(rows)), 0))
    marked = latest[calling - 1]
    is_wait = is_waiting[marked] & (rows[marked] == rows[calling])
    return np.asarray(np.where(is_wait, marked, calling - 1))


def _add_code(detail: LineDetail, selected: SelectedFacts, key: int, sites: list[int]) -> None:
    placement, codes = selected.placement, selected.facts.codes
    counts: Counter[int] = Counter()
    origins: dict[int, dict[int, bool]] = defaultdict(dict)  # Whether the line is their innermost.
    for site in (site for site in sites if selected.instructions[site]):
        index = int(placement.code[site])
        counts[index] += int(selected.instructions[site])
        origins[index][site - placement.first_origins[index]] = placement.lines.row(site)[0] == key
    hottest: list[tuple[Values, int, int]] = []
    for index, count in counts.items():
        code, total = codes[index], np.zeros(len(selected.costs.metrics), np.int64)
        for offset, cost in selected.instruction_costs.get(index, {}).items():
            at = code.instruction_at(offset)
            if at is not None and code.origins[at] in origins[index]:
                total += cost
                hottest += [(tuple(cost.tolist()), index, at)] * origins[index][code.origins[at]]
        detail.copies.append(Copy(index, code.name, count, tuple(total.tolist()), code.labels))
    detail.copies.sort(key=lambda c: (c.values, c.instructions, -c.index), reverse=True)
    del detail.copies[_MOST_COPIES:]
    for values, index, at in sorted(hottest, reverse=True)[:_MOST_INSTRUCTIONS]:
        code = codes[index]
        text = describe(code, indexes=[at])[0].text
        detail.instructions.append(HotInstruction(code.name, code.offsets[at], text, values))
