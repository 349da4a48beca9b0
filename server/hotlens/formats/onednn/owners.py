"""Which primitive and layer a kernel belongs to.

The label ``owner`` says how that is known: ``time`` (it was loaded while the primitive was being
built), ``log`` (a Debug build's layer lines), ``guess`` (the order of lines alone) or ``none``
(it belongs to no primitive). Without the label, nothing is known.
"""

from bisect import bisect_right
from collections.abc import Collection
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from hotlens.formats._input import open_bytes
from hotlens.formats.jitdump.own import writer_of
from hotlens.formats.jitdump.records import Jitdump, Load, read_jitdump
from hotlens.formats.onednn.log import Log, Primitive
from hotlens.formats.onednn.names import split_name
from hotlens.formats.perf.header import read_header
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Lookup

Labels = dict[str, str]

#: The log's times are rounded to microseconds.
_ROUNDING = 2000


class TimedLoad(NamedTuple):
    dump: Jitdump
    load: Load
    #: The primitives that were being built when it was loaded.
    primitives: set[Primitive]


def owners_by_order(log: Log, names: Collection[str]) -> dict[str, Labels]:
    if not log.kernels:
        # Upstream names no dump. One kernel for each primitive is the only guess on offer.
        by_number = {split_name(name)[1]: name for name in names}
        if len(names) != len(log.built) or by_number.keys() != set(range(len(names))):
            return {}
        return {by_number[n]: _labels(log, p, "guess") for n, p in enumerate(log.built)}
    owners: dict[str, Labels] = {}
    for name, kernel in () if log.is_interleaved else log.kernels.items():
        if kernel.primitive:
            owner = "log" if kernel.layer else "guess"
            owners[name] = _labels(log, kernel.primitive, owner, kernel.layer)
        else:
            owners[name] = {"layer": kernel.layer} if kernel.layer else {}
            if log.built and not log.is_cut:
                owners[name]["owner"] = "none"
    return owners


def owner_by_time(log: Log, timed: TimedLoad, by_order: Labels) -> Labels:
    layer = by_order.get("layer", "")
    if len(timed.primitives) == 1:
        return _labels(log, next(iter(timed.primitives)), "time", layer)
    if timed.primitives:  # Several threads were building at once.
        return by_order | {"owner": "guess"} if "primitive" in by_order else {}
    return ({"layer": layer} if layer else {}) | ({} if log.is_cut else {"owner": "none"})


def timed_loads(log: Log, lookup: Lookup) -> list[TimedLoad]:
    """Return the loads of the log's own run, if a jitdump and a profile relate the two clocks."""
    if not log.creations:
        return []
    offsets = _wall_clock_offsets(lookup)
    calendar = _Calendar(log)
    found: list[TimedLoad] = []
    for recording in lookup.recordings("jitdump") if offsets else ():
        if writer_of(recording.path):
            continue
        # Two copies of oneDNN in one process write two jitdumps of one name.
        if found and Path(recording.path).name != Path(found[0].dump.path).name:
            continue
        with suppress(HotlensError, OSError):
            dump = read_jitdump(recording.path)
            if dump.is_monotonic and not dump.is_v8:
                fits = [calendar.place(dump, offset) for offset in offsets]
                best = max(fits, key=_count_owned)
                found += best if _count_owned(best) else []
    return found


class _Calendar:
    """When each primitive was being built."""

    def __init__(self, log: Log) -> None:
        self._creations = sorted(log.creations)
        self._starts = [creation.start - _ROUNDING for creation in self._creations]
        self._latest_ends = list(accumulate((c.end for c in self._creations), max))

    def place(self, dump: Jitdump, offset: int) -> list[TimedLoad]:
        return [TimedLoad(dump, load, self._at(load.time + offset)) for load in dump.loads]

    def _at(self, time: int) -> set[Primitive]:
        found: set[Primitive] = set()
        index = bisect_right(self._starts, time) - 1
        while index >= 0 and self._latest_ends[index] + _ROUNDING >= time and len(found) < 2:
            if self._creations[index].end + _ROUNDING >= time:
                found.add(self._creations[index].primitive)
            index -= 1
        return found


def _wall_clock_offsets(lookup: Lookup) -> list[int]:
    """Return wall-clock minus monotonic time, as each profile made with ``-k mono`` has it.

    Only headers are read, because a profile's facts depend on this run's.
    """
    offsets = []
    for recording in lookup.recordings("perf"):
        with suppress(HotlensError, OSError), open_bytes(recording.files[0], []) as file:
            header = read_header(file, [])
            if header.moment and any(event.is_monotonic for event in header.events):
                offsets.append(header.moment[0] - header.moment[1])
    return offsets


def _count_owned(loads: list[TimedLoad]) -> int:
    return sum(bool(timed.primitives) for timed in loads)


def _labels(log: Log, primitive: Primitive, owner: str, layer: str = "") -> Labels:
    sharers = log.sharers.get(primitive, {})
    layer = layer or next(iter(sharers), "")
    others = [other for other in sharers if other != layer] if layer in sharers else []
    labels = {
        "layer": layer,
        "other_layers": ", ".join(others),
        "primitive": primitive.kind,
        "implementation": primitive.implementation,
        "shape": primitive.shape,
        "owner": owner,
    }
    return {key: value for key, value in labels.items() if value}
