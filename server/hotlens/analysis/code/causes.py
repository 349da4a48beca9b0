"""What holds a loop back, as far as its instructions and their samples show it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from hotlens.analysis.code.callees import Callee, library_kind
from hotlens.analysis.code.chains import chain_kind, packs_sums
from hotlens.analysis.code.iteration import ARITHMETIC, ISSUED, Iteration, divider_cycles
from hotlens.analysis.code.vectors import scalar_cause
from hotlens.binary.operations import Operation
from hotlens.model.loops import Cause

#: So many general and vector registers in use mean that the compiler had no more.
_CROWDED = {"x86-64": (12, 14), "aarch64": (24, 28)}
#: A variable whose address is taken counts as this large.
_OBJECT_BYTES = 64
#: The share of a loop's cost that makes one instruction its cause.
_MUCH = 0.3
#: A chain is named when it takes this many times as long as the instructions need to issue, and
#: fewer than so many of its length run side by side.
_CHAIN_RATIO, _ENOUGH_CHAINS = 1.6, 4
#: Inlining saves little where the callee takes so much of the time that the loop itself is nothing.
_NEARLY_ALL = 0.9


@dataclass
class Evidence:
    iteration: Iteration
    architecture: str
    is_jit: bool
    vector_bits: int
    #: By instruction, the cost at it or in what it calls; empty with too few samples to judge by.
    costs: Mapping[int, int]
    #: Whether the costs include those of calls, and how much of them lies in callees' own loops.
    has_callees: bool = False
    share_in_other_loops: float = 0.0
    #: That of all its calls, where the costs do not include it.
    cost_of_calls: int = 0
    #: The workspace's functions, as far as they are known: with a profile, the sampled ones.
    callees: Mapping[str, Callee] = field(default_factory=dict)
    #: Whether its statement is written with intrinsics.
    has_intrinsics: bool = False
    #: How many variables its function declares `volatile`, which no optimiser keeps in registers.
    n_volatile: int = 0
    #: Its instructions that come from the C++ library's hash tables.
    hashing: Collection[int] = ()

    def share(self, indexes: set[int]) -> float | None:
        whole = sum(self.costs.values())
        return sum(self.costs.get(at, 0) for at in indexes) / whole if whole else None


def causes_of(evidence: Evidence, *, is_outer: bool) -> list[Cause]:
    iteration = evidence.iteration
    if not evidence.is_jit and _is_unoptimized(iteration):
        accesses = frame_accesses(iteration)
        is_meant = len({each.address for each in accesses}) <= evidence.n_volatile
        return [] if is_meant else [Cause("unoptimized", count=len(accesses))]
    if is_outer:  # Most of what its registers carry passes through the loops within it.
        if not evidence.costs:
            return []
        return [*_call(evidence), *_division(evidence, is_outer=True), *_hot_chain(evidence)]
    if (calls := [*_call(evidence)]) or iteration.least(lambda each: each.kind == "call"):
        return calls
    if iteration.of_kind("opaque"):
        return [*_division(evidence)]
    found = [*_division(evidence), *_gather(evidence), *_spills(evidence)]
    found[:0] = [*_chain(evidence)] or _hot_chain(evidence)
    is_serial = any(
        cause.kind in ("chase", "recurrence", "integer", "chained", "buckets") for cause in found
    )
    is_packed = evidence.vector_bits or iteration.of_kind("gather", "scatter")
    if is_serial or is_packed or _seldom_repeats(evidence):
        return found
    return [*found, *filter(None, [scalar_cause(iteration, is_jit=evidence.is_jit)])]


def frame_accesses(iteration: Iteration) -> list[Operation]:
    return [each for each in iteration.operations.values() if iteration.is_in_frame(each)]


def spills_of(iteration: Iteration, architecture: str) -> list[Operation]:
    """Return the frame's accesses that are for lack of registers. Variables live there too."""
    every = iteration.operations.values()
    used = {r for each in every for r in (*each.reads, *each.writes, *each.address_registers)}
    n_vectors = sum(register.startswith("v") for register in used)
    n_general = sum(register[0] in "rx" and not register.startswith("rip") for register in used)
    general, vector = _CROWDED[architecture]

    def is_crowded(operation: Operation) -> bool:
        is_vector = any(r.startswith("v") for r in (*operation.reads, *operation.writes))
        return n_vectors >= vector if is_vector else n_general >= general

    def is_variable(operation: Operation) -> bool:
        base, _, _, at, _ = operation.address or ("", "", 0, 0, 0)
        return any(
            base == its and 0 <= at - start < _OBJECT_BYTES for its, start in iteration.taken
        )

    accesses = [] if _is_unoptimized(iteration) else frame_accesses(iteration)
    return [each for each in accesses if is_crowded(each) and not is_variable(each)]


def _is_unoptimized(iteration: Iteration) -> bool:
    """No register carries a value to the next iteration, and the frame does."""
    if iteration.has_used_all_registers or not iteration.live <= iteration.frame:
        return False
    accesses = frame_accesses(iteration)
    stored = {each.address for each in accesses if each.is_store}
    is_reloaded = any(each.is_load and each.address in stored for each in accesses)
    loads = Counter(each.address for each in accesses if each.is_load)
    is_needless, fresh = max(loads.values(), default=0) > 1, set[object]()
    for each in iteration.operations.values():  # Only a call makes optimised code store and reload.
        is_needless |= each.is_load and each.address in fresh & stored
        fresh = (
            set() if each.kind == "call" else fresh | ({each.address} if each.is_store else set())
        )
    return is_reloaded and is_needless


def _call(evidence: Evidence) -> Iterator[Cause]:
    iteration = evidence.iteration
    calls = iteration.of_kind("call")
    # The time is then in the callee's loops, which have verdicts of their own.
    if not calls or evidence.share_in_other_loops > 0.5:
        return
    share = None
    if evidence.costs and evidence.has_callees:
        at = max(calls, key=lambda at: evidence.costs.get(at, 0))
        same = {other for other, each in calls.items() if each.callee == calls[at].callee}
        if (share := evidence.share(same if calls[at].callee else {at}) or 0) < _MUCH:
            # A tiny callee's samples skid to its caller.
            is_tiny = at in iteration.certain and len(iteration.operations) <= 16
            if not is_tiny:
                return
    elif certain := [at for at in calls if at in iteration.certain]:
        at = certain[0]
    else:
        return
    callee = calls[at].callee.removesuffix("@plt")
    if evidence.is_jit and not callee:
        return  # A runtime's own helper.
    is_address = bool(re.fullmatch(r"\.?[+-]?0x[0-9a-f]+", callee))
    is_all = (share or 0) >= _NEARLY_ALL
    if is_address or not callee:
        callee, kind = "", "unknown" if is_address else "indirect"
        kind = f"large {kind}" if is_all else kind
    elif known := evidence.callees.get(callee):
        cost = evidence.costs.get(at, 0) if evidence.has_callees else evidence.cost_of_calls
        kind = "direct" if known.is_light(cost) and not is_all else "large"
        if kind == "large" and share is not None and share < _MUCH:
            return  # Only a tiny callee's samples skid to its caller.
    else:  # A function of the workspace with so many samples would be known.
        is_foreign = (share or 0) >= _MUCH or calls[at].callee.endswith("@plt")
        kind = library_kind(callee) or ("library" if is_foreign else "direct")
    yield Cause("call", kind, callee, len(calls), share=share)


def _division(evidence: Evidence, *, is_outer: bool = False) -> Iterator[Cause]:
    iteration = evidence.iteration
    if not (divisions := iteration.of_kind("divide", "root")):
        return
    # A sample lands on the instruction after the slow one.
    share = evidence.share({at + skid for at in divisions for skid in (0, 1)})
    cycles = iteration.least(divider_cycles)
    is_limit = not is_outer and cycles >= 0.75 * iteration.least(lambda each: 1 / ISSUED)
    if not (is_limit or (share or 0) >= _MUCH):
        return
    at = max(
        divisions, key=lambda at: (evidence.costs.get(at + 1, 0), divisions[at].kind == "root")
    )
    division = divisions[at]
    if division.kind == "root":
        kind = "root"
    elif not division.is_float:
        kind = "integer" if _has_fixed_divisor(iteration, division) else "varying integer"
    else:
        kind = "float" if _has_fixed_divisor(iteration, division) else "varying float"
    if kind.startswith("varying") and any(at in chain.members for chain in iteration.chains):
        kind = "chained"
    count = min(round(cycles / divider_cycles(division)) or len(divisions), len(divisions))
    if kind in ("integer", "float"):
        count = min(count, sum(_has_fixed_divisor(iteration, each) for each in divisions.values()))
    kind = "buckets" if at in evidence.hashing and not division.is_float else kind
    yield Cause("division", kind, division.mnemonic, count, share=share)


def _has_fixed_divisor(iteration: Iteration, division: Operation) -> bool:
    def is_fixed(register: str) -> bool:
        """It may be loaded anew each time, from one place."""
        writers = (each for each in iteration.operations.values() if register in each.writes)
        return all(
            each.kind == "move"
            and iteration.written.isdisjoint((*each.reads, *each.address_registers))
            for each in writers
            if each.kind != "call"
        )

    if division.address or not division.reads:
        return all(map(is_fixed, division.address_registers)) and bool(division.address)
    return is_fixed(division.reads[0 if "rax" in division.writes else -1])


def _chain(evidence: Evidence) -> Iterator[Cause]:
    iteration = evidence.iteration
    if not iteration.chains or (chain := iteration.chains[0]).cycles < 4:
        return
    n_alike = sum(other.cycles >= 0.75 * chain.cycles for other in iteration.chains)
    if n_alike >= _ENOUGH_CHAINS or chain.cycles < _CHAIN_RATIO * iteration.throughput:
        return
    members = [iteration.operations[at] for at in chain.members]
    work = [each for each in members if each.kind in ARITHMETIC]
    # How many vectors a compiler keeps in flight is not the source's to say.
    is_packed = evidence.vector_bits and any(each.bits for each in work)
    if is_packed and not (
        evidence.is_jit or evidence.has_intrinsics or packs_sums(iteration, chain)
    ):
        return
    # Recent cores forward an integer from a store to its load at no cost.
    if chain.is_through_memory and not any(each.is_float for each in work):
        return
    shown = [each for each in members if each.kind != "move" or each.address] or members
    mnemonics = ", ".join(dict.fromkeys(each.mnemonic for each in shown))
    kind = chain_kind(iteration, chain)
    if is_packed and kind == "reduction" and not packs_sums(iteration, chain):
        kind = "vector"
    if kind == "chase" or not _seldom_repeats(evidence):
        yield Cause("dependency-chain", kind, mnemonics, len(shown), round(chain.cycles))


def _hot_chain(evidence: Evidence) -> Iterator[Cause]:
    """Look for a chain along the way round that has most of the samples."""
    path = evidence.iteration.hottest_path(evidence.costs) if evidence.costs else None
    is_hot = path and (evidence.share(set(path.operations)) or 0) >= 0.6
    if path and is_hot and not path.of_kind("call", "opaque"):
        yield from _chain(replace(evidence, iteration=path))


def _seldom_repeats(evidence: Evidence) -> bool:
    """Tell whether the samples stop at an early exit, as where a loop handles a rare case."""
    iteration = evidence.iteration
    order = list(iteration.operations)
    for way_out in iteration.exits if evidence.costs else ():
        rest = set(order[order.index(way_out) + 1 :])
        if len(rest) >= 4 and (evidence.share(rest) or 0) < 0.15 * len(rest) / len(order):
            return True
    return False


def _gather(evidence: Evidence) -> Iterator[Cause]:
    iteration = evidence.iteration
    if found := iteration.of_kind("gather", "scatter"):
        first = next(iter(found.values()))
        if len(iteration.operations) <= 40 * len(found):
            yield Cause("gather", first.kind, first.mnemonic, len(found))
    elif evidence.vector_bits:
        indirect = [iteration.operations[at] for at in iteration.from_data[1]]
        lanes = [each for each in indirect if each.address and each.address.size < 16]
        least = max(2, len(iteration.operations) / 8)
        if (n_loads := sum(each.is_load for each in lanes)) >= least:
            yield Cause("gather", "by lane", count=n_loads)
        elif (n_stores := sum(each.is_store for each in lanes)) >= least:
            yield Cause("gather", "stores by lane", count=n_stores)


def _spills(evidence: Evidence) -> Iterator[Cause]:
    iteration = evidence.iteration
    spills = spills_of(iteration, evidence.architecture)
    # A value that is only reloaded costs little, and a rare path nothing.
    n_stores = iteration.least(lambda each: each.is_store and each in spills)
    n_certain = iteration.least(spills.__contains__)
    if n_stores >= 2 and n_certain >= max(4, 0.12 * iteration.least(lambda each: 1)):
        yield Cause("spills", count=len(spills))
