"""Which of a folder's files belong to its latest run, and to each other."""

import os
from pathlib import Path
from typing import NamedTuple

from hotlens.formats._input import read_head
from hotlens.formats.onednn import is_pair
from hotlens.formats.onednn.log import Log, read_log
from hotlens.formats.onednn.names import DUMP, TRACES, kernel_name, split_name
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.recordings import Recording


class KernelFiles(NamedTuple):
    name: str
    dump: str
    #: Empty if there are none.
    traces: str


def latest_log(recording: Recording, problems: list[Problem]) -> Log:
    """Read the newest of a recording's logs; an empty log if it has none."""
    paths = [] if is_pair(recording) else recording.files
    logs = [p for p in paths if not any(kernel_name(Path(p).name, k) for k in (DUMP, TRACES))]
    if not logs:
        return Log()
    newest = max(logs, key=os.path.getmtime)
    if len(logs) > 1:
        cause = f"of {len(logs)} logs, only the newest ({Path(newest).name}) was read"
        problems.append(Problem(cause, "keep each run in a folder of its own", "note"))
    return read_log(newest, problems)


def kernel_files(
    recording: Recording, log: Log, loaded: set[str], problems: list[Problem]
) -> list[KernelFiles]:
    """Return the CPU kernels of the logged run, in the order of their numbers.

    ``loaded`` are the names in its jitdumps: a second copy of oneDNN may log none of its own.
    """
    if is_pair(recording):
        return [_pair(recording)]
    dumps, traces = (
        {name: path for path in recording.files if (name := kernel_name(Path(path).name, kind))}
        for kind in (DUMP, TRACES)
    )
    if gpu := [name for name in dumps if "_dump_gpu_" in Path(dumps[name]).name]:
        cause = f"skipped {counted(len(gpu), 'dump')} of Intel GPU code, which cannot be decoded"
        problems.append(Problem(cause, "use Intel's `iga64` or `ocloc disasm`"))
    stale = _stale(dumps, log, loaded, problems)
    names = sorted(dumps.keys() - {*gpu, *stale}, key=lambda name: (split_name(name)[1], name))
    # The two counters can disagree; the log has the pairs as they were written.
    paired = {name: kernel.traces for name, kernel in log.kernels.items() if kernel.traces}
    is_release_log = bool(log.kernels.keys() & dumps.keys()) and not paired
    if is_release_log and traces:
        cause = f"{Path(log.path).name} names no traces, so they may be from an earlier run"
        problems.append(Problem(cause, "keep each run in a folder of its own", "note"))
    taken = set(paired.values())
    kernels = [
        KernelFiles(n, dumps[n], traces.get(paired.get(n) or ("" if n in taken else n), ""))
        for n in names
    ]
    if orphans := sorted(traces.keys() - dumps.keys() - taken) if not log.kernels else []:
        cause = f"found traces but no dump for {_some(orphans)}"
        problems.append(Problem(cause, "copy the .bin files beside their traces"))
    if dumps and (missing := sorted(log.kernels.keys() - dumps.keys())):
        cause = f"{Path(log.path).name} names dumps that are not there: {_some(missing)}"
        problems.append(Problem(cause, "copy all of the run's .bin files"))
    return kernels


def _stale(dumps: dict[str, str], log: Log, loaded: set[str], problems: list[Problem]) -> set[str]:
    """A second run overwrites some of the first one's files and leaves the others."""
    logged = log.kernels.keys() & dumps.keys()
    if not logged:
        return set()
    stale = dumps.keys() - logged - loaded
    if log.is_cut:
        last = max(split_name(name)[1] or 0 for name in log.kernels)
        written = min(os.path.getmtime(dumps[name]) for name in logged) - 2
        stale = {
            name
            for name in stale
            if (split_name(name)[1] or 0) <= last or os.path.getmtime(dumps[name]) < written
        }
    if stale:
        cause = (
            f"left out {counted(len(stale), 'dump')} that {Path(log.path).name} does not name, "
            f"as left from an earlier run: {_some(sorted(stale))}"
        )
        problems.append(Problem(cause, "if it is the log that is old, delete it", "note"))
    return stale


def _pair(recording: Recording) -> KernelFiles:
    dump = Path(recording.path)
    (traces,) = set(recording.files) - {recording.path}
    if "[0x" in read_head(dump).text:
        raise HotlensError("it holds traces, not code; name the traces first and the dump second")
    return KernelFiles(kernel_name(dump.name, DUMP) or dump.stem, recording.path, traces)


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
