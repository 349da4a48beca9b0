"""The first stage of indexing: a recording's files, and those of its JIT, as facts."""

from hotlens.formats import all_formats
from hotlens.formats._runtimes import prepared
from hotlens.index.discovery import UNKNOWN, why_unknown
from hotlens.model.facts import Facts
from hotlens.model.frames import ElfAddress, FileOffset, Frame, ProcessAddress, Site
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Lookup
from hotlens.model.recordings import Recording


def read(recording: Recording, lookup: Lookup) -> Facts:
    if recording.format == UNKNOWN:
        raise HotlensError(why_unknown(recording.path))
    lookup.progress("reading")
    facts = all_formats()[recording.format].read(recording, lookup)
    if not facts.sites and facts.samples:
        has_addresses = set(map(type, facts.frames)) != {Site} and any(
            map(_is_generated, facts.frames)
        )
        if has_addresses or facts.run.is_monotonic:
            pids = prepared.pids_near(recording.path)
            if has_addresses or pids & facts.run.threads.keys():
                from hotlens.index.jit import bind_jit_frames

                bind_jit_frames(facts, lookup, pids)
    return facts


def _is_generated(frame: Frame) -> bool:
    if isinstance(frame, FileOffset | ElfAddress):
        return "jitted-" in frame.module.path
    return isinstance(frame, ProcessAddress)
