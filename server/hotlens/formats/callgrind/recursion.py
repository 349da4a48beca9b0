"""Which calls are part of a recursion, and so are counted more than once."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import TypeVar

_Node = TypeVar("_Node", bound=Hashable)


def calls_in_cycles(calls: Collection[tuple[_Node, _Node]]) -> set[tuple[_Node, _Node]]:
    """Return the (caller, callee) pairs whose callee leads back to the caller (Kosaraju)."""
    callees, callers = defaultdict(list), defaultdict(list)
    for caller, callee in calls:
        callees[caller].append(callee)
        callers[callee].append(caller)
    cycle: dict[_Node, _Node] = {}
    seen: set[_Node] = set()
    for root in reversed(_finishing_order(callees, callees, set())):
        cycle.update(dict.fromkeys(_finishing_order([root], callers, seen), root))
    return {(caller, callee) for caller, callee in calls if cycle[caller] == cycle[callee]}


def _finishing_order(
    roots: Iterable[_Node], edges: Mapping[_Node, list[_Node]], seen: set[_Node]
) -> list[_Node]:
    order: list[_Node] = []
    path: list[_Node] = []
    pending = [iter(roots)]
    while pending:
        node = next((node for node in pending[-1] if node not in seen), None)
        if node is None:
            pending.pop()
            order += [path.pop()] if path else []
        else:
            seen.add(node)
            path.append(node)
            pending.append(iter(edges.get(node, ())))
    return order
