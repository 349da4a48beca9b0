"""Unwinding through CPython's trampolines, which on x86-64 may keep no frame pointer."""

from bisect import bisect_right
from contextlib import suppress
from functools import cache

from hotlens.binary.dwarf.call_frames import Row
from hotlens.binary.unwind import MACHINES, Rule
from hotlens.formats import perfmap
from hotlens.formats._runtimes.cpython import PREFIX
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Lookup

#: ``sub rsp,8; call rcx; add rsp,8; ret``, without and with ``endbr64``. Others push ``rbp``.
_FRAMELESS_SIZES = (11, 15)
_AFTER_SUB = 7


class Trampolines:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup, self._regions = lookup, cache(self._read)

    def rule_at(self, pid: int, address: int) -> Rule | None:
        regions = self._regions(pid)
        at = bisect_right(regions, address, key=lambda region: region.address)
        left = regions[at - 1].address + regions[at - 1].size - address if at else 0
        return _rule(16 if 1 < left <= _AFTER_SUB else 8) if left > 0 else None

    def _read(self, pid: int) -> list[perfmap.Region]:
        paths = [recording.path for recording in self._lookup.recordings("perf-map")]
        paths.append(f"{perfmap.RUNTIME_FOLDER}/perf-{pid}.map")
        with suppress(HotlensError, OSError):
            regions = perfmap.read_regions(next(p for p in paths if perfmap.pid_of(p) == pid), [])
            return sorted(
                r for r in regions if r.name.startswith(PREFIX) and r.size in _FRAMELESS_SIZES
            )
        return []


@cache
def _rule(frame_size: int) -> Rule:
    machine = MACHINES["x86-64"]
    returns = machine.program_counter
    row = Row((machine.stack_pointer, frame_size), {returns: ("at", -8)}, returns, False)
    return Rule(row, machine)
