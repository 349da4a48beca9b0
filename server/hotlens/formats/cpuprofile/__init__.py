"""V8's ``.cpuprofile``, from ``node --cpu-prof``, Chrome's DevTools and Deno."""

import re
from typing import TYPE_CHECKING

from hotlens.formats._json import json_part
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

# The first key keeps out traces and heap profiles, which hold call frames too.
_START = r'\s*\{\s*"(nodes|head|startTime|endTime|samples|timeDeltas|title|typeId|uid|\$\w+)"'
_NODES = r'"nodes"\s*:\s*\[\s*\{[^{}]*"callFrame"\s*:|"head"\s*:\s*\{[^{}]*"hitCount"\s*:'


def _recognise(head: Head) -> bool:
    if not re.match(_START, json_part(head.text)):
        return False
    return head.path.suffix == ".cpuprofile" or bool(re.search(_NODES, head.text))


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.cpuprofile.reader import read

    return read(recording.path, lookup)


FORMATS = [Format("cpuprofile", "cpu", _recognise, _read, usual_names=("*.cpuprofile",))]
