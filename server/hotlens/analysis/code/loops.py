"""The machine loops of some code: their statements, roles, measured costs and verdicts."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from hotlens.analysis.attribution import attribute, self_keys
from hotlens.analysis.code.callees import callees_of
from hotlens.analysis.code.calls import hot_calls
from hotlens.analysis.code.causes import Evidence, causes_of, spills_of
from hotlens.analysis.code.iteration import ARITHMETIC, Iteration, in_running_order, vector_bits
from hotlens.analysis.code.listing import list_code
from hotlens.analysis.code.statements import Statement, statement_of
from hotlens.analysis.selected import SelectedFacts
from hotlens.binary.names import short_name
from hotlens.binary.operations import READERS
from hotlens.model.code import Code
from hotlens.model.columns import Ragged
from hotlens.model.listings import Listing
from hotlens.model.loops import Cause, CauseName, Loops, MachineLoop, Role
from hotlens.model.metrics import samples_column
from hotlens.source.text import split_lines

#: With fewer samples in a loop, their spread over its instructions says nothing.
_ENOUGH_SAMPLES = 20
#: The share of a source loop's cost outside its vector body that makes that a cause.
_REMAINDER_SHARE = 0.4
#: Events, and the cycles that one of them costs at the least.
_EVENTS: dict[CauseName, tuple[re.Pattern[str], int]] = {
    "cache-misses": (re.compile(r"(?i)cache-misses|LLC-\w+-misses|l3_miss|^DLm[rw]$"), 40),
    "mispredictions": (re.compile(r"(?i)branch-misses|br_mis|^B[ci]m$"), 12),
}
_INTRINSIC = re.compile(r"\b(_mm(256|512)?_\w+|v\w+_[fsu](8|16|32|64)|sv\w+_[xmz])\s*\(")
_LAST_REGISTER = re.compile(r"^push r15|^st\w+ .*\bx28\b")
_HASH_TABLE = re.compile(r"/(hashtable(_policy)?\.h|__hash_table):")
_FRAME_POINTER = re.compile(r"mov (rbp),rsp|(?:mov|add) (x29), sp\b.*")


@dataclass(eq=False)
class _Found:
    listing: Listing
    #: The code's index in the recording, or -1.
    index: int
    iteration: Iteration
    statement: Statement | None
    parent: "_Found | None"
    bits: int
    role: Role = "main"
    #: The instructions that it is charged for.
    charged: set[int] = field(default_factory=set)
    remainder: Cause | None = None


def find_loops(selected: SelectedFacts, codes: Sequence[tuple[int, Code]]) -> Loops:
    """``codes`` come with their indexes in the selection. Others, with -1, were not sampled."""
    found: list[_Found] = []
    sources: dict[str, str] = {}
    sampled: dict[int, Listing] = {}
    mapped = selected.placement.files.mapped
    for index, code in codes:
        if code.architecture in READERS and code.offsets and code.data:
            listing = list_code(selected, code, index, "intel")
            is_own = code.kind == "jit" or bool(code.definition and code.definition.file in mapped)
            found += _loops_of(listing, index, is_own_code=is_own)
            sources |= listing.sources
            sampled |= {index: listing} if index >= 0 and is_own else {}
    costs = selected.costs
    columns = [at for at, metric in enumerate(costs.metrics) if metric.has_share]
    result = Loops(sources=sources, metrics=[costs.metrics[at] for at in columns])
    result.has_code = any(code.architecture in READERS for _, code in codes)
    result.wholes = tuple(selected.wholes[columns].tolist())
    callees = callees_of(selected, columns[0] if columns else None)
    result.calls = hot_calls(selected, sampled, callees, columns) if columns else []
    if not found:
        return result
    own, total, by_instruction = _measure(selected, found, columns)
    has_callees = any(g.meaning == "stack" and (g.stacks.lengths() > 1).any() for g in costs.groups)
    counter = samples_column(result.metrics) or 0
    with_loops = {short_name(each.listing.name) for each in found}
    in_children: dict[_Found | None, int] = defaultdict(int)
    for number, each in enumerate(found if columns else ()):
        in_children[each.parent] += total[number, 0]
    for number, each in enumerate(found):
        evidence = Evidence(
            each.iteration, each.listing.architecture, each.listing.kind == "jit", each.bits, {}
        )
        evidence.callees, evidence.has_intrinsics = callees, _has_intrinsics(each)
        evidence.n_volatile = _n_volatile(each)
        evidence.hashing = [
            at
            for at in each.iteration.of_kind("divide")
            if _HASH_TABLE.search(each.listing.instructions[at].library_line)
        ]
        if columns and own[number, counter] >= _ENOUGH_SAMPLES:
            evidence.costs, evidence.has_callees = by_instruction[number], has_callees
        if columns and (direct := total[number, 0] - in_children[each]) > 0:
            called = (op.callee.removesuffix("@plt") for op in each.iteration.operations.values())
            if has_callees or not with_loops.isdisjoint(called):
                evidence.share_in_other_loops = 1 - own[number, 0] / direct
            else:  # A call graph gives a call's cost, but not where below it that lies.
                evidence.cost_of_calls = int(direct - own[number, 0])
        loop = _described(each, evidence)
        loop.self, loop.total = tuple(own[number].tolist()), tuple(total[number].tolist())
        loop.causes[:0] = _events(result, loop)
        result.loops.append(loop)
    result.loops.sort(key=lambda x: (-sum(x.self[:1]), -sum(x.total[:1]), x.file, x.line))
    return result


def _loops_of(listing: Listing, index: int, *, is_own_code: bool) -> list[_Found]:
    flow, read, found = listing.flow, READERS[listing.architecture], list[_Found]()
    pointers = (_FRAME_POINTER.fullmatch(each.text) for each in listing.instructions[:32])
    frame = frozenset({"rsp", "sp", *(found[1] or found[2] for found in pointers if found)})
    texts = (each.text for each in listing.instructions if flow.loops)
    steps = (read(text).step for text in texts if any(name in text for name in frame))
    taken = frozenset(
        step[1:] for step in steps if step and step[1] in frame and step[0] not in frame
    )
    is_full = bool(flow.loops) and any(_LAST_REGISTER.search(x.text) for x in listing.instructions)
    innermost = {block: n for n, loop in enumerate(flow.loops) for block in loop.blocks}
    for number, loop in enumerate(flow.loops):
        blocks = in_running_order(flow, loop, [n for n in loop.blocks if innermost[n] == number])
        indexes = [at for n in blocks for at in range(flow.blocks[n].start, flow.blocks[n].stop)]
        operations = {at: read(listing.instructions[at].text) for at in indexes}
        iteration = Iteration(flow, loop, blocks, operations, frame, taken, is_full)
        parent = None if loop.parent is None else found[loop.parent]
        statement = statement_of(listing, iteration, is_own_code=is_own_code)
        found.append(_Found(listing, index, iteration, statement, parent, vector_bits(iteration)))
        found[-1].charged = set(indexes)
        if parent:
            parent.role = "outer"
    copies: dict[object, list[_Found]] = defaultdict(list)
    for each in found:
        if each.statement and each.role != "outer":
            copies[each.statement, each.parent].append(each)
    for group in copies.values():
        _assign_roles(group)
        _weigh_remainder(group, found)
    return [each for each in found if each.statement or listing.kind == "jit"]


def _has_intrinsics(found: _Found) -> bool:
    if not (found.bits and (statement := found.statement)):
        return False
    rows = split_lines(found.listing.sources.get(statement.file, ""))
    return any(map(_INTRINSIC.search, rows[statement.line - 1 : statement.last_line]))


def _n_volatile(found: _Found) -> int:
    if not (statement := found.statement):
        return 0
    if "volatile" not in (text := found.listing.sources.get(statement.file, "")):
        return 0
    origins = (origin for each in found.listing.instructions for origin in each.frames)
    first = min([statement.line, *(o.line for o in origins if o.file == statement.file)])
    body = "\n".join(split_lines(text)[first - 1 : statement.last_line])
    return sum(1 + names.count(",") for names in re.findall(r"\bvolatile\s+(\w[^;(){}]*)", body))


def _assign_roles(copies: list[_Found]) -> None:
    """Tell apart the machine loops of one statement."""

    def work(each: _Found) -> int:
        return len(each.iteration.from_data[0] & each.iteration.of_kind(*ARITHMETIC, "move").keys())

    def is_unrolled(long: _Found, short: _Found) -> bool:
        if work(long) and work(short):
            return work(long) >= 2 * work(short)
        floats = [sum(x.is_float for x in y.iteration.operations.values()) for y in (long, short)]
        return floats[0] >= 2 * floats[1] > 0

    for each in copies if len(copies) > 1 else ():
        for other in copies:
            is_wider = other.bits > each.bits
            if is_wider or (other.bits == each.bits and is_unrolled(other, each)):
                if _leads_to(other, each) or _leads_to(each, other):
                    each.role = "remainder"
                elif is_wider and not each.bits and each.role == "main":
                    each.role = "fallback"


def _leads_to(first: _Found, second: _Found) -> bool:
    """Tell whether one may follow the other in one iteration of the loop around them."""
    blocks, pending = first.iteration.flow.blocks, [first.iteration.loop.header]
    seen = {first.parent.iteration.loop.header} if first.parent else set()
    while pending:
        if (number := pending.pop()) not in seen:
            seen.add(number)
            pending += blocks[number].successors
    return second.iteration.loop.header in seen


def _weigh_remainder(copies: list[_Found], every: list[_Found]) -> None:
    """A remainder is often unrolled whole, so all of a statement's cost outside its body counts."""
    mains = [each for each in copies if each.role == "main"]
    listing, statement = copies[0].listing, copies[0].statement
    if not (statement and listing.metrics and all(each.bits for each in mains)):
        return
    if listing.kind == "jit" and len(mains) == len(copies):
        return
    column = samples_column(listing.metrics) or 0

    def cost(indexes: set[int]) -> int:
        return sum(listing.instructions[at].values[column] for at in indexes)

    parent = copies[0].parent
    others = {at for each in every if each is not parent for at in each.iteration.operations}
    nearby = parent.charged if parent else range(len(listing.instructions))
    loose = {at for at in nearby if at not in others and statement.holds(listing.instructions[at])}
    if parent and parent.statement and parent.statement[:2] == statement[:2]:
        loose = set()  # Both are on one line, so whose instructions these are is not known.
    tails = [each for each in copies if each.role == "remainder"]
    outside = cost(loose) + sum(cost(each.charged) for each in tails)
    whole = cost(loose) + sum(cost(each.charged) for each in copies)
    if outside >= max(_ENOUGH_SAMPLES, _REMAINDER_SHARE * whole):
        holder = max([*tails, *mains], key=lambda each: cost(each.charged))
        # A compiler may use the remainder as its fallback too.
        kind = "or fallback" if outside >= 0.95 * whole else ""
        holder.remainder = Cause("remainder", kind, count=mains[0].bits, share=outside / whole)
        holder.charged |= loose
        if parent:
            parent.charged -= loose


def _measure(
    selected: SelectedFacts, found: list[_Found], columns: list[int]
) -> tuple[np.ndarray, np.ndarray, list[dict[int, int]]]:
    """Charge loops as lines are charged: the innermost on a stack has the self cost."""
    costs, facts = selected.costs, selected.facts
    numbers = {each: number for number, each in enumerate(found)}
    owners = {(each.index, at): each for each in found for at in each.charged}
    indexes = {each.index for each in found} - {-1}
    rows: list[list[int]] = [[] for _ in range(costs.n_sites)]
    places: list[tuple[int, int]] = []
    place_rows: list[list[int]] = [[] for _ in range(costs.n_sites)]
    for row, site in enumerate(facts.sites):
        if site.code in indexes:
            at = facts.codes[site.code].instruction_at(site.offset)
            if at is not None and (owner := owners.get((site.code, at))):
                place_rows[row].append(len(places))
                places.append((numbers[owner], at))
                while owner:
                    rows[row] += [numbers[owner]] if owner in numbers else []
                    owner = owner.parent
    table, place_table = Ragged.from_rows(rows), Ragged.from_rows(place_rows)
    charged = attribute(costs, table, table.firsts(), len(found))
    by_instruction: list[dict[int, int]] = [defaultdict(int) for _ in found]
    at_places, firsts = np.zeros(len(places) + 1, np.int64), place_table.firsts()
    for group in costs.groups if columns else ():
        for stacks, values in () if group.is_call else group.chunks():
            keys = self_keys(group, stacks, place_table, firsts)
            np.add.at(at_places, keys, values[:, columns[0]])
    for (number, at), value in zip(places, at_places.tolist(), strict=False):
        by_instruction[number][at] += value
    return charged.self_cost[:, columns], charged.total[:, columns], by_instruction


def _described(found: _Found, evidence: Evidence) -> MachineLoop:
    listing, iteration = found.listing, found.iteration
    file, line, last_line, first_line, inlined_at = found.statement or ("", 0, 0, 0, ())
    every, calls = iteration.operations.values(), iteration.of_kind("call").values()
    causes = [found.remainder] if found.remainder else []
    if found.role == "fallback":
        causes += [Cause("scalar", "fallback")] if evidence.costs else []
    elif found.role != "remainder":
        causes += causes_of(evidence, is_outer=found.role == "outer")
    is_straight = found.role != "outer" and not calls and len(iteration.certain) == len(every)
    return MachineLoop(
        code=listing.name,
        is_jit=evidence.is_jit,
        architecture=listing.architecture,
        module=listing.module,
        offset=listing.instructions[iteration.flow.blocks[iteration.loop.header].start].offset,
        file=file,
        line=line,
        first_line=first_line,
        last_line=last_line,
        inlined_at=list(inlined_at),
        role=found.role,
        vector_bits=found.bits,
        instructions=len(every),
        loads=sum(each.is_load for each in every),
        stores=sum(each.is_store for each in every),
        spills=len(spills_of(iteration, listing.architecture)),
        causes=causes,
        callees=list(dict.fromkeys(each.callee for each in calls if each.callee)),
        straight_body=[listing.instructions[at].text for at in iteration.operations] * is_straight,
    )


def _events(loops: Loops, loop: MachineLoop) -> Iterator[Cause]:
    """Name an event where the loop has much of it, and that can explain much of its time."""
    rows = list(zip(loops.metrics, loop.self, loops.wholes, strict=True))
    cycles = [
        value * (3 if metric.unit == "ns" else 1)
        for metric, value, _ in rows
        if not metric.counts_samples and (metric.unit == "ns" or "cycles" in metric.name)
    ]
    is_sampled_enough = {m.name: v >= _ENOUGH_SAMPLES for m, v, _ in rows if m.counts_samples}
    for name, (pattern, penalty) in _EVENTS.items():
        for metric, value, whole in rows:
            if metric.counts_samples or not pattern.search(metric.name) or not value:
                continue
            is_costly = value * penalty >= 0.2 * cycles[0] if cycles else value >= 0.2 * whole
            if is_costly and is_sampled_enough.get(metric.name, value >= 10_000):
                yield Cause(name, subject=metric.name, count=value, share=value / whole)
                break
