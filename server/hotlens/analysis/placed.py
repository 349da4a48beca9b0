"""A recording's facts with their lines tied to workspace files."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hotlens.model.answers import Filter
from hotlens.model.facts import Facts
from hotlens.model.frames import SourceLine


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
        return self.place(SourceLine(line.file, line.function_line))

    @cached_property
    def code_places(self) -> list[list[list[Place]]]:
        """Per code and per origin stack, the workspace lines, innermost first."""
        known: dict[tuple[SourceLine, ...], list[Place]] = {}
        return [
            [known.get(s) or known.setdefault(s, self.places(s)) for s in code.stacks]
            for code in self.facts.codes
        ]
