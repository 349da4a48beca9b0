"""``jit-<pid>.dump``: the code that a JIT runtime loaded, with times and line tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hotlens.formats._input import make_recording
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

BYTE_ORDERS = {b"DTiJ": "<", b"JiTD": ">"}


def _recognise(head: Head) -> bool:
    return head.data[:4] in BYTE_ORDERS


def _group(heads: Sequence[Head]) -> list[Recording]:
    return [make_recording(h.path, "jitdump", "jit", [h.path], is_fallback=True) for h in heads]


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.jitdump.codes import read_facts

    return read_facts(recording, lookup)


FORMATS = [Format("jitdump", "jit", _recognise, _read, _group, ("jit-[0-9]*.dump",))]
