"""What a loop's chain of dependent instructions computes."""

import re

from hotlens.analysis.code.iteration import ARITHMETIC, Chain, Iteration
from hotlens.binary.operations import FLAGS, Operation

_CHOOSING = re.compile(r"fcsel|v?(andn?|or|blendv)p[sd]$")
_ORDERING = {"compare", "extreme"}


def chain_kind(iteration: Iteration, chain: Chain) -> str:
    """Return ``chase``, ``reduction``, ``extreme``, ``memory`` or else ``recurrence``."""
    members = [iteration.operations[at] for at in chain.members]
    work = [each for each in members if each.kind in ARITHMETIC]
    if chain.has_hop:
        return "chase" if len(work) <= 1 else "recurrence"
    choices = [each for each in members if each.is_float and _CHOOSING.match(each.mnemonic)]
    kinds = {each.kind for each in work if each not in choices}
    is_extreme = bool(work) and all(each.is_float for each in work) and kinds <= _ORDERING
    # A sum that skips some elements chooses between its old and its new value.
    is_sum = kinds <= {"add", "fma"} and all(map(_accumulates, members, [members[-1], *members]))
    if not (is_sum or is_extreme or kinds == {"multiply"}):
        return "recurrence"
    if _is_used_midway(iteration, chain, may_choose=is_extreme or bool(choices)):
        return "recurrence"
    if chain.is_through_memory:
        return "memory"
    if not all(each.is_float for each in work):
        return "recurrence"
    return "extreme" if is_extreme else "reduction"


def packs_sums(iteration: Iteration, chain: Chain) -> bool:
    """Tell whether a vector's lanes hold different sums, each of which takes one element a step."""
    members = [iteration.operations[at] for at in chain.members]
    added = sum(each.bits // 8 for each in members if each.kind in ARITHMETIC and each.is_float)
    return 0 < iteration.step < added and not iteration.of_kind("convert", "gather")


def _is_used_midway(iteration: Iteration, chain: Chain, *, may_choose: bool) -> bool:
    """In a reduction, nothing but the next step uses a partial result."""
    holders: set[str] = set()
    for at, each in [*iteration.operations.items()] * 2:
        is_used = not holders.isdisjoint(each.reads)
        is_kept = each.is_store and at not in iteration.strides
        if at in chain.members:
            is_shared = len(holders.intersection(each.reads)) > 1 and not may_choose
            if is_shared or (each.is_store and not is_kept):
                return True
            holders.update(set(each.writes) - {FLAGS})
        elif is_used and each.kind == "move" and not each.is_store:
            holders.update(each.writes)
        elif is_used and may_choose and (each.kind == "extreme" or _CHOOSING.match(each.mnemonic)):
            continue
        elif is_used and not is_kept and each.kind != "shuffle":
            return True
        else:
            holders.difference_update(each.writes)
    return False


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
