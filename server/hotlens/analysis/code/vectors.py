"""Whether a scalar loop could use vectors, and what keeps it from that."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from hotlens.analysis.code.chains import chain_kind
from hotlens.analysis.code.iteration import ARITHMETIC, Chain, Iteration
from hotlens.binary.operations import FLAGS, Operation
from hotlens.model.loops import Cause

#: An integer loop of more instructions is logic rather than arithmetic.
_LONGEST_INTEGER = 60
#: A loop that branches and has more instructions must be mostly arithmetic.
_LONGEST_BRANCHING = 24
#: Common vector units have no counterpart of these.
_SCALAR_ONLY = re.compile(r"popcnt|[lt]zcnt|bs[fr]|crc32|mulx|[su]mulh|pdep|pext$|adc")
#: Compilers call these for rare arguments, and that keeps a loop scalar.
_RARE_CALLS = {"errno": re.compile(r"sqrt"), "complex": re.compile(r"__mul[sd]c3")}


def scalar_cause(iteration: Iteration, *, is_jit: bool) -> Cause | None:
    """Name only a loop that walks arrays and does the same to each element."""
    every, (users, indirect) = iteration.operations, iteration.from_data
    work = [each for at, each in iteration.of_kind(*ARITHMETIC).items() if at in users]
    floats = [each for each in work if each.is_float and each.kind != "logic"]
    branches = [at for at, each in every.items() if _is_branch(each) and at in users]
    if _is_search(iteration, branches):
        return Cause("scalar", "search", "cmp")
    if not (iteration.strides and work) or any(every[at].is_store for at in indirect):
        return None
    reloads = _reloads_pointer(iteration)
    if not floats:
        is_computed = None in iteration.strides.values() and not _is_strided(iteration)
        carried = {r for at in users for r in every[at].writes} & iteration.live - {FLAGS}
        is_mapping = not carried and any(every[at].is_store for at in users & {*iteration.strides})
        has_choices = branches and not (is_mapping and set(branches) <= set(iteration.exits))
        if has_choices or indirect or is_jit or len(every) > _LONGEST_INTEGER:
            return None
        if (is_computed and not reloads) or _multiplies_words(iteration, work):
            return None
    if any(_SCALAR_ONLY.match(x.mnemonic) or (x.kind, x.is_float) == ("divide", 0) for x in work):
        return None
    kinds = {_serial_kind(iteration, chain) for chain in iteration.chains}
    kinds.update(_carried(iteration))
    if "recurrence" in kinds or iteration.reads_own_stores:
        return None
    if len(branches) > max(2, len(floats) / 2):
        return None
    kind = _obstacle(iteration, floats, branches, kinds)
    kind = "reload" if reloads and kind == "plain" else kind
    subject = Counter(each.mnemonic for each in floats or work).most_common(1)[0][0]
    return Cause("scalar", kind, subject) if kind else None


def _obstacle(
    iteration: Iteration, floats: list[Operation], branches: list[int], kinds: set[str]
) -> str:
    """Return nothing where no remedy is likely to work."""
    every, (users, indirect) = iteration.operations, iteration.from_data
    if calls := iteration.of_kind("call").values():
        return next(
            (k for k, p in _RARE_CALLS.items() if all(p.match(x.callee) for x in calls)), ""
        )
    if not users.isdisjoint(iteration.exits):
        if not set(branches) <= set(iteration.exits):
            return ""
        stores = any(each.is_store for each in every.values())
        is_downwards = any((stride or 0) < 0 for stride in iteration.strides.values())
        if stores and is_downwards and all(each.kind == "compare" for each in floats):
            return ""  # It moves elements up until one is in order.
        return "exit" if stores or kinds - {""} else "search"
    is_long = len(every) > max(_LONGEST_BRANCHING, 3 * len(floats))
    if branches and (is_long or indirect):
        return ""
    if len(iteration.certain.intersection(iteration.exits)) > 1:
        return "check"
    if _is_strided(iteration):
        return "stride"
    if reductions := sorted(kinds & {"reduction", "extreme"}):
        return reductions[0]
    return "branch" if branches else "indexed" if indirect else "plain"


def _is_search(iteration: Iteration, branches: list[int]) -> bool:
    """Tell whether it does little but compare adjacent integers, until one ends it."""
    every, (users, indirect) = iteration.operations, iteration.from_data
    is_plain = all(every[at].kind in ("move", "control") and not every[at].bits for at in users)
    is_walk = bool(iteration.strides) and None not in iteration.strides.values() and not indirect
    has_exits = bool(branches) and set(branches) <= set(iteration.exits)
    is_pure = not any(each.is_store or each.kind == "call" for each in every.values())
    return is_plain and is_walk and has_exits and is_pure and not _is_strided(iteration)


def _multiplies_words(iteration: Iteration, work: list[Operation]) -> bool:
    """Vectors multiply 64-bit integers no faster, short of AVX-512."""
    sizes = {x.address.size for at in iteration.strides if (x := iteration.operations[at]).address}
    return min(sizes, default=0) >= 8 and any(each.kind == "multiply" for each in work)


def _reloads_pointer(iteration: Iteration) -> bool:
    """Tell whether it loads an array's address anew from one place, since it stores elsewhere."""
    every = iteration.operations
    fixed = [x for x in every.values() if x.address and x.is_load and x.kind == "move"]
    fixed = [x for x in fixed if iteration.written.isdisjoint(x.address_registers)]
    loaded = {r for each in fixed if not iteration.is_in_frame(each) for r in each.writes}
    stores = [at for at, each in every.items() if each.is_store]
    is_used = any(loaded.intersection(every[at].address_registers) for at in iteration.strides)
    return is_used and bool(stores) and set(stores) <= iteration.strides.keys()


def _carried(iteration: Iteration) -> Iterator[str]:
    """Say what the registers that outlast an iteration mean, where no chain shows it."""
    every, users = iteration.operations, iteration.from_data[0]
    usual = {at: every[at] for at in iteration.without_calls}
    stored = {r for at in iteration.strides if every[at].is_store for r in every[at].reads}
    if _keeps_position(iteration):
        yield "recurrence"
    for register in iteration.live - {FLAGS}:
        writers = {at: each for at, each in usual.items() if register in each.writes}
        is_summed = any(at in users and register in each.reads for at, each in writers.items())
        if is_summed and register in stored:
            yield "recurrence"
        if not writers or iteration.always_writes(register):
            continue
        others = (each for at, each in usual.items() if at not in writers)
        is_shared = any(register in (*each.reads, *each.address_registers) for each in others)
        if all(at in users and each.kind == "move" for at, each in writers.items()):
            yield "extreme" if register.startswith("v") else ""
        elif is_shared or any(each.kind not in ("add", "fma") for each in writers.values()):
            yield "recurrence"


def _keeps_position(iteration: Iteration) -> bool:
    """Tell whether it keeps a counter's value if a condition holds, as for a maximum's index."""
    every = [iteration.operations[at] for at in iteration.without_calls]
    steps = [each.step for each in every if each.step]
    counters = {to for to, source, distance in steps if to == source and distance}
    counters |= {to for to, source, _ in steps if source in counters}
    read = {r for each in every for r in (*each.reads, *each.address_registers)}
    return any(
        each.mnemonic.startswith(("cmov", "csel")) and not counters.isdisjoint(each.reads)
        for each in every
    ) or any(not iteration.always_writes(register) for register in counters - read)


def _serial_kind(iteration: Iteration, chain: Chain) -> str:
    """Say what a chain means for vectorising: nothing, if it is a counter or an integer sum."""
    members = [iteration.operations[at] for at in chain.members]
    work = [each for each in members if each.kind in ARITHMETIC]
    if any(each.is_float for each in work) or chain.has_hop:
        kinds = {"reduction": "reduction", "memory": "reduction", "extreme": "extreme"}
        return kinds.get(chain_kind(iteration, chain), "recurrence")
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
