"""One iteration of a loop: which instructions run, where their values come from, and their cost.

Cycles are those of a typical recent core. They only decide which limit is far above the others.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hotlens.analysis.code.flow import postorder
from hotlens.binary.operations import Operation
from hotlens.model.listings import FlowGraph, Loop

ISSUED = 4
_LOAD_CYCLES = 5
_INTEGER_CYCLES = {"move": 0, "multiply": 3, "fma": 4, "divide": 14}
_FLOAT_CYCLES = {"move": 0, "logic": 1, "shuffle": 1, "divide": 13, "root": 15}
_ROUNDS = 8
ARITHMETIC = ("logic", "add", "multiply", "fma", "extreme", "convert", "compare", "divide", "root")


class Chain(NamedTuple):
    """Instructions that each wait for the one before, from one iteration to the next."""

    cycles: float
    members: tuple[int, ...]
    #: A load's address comes from the chain; or its value, through a store.
    has_hop: bool
    is_through_memory: bool


class _Value(NamedTuple):
    """An unknown plus a constant, with the instruction that it last waited for."""

    root: object
    constant: int = 0
    ready: int = 0
    #: The instruction's index, what it waited for, and how.
    source: "tuple[int, _Value | None, str] | None" = None


@dataclass
class Iteration:
    flow: FlowGraph
    loop: Loop
    #: Less the blocks of the loops within it.
    blocks: list[int]
    #: By index in the code, in the order of ``order``.
    operations: dict[int, Operation]
    #: The registers that address the function's frame.
    frame: frozenset[str]
    #: The places in the frame whose address the function takes, by register and distance.
    taken: frozenset[tuple[str, int]] = frozenset()
    #: Whether the function uses the last register that calls preserve, as only optimised code does.
    has_used_all_registers: bool = False

    @cached_property
    def exits(self) -> list[int]:
        """Return the last instruction of each block that may leave the loop."""
        inside = set(self.loop.blocks)
        blocks = (self.flow.blocks[n] for n in self.blocks)
        return [block.stop - 1 for block in blocks if not inside.issuperset(block.successors)]

    @cached_property
    def latches(self) -> list[int]:
        blocks = (self.flow.blocks[n] for n in self.blocks)
        return [block.stop - 1 for block in blocks if self.loop.header in block.successors]

    @cached_property
    def certain(self) -> set[int]:
        """Return the instructions that run in every whole iteration."""
        passed: dict[int, set[int]] = {self.loop.header: set()}
        at_end: list[set[int]] = []
        for number in self.blocks:
            here = passed.get(number, set()) | {number}
            for to in self.flow.blocks[number].successors:
                if to == self.loop.header:
                    at_end.append(here)
                else:
                    passed[to] = passed.get(to, here) & here
        return {at for n in set.intersection(*at_end or [set()]) for at in self._indexes(n)}

    def least(self, cost: Callable[[Operation], float]) -> float:
        """Return the cost of the cheapest way round."""
        pending, seen, inside = [(0.0, self.loop.header)], set[int](), set(self.loop.blocks)
        while pending:
            so_far, number = heapq.heappop(pending)
            if number < 0:
                return so_far
            if number not in seen:
                seen.add(number)
                own = (self.operations.get(at) for at in self._indexes(number))
                so_far += sum(cost(operation) for operation in own if operation)
                for to in inside.intersection(self.flow.blocks[number].successors):
                    heapq.heappush(pending, (so_far, -1 if to == self.loop.header else to))
        return 0.0

    def always_writes(self, register: str) -> bool:
        return bool(self.least(lambda each: register in each.writes))

    def hottest_path(self, costs: Mapping[int, int]) -> "Iteration | None":
        """Return the way round, past no inner loop, with the most cost and the least cold code."""
        toll = 0.25 * sum(costs.values()) / len(self.operations)
        header, ends = self.loop.header, []
        best: dict[int, tuple[float, list[int]]] = {header: (0.0, [])}
        for number in (number for number in self.blocks if number in best):
            gain = best[number][0] + sum(costs.get(at, 0) - toll for at in self._indexes(number))
            way = gain, [*best[number][1], number]
            for to in self.flow.blocks[number].successors:
                if to == header:
                    ends.append(way)
                else:
                    best[to] = max(best.get(to, way), way)
        if not ends:
            return None
        path = max(ends)[1]
        operations = {at: self.operations[at] for n in path for at in self._indexes(n)}
        return Iteration(self.flow, Loop(header, tuple(path), None), path, operations, self.frame)

    def of_kind(self, *kinds: str) -> dict[int, Operation]:
        return {at: each for at, each in self.operations.items() if each.kind in kinds}

    @cached_property
    def written(self) -> set[str]:
        return {register for each in self.operations.values() for register in each.writes}

    @cached_property
    def live(self) -> set[str]:
        """Return the registers that it reads before it writes them."""
        live, written = set[str](), set[str]()
        for each in self.operations.values():
            live |= {*each.reads, *each.address_registers} - written
            written.update(each.writes)
        return {register for register in live if not register.startswith("rip")}

    @cached_property
    def throughput(self) -> float:
        """Return the cycles that it would take if no instruction waited for another."""
        every = self.operations.values()
        floats = sum(each.is_float and each.kind in ARITHMETIC for each in every)
        products = sum(not each.is_float and each.kind == "multiply" for each in every)
        loads, stores = sum(each.is_load for each in every), sum(each.is_store for each in every)
        issue = (len(every) - 1) / ISSUED
        return max(1, issue, floats / 2, loads / 2, stores, products, self.least(divider_cycles))

    def is_in_frame(self, operation: Operation) -> bool:
        address = operation.address
        return bool(address and address.base in self.frame and not address.index_register)

    @cached_property
    def from_data(self) -> tuple[set[int], set[int]]:
        """Return the instructions that use loaded data, and those whose address does."""
        tainted: set[object] = set()
        users, indirect = set[int](), set[int]()
        for at, each in [*self.operations.items()] * 2:
            if tainted.intersection(each.address_registers):
                indirect.add(at)
            is_fixed = self.written.isdisjoint(each.address_registers)
            is_data = each.is_load and (not is_fixed or each.address in tainted)
            is_data = is_data or each.kind == "call" or not tainted.isdisjoint(each.reads)
            users.update([at] if is_data else ())
            stored = [each.address] if each.is_store and is_fixed else []
            stepped = each.step[0] if each.step and each.address else ""
            for target in (*each.writes, *stored):
                if target != stepped:
                    (tainted.add if is_data else tainted.discard)(target)
        return users, indirect

    @cached_property
    def strides(self) -> dict[int, int | None]:
        """Return, for each access that walks memory, its bytes per iteration if they are known."""
        first, second, *_ = self._simulated[1]
        return {
            at: second[at][-1] - place[-1] if second[at][:-1] == place[:-1] else None
            for at, place in first.items()
            if place != second[at] and at not in self.from_data[1]
            if not self.written.isdisjoint(self.operations[at].address_registers)
        }

    @cached_property
    def step(self) -> int:
        """Return the most bytes that an access is known to advance in an iteration."""
        return max((abs(stride or 0) for stride in self.strides.values()), default=0)

    @cached_property
    def reads_own_stores(self) -> bool:
        """Tell whether an iteration loads what one of the last few stored in an array."""
        first, *later = self._simulated[1]
        sizes = {at: x.address.size for at in self.strides if (x := self.operations[at]).address}
        stores = [(first[at], size) for at, size in sizes.items() if self.operations[at].is_store]
        loads = [at for at in sizes if self.operations[at].is_load]
        return any(
            places[at][:-1] == stored[:-1] and -sizes[at] < places[at][-1] - stored[-1] < size
            for stored, size in stores
            for at in loads
            for places in later
        )

    @cached_property
    def without_calls(self) -> list[int]:
        """Return the instructions of the blocks that call nothing."""
        calls = self.of_kind("call").keys()
        return [
            at for n in self.blocks if calls.isdisjoint(self._indexes(n)) for at in self._indexes(n)
        ]

    @cached_property
    def chains(self) -> list[Chain]:
        """Return the independent chains, slowest first."""
        found: list[Chain] = []
        for value in self._simulated[0]:
            path: list[tuple[int, str, int]] = []
            seen: dict[int, int] = {}
            step: _Value | None = value
            while step and step.source and step.source[0] not in seen:
                seen[step.source[0]] = len(path)
                path.append((step.source[0], step.source[2], step.ready))
                step = step.source[1]
            if step and step.source:
                cycle = path[seen[step.source[0]] :]
                members, ways = [at for at, _, _ in cycle], {way for _, way, _ in cycle}
                order = [self._positions[at] for at in members]
                n_rounds = sum(a <= b for a, b in zip(order, [*order[1:], order[0]], strict=True))
                cycles = (cycle[0][2] - step.ready) / n_rounds
                members.sort(key=self._positions.__getitem__)
                found.append(Chain(cycles, tuple(members), "hop" in ways, "memory" in ways))
        kept: list[Chain] = []
        for chain in sorted(found, reverse=True):
            if all(set(chain.members).isdisjoint(other.members) for other in kept):
                kept.append(chain)
        return kept

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {at: position for position, at in enumerate(self.operations)}

    @cached_property
    def _simulated(self) -> tuple[list[_Value], list[dict[int, tuple[object, object, int]]]]:
        """Run some rounds on unknowns. Return the last values, and each round's addresses.

        An instruction that may be skipped is taken to end a chain, so that none is made up.
        """
        values: dict[object, _Value] = {}
        places: list[dict[int, tuple[object, object, int]]] = []

        def value_of(name: str) -> _Value:
            return values.get(name) or _Value(name)

        for round in range(_ROUNDS):
            places.append({})
            for at, each in self.operations.items():
                waits = [(value_of(r).ready, "", value_of(r)) for r in each.reads]
                root: object = (round, at)
                constant, place = 0, None
                if address := each.address:
                    base, index = value_of(address.base), value_of(address.index_register)
                    offset = base.constant + index.constant * address.scale + address.displacement
                    place = places[-1][at] = base.root, (index.root, address.scale), offset
                    if each.is_load:
                        waits += [(v.ready + _LOAD_CYCLES, "hop", v) for v in (base, index)]
                        if stored := values.get(place):
                            waits.append((stored.ready + _LOAD_CYCLES, "memory", stored))
                        if each.kind == "move" and len(each.writes) == 1:
                            root, constant = stored[:2] if stored else (place, 0)
                    elif each.kind == "move" and len(each.reads) == 1:
                        root, constant = value_of(each.reads[0])[:2]
                ready, way, before = max(waits, key=lambda wait: wait[0], default=(0, "", None))
                result = _Value(root, constant, ready + _latency(each), (at, before, way))
                if at not in self.certain:
                    result = _Value(root, constant)
                changes: dict[object, _Value] = dict.fromkeys(each.writes, result)
                if each.step and at in self.certain:
                    register, source, distance = each.step
                    old = value_of(source)
                    # An access that advances its own pointer does not wait for its data.
                    timing = (old.ready + bool(distance), None if address else (at, old, ""))
                    changes[register] = _Value(old.root, old.constant + distance, *timing)
                elif address and address.base in each.writes[1:]:  # It advances by a register.
                    changes[address.base] = _Value(root)
                if each.is_store and place:
                    changes[place] = result
                values |= changes
        last = set(places[-1].values())
        return [v for name, v in values.items() if isinstance(name, str) or name in last], places

    def _indexes(self, block: int) -> range:
        return range(self.flow.blocks[block].start, self.flow.blocks[block].stop)


def in_running_order(flow: FlowGraph, loop: Loop, own: Sequence[int]) -> list[int]:
    """Sort a loop's own blocks so that each comes after those that lead to it."""
    inside, wanted = set(loop.blocks), set(own)
    order = postorder(loop.header, lambda n: filter(inside.__contains__, flow.blocks[n].successors))
    return [n for n in [*reversed(order), *sorted(inside - set(order))] if n in wanted]


def vector_bits(iteration: Iteration) -> int:
    """Return the width of most of a loop's arithmetic or, if it has none, of its moves."""
    every, users = iteration.operations, iteration.from_data[0]
    work = {at: each for at, each in iteration.of_kind(*ARITHMETIC).items() if each.reads}
    # Scalar code negates, and takes absolute values, with the logic of whole vectors.
    n_floats = sum(each.is_float and not each.bits for each in work.values())
    packed = [e for e in work.values() if e.bits and not (n_floats and e.kind == "logic")]
    n_integers = sum(at in users and not (e.bits or e.is_float) for at, e in work.items())
    if not packed and not n_floats and not n_integers and not iteration.of_kind("call"):
        accesses = [e for e in every.values() if e.address and not iteration.is_in_frame(e)]
        packed = [each for each in accesses if each.bits and each.kind != "shuffle"]
        packed = packed if 2 * len(packed) >= len(accesses) else []
    if len(packed) <= n_floats or 4 * len(packed) < n_integers:
        return 0
    for chain in iteration.chains[:1] if n_floats else ():  # A sum that adds lane after lane.
        if any(every[at].is_float and not every[at].bits and at in work for at in chain.members):
            return 0
    walks = [every[at].address for at in iteration.strides]
    if (
        walks
        and all(x and x.size <= 4 for x in walks)
        and not iteration.of_kind("shuffle", "gather")
    ):
        return 0  # gcc does some work on single integers in vector registers.
    widths = Counter(each.bits for each in packed)
    return max(widths, key=lambda bits: bits * widths[bits])


def divider_cycles(operation: Operation) -> float:
    # Compilers leave a root's rare arguments to the library.
    if operation.kind not in ("divide", "root") and not operation.callee.startswith("sqrt"):
        return 0
    return (4 if operation.is_float and operation.kind == "divide" else 6) * max(
        1, operation.bits / 256
    )


def _latency(operation: Operation) -> int:
    if operation.is_float:
        return _FLOAT_CYCLES.get(operation.kind, 4)
    return _INTEGER_CYCLES.get(operation.kind, 1)
