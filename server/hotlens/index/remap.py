"""The third stage of indexing: from the lines of generated files to those of their originals."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from hotlens.index.checkouts import SourceSnapshot
from hotlens.model.frames import SourceLine

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

#: An original may be generated too, as when a bundler is run on what tsc wrote.
MOST_MAPS = 4


def remap(facts: "Facts", snapshots: Mapping[str, SourceSnapshot]) -> "Facts":
    """Source maps are part of the snapshots, so that a later build moves nothing."""
    maps = {path: snapshot.originals for path, snapshot in snapshots.items() if snapshot.originals}

    def original(line: SourceLine) -> SourceLine:
        for _ in range(MOST_MAPS):
            by_line = maps.get(line.file, {})
            if not (found := by_line.get(line.line or line.function_line)):
                break
            file, defined = by_line.get(line.function_line, ("", 0))
            line = SourceLine(
                found[0], line.line and found[1], line.function, defined * (file == found[0])
            )
        return line

    return facts.with_lines(original) if maps else facts
