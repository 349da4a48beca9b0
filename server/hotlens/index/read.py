"""The first stage of indexing: a recording's files, and those of its JIT, as facts."""

from hotlens.formats import all_formats
from hotlens.index.discovery import UNKNOWN, why_unknown
from hotlens.model.facts import Facts
from hotlens.model.frames import ProcessAddress
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Lookup
from hotlens.model.recordings import Recording


def read(recording: Recording, lookup: Lookup) -> Facts:
    if recording.format == UNKNOWN:
        raise HotlensError(why_unknown(recording.path))
    lookup.progress("reading")
    facts = all_formats()[recording.format].read(recording, lookup)
    if not facts.sites and any(isinstance(frame, ProcessAddress) for frame in facts.frames):
        from hotlens.index.jit import bind_jit_frames

        bind_jit_frames(facts, lookup)
    return facts
