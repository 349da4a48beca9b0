"""A code's basic blocks, and its loops by dominators."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from hotlens.binary.disassembly import Described
from hotlens.model.code import Code
from hotlens.model.listings import Block, Exit, FlowGraph, Loop

_TRAPS = ("ud", "int3", "hlt", "brk", "ebreak")
#: What follows a call of one of these belongs to another path.
_NEVER_RETURNS = re.compile(
    r"[ #](abort|_?exit|_*(sig)?longjmp(_chk)?|__assert_fail|__stack_chk_fail|_Unwind_Resume"
    r"|__cxa_(re)?throw|__clang_call_terminate|std::terminate|std::(__1::)?__throw_\w+)(@plt)?$"
)


def flow_graph(code: Code, steps: Sequence[Described]) -> FlowGraph:
    """``steps`` describe the code's instructions."""
    if all(step.flow == "next" for step in steps):
        return FlowGraph()
    offsets, targets = code.offsets, {step.target for step in steps if step.flow != "call"}
    ends = [offset + length for offset, length in zip(offsets, code.lengths, strict=True)]
    dead_ends = {
        at for at, x in enumerate(steps) if x.flow == "call" and _NEVER_RETURNS.search(x.text)
    }
    starts = [
        at
        for at in range(len(steps))
        if not at
        or steps[at - 1].flow not in ("next", "call")
        or at - 1 in dead_ends
        or offsets[at] in targets
        or offsets[at] != ends[at - 1]
    ]
    numbers = {offsets[start]: number for number, start in enumerate(starts)}
    blocks = []
    for start, stop in pairwise([*starts, len(steps)]):
        last = steps[stop - 1]
        goes_on = last.flow in ("next", "branch", "call") and stop - 1 not in dead_ends
        following = [ends[stop - 1]] * goes_on
        following += [last.target] if last.target is not None and last.flow != "call" else []
        successors = tuple(dict.fromkeys(numbers[at] for at in following if at in numbers))
        is_padding = all(map(_is_padding, steps[start:stop]))
        blocks.append(Block(start, stop, successors, _exit(last), is_padding))
    return FlowGraph(blocks, _loops(_edges(blocks)))


def _exit(last: Described) -> Exit | None:
    if last.flow == "return":
        return None if last.mnemonic.startswith(_TRAPS) else "return"
    if last.flow == "indirect":
        return "tail call" if "#" in last.text else "indirect"  # It names the slot's function.
    is_leaving = last.flow in ("jump", "branch") and last.target is None
    return "tail call" if is_leaving and ".cold" not in last.text else None


def _is_padding(step: Described) -> bool:
    text = step.text.replace(" ", "")
    return "nop" in step.mnemonic or text in ("xchgax,ax", "xchg%ax,%ax", "int3")


def _edges(blocks: list[Block]) -> list[Sequence[int]]:
    """A switch may lead to any block that nothing else leads to; one more node joins them."""
    reached = {0, *(at for block in blocks if not block.is_padding for at in block.successors)}
    reached |= {at for n in list(reached) for at in blocks[n].successors}
    cases = [n for n, block in enumerate(blocks) if n not in reached and not block.is_padding]
    switch = (len(blocks),)
    return [*(switch if b.exit == "indirect" else b.successors for b in blocks), cases]


def _loops(edges: list[Sequence[int]]) -> list[Loop]:
    order = postorder(0, edges.__getitem__)
    rank = {node: at for at, node in enumerate(order)}
    before: dict[int, list[int]] = {node: [] for node in order}
    for node in order:
        for target in edges[node]:
            before[target].append(node)
    dominator = _dominators(order, rank, before)
    loops: list[Loop] = []
    innermost: dict[int, int] = {}
    for header in reversed(order):  # Outer loops come first.
        latches = (node for node in before[header] if rank[node] <= rank[header])
        pending = [node for node in latches if _common(node, header, dominator, rank) == header]
        body = {header} if pending else set()
        while pending:
            if (node := pending.pop()) not in body:
                body.add(node)
                pending += before[node]
        if body and header != len(edges) - 1:
            blocks = tuple(sorted(body - {len(edges) - 1}))
            loops.append(Loop(header, blocks, innermost.get(header)))
            innermost |= dict.fromkeys(blocks, len(loops) - 1)
    return loops


def postorder(first: int, following: Callable[[int], Iterable[int]]) -> list[int]:
    order, seen, path = [], {first}, [(first, iter(following(first)))]
    while path:
        target = next((node for node in path[-1][1] if node not in seen), None)
        if target is None:
            order.append(path.pop()[0])
        else:
            seen.add(target)
            path.append((target, iter(following(target))))
    return order


def _dominators(
    order: list[int], rank: dict[int, int], before: dict[int, list[int]]
) -> dict[int, int]:
    """Return each node's immediate dominator, by Cooper, Harvey and Kennedy's iteration."""
    dominator, is_changed = {0: 0}, True
    while is_changed:
        is_changed = False
        for node in reversed(order[:-1]):
            found, *others = (other for other in before[node] if other in dominator)
            for other in others:
                found = _common(found, other, dominator, rank)
            is_changed |= dominator.get(node) != found
            dominator[node] = found
    return dominator


def _common(first: int, second: int, dominator: dict[int, int], rank: dict[int, int]) -> int:
    """Return the nearest node that dominates both."""
    while first != second:
        if rank[first] < rank[second]:
            first = dominator[first]
        else:
            second = dominator[second]
    return first
