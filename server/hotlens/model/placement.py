"""Where a recording's sites lie in one workspace. It holds for every filter.

The tables have a row for each of ``Facts.sites``; then, code by code, one for each stack of lines
that generated instructions and one for the untraced ones; then the two of ``LAST_SITES``.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from hotlens.model.answers import FunctionCost
from hotlens.model.code import Code
from hotlens.model.columns import Ragged
from hotlens.model.frames import Site, SourceLine

#: For self time that is withheld, and for an empty stack, whose first frame reads as -1.
LAST_SITES = (
    Site(function="[withheld]", unresolved="spans that ran within it may have been lost"),
    Site(unresolved="no frame was recorded"),
)


class Place(NamedTuple):
    """A workspace line, in the recorded version of its file."""

    file: str
    line: int


#: The place of a line that is the user's but cannot be shown. It keeps its cost from sliding
#: outwards to a caller's line, where it would be a wrong number. Its key is 0.
WITHHELD = Place("", 0)


class Files(Struct):
    #: Recorded path to workspace file.
    mapped: dict[str, str]
    #: Recorded paths that are ambiguous, or whose recorded version is lost.
    withheld: set[str]

    def paths_of(self, file: str) -> set[str]:
        """Return the recorded paths of a workspace file whose lines can be shown."""
        return {path for path, to in self.mapped.items() if to == file} - self.withheld

    def place(self, line: SourceLine) -> Place | None:
        """Return None for a line outside the workspace, and for line 0."""
        if not line.line:
            return None
        if line.file in self.withheld:
            return WITHHELD
        file = self.mapped.get(line.file)
        return Place(file, line.line) if file else None

    def places(self, lines: Iterable[SourceLine]) -> list[Place]:
        return [place for line in lines if (place := self.place(line))]

    def exported(self, line: SourceLine) -> SourceLine:
        """Give a line the workspace's path, unless it would be wrong in today's file."""
        file = line.file if line.file in self.withheld else self.mapped.get(line.file, line.file)
        return SourceLine(file, line.line, line.function, line.function_line)


class Placement(Struct, kw_only=True):
    files: Files
    #: By key.
    places: list[Place]
    #: Per site, the keys of its workspace lines, innermost first.
    lines: Ragged
    #: Parallel to ``lines.items``: the key of where that line's function is defined, or 0.
    definitions: np.ndarray
    #: By key, the name of the function that is defined there.
    names: dict[int, str]
    #: Per site, whether its very first line is the workspace's, and whether it lacks lines.
    is_inside: np.ndarray
    is_unresolved: np.ndarray
    #: Per site, an index into ``functions``, which have no costs yet.
    function: np.ndarray
    functions: list[FunctionCost]
    #: Per site, its code or -1, and how many instructions it stands for.
    code: np.ndarray
    instructions: np.ndarray
    #: Per code, the row of its first stack.
    first_origins: np.ndarray

    def innermost(self, table: Ragged) -> np.ndarray:
        """Return each site's first key, or -1 where its very first line is not the workspace's."""
        return np.where(self.is_inside, table.firsts(), -1)


def origin_site(code: Code, index: int, origin: int) -> Site:
    """Return the site of the instructions that a stack generated; past the last, of the others."""
    lines = code.stacks[origin] if origin < len(code.stacks) else ()
    return Site(lines, code.name, code.module, index, -1, "" if lines else "untraced")
