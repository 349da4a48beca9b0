"""The traces that ``hotlens record --tasks`` writes."""

import struct
from typing import TYPE_CHECKING

from hotlens.model.readers import Format, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

MAGIC = b"\x89OMPTRC\n"
#: Version 2 added locks, single blocks, detached tasks, barriers' sites and the program's start.
VERSION = 2
SUFFIX = ".omptrace"
#: Magic, version, flags, pid, counters, records, date, failed counters, cores and counters' names.
HEADER = struct.Struct("<8sIIIIQqII480s")


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.ompt.reader import read_trace

    return read_trace(recording.path, lookup)


FORMATS = [
    Format(
        "ompt",
        "tasks",
        lambda head: head.data.startswith(MAGIC),
        _read,
        usual_names=("*" + SUFFIX,),
    )
]
