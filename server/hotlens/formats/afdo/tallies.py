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
        ranked = self._merged()
        ranked = ranked if has_zeros else ranked.where(ranked.amount != 0)
        ranked = ranked.where(np.argsort(-ranked.amount, kind="stable"))
        ranked = ranked.where(np.argsort(ranked.key, kind="stable"))
        starts = np.flatnonzero(changes(ranked.key))
        sizes = np.diff(starts, append=len(ranked.key))
        listed = ranked.where(np.arange(len(ranked.key)) - np.repeat(starts, sizes) < _LISTED)
        names = map(name_of, listed.function.tolist())
        parts = [f"{name}: {n:,}" for name, n in zip(names, listed.amount.tolist(), strict=True)]
        ends = np.cumsum(sizes.clip(max=_LISTED)).tolist()
        texts = ["; ".join(parts[start:end]) for start, end in pairwise([0, *ends])]
        for at in np.flatnonzero(sizes > _LISTED).tolist():
            texts[at] += f"; and {sizes[at] - _LISTED:,} more"
        return dict(zip(ranked.key[starts].tolist(), texts, strict=True))

    def _merged(self) -> "Tally":
        """Add up each key's rows of one function in the first of them."""
        order = np.lexsort((self.function, self.key))
        rows = self.where(order)
        starts = np.flatnonzero(changes(rows.key) | changes(rows.function))
        sums = Tally(rows.key[starts], rows.function[starts], np.add.reduceat(rows.amount, starts))
        return sums.where(np.argsort(order[starts]))


def exact(counts: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return a column that can be added up and negated without overflow."""
    fits = np.sum(counts, dtype=float) < 2.0**62
    return np.array(counts, np.int64 if fits else object)


def spell_counts(counts: Mapping[str, int], readable: Callable[[str], str]) -> str:
    """List the largest of some functions' counts."""
    names, rows = list(counts), np.arange(len(counts))
    tally = Tally(rows * 0, rows, exact(list(counts.values())))
    return tally.spelt(lambda row: readable(names[row]), has_zeros=True).get(0, "")
