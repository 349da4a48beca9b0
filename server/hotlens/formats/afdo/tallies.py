"""Counts of functions under many keys, such as each line's callees. There may be millions."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hotlens.model.columns import changes

_LISTED = 8


class Tally(NamedTuple):
    """Columns with a row for each count."""

    key: np.ndarray
    function: np.ndarray
    amount: np.ndarray

    def where(self, rows: np.ndarray) -> "Tally":
        return Tally(*(column[rows] for column in self))

    def sole_functions(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys that have just one function, ascending, and those functions."""
        order = np.argsort(self.key)
        key, function = self.key[order], self.function[order]
        starts = np.flatnonzero(changes(key))
        is_sole = np.minimum.reduceat(function, starts) == np.maximum.reduceat(function, starts)
        return key[starts[is_sole]], function[starts[is_sole]]

    def spelt(self, name_of: Callable[[int], str], *, has_zeros: bool = False) -> dict[int, str]:
        """By key, list the functions with the largest sums; of equals, the earliest first."""
        ranked = self._ranked()
        ranked = ranked if has_zeros else ranked.where(ranked.amount != 0)
        starts = np.flatnonzero(changes(ranked.key))
        sizes = np.diff(starts, append=len(ranked.key))
        listed = ranked.where(np.arange(len(ranked.key)) - np.repeat(starts, sizes) < _LISTED)
        used = np.flatnonzero(is_used := np.bincount(listed.function))
        spellings = np.empty(len(is_used), object)
        spellings[used] = list(map(name_of, used.tolist()))
        names = spellings[listed.function].tolist()
        parts = [f"{name}: {n:,}" for name, n in zip(names, listed.amount.tolist(), strict=True)]
        ends = np.cumsum(sizes.clip(max=_LISTED)).tolist()
        texts = ["; ".join(parts[start:end]) for start, end in pairwise([0, *ends])]
        for at in np.flatnonzero(sizes > _LISTED).tolist():
            texts[at] += f"; and {sizes[at] - _LISTED:,} more"
        return dict(zip(ranked.key[starts].tolist(), texts, strict=True))

    def _ranked(self) -> "Tally":
        """Add up each key's rows of one function, and sort by key and falling sum."""
        pairs = self.key * (self.function.max(initial=0) + 1) + self.function
        order = np.argsort(pairs)
        starts = np.flatnonzero(changes(pairs[order]))
        firsts, sums = (
            np.minimum.reduceat(order, starts),
            np.add.reduceat(self.amount[order], starts),
        )
        ranks = np.lexsort((firsts, -sums, self.key[firsts]))
        return Tally(self.key[firsts[ranks]], self.function[firsts[ranks]], sums[ranks])


def exact(counts: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return a column that can be added up and negated without overflow."""
    fits = np.sum(counts, dtype=float) < 2.0**62
    return np.array(counts, np.int64 if fits else object)


def spell_counts(counts: Mapping[str, int], readable: Callable[[str], str]) -> str:
    """List the largest of some functions' counts."""
    names, rows = list(counts), np.arange(len(counts))
    tally = Tally(rows * 0, rows, exact(list(counts.values())))
    return tally.spelt(lambda row: readable(names[row]), has_zeros=True).get(0, "")
