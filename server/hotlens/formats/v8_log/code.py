"""The code that a log announces: where it lies at each moment, and the lines of its addresses."""

import re
from bisect import bisect_left, bisect_right, insort
from dataclasses import dataclass, field
from functools import cached_property

from hotlens.formats._profiles import path_of
from hotlens.formats.jitdump.v8 import Function, function
from hotlens.model.frames import Site, SourceLine
from hotlens.model.gaps import NO_POSITION
from hotlens.source.source_maps import Positions, inline_positions

_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|(.))")
_POSITION = re.compile(r"C(\d{1,9})O(\d{1,9})(?:I(\d{1,9}))?")
_INLINING = re.compile(r"F(\d{0,9})O(-?\d{1,9})(?:I(\d{1,9}))?")
_CALLEE = re.compile(r"([\w$]+)\(")


def unescaped(text: str) -> str:
    """Return UTF-16 units, one to a character, as V8 counts them."""
    return _ESCAPE.sub(
        lambda e: e[3].replace("n", "\n") if e[3] else chr(int(e[1] or e[2], 16)), text
    )


def joined(units: str) -> str:
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


class Script:
    def __init__(self, url: str, units: str) -> None:
        self.path, self.units = path_of(url), units
        #: Whether a tick has been in it.
        self.is_used = False

    def line(self, offset: int, of: Function) -> SourceLine:
        name, self.is_used = of.name or "(anonymous)", True
        line = bisect_right(self._starts, offset)
        if not self.compiled:
            return SourceLine(self.path, line, name, of.line)
        # ts-node and tsx compile in memory, and leave their map in the text.
        own = self.compiled.at(line, offset - self._starts[line - 1])
        start = self.compiled.at(of.line, of.column - 1) if of.name else ("", 0)
        return SourceLine(own[0] or self.path, own[1], name, start[1] * (start[0] == own[0]))

    @cached_property
    def compiled(self) -> Positions | None:
        return inline_positions(self.path, self.units)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\r\n?|[\n\u2028\u2029]", self.units))]


@dataclass(eq=False)
class Code:
    size: int
    name: str
    #: ``~`` for bytecode, and empty for what is not JavaScript.
    tier: str = ""
    module: str = "[v8]"
    script: Script | None = None
    positions: str = ""
    inlinings: str = ""
    #: The functions that were inlined, by code of their own.
    inlined: "list[Code | None]" = field(default_factory=list)

    @cached_property
    def function(self) -> Function | None:
        return function(f"JS:{self.name}") if self.tier else None

    def site(self, offset: int | None) -> Site:
        own = self.function
        if not own:
            return Site(function=self.name, module=self.module)
        name = own.name or "(anonymous)"
        chain = self._chain(offset)
        lines = tuple(c.script.line(at, c.function) for c, at in chain if c.script and c.function)
        if lines and lines[0].line:
            return Site(lines, name)
        if own.script.startswith("node:"):
            return Site(function=name, module=own.script)
        start = self.script.line(0, own).function_line if self.script else own.line
        return Site(
            lines or (SourceLine(path_of(own.script), 0, name, start),),
            name,
            unresolved=NO_POSITION,
        )

    def callee(self, offset: int) -> str:
        """Return the name that is called at an address, if that is a call."""
        for code, at in self._chain(offset)[:1]:
            if code.script and (found := _CALLEE.match(code.script.units, at)):
                return found[1]
        return ""

    def _chain(self, offset: int | None) -> "list[tuple[Code, int]]":
        """Return an address's positions in the scripts, innermost first; none if one is unknown."""
        rows, inlinings = self._tables
        if offset is None or not (at := bisect_right(rows, offset, key=lambda row: row[0])):
            return []
        _, position, inlining = rows[at - 1]
        chain: list[tuple[Code, int]] = []
        while 0 <= inlining < len(inlinings) and len(chain) < len(inlinings):
            index, outer_position, outer = inlinings[inlining]
            code = self if index < 0 else next(iter(self.inlined[index:]), None)
            if not code or not code.function or not (code.script or "node:" in code.name):
                return []
            chain.append((code, position))
            position, inlining = outer_position, outer
        return [*chain, (self, position)] if inlining < 0 else []

    @cached_property
    def _tables(self) -> list[list[tuple[int, int, int]]]:
        tables = _POSITION.findall(self.positions), _INLINING.findall(self.inlinings)
        return [[(int(a or -1), int(b), int(c or -1)) for a, b, c in rows] for rows in tables]


class Space:
    """New code takes the place of any that it overlaps."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._codes: dict[int, Code] = {}

    def add(self, start: int, code: Code) -> None:
        covering = self.find(start)
        first = bisect_left(self._starts, start - (covering[1] if covering else 0))
        del self._starts[first : bisect_left(self._starts, start + max(code.size, 1))]
        insort(self._starts, start)
        self._codes[start] = code

    def take(self, start: int) -> Code | None:
        found = self.find(start)
        if not found or found[1]:
            return None
        del self._starts[bisect_left(self._starts, start)]
        return found[0]

    def find(self, address: int) -> tuple[Code, int] | None:
        at = bisect_right(self._starts, address)
        start = self._starts[at - 1] if at else None
        if start is None or address - start >= self._codes[start].size:
            return None
        return self._codes[start], address - start
