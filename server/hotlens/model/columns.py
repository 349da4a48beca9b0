"""Ragged integer columns: many short lists held in two arrays."""

from collections.abc import Collection, Sequence
from itertools import chain

import numpy as np
from msgspec import Struct


class Ragged(Struct):
    """Row ``i`` is ``items[starts[i]:starts[i + 1]]``."""

    starts: np.ndarray
    items: np.ndarray

    @classmethod
    def from_rows(cls, rows: Collection[Sequence[int]]) -> "Ragged":
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls.from_lengths(lengths, np.fromiter(chain.from_iterable(rows), np.int32))

    @classmethod
    def from_lengths(cls, lengths: np.ndarray, items: np.ndarray) -> "Ragged":
        starts = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=starts[1:])
        return cls(starts, items)

    @classmethod
    def from_ranges(cls, firsts: np.ndarray, ends: np.ndarray) -> "Ragged":
        """Return rows that count from each first number up to its end."""
        rows = cls.from_lengths(lengths := ends - firsts, firsts)
        rows.items = np.repeat(firsts - rows.starts[:-1], lengths)
        rows.items += np.arange(len(rows.items))
        return rows

    @classmethod
    def singles(cls, items: np.ndarray) -> "Ragged":
        """Return a row for each item."""
        return cls(np.arange(len(items) + 1), items)

    @classmethod
    def stacked(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """Return the rows of several, one after another."""
        lengths = np.concatenate([part.lengths() for part in parts])
        return cls.from_lengths(lengths, np.concatenate([part.items for part in parts]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def row(self, index: int) -> list[int]:
        return self.items[self.starts[index] : self.starts[index + 1]].tolist()  # type: ignore[no-any-return]

    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def owners(self) -> np.ndarray:
        """Return, for each item, the row that it is in."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths())

    def firsts(self) -> np.ndarray:
        """Return each row's first item, or -1 for an empty row."""
        firsts = np.full(len(self), -1, np.int32)
        filled = self.lengths() > 0
        firsts[filled] = self.items[self.starts[:-1][filled]]
        return firsts

    def take(self, rows: np.ndarray) -> "Ragged":
        """Return the given rows, in the given order."""
        positions = Ragged.from_ranges(self.starts[rows], self.starts[rows + 1])
        return Ragged(positions.starts, self.items[positions.items])

    def inverted(self, size: int) -> "Ragged":
        """Return, for each of so many items, the rows that hold it."""
        items, rows = distinct_pairs(self.items, self.owners())
        return Ragged.from_lengths(np.bincount(items, minlength=size), rows)

    def expand(self, table: "Ragged") -> "Ragged":
        """Replace each item by the row of ``table`` that it names."""
        inner = table.take(self.items)
        return Ragged(inner.starts[self.starts], inner.items)


def add_up(groups: np.ndarray, weights: np.ndarray | None, size: int) -> np.ndarray:
    """Sum integer weights (1 each if None) by group, exactly: ``bincount`` would use floats."""
    sums = np.zeros(size, np.int64)
    np.add.at(sums, groups, 1 if weights is None else weights)
    return sums


def changes(column: np.ndarray) -> np.ndarray:
    """Return, per entry, whether it is the first or differs from the one before."""
    differs = np.ones(len(column), bool)
    differs[1:] = column[1:] != column[:-1]
    return differs


def distinct(column: np.ndarray) -> np.ndarray:
    """Sort, and drop the repeats. A plain ``np.unique`` is slower, and imports ``numpy.ma``."""
    column = np.sort(column)
    return np.asarray(column[changes(column)])


def in_order_of_appearance(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values as they first appear, and each entry's index among them."""
    values, firsts, which = np.unique(column, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return values[order], ranks[which]


def distinct_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort pairs of indexes, and drop the repeats."""
    pairs = distinct(first.astype(np.int64) << 32 | second)
    return pairs >> 32, pairs & 0xFFFFFFFF
