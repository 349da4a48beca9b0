"""Self and total: the rule that turns the costs of stacks into costs of lines or functions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hotlens.analysis.costs import Costs, Group
from hotlens.model.answers import Totals, Values
from hotlens.model.columns import Ragged, distinct_pairs


@dataclass
class Attribution:
    """One row per key, one column per metric."""

    self_cost: np.ndarray
    total: np.ndarray
    has_total: np.ndarray

    def rows(self, more: np.ndarray | bool = False) -> Iterator[tuple[int, Values, Totals]]:
        """Return (key, self, total) for each key that has a cost, and zeros for ``more``."""
        has_cost = np.asarray(self.self_cost.any(axis=1) | self.total.any(axis=1))
        used = np.flatnonzero(has_cost | more)
        totals = np.where(
            self.has_total[used] | ~has_cost[used, None], self.total[used].astype(object), None
        )  # type: ignore[call-overload]
        own, total = (zip(*its.T.tolist(), strict=True) for its in (self.self_cost[used], totals))
        return zip(used.tolist(), own, total, strict=True)


def attribute(costs: Costs, table: Ragged, innermost: np.ndarray, size: int) -> Attribution:
    """Attribute costs to ``size`` keys.

    ``table`` has each site's keys, innermost first. ``innermost`` has, per site, the key of its
    very first line, or -1, for the formats whose cost never moves outwards.
    """
    shape = (size + 1, len(costs.metrics))  # The last row takes the key -1.
    own, total = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    has_total = np.ones(shape, bool)
    has_calls = any(group.is_call for group in costs.groups)
    for group in costs.groups:
        for stacks, values in group.chunks():
            if group.is_call:
                keys = call_sites(stacks, innermost)
                np.add.at(total, keys, values)
                if group.meaning == "listed calls":
                    has_total[keys] &= np.bincount(innermost + 1)[keys + 1, None] == 1
                else:
                    has_total[keys] &= group.meaning == "call"
                continue
            keys = self_keys(group, stacks, table, innermost)
            np.add.at(own, keys, values)
            if group.meaning == "leaf":
                np.add.at(total, keys, values)
                has_total[:, values.any(axis=0)] &= has_calls
            else:
                expanded = stacks.expand(table)
                # A recursion counts once.
                rows, keys = distinct_pairs(expanded.owners(), expanded.items)
                np.add.at(total, keys, values[rows])
    return Attribution(own[:-1], total[:-1], has_total[:-1])


def self_keys(group: Group, stacks: Ragged, table: Ragged, innermost: np.ndarray) -> np.ndarray:
    """Return, per stack, the key that its self cost goes to, or -1."""
    if group.meaning != "stack":
        return np.asarray(innermost[stacks.firsts()])
    firsts = table.firsts()[stacks.items]
    found = np.flatnonzero(firsts >= 0)[::-1]
    keys = np.full(len(stacks), -1, np.int32)
    keys[stacks.owners()[found]] = firsts[found]  # Of repeated indexes, the last is assigned.
    return keys


def call_sites(stacks: Ragged, innermost: np.ndarray) -> np.ndarray:
    """Return the keys of the call sites in stacks of (callee, call site)."""
    return np.asarray(innermost[stacks.items[stacks.starts[1:] - 1]])
