"""Reading a recording and locating its frames."""

from collections import defaultdict

import numpy as np

from hotlens.formats import all_formats
from hotlens.index.discovery import UNKNOWN, why_unknown
from hotlens.model.facts import Facts
from hotlens.model.frames import ProcessAddress, Site, SourceLine
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Lookup
from hotlens.model.recordings import Recording


def read_and_locate(recording: Recording, lookup: Lookup, earlier: Facts | None) -> Facts:
    """Return facts with a site for every frame; what ``earlier`` had resolved stays as it was."""
    if recording.format == UNKNOWN:
        raise HotlensError(why_unknown(recording.path))
    lookup.progress("reading")
    facts = all_formats()[recording.format].read(recording, lookup)
    if facts.sites:
        return facts
    if any(isinstance(frame, ProcessAddress) for frame in facts.frames):
        from hotlens.index.jit import bind_jit_frames

        bind_jit_frames(facts, lookup)
    unlocated = Site(unresolved="not located")
    facts.sites = [frame if isinstance(frame, Site) else unlocated for frame in facts.frames]
    if any(site is unlocated for site in facts.sites):
        from hotlens.index.native import locate_addresses

        lookup.progress("reading debug information")
        locate_addresses(facts, lookup, earlier)
    return facts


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


def lines_by_file(facts: Facts) -> dict[str, set[SourceLine]]:
    """Return every line that the facts name, by recorded path."""
    stacks = {site.lines for site in facts.sites}
    for code in facts.codes:
        stacks.update(code.stacks)
        if code.definition:
            stacks.add((code.definition,))
    found = defaultdict(set)
    for line in {line for stack in stacks for line in stack if line.file}:
        found[line.file].add(line)
    return dict(sorted(found.items()))
