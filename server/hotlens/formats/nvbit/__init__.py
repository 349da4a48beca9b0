"""What NVBit's stock tools print: instr_count, instr_count_bb, opcode_hist and mem_trace."""

import re
from typing import TYPE_CHECKING

from hotlens.formats._logs import QUOTING_SUFFIXES
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

_MARKS = ("NVBit (NVidia", "#thread-blocks", "MEMTRACE: CTX")
#: As printed, not as a format string or a manual quotes them.
_PRINTED = re.compile(
    r"--- NVBit \(NVidia Binary Instrumentation Tool[^)\n]{0,20}\) Loaded ---"
    r"|#thread-blocks \d+, +kernel instructions \d|MEMTRACE: CTX 0x[0-9a-f]{8}"
)


def _recognise(head: Head) -> bool:
    if head.path.suffix.lower() in QUOTING_SUFFIXES or not any(m in head.text for m in _MARKS):
        return False
    # Accel-Sim's tracer prints the banner too, but its results are in other files.
    return bool(_PRINTED.search(head.text)) and "TOOL_COMPRESS" not in head.text


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.nvbit.log import read_log

    return read_log(recording.path, lookup)


FORMATS = [Format("nvbit", "gpu", _recognise, _read)]
