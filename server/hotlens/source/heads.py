"""Guessing where a function starts, in any language. It only ever places a lens, not a number."""

import re
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate

from hotlens.source.text import split_lines

_HEAD = re.compile(
    r"""\s*(?:\w+\s+)*(?:def|fn|func|function)\s+(?:\([^)]*\)\s*)?(\w+)  # After a keyword,
    | [A-Za-z_][^(=;]*?\b(\w+)\s*\([^;]*$  # or as C has it: not indented, and no statement.
    """,
    re.VERBOSE,
)
_LONGEST_HEAD = 400


def head_lines(text: str, function: str) -> list[int]:
    """Return the lines that look like definitions of a function, qualified or not."""
    name, lines = re.split(r"::|\.", function)[-1], list[int]()
    text, starts = _joined(text)
    at = text.find(name) if name else -1
    while at >= 0:
        number = bisect_right(starts, at)
        row = text[starts[number - 1] : starts[number] - 1]
        if (found := len(row) < _LONGEST_HEAD and _HEAD.match(row)) and name in found.groups():
            lines.append(number)
        at = text.find(name, starts[number])
    return lines


@lru_cache(maxsize=64)
def _joined(text: str) -> tuple[str, list[int]]:
    """Return a text with plain line ends, and where each line starts."""
    rows = split_lines(text)
    return "\n".join(rows), list(accumulate((len(row) + 1 for row in rows), initial=0))
