"""Guessing where a function starts, in any language. It only ever places a lens, not a number."""

import re
from collections import defaultdict
from functools import lru_cache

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
    return _heads(text).get(re.split(r"::|\.", function)[-1], [])


@lru_cache(maxsize=64)
def _heads(text: str) -> dict[str, list[int]]:
    heads = defaultdict(list)
    for number, row in enumerate(split_lines(text), 1):
        if found := len(row) < _LONGEST_HEAD and _HEAD.match(row):
            heads[found[1] or found[2]].append(number)
    return heads
