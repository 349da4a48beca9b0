"""Paje traces, as StarPU, SimGrid and ``katracereader --vite`` write them."""

import re
from itertools import islice
from typing import TYPE_CHECKING

from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts


def _recognise(head: Head) -> bool:
    if "EventDef" not in head.text:
        return False
    lines = (line.strip() for line in head.text.split("\n"))
    # A title may come first; a text that quotes a header further down is no trace.
    first = islice((line for line in lines if line and not line.startswith("#")), 2)
    return any(re.match(r"%\s*EventDef\s+Paje", line) for line in first)


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.paje.reader import read_trace

    return read_trace(recording.path)


FORMATS = [Format("paje", "tasks", _recognise, _read, usual_names=("paje.trace", "*.paje"))]
