"""Accel-Sim's traces: a row for each instruction that each warp executed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hotlens.formats._input import make_recording, read_lines
from hotlens.formats._logs import is_quoting
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

_TRACE_START = "-kernel name = "
STATISTICS = "stats.csv"
_ENTRY = re.compile(r"\s*(kernel-\d[\w.-]*\.traceg?(?:\.\w+)?)\s*$")
_LIST_START = re.compile(
    r"(?:.*\n){0,3}?\s*(Memcpy[HD]to[HD],0x[0-9a-fA-F]+,\d|kernel-\d[\w.-]*\.traceg?\b)"
)
_PACKED = ("", ".xz", ".gz", ".zst")


def is_trace(head: Head) -> bool:
    title, start, _ = head.text[:1000].partition(_TRACE_START)
    return bool(start) and title[-1:] in ("", "\n") and not is_quoting(title)


def listed_in(path: Path) -> Iterator[Path]:
    """Yield the traces that a ``kernelslist`` names, packed since or not; some may be missing."""
    for line in read_lines(path, []):
        if entry := _ENTRY.match(line):
            plain = entry[1].removesuffix(".xz")
            forms = [path.with_name(name) for name in (entry[1], *(plain + s for s in _PACKED))]
            yield next(filter(Path.is_file, forms), forms[0])


def _recognise(head: Head) -> bool:
    return is_trace(head) or bool(_LIST_START.match(head.text[:1000]))


def _group(heads: Sequence[Head]) -> list[Recording]:
    traces = {head.path for head in heads if is_trace(head)}
    lists: dict[Path, set[Path]] = {}
    for head in heads:
        with suppress(OSError, HotlensError):
            if head.path not in traces:
                lists[head.path] = set(filter(Path.is_file, listed_in(head.path)))
    traced = {path.parent for path, its in lists.items() if its}
    recordings = [
        make_recording(path, "accelsim", "gpu", [path, *its, *_statistics_beside(path)])
        # Grouping leaves the raw list behind, and its traces are usually deleted.
        for path, its in lists.items()
        if its or path.parent not in traced
    ]
    loose: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path in sorted(traces.difference(*lists.values())):
        loose[path.parent, path.name.partition(".")[2]].append(path)
    return recordings + [make_recording(its[0], "accelsim", "gpu", its) for its in loose.values()]


def _statistics_beside(path: Path) -> list[Path]:
    return list(filter(Path.is_file, [path.with_name(STATISTICS)]))


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.accelsim.reader import read_traces

    return read_traces(recording, lookup)


FORMATS = [Format("accelsim", "gpu", _recognise, _read, _group)]
