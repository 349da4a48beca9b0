"""The third stage of indexing: from the lines of generated files to those of their originals.

Lines that an edit may have moved are taken out here too.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hotlens.index.checkouts import SourceSnapshot
from hotlens.model.frames import Site, SourceLine
from hotlens.model.gaps import MOVED_LINE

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
            found = by_line.get(line.line or line.function_line)
            if not found or line.line in snapshots[line.file].withheld:
                break
            file, defined = by_line.get(line.function_line, ("", 0))
            line = SourceLine(
                found[0], line.line and found[1], line.function, defined * (file == found[0])
            )
        return line

    facts = facts.with_lines(original) if maps else facts
    return _withhold(facts, snapshots) if any(s.withheld for s in snapshots.values()) else facts


def _withhold(facts: "Facts", snapshots: Mapping[str, SourceSnapshot]) -> "Facts":
    def known(line: SourceLine) -> SourceLine:
        withheld = snapshots[line.file].withheld if line.file in snapshots else ()
        number, start = (n * (n not in withheld) for n in (line.line, line.function_line))
        return SourceLine(line.file, number, line.function, start)

    def loses_self(lines: Iterable[SourceLine]) -> bool:
        own = next((line for line in lines if line.line and line.file in snapshots), None)
        return own is not None and not known(own).line

    def marked(site: Site) -> Site:
        return replace(site, unresolved=MOVED_LINE) if loses_self(site.lines) else site

    codes = [replace(c, stacks=[() if loses_self(s) else s for s in c.stacks]) for c in facts.codes]
    return replace(facts, codes=codes, sites=list(map(marked, facts.sites))).with_lines(known)
