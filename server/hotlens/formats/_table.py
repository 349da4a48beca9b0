"""Tables as people save them: under a title, with any separator, letter case and locale."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from hotlens.model.problems import HotlensError

#: How many rows of titles, notes and a program's output may stand above the header.
_MOST_TITLE_ROWS = 500
#: How many rows are looked at to learn how a table spells its numbers.
SAMPLE_ROWS = 200
_SEPARATORS = ",;\t|"
_LONGEST_NUMBER = 64
#: By decimal mark: a whole part, perhaps in groups of three, a fraction and an exponent.
_NUMBERS = {
    mark: rf"([-+]?)(\d*|[1-9]\d{{0,2}}([{other}' \xa0\u202f])\d{{3}}(?:\3\d{{3}})*)"
    rf"(?:[{mark}](\d*))?([eE][-+]?\d{{1,2}})?"
    for mark, other in (".,", ",.")
}


class Header(NamedTuple):
    #: As spelt in the file, without quotes and surrounding space.
    headings: list[str]
    separator: str

    def column(self, name: str) -> int | None:
        """Find a column by its name in lower case."""
        return next((i for i, each in enumerate(self.headings) if each.lower() == name), None)


def find_header(lines: Iterable[str], required: Collection[str]) -> Header | None:
    """Return the first row with these lower-case headings. An iterator is left just after it."""
    for line in islice(lines, _MOST_TITLE_ROWS):
        lower = line.lower()
        if len(line) < 1 << 16 and all(name in lower for name in required):
            separator = max(_SEPARATORS, key=line.count)
            if separator not in line and line.count('" "') >= 2:  # As R's write.table has it.
                separator = " "
            header = Header(cells_of(line.replace("\0", ""), separator), separator)
            if all(header.column(name) is not None for name in required):
                return header
    return None


def cells_of(line: str, separator: str) -> list[str]:
    """Split one row; a stray quote costs no other. One that cannot be split has no cells."""
    try:
        (cells,) = csv.reader([line], delimiter=separator, skipinitialspace=True)
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def is_remark(line: str, separator: str) -> bool:
    """Tell a note or a program's output between rows from a row, be it a damaged one."""
    return line.count(separator) < 2 and bool(re.search(r"[^\W\d_]{3}", line))


def decimal_mark(rows: Iterable[str], separator: str) -> str:
    """Learn from the first rows whether ``1.234`` is about one; return nothing if none shows it."""
    votes: Counter[str] = Counter()
    for row in islice(rows, SAMPLE_ROWS):
        for cell in cells_of(row, separator):
            if ("." in cell or "," in cell) and len(readings := _readings(cell, "")) == 1:
                votes.update(readings.keys())
    return max(votes, key=votes.__getitem__, default="." if separator == "," else "")


def number_in(cell: str, mark: str) -> int | Decimal | None:
    """Read a number exactly, given the table's decimal mark; None if it is no number."""
    if cell.isdecimal() and len(cell) < _LONGEST_NUMBER:
        return int(cell)
    return _only(set(_readings(cell, mark).values()), cell)


def count_in(cell: str, mark: str) -> int | None:
    """Like ``number_in``, for a column whose numbers are whole and not negative."""
    if cell.isdecimal() and len(cell) < _LONGEST_NUMBER:
        return int(cell)
    value = _only({v for v in _readings(cell, mark).values() if v == int(v) >= 0}, cell)
    return None if value is None else int(value)


def _readings(cell: str, mark: str) -> dict[str, Decimal]:
    """Return a cell's value by each decimal mark that it can be read with."""
    readings = {}
    for each in (mark or _NUMBERS) if len(cell) < _LONGEST_NUMBER else ():
        if (found := re.fullmatch(_NUMBERS[each], cell)) and (found[2] or found[4]):
            sign, whole, group, fraction, exponent = found.groups("")
            readings[each] = Decimal(f"{sign}{whole.replace(group, '')}.{fraction}{exponent}")
    return readings


def _only(values: set[Decimal], cell: str) -> Decimal | None:
    if len(values) > 1:
        raise HotlensError(
            f"nothing in it shows whether {cell} has a decimal mark or a thousands separator; "
            "save it without thousands separators, with commas between its cells"
        )
    return next(iter(values), None)
