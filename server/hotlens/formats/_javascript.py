"""Where the functions of a JavaScript file start and end."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

_COMMENT = r"//.*|/\*[\s\S]*?(?:\*/|\Z)"
_STRING = r"""'(?:[^'\\\n]|\\[\s\S])*+'?|"(?:[^"\\\n]|\\[\s\S])*+"?|`(?:[^`\\]|\\[\s\S])*+`?"""
_PATTERN = (
    r"(?P<lead>(?:[(,=:!&|?]|\breturn) *)/(?![/*])(?:\[(?:[^\]\\\n]|\\.)*+\]?|[^/\\\n]|\\.)++/?"
)
_NOT_CODE = re.compile(f"(?P<comment>{_COMMENT})|{_STRING}|{_PATTERN}")
_DEFINITION = re.compile(
    r"(?<![\w$])([\w$]++)\s*(?:[=:]\s*(?:async\s*)?(?:function\s*)?)?(?=\([^()]*+\)\s*(?:\{|=>))"
)
_IMPORT = re.compile(r"""(?:\brequire\(|\bfrom )["'](\.\.?/[^"'\n]+)["']""")
_CODE = re.compile(r"\S")
_KEYWORDS = frozenset(("if", "for", "while", "switch", "catch", "with", "function", "async"))


class Extent(NamedTuple):
    start: int
    end: int
    lines: range


class Script:
    def __init__(self, text: str) -> None:
        self._text = text
        #: The text with comments blanked and strings filled, so that only real brackets remain.
        self._code = _NOT_CODE.sub(_masked, text)
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text)), len(text) + 1]
        self._marks = [found.start() for found in re.finditer(r"[][(){};,]", self._code)]
        self._extents: dict[int, Extent] = {}

    def has_code(self, line: int) -> bool:
        starts = self._line_starts
        return 0 < line < len(starts) and bool(self._code[starts[line - 1] : starts[line]].strip())

    def function_at(self, line: int, column: int) -> Extent | None:
        """Return the function that V8 says starts at a position (line from 1, column from 0)."""
        start = self.index(line, max(column, 0))
        if start is None or (line, column) == (1, 0):
            return None if start is None else self.extent_from(0)
        has_code = _CODE.search(self._code, start, self._line_starts[line])
        return self._extent(start) if has_code else None

    def index(self, line: int, column: int) -> int | None:
        """Return where a position is in the text. V8's columns count UTF-16 units."""
        if not (0 < line < len(self._line_starts) and column >= 0):
            return None
        start, end = self._line_starts[line - 1], self._line_starts[line] - 1
        if not self._text.isascii():
            units = self._text[start : min(start + column, end)].encode("utf-16-le", "replace")
            if 2 * column > len(units):
                return None
            column = len(units[: 2 * column].decode("utf-16-le", "ignore"))
        return start + column if start + column <= end else None

    def is_token_edge(self, index: int) -> bool:
        pair = self._text[max(index - 1, 0) : index + 1]
        return not index or bool(pair.strip() and not re.fullmatch(r"[\w$]{2}", pair))

    def extent_from(self, start: int) -> Extent:
        """Return the function whose parameters start at an index; at 0, the whole script."""
        whole = Extent(0, len(self._code), range(1, len(self._line_starts)))
        return self._extent(start) if start else whole

    def words(self, function: Extent) -> set[str]:
        return set(re.findall(r"[\w$]+", self._code[function.start : function.end]))

    def callees(self, caller: Extent) -> dict[Extent, str]:
        """Return this file's functions that one names, directly or through others of them."""
        found: dict[Extent, str] = {}
        pending = [caller]
        while pending:
            for name in self.words(pending.pop()):
                for extent in self.defined(name):
                    pending += [] if extent in found else [extent]
                    found[extent] = name
        return found

    def words_on(self, line: int) -> set[str]:
        start, end = self._line_starts[line - 1 : line + 1]
        return set(re.findall(r"[\w$]+", self._code[start:end]))

    def defined(self, name: str) -> list[Extent]:
        return list(map(self._extent, self._definitions.get(name, ())))

    @cached_property
    def imports(self) -> list[str]:
        """The modules that it names by a relative path."""
        return list(dict.fromkeys(_IMPORT.findall(self._text)))

    @cached_property
    def _definitions(self) -> dict[str, list[int]]:
        starts = defaultdict(list)
        for found in _DEFINITION.finditer(self._code):
            if found[1] not in _KEYWORDS:
                starts[found[1]].append(found.end())
        return starts

    def _extent(self, start: int) -> Extent:
        """A function ends with its body's brace or, if it has none, with its expression."""
        if start not in self._extents:
            depth, end = 0, len(self._code)
            for index in range(bisect_left(self._marks, start), len(self._marks)):
                mark = self._code[self._marks[index]]
                depth += (mark in "([{") - (mark in ")]}")
                if depth < 0 or (depth == 0 and mark in "};,"):
                    end = self._marks[index]
                    break
            first, last = (bisect_right(self._line_starts, at) for at in (start, end))
            self._extents[start] = Extent(start, end, range(first, last + 1))
        return self._extents[start]


def _masked(found: re.Match[str]) -> str:
    lead = found["lead"] or ""
    return lead + re.sub(".", " " if found["comment"] else "'", found[0][len(lead) :])
