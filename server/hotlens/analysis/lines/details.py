"""What a hover adds to a line: callers, callees, hottest instructions and copies of its code."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hotlens.analysis.activity import waiting_label
from hotlens.analysis.costs import Costs, Group, SiteKeys
from hotlens.analysis.lines.functions import function_name
from hotlens.analysis.placed import WITHHELD, Place, Placed
from hotlens.binary.disassembly import describe
from hotlens.model.answers import Copy, Details, HotInstruction, LineDetail, Link, Values
from hotlens.model.columns import Ragged, distinct_pairs
from hotlens.model.frames import Site

_MOST_LINKS = 12
_MOST_INSTRUCTIONS = 5
_MOST_COPIES = 100


class Step(NamedTuple):
    """One frame, inlined or not, of a stack."""

    function: str
    place: Place | None = None
    definition: Place | None = None
    is_waiting: bool = False


def line_details(placed: Placed, costs: Costs) -> Details:
    details: dict[Place, LineDetail] = defaultdict(LineDetail)
    _add_links(details, placed, costs)
    _add_code(details, placed, costs)
    by_file: Details = defaultdict(dict)
    for place, detail in details.items():
        if place != WITHHELD:
            by_file[place.file][place.line] = detail
    return dict(by_file)


def steps_of(placed: Placed, site: Site) -> list[Step]:
    """Return a site's frames, innermost first."""
    steps = [
        Step(line.function or function_name(site), placed.place(line), placed.definition(line))
        for line in site.lines
        if line.line
    ]
    if site.code >= 0 and placed.facts.codes[site.code].kind == "jit":
        steps = [step for step in steps if step.place]  # The assembler's own frames did not run.
    if not any(step.place for step in steps) and (label := waiting_label(site)):
        return [Step(label, is_waiting=True)]
    return steps or [Step(function_name(site))]


def _add_links(details: dict[Place, LineDetail], placed: Placed, costs: Costs) -> None:
    steps = SiteKeys(costs.sites, lambda site: steps_of(placed, site))
    is_placed = np.array([step.place is not None for step in steps.keys], bool)
    is_waiting = np.array([step.is_waiting for step in steps.keys], bool)
    # The lines of one callee count as one, so a callee is named by its first step.
    firsts: dict[tuple[str, Place | None], int] = {}
    callee = np.array(
        [firsts.setdefault((s.function, s.definition), i) for i, s in enumerate(steps.keys)], int
    )
    callers, callees = _Edges(), _Edges()
    for group in costs.groups:
        for stacks, values in _chunks_with_links(group):
            expanded = stacks.expand(steps.table)
            rows, items = expanded.owners(), expanded.items
            inside = np.flatnonzero(is_placed[items])
            is_pair = rows[inside[1:]] == rows[inside[:-1]]
            inner, outer = inside[:-1][is_pair], inside[1:][is_pair]
            callers.add(rows[inner], items[inner], items[outer], values)
            calling = inside[(inside > 0) & (rows[inside - 1] == rows[inside])]
            called = _waits_first(calling, rows, is_placed[items], is_waiting[items])
            callees.add(rows[calling], items[calling], callee[items[called]], values)
    for key, other, sums in callers.hottest_first():
        place, step = steps.keys[key].place, steps.keys[other]
        assert place
        _link(details[place].callers, step, step.place, sums)
    for key, other, sums in callees.hottest_first():
        place, step = steps.keys[key].place, steps.keys[other]
        assert place
        _link(details[place].callees, step, step.definition or step.place, sums)


def _chunks_with_links(group: Group) -> Iterable[tuple[Ragged, np.ndarray]]:
    """Leave out stacks whose outer frames are no call sites, and costs that count twice."""
    return () if group.meaning in ("leaf", "recursive call") else group.chunks()


def _waits_first(
    calling: np.ndarray, rows: np.ndarray, is_placed: np.ndarray, is_waiting: np.ndarray
) -> np.ndarray:
    """Return each call's callee: the frame before it, or a wait with no workspace frame between."""
    latest = np.maximum.accumulate(np.where(is_placed | is_waiting, np.arange(len(rows)), 0))
    marked = latest[calling - 1]
    is_wait = is_waiting[marked] & (rows[marked] == rows[calling])
    return np.asarray(np.where(is_wait, marked, calling - 1))


def _link(links: list[Link], step: Step, place: Place | None, values: Values) -> None:
    file, line = place if place and place != WITHHELD else (None, None)
    for index, link in enumerate(links):
        if (link.name, link.file, link.line) == (step.function, file, line):
            values = tuple(map(sum, zip(link.values, values, strict=True)))
            links[index] = Link(link.name, values, file, line, link.is_waiting)
            return
    if len(links) < _MOST_LINKS:
        links.append(Link(step.function, values, file, line, step.is_waiting))


class _Edges:
    """Costs by pair of steps, each pair once per stack."""

    def __init__(self) -> None:
        self._sums: dict[int, np.ndarray] = {}

    def add(self, rows: np.ndarray, own: np.ndarray, other: np.ndarray, values: np.ndarray) -> None:
        pairs, ids = np.unique(own.astype(np.int64) << 32 | other, return_inverse=True)
        rows, ids = distinct_pairs(rows, ids)
        sums = np.zeros((len(pairs), values.shape[1]), np.int64)
        np.add.at(sums, ids, values[rows])
        for pair, row in zip(pairs.tolist(), sums, strict=True):
            self._sums[pair] = self._sums.get(pair, 0) + row

    def hottest_first(self) -> Iterator[tuple[int, int, Values]]:
        edges = [(tuple(row.tolist()), pair) for pair, row in self._sums.items()]
        for values, pair in sorted(edges, reverse=True):
            yield pair >> 32, pair & 0xFFFFFFFF, values


def _add_code(details: dict[Place, LineDetail], placed: Placed, costs: Costs) -> None:
    zeros = np.zeros(len(costs.metrics), np.int64)
    sampled = instruction_costs(placed, costs)
    hottest: dict[Place, list[tuple[Values, int, int]]] = defaultdict(list)
    copies: dict[Place, list[tuple[Values, int, int]]] = defaultdict(list)
    for index, (code, places) in enumerate(
        zip(placed.facts.codes, placed.code_places, strict=True)
    ):
        counts: Counter[Place] = Counter()
        sums: dict[Place, np.ndarray] = {}
        for origin, count in Counter(code.origins).items():
            counts.update(dict.fromkeys(places[origin], count) if origin >= 0 else {})
        for offset, cost in sampled.get(index, {}).items():
            instruction = code.instruction_at(offset)
            if instruction is not None and code.stack_of(instruction):
                its = places[code.origins[instruction]]
                sums.update({place: sums.get(place, zeros) + cost for place in its})
                for place in its[:1]:
                    hottest[place].append((tuple(cost.tolist()), index, instruction))
        for place, count in counts.items():
            copies[place].append((tuple(sums.get(place, zeros).tolist()), count, -index))
    codes = placed.facts.codes
    for place, rows in copies.items():
        details[place].copies = [
            Copy(-index, codes[-index].name, count, values, codes[-index].labels)
            for values, count, index in sorted(rows, reverse=True)[:_MOST_COPIES]
        ]
    for place, rows in hottest.items():
        for values, index, instruction in sorted(rows, reverse=True)[:_MOST_INSTRUCTIONS]:
            code = codes[index]
            (described,) = describe(code, indexes=[instruction])
            hot = HotInstruction(code.name, code.offsets[instruction], described.text, values)
            details[place].instructions.append(hot)


def instruction_costs(placed: Placed, costs: Costs) -> dict[int, dict[int, np.ndarray]]:
    """Return, by code and by the offset of an instruction or other byte, the cost right there."""
    found: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    leaves = costs.at_leaves()
    for index in np.flatnonzero(leaves.any(axis=1)).tolist():
        site = costs.sites[index]
        if site.code >= 0 and site.offset >= 0:
            code = placed.facts.codes[site.code]
            instruction = code.instruction_at(site.offset)
            offset = site.offset if instruction is None else code.offsets[instruction]
            found[site.code][offset] = found[site.code].get(offset, 0) + leaves[index]
    return found
