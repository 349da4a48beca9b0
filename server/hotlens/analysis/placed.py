"""A recording's facts with their lines tied to workspace files."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from hotlens.binary.names import short_name
from hotlens.model.answers import Filter
from hotlens.model.facts import Facts
from hotlens.model.frames import Site, SourceLine
from hotlens.model.recordings import SourceVersion
from hotlens.source.heads import head_lines


class Place(NamedTuple):
    """A workspace line, in the recorded version of its file."""

    file: str
    line: int


#: The place of a line that is the user's but cannot be shown. It keeps its cost from sliding
#: outwards to a caller's line, where it would be a wrong number.
WITHHELD = Place("", 0)


@dataclass
class Placed:
    facts: Facts
    #: Recorded path to workspace file.
    files: Mapping[str, str]
    #: Recorded paths that are ambiguous, or whose recorded version is lost.
    withheld: Collection[str]
    filter: Filter
    _heads: dict[tuple[str, str], list[int]] = field(default_factory=dict)

    def place(self, line: SourceLine) -> Place | None:
        """Return None for a line outside the workspace, and for line 0."""
        if not line.line:
            return None
        if line.file in self.withheld:
            return WITHHELD
        file = self.files.get(line.file)
        return Place(file, line.line) if file else None

    def places(self, lines: Iterable[SourceLine]) -> list[Place]:
        return [place for line in lines if (place := self.place(line))]

    def definition(self, line: SourceLine) -> Place | None:
        """Return where the function that holds a line is defined."""
        return self.place(SourceLine(line.file, line.function_line or self._defined_above(line)))

    def exported(self, site: Site) -> Site:
        """Give a site the workspace's paths, but for lines that would be wrong in today's file."""
        lines = (
            replace(line, file=self.files.get(line.file, line.file))
            if line.file not in self.withheld
            else line
            for line in site.lines
        )
        return replace(site, lines=tuple(lines))

    def _defined_above(self, line: SourceLine) -> int:
        """Look for a function's head in the snapshot, for formats that do not record it."""
        key = (line.file, line.function)
        if key not in self._heads:
            text = self.facts.sources.get(line.file, SourceVersion()).text
            self._heads[key] = head_lines(text, short_name(line.function)) if text else []
        heads = self._heads[key]
        return heads[at - 1] if (at := bisect_right(heads, line.line)) else 0

    @cached_property
    def code_places(self) -> list[list[list[Place]]]:
        """Per code and per origin stack, the workspace lines, innermost first."""
        known: dict[tuple[SourceLine, ...], list[Place]] = {}
        return [
            [known.get(s) or known.setdefault(s, self.places(s)) for s in code.stacks]
            for code in self.facts.codes
        ]
