"""V8's ``.cpuprofile`` and ``.heapprofile``, from Node, Chrome's DevTools and Deno."""

import re
from functools import partial
from typing import TYPE_CHECKING

from hotlens.formats._json import json_part
from hotlens.formats.cpuprofile.runs import group
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

# The first key keeps out traces and heap profiles, which hold call frames too.
_START = r'\s*\{\s*"(nodes|head|startTime|endTime|samples|timeDeltas|title|typeId|uid|\$\w+)"'
_NODES = r'"nodes"\s*:\s*\[\s*\{[^{}]*"callFrame"\s*:|"head"\s*:\s*\{[^{}]*"hitCount"\s*:'
_HEAP = r'\{\s*"head"\s*:\s*\{\s*"(callFrame|selfSize|id)"'


def _recognise(head: Head) -> bool:
    if not re.match(_START, json_part(head.text)):
        return False
    return head.path.suffix == ".cpuprofile" or bool(re.search(_NODES, head.text))


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.cpuprofile.reader import read

    return read(recording.files, lookup)


def _is_heap(head: Head) -> bool:
    return '"selfSize"' in head.text[:2000] and bool(re.match(_HEAP, json_part(head.text)))


def _read_heap(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.cpuprofile.heap import read

    return read(recording.files)


FORMATS = [
    # One run may write both, and its time is what a CPU profile is expected to show.
    Format(
        "heapprofile",
        "cpu",
        _is_heap,
        _read_heap,
        partial(group, format="heapprofile", is_fallback=True),
    ),
    Format(
        "cpuprofile",
        "cpu",
        _recognise,
        _read,
        partial(group, format="cpuprofile"),
        ("*.cpuprofile",),
        revision=2,
    ),
]
