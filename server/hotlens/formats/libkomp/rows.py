"""The rows of one of katracereader's tables, also as R or a spreadsheet saves them."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import TextIO

import numpy as np

from hotlens.formats._input import blocks_of, open_text
from hotlens.formats._table import (
    SAMPLE_ROWS,
    Header,
    cells_of,
    decimal_mark,
    find_header,
    number_in,
)
from hotlens.formats.libkomp.columns import Block
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.spans import LATEST

#: Small enough for a block's columns to stay in the processor's cache.
_BLOCK_CHARACTERS = 1 << 20
_TIMES = ("start", "end", "duration")
_INTEGERS = ("resource", "numa", "explicit", "aff", "strict", "tag", "taskid", "id")
_IGNORED = ("", "x", "origin", "type", "push", "unnamed: 0")
_WORDS = {"true": "1", "false": "0", "na": "0", "": "0"}


class Table:
    """Columns by lower-case heading. Times are integers, and ``name`` indexes ``names``."""

    def __init__(self, path: str, required: Collection[str], problems: list[Problem]) -> None:
        self.names: dict[str, int] = {}
        #: The rows before which one was cut or damaged.
        self.gaps: list[int] = []
        #: The headings of the counters, as they are spelt.
        self.counters: dict[str, str] = {}
        self.is_in_seconds = False
        self.size = 0
        self._required = required
        self._pieces: dict[str, list[np.ndarray]] = defaultdict(list)
        with open_text(path, problems) as file:
            header = find_header(iter(lambda: file.readline(1 << 16), ""), required)
            if not header:
                raise HotlensError(f"it has no header with the columns {', '.join(required)}")
            known = len(problems)
            self._read(file, header)
            if len(problems) > known and self.size not in self.gaps:
                self.gaps.append(self.size)
        self.columns = {key: np.concatenate(self._pieces.pop(key)) for key in list(self._pieces)}

    def _read(self, file: TextIO, header: Header) -> None:
        previous = ""
        for text in blocks_of(file, _BLOCK_CHARACTERS):
            if not previous:
                self._learn(header, text.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS])
            whole, newline, last = text.rpartition("\n") if text[-1] != "\n" else (text, "", "")
            previous = whole + newline or previous
            if whole:
                try:
                    self._add_block(whole + newline)
                except ValueError:
                    self._add_rows(whole.split("\n"))
            if last.strip() and self._is_cut(last, previous):
                self.gaps.append(self.size)
            elif last:
                self._add_rows([last])

    def _learn(self, header: Header, lines: list[str]) -> None:
        """Find the columns, and the unit of the times, from the first rows."""
        headings, self._separator = header.headings, header.separator
        self._mark = decimal_mark(lines, self._separator)
        if lines[0].startswith('"') and len(cells_of(lines[0], self._separator)) > len(headings):
            headings = ["", *headings]  # R's write.table gives its row names no heading.
        self._width = len(headings)
        self._at = {h.lower(): at for at, h in enumerate(headings) if h.lower() not in _IGNORED}
        self._name = self._at.get("name", self._width - 1)
        rows = [cells for cells in map(self._cells, lines) if len(cells) == self._width]
        self._scales = dict.fromkeys(_TIMES, 1)
        for key, at in list(self._at.items()):
            numbers = (number_in(cells[at], self._mark) for cells in rows if key != "name")
            values = [value for value in numbers if value is not None]
            if key in _TIMES:
                is_seconds = 2 * sum(value != int(value) for value in values) > len(values)
                self._scales[key] = 10**9 if is_seconds else 1
            elif key not in self._required and key != "name" and not values:
                del self._at[key]  # A column of the user's own words.
            elif key not in (*_INTEGERS, "name"):
                self.counters[key] = headings[at]
        self._scales["start"] = self._scales["end"] = max(map(self._scales.__getitem__, _TIMES[:2]))
        self.is_in_seconds = self._scales["start"] > 1

    def _add_block(self, text: str) -> None:
        if max(self._scales.values()) > 1 or self._separator == " ":
            raise ValueError("its numbers are not plain")
        block = Block(text, self._separator, self._width, self._name)
        fractional = self.counters if self._mark == "." else {}
        columns = {
            key: block.numbers(at) if key in fractional else block.integers(at)
            for key, at in self._at.items()
            if key != "name"
        }
        if any(not (np.abs(columns[key]) < LATEST).all() for key in self.counters):
            raise ValueError("a counter is damaged")
        if "name" in self._at:
            columns["name"] = block.names(lambda name: self._number_of(self._unquoted(name)))
        self._add(columns)

    def _add_rows(self, lines: list[str]) -> None:
        rows = []
        for line in lines:
            cells = self._cells(line)
            with suppress(ValueError):
                if len(cells) == self._width:
                    rows.append([self._value(key, cells[at]) for key, at in self._at.items()])
                    continue
            if len(re.findall(r"\d+", line)) > 2:  # Blank rows, notes and headers hold no task.
                self.gaps.append(self.size + len(rows))
        if rows:
            self._add(dict(zip(self._at, map(np.array, zip(*rows, strict=True)), strict=True)))

    def _add(self, columns: dict[str, np.ndarray]) -> None:
        for key, values in columns.items():
            self._pieces[key].append(values)
        self.size += len(columns["start"])

    def _value(self, key: str, cell: str) -> float:
        if key == "name":
            return self._number_of(cell)
        value = number_in(
            cell if key in self._required else _WORDS.get(cell.lower(), cell), self._mark
        )
        if value is None or not -LATEST < (value := value * self._scales.get(key, 1)) < LATEST:
            raise ValueError(cell)
        return float(value) if key in self.counters and value != int(value) else round(value)

    def _number_of(self, name: str) -> int:
        return self.names.setdefault(name.strip(), len(self.names))

    def _cells(self, line: str) -> list[str]:
        if '"' in line and len(cells := cells_of(line, self._separator)) == self._width:
            return cells
        # The name is not quoted and may hold the separator, so the others are taken by position.
        *before, rest = line.split(self._separator, self._name)
        after = rest.rsplit(self._separator, self._width - self._name - 1)
        return [cell.strip() for cell in before + after]

    def _unquoted(self, name: str) -> str:
        is_quoted = name.startswith('"')
        return self._separator.join(cells_of(name, self._separator)) if is_quoted else name

    def _is_cut(self, line: str, before: str) -> bool:
        """Judge a last row that has no line end by its last cell, against the rows above."""
        cells = self._cells(line)
        if len(cells) != self._width:
            return True
        if self._name == self._width - 1 and "name" in self._at:
            return cells[-1] not in self.names and not line.rstrip().endswith((";;", '"'))
        above = [self._cells(row)[-1] for row in before.rsplit("\n", 5)[1:] if row.strip()]
        return len(cells[-1]) < min(map(len, above), default=1)
