"""What holds a loop back, as far as its instructions and their samples show it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from hotlens.analysis.code.iteration import ARITHMETIC, ISSUED, Chain, Iteration, divider_cycles
from hotlens.binary.operations import FLAGS, Operation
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
#: Inlining a function of more instructions saves little.
_SMALL = 150
#: Nor does it where the callee takes so much of the time that the loop itself is nothing.
_NEARLY_ALL = 0.9
_MATH = re.compile(
    r"_*(a?(sin|cos|tan)h?|atan2|sincos|exp(2|m1)?|log(2|10|1p)?|pow|cbrt|erfc?)f?\b"
)
_LIBRARY = re.compile(
    r"operator (new|delete)|std::.*(stream|_Rb_tree|_Hash)|pthread_|_*(mem(cpy|move|set|cmp|chr)"
    r"|strn?(len|cmp|cpy|cat|r?chr|str|dup|to\w+)|([mc]|re)alloc|free|f?(put|get)[cs]|(put|get)char"
    r"|[fp]?(write|read)|\w*(printf|scanf)|d?rand(om|48|_r)?|ato[ifl]|qsort|clock_gettime)(_chk)?\b"
)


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
    #: The instructions of each sampled function of the workspace, by its short name.
    sizes: Mapping[str, int] = field(default_factory=dict)

    def share(self, indexes: set[int]) -> float | None:
        whole = sum(self.costs.values())
        return sum(self.costs.get(at, 0) for at in indexes) / whole if whole else None


def causes_of(evidence: Evidence, *, is_outer: bool) -> list[Cause]:
    iteration = evidence.iteration
    if not evidence.is_jit and _is_unoptimized(iteration):
        return [Cause("unoptimized", count=len(frame_accesses(iteration)))]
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
    is_serial = any(cause.kind in ("chase", "recurrence", "integer") for cause in found)
    is_packed = evidence.vector_bits or iteration.of_kind("gather", "scatter")
    if is_serial or is_packed or _seldom_repeats(evidence):
        return found
    return [*found, *_scalar(evidence)]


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
    accesses = frame_accesses(iteration)
    stored = {each.address for each in accesses if each.is_store}
    is_reloaded = any(each.is_load and each.address in stored for each in accesses)
    loads = Counter(each.address for each in accesses if each.is_load)
    return is_reloaded and max(loads.values()) > 1 and iteration.live <= iteration.frame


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
    if re.fullmatch(r"\.?[+-]?0x[0-9a-f]+", callee):
        kind, callee = "unknown", ""
    elif _MATH.match(callee) or _LIBRARY.match(callee):
        kind = "math" if _MATH.match(callee) else "library"
    else:
        kind = "direct" if callee else "indirect"
    if evidence.is_jit and not callee:
        return  # A runtime's own helper.
    if kind == "direct" and (share or 0) >= _MUCH:
        size = evidence.sizes.get(callee)
        kind = "library" if size is None else "large" if size > _SMALL else kind
    if kind in ("direct", "indirect", "unknown") and (share or 0) >= _NEARLY_ALL:
        kind = "large" if callee else "large indirect"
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
    count = min(round(cycles / divider_cycles(division)) or len(divisions), len(divisions))
    if kind in ("integer", "float"):
        count = min(count, sum(_has_fixed_divisor(iteration, each) for each in divisions.values()))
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
    if evidence.vector_bits and not evidence.is_jit and any(each.bits for each in work):
        return
    # Recent cores forward an integer from a store to its load at no cost.
    if chain.is_through_memory and not any(each.is_float for each in work):
        return
    shown = [each for each in members if each.kind != "move" or each.address] or members
    mnemonics = ", ".join(dict.fromkeys(each.mnemonic for each in shown))
    kind = _chain_kind(iteration, chain, work)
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


def _chain_kind(iteration: Iteration, chain: Chain, work: list[Operation]) -> str:
    if chain.has_hop:
        return "chase" if len(work) <= 1 else "recurrence"
    kinds, members = (
        {each.kind for each in work},
        [iteration.operations[at] for at in chain.members],
    )
    is_sum = kinds <= {"add", "fma"} and all(map(_accumulates, members, [members[-1], *members]))
    if not (is_sum or kinds in ({"multiply"}, {"extreme"})):
        return "recurrence"
    # In a reduction, nothing but the next step uses a partial result.
    holders: set[str] = set()
    for at, each in [*iteration.operations.items()] * 2:
        is_used = not holders.isdisjoint(each.reads)
        is_kept = each.is_store and at not in iteration.strides
        if at in chain.members:
            if each.is_store and not is_kept:
                return "recurrence"
            holders.update(set(each.writes) - {FLAGS})
        elif is_used and each.kind == "move" and not each.is_store:
            holders.update(each.writes)
        elif is_used and not is_kept and each.kind != "shuffle":
            return "recurrence"
        else:
            holders.difference_update(each.writes)
    if chain.is_through_memory:
        return "memory"
    return "reduction" if all(each.is_float for each in work) else "recurrence"


def _accumulates(operation: Operation, before: Operation) -> bool:
    """Tell a fused multiply-add that adds to the chain's value from one that multiplies it."""
    if operation.kind != "fma":
        return True
    reads, name = operation.reads, operation.mnemonic
    if "132" in name:
        factors = reads[::2]
    else:
        factors = reads[:2] if re.search("213|^fn?m(add?|su?b)$", name) else reads[1:]
    return set(factors).isdisjoint(before.writes)


def _gather(evidence: Evidence) -> Iterator[Cause]:
    iteration = evidence.iteration
    if found := iteration.of_kind("gather", "scatter"):
        first = next(iter(found.values()))
        if len(iteration.operations) <= 40 * len(found):
            yield Cause("gather", first.kind, first.mnemonic, len(found))
    elif evidence.vector_bits:
        indirect = (iteration.operations[at] for at in iteration.from_data[1])
        lanes = [e for e in indirect if e.is_load and e.address and e.address.size < 16]
        if len(lanes) >= max(2, len(iteration.operations) / 8):
            yield Cause("gather", "by lane", count=len(lanes))


def _spills(evidence: Evidence) -> Iterator[Cause]:
    iteration = evidence.iteration
    spills = spills_of(iteration, evidence.architecture)
    # A value that is only reloaded costs little, and a rare path nothing.
    n_stores = iteration.least(lambda each: each.is_store and each in spills)
    n_certain = iteration.least(spills.__contains__)
    if n_stores >= 2 and n_certain >= max(4, 0.12 * iteration.least(lambda each: 1)):
        yield Cause("spills", count=len(spills))


def _scalar(evidence: Evidence) -> Iterator[Cause]:
    """Name only a loop that walks arrays and does the same to each element."""
    iteration = evidence.iteration
    every, (users, indirect) = iteration.operations, iteration.from_data
    work = [each for at, each in iteration.of_kind(*ARITHMETIC).items() if at in users]
    floats = [each for each in work if each.is_float and each.kind != "logic"]
    branches = [at for at, each in every.items() if _is_branch(each) and at in users]
    if _is_search(iteration, branches):
        yield Cause("scalar", "exit", "cmp")
        return
    if not (iteration.strides and work) or any(every[at].is_store for at in indirect):
        return
    if not floats and (branches or indirect or evidence.is_jit or len(every) > 60):
        return
    if not floats and None in iteration.strides.values() and not _is_strided(iteration):
        return  # It computes its indexes.
    if any(each.kind == "divide" and not each.is_float for each in work):
        return
    kinds = {_serial_kind(iteration, chain) for chain in iteration.chains}
    if "recurrence" in kinds or len(branches) > max(2, len(floats) / 2):
        return
    if any(each.callee.startswith("sqrt") for each in iteration.of_kind("call").values()):
        kind = "errno"
    elif iteration.of_kind("call"):
        return
    elif not users.isdisjoint(iteration.exits):
        kind = "exit"
    elif _is_strided(iteration):
        kind = "stride"
    else:
        kind = "reduction" if "reduction" in kinds else "branch" if branches else "plain"
    subject = Counter(each.mnemonic for each in floats or work).most_common(1)[0][0]
    yield Cause("scalar", kind, subject)


def _is_search(iteration: Iteration, branches: list[int]) -> bool:
    """Tell whether it does little but compare adjacent integers, until one ends it."""
    every, (users, indirect) = iteration.operations, iteration.from_data
    is_plain = all(every[at].kind in ("move", "control") and not every[at].bits for at in users)
    is_walk = bool(iteration.strides) and None not in iteration.strides.values() and not indirect
    has_exits = bool(branches) and set(branches) <= set(iteration.exits)
    is_pure = not any(each.is_store or each.kind == "call" for each in every.values())
    return is_plain and is_walk and has_exits and is_pure and not _is_strided(iteration)


def _serial_kind(iteration: Iteration, chain: Chain) -> str:
    """Say what a chain means for vectorising: nothing, if it is a counter or an integer sum."""
    members = [iteration.operations[at] for at in chain.members]
    work = [each for each in members if each.kind in ARITHMETIC]
    if any(each.is_float for each in work) or chain.has_hop:
        kind = _chain_kind(iteration, chain, work)
        return "reduction" if kind in ("reduction", "memory") else "recurrence"
    if iteration.from_data[0].isdisjoint(chain.members):
        is_counter = all(each.kind == "add" for each in work)
        return "" if is_counter else "recurrence"
    mnemonics = {"add" if each.kind == "add" else each.mnemonic for each in work}
    is_choice = all(name.startswith(("cmov", "csel")) for name in mnemonics)
    is_sum = len(mnemonics) == 1 and _is_private(iteration, chain)
    return "" if is_choice or is_sum else "recurrence"


def _is_private(iteration: Iteration, chain: Chain) -> bool:
    """Tell whether only the chain uses what it carries from one iteration to the next."""
    carried = {r for at in chain.members for r in iteration.operations[at].writes} & iteration.live
    others = (each for at, each in iteration.operations.items() if at not in chain.members)
    return all(carried.isdisjoint((*each.reads, *each.address_registers)) for each in others)


def _is_branch(operation: Operation) -> bool:
    return operation.kind == "control" and not operation.writes and bool(operation.reads)


def _is_strided(iteration: Iteration) -> bool:
    """Tell whether some stream of accesses skips most of the memory that it passes."""
    every = iteration.operations
    leaping = {r for e in every.values() if e.kind == "add" and not e.step for r in e.writes}
    covered: dict[tuple[int, object], dict[int, int]] = defaultdict(dict)
    for at, stride in iteration.strides.items():
        if stride and (address := every[at].address):
            covered[abs(stride), address[:3]][address.displacement] = address.size
        elif leaping.intersection(every[at].address_registers, iteration.live):
            return True
    return any(key[0] >= max(32, 4 * sum(sizes.values())) for key, sizes in covered.items())
