"""The second stage of indexing: from addresses to recorded paths and lines."""

from typing import cast

import numpy as np

from hotlens.index.rebuilds import WatchedLookup
from hotlens.model.facts import Facts
from hotlens.model.frames import Site
from hotlens.model.readers import Lookup


def locate(facts: Facts, lookup: Lookup, earlier: Facts | None) -> None:
    """Give every frame a site; what ``earlier`` had resolved stays as it was."""
    if facts.sites:
        return
    watched = WatchedLookup(lookup, earlier)
    if facts.run.callers:
        from hotlens.index.callers import mend_chains

        mend_chains(facts, watched.if_there)
    unlocated = Site(unresolved="not located")
    facts.sites = [frame if isinstance(frame, Site) else unlocated for frame in facts.frames]
    if any(site is unlocated for site in facts.sites):
        from hotlens.index.folded import unfold
        from hotlens.index.native import locate_addresses

        lookup.progress("reading debug information")
        locate_addresses(facts, cast(Lookup, watched), earlier)
        unfold(facts, watched.if_there)
    watched.check()


def resolution(facts: Facts) -> tuple[int, ...]:
    """Measure how much of a recording is resolved, to choose between two readings of it."""
    with_lines = np.array([bool(site.lines) for site in facts.sites], bool)
    with_code = np.array([site.code >= 0 for site in facts.sites], bool)
    uses = facts.frame_uses()
    traced = sum(len(code.origins) - code.origins.count(-1) for code in facts.codes)
    return (
        int(uses[with_lines].sum()),
        int(uses[with_code].sum()),
        traced if facts.is_code else int(with_lines.sum()),
    )


def has_shifted(old: Facts, new: Facts) -> bool:
    """Tell whether a line that was resolved is gone from a new reading, as after a rebuild."""
    before, after = (
        {
            (line.file, line.line)
            for lines in f.lines_by_file().values()
            for line in lines
            if line.line
        }
        for f in (old, new)
    )
    return not before <= after
