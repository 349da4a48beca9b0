"""The header of a table as people save it: under a title, with any separator and letter case."""

import csv
import re
from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

#: How many rows of titles and notes may stand above the header.
_MOST_TITLE_ROWS = 50
_SEPARATORS = ",;\t|"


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
            row = re.sub("[\0\r\n]", "", line)
            (cells,) = csv.reader([row], delimiter=separator, skipinitialspace=True)
            header = Header([cell.strip() for cell in cells], separator)
            if all(header.column(name) is not None for name in required):
                return header
    return None
