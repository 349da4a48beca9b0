"""``jit-<pid>.dump``: the code that a JIT runtime loaded, with times and line tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hotlens.formats._input import make_recording
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

BYTE_ORDERS = {b"DTiJ": "<", b"JiTD": ">"}


def _recognise(head: Head) -> bool:
    return head.data[:4] in BYTE_ORDERS


def _group(heads: Sequence[Head]) -> list[Recording]:
    recordings = (make_recording(head.path, "jitdump", "jit", [head.path]) for head in heads)
    return [replace(recording, is_fallback=True) for recording in recordings]


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.jitdump.codes import read_facts

    return read_facts(recording, lookup)


FORMATS = [Format("jitdump", "jit", _recognise, _read, _group, ("jit-[0-9]*.dump",))]
