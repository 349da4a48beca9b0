"""A block of plain task rows, cut into columns without a Python object per cell."""

from collections.abc import Callable

import numpy as np

from hotlens.model.columns import changes

_WIDEST = 256
_ZEROS = np.uint64(0x3030303030303030)
#: Row n keeps the first n bytes of a cell, or the last n.
_FIRST = np.tri(_WIDEST + 1, _WIDEST, -1, np.uint8) * np.uint8(255)
_LAST = _FIRST[:, ::-1]
_MIXERS = np.cumprod(np.full(_WIDEST // 8, 0x9E3779B97F4A7C15, np.uint64))


class Block:
    """Whole lines. Anything unusual in them is a ``ValueError``, and is left to slower code."""

    def __init__(self, text: str, separator: str, n_columns: int, name: int) -> None:
        self._data = b"".join((b"\n" * _WIDEST, text.encode(), bytes(_WIDEST)))
        self._bytes = np.frombuffer(self._data, np.uint8)
        is_mark = self._bytes == ord(separator)
        is_mark |= self._bytes == ord("\n")
        self._marks = np.flatnonzero(is_mark)[_WIDEST - 1 :]
        self._lines = np.flatnonzero(self._bytes[self._marks] == ord("\n"))
        self._n_columns, self._name = n_columns, name
        if np.diff(self._lines).min() < n_columns:
            raise ValueError("a row is short")

    def integers(self, column: int) -> np.ndarray:
        start, end = self._cells(column)
        lengths = end - start
        if not 0 < lengths.min() <= (widest := int(lengths.max())) < 20:
            raise ValueError("a cell is no integer")
        if widest == 1:
            digits = self._bytes[start] - np.uint8(ord("0"))
            if digits.max() > 9:
                raise ValueError("a cell is no digit")
            return np.asarray(digits, np.int64)
        width = -(-widest // 8) * 8
        words = (self._words(end - width, width) ^ _ZEROS) & _masks(_LAST[:, -width:], lengths)
        if words.view(np.uint8).max() > 9:
            raise ValueError("a cell is no integer")
        # Each step joins neighbouring numbers in a word: of one digit, of two, and of four.
        words = (words * np.uint64(10 << 8 | 1)) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
        words = (words * np.uint64(100 << 16 | 1)) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
        words = (words * np.uint64(10000 << 32 | 1)) >> np.uint64(32)
        values = words[:, 0]
        for word in words.T[1:]:
            values = values * np.uint64(10**8) + word
        return np.asarray(values, np.int64)

    def numbers(self, column: int) -> np.ndarray:
        try:
            return self.integers(column)
        except ValueError:
            words = self._text(*self._cells(column))
            return words.view(f"S{8 * words.shape[1]}")[:, 0].astype(float)

    def names(self, number: Callable[[str], int]) -> np.ndarray:
        """Return each row's number for its name, asking once for each distinct name."""
        start, end = self._cells(self._name)
        words = self._text(start, end)
        hashes = (words ^ words >> np.uint64(29)) @ _MIXERS[: words.shape[1]]
        ascending = np.sort(hashes)
        distinct = ascending[changes(ascending)]
        which = np.searchsorted(distinct, hashes)
        example = np.empty(len(distinct), np.int64)
        example[which] = np.arange(len(which))
        if not np.array_equal(words[example].take(which, 0), words):
            raise ValueError("two names have one hash")
        cells = zip(start[example].tolist(), end[example].tolist(), strict=True)
        return np.asarray(np.take([number(self._data[a:b].decode()) for a, b in cells], which))

    def _cells(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The name may hold separators, so the cells after it are counted from the row's end."""
        start, end = (
            self._marks[
                self._lines[:-1] + at
                if at <= self._name
                else self._lines[1:] + at - self._n_columns
            ]
            for at in (column, column + 1)
        )
        start += 1
        return start + (self._bytes[start] == ord(" ")), end

    def _text(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        width = int((end - start).max()) // 8 * 8 + 8
        if width > _WIDEST:
            raise ValueError("a cell is long")
        return np.asarray(self._words(start, width) & _masks(_FIRST[:, :width], end - start))

    def _words(self, start: np.ndarray, width: int) -> np.ndarray:
        windows = np.ndarray(len(self._data) - width + 1, f"V{width}", self._data, strides=(1,))
        return np.asarray(windows[start].view("<u8").reshape(len(start), -1))


def _masks(table: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(table).view("<u8").take(lengths, 0)
