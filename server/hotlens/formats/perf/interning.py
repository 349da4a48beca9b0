"""Numbering distinct values and distinct rows of values, a column at a time."""

from functools import cache

import numpy as np

from hotlens.model.columns import distinct

_BASE = 0x9E3779B97F4A7C15
_HALF = np.uint64(32)


class Numbering:
    """Gives each distinct 64-bit key the next number: a hash table that is probed in bulk."""

    def __init__(self) -> None:
        self._count = 0
        self._keys = np.zeros(1024, np.uint64)
        self._slots = np.full(4096, -1, np.int32)

    def __len__(self) -> int:
        return self._count

    def keys(self) -> np.ndarray:
        """Return the keys by their number."""
        return self._keys[: self._count]

    def add(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each key's number and, for each new number in turn, a position that has it."""
        numbers = self._find(keys)
        missing = np.flatnonzero(numbers < 0)
        if not len(missing):
            return numbers, missing
        n_known, unknown = self._count, keys[missing]
        self._append(distinct(unknown))
        numbers[missing] = self._find(unknown)
        firsts = np.empty(self._count - n_known, np.int64)
        firsts[numbers[missing[::-1]] - n_known] = missing[::-1]  # The last assignment stands.
        return numbers, firsts

    def _find(self, keys: np.ndarray) -> np.ndarray:
        slots = self._home(keys)
        numbers: np.ndarray = self._slots.take(slots)
        open_ = np.flatnonzero((self._keys.take(numbers) != keys) & (numbers >= 0))
        while len(open_):
            slots[open_] += 1
            found = numbers[open_] = self._slots.take(slots[open_], mode="wrap")
            open_ = open_[(self._keys.take(found) != keys[open_]) & (found >= 0)]
        return numbers

    def _append(self, keys: np.ndarray) -> None:
        first, self._count = self._count, self._count + len(keys)
        if self._count > len(self._keys):
            self._keys = np.resize(self._keys, 1 << self._count.bit_length())
        self._keys[first : self._count] = keys
        if len(self._slots) < 4 * len(self._keys):
            self._slots, first = np.full(4 * len(self._keys), -1, np.int32), 0
        numbers = np.arange(first, self._count, dtype=np.int32)
        slots = self._home(self._keys[first : self._count])
        while len(numbers):
            is_free = self._slots[slots] < 0
            self._slots[slots[is_free]] = numbers[is_free]
            is_left = self._slots[slots] != numbers
            numbers, slots = numbers[is_left], (slots[is_left] + 1) % len(self._slots)

    def _home(self, keys: np.ndarray) -> np.ndarray:
        slots = mixed(keys)
        slots >>= np.uint64(65 - len(self._slots).bit_length())
        return slots.view(np.int64)


class RowHasher:
    """Hashes any ranges of one array of words to 64 bits, after one pass over it.

    The hash is a polynomial, so a range's is the difference of two running sums, scaled back.
    """

    def __init__(self, words: np.ndarray) -> None:
        powers, self._inverses = _powers(1 << len(words).bit_length())
        self._sums = np.zeros(len(words) + 1, np.uint64)
        terms = self._sums[1:]
        np.right_shift(words, _HALF, out=terms)
        terms ^= words
        terms *= powers[: len(words)]
        np.cumsum(terms, out=terms)

    def hashes(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        sums = self._sums.take(starts + lengths) - self._sums.take(starts)
        return combined(lengths.astype(np.uint64), sums * self._inverses.take(starts))


def mixed(values: np.ndarray) -> np.ndarray:
    result: np.ndarray = values * np.uint64(_BASE)
    result ^= result >> _HALF
    result *= np.uint64(_BASE)
    return result


def combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Hash pairs of words."""
    result = mixed(first)
    result += second
    return result


def paired(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Pack pairs of 32-bit numbers into words."""
    words = high.astype(np.uint64)
    words <<= _HALF
    words |= low.astype(np.uint32, copy=False)
    return words


def unpaired(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (words >> _HALF).astype(np.int32), words.astype(np.int32)


@cache
def _powers(count: int) -> tuple[np.ndarray, np.ndarray]:
    bases = (_BASE, pow(_BASE, -1, 1 << 64))
    powers, inverses = np.ones((2, count), np.uint64)
    for column, base in zip((powers, inverses), bases, strict=True):
        for done in (1 << bit for bit in range(count.bit_length() - 1)):
            np.multiply(column[:done], np.uint64(pow(base, done, 1 << 64)), column[done : 2 * done])
    return powers, inverses
