"""Which files ``node --cpu-prof`` wrote for one run: its workers and its child processes."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from hotlens.formats._input import make_recording, read_bytes
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Head
from hotlens.model.recordings import Recording

_NAME = re.compile(r"(CPU|Heap)\.(\d{8})\.(\d{6})\.(\d{1,9})\.(\d{1,9})\.(\d{1,9})\.\w+profile")
_SPAWNING = "node:internal/child_process"
#: A process starts within this many seconds of the call that spawns it.
_START_SECONDS = 3.0
#: Names have whole seconds.
_NAME_SECONDS = 2.0


class Name(NamedTuple):
    """What node's own name for a profile says."""

    #: When the thread started, in seconds of local time.
    date: float
    #: Counts the files of one process.
    sequence: int
    process: int
    #: 0 for the main thread.
    thread: int


class _Times(NamedTuple):
    """Seconds on the machine's monotonic clock."""

    start: float
    end: float


@dataclass
class _File:
    name: Name
    path: Path

    @cached_property
    def modified(self) -> float:
        return os.path.getmtime(self.path)


def name_of(path: str | Path) -> Name | None:
    if found := _NAME.match(os.path.basename(path)):
        with suppress(ValueError):
            date = datetime.fromisoformat(f"{found[2]}T{found[3]}Z").timestamp()
            return Name(date, int(found[6]), int(found[4]), int(found[5]))
    return None


def group(heads: Sequence[Head], format: str, *, is_fallback: bool = False) -> list[Recording]:
    folders: dict[Path, list[_File]] = defaultdict(list)
    runs = []
    for head in heads:
        if name := name_of(head.path):
            folders[head.path.parent].append(_File(name, head.path))
        else:
            runs.append([head.path])
    runs += [[file.path for file in run] for files in folders.values() for run in _runs(files)]
    return [make_recording(run[0], format, "cpu", run, is_fallback=is_fallback) for run in runs]


def _runs(files: list[_File]) -> list[list[_File]]:
    processes: list[list[_File]] = []
    latest: dict[int, list[_File]] = {}
    for file in sorted(files, key=lambda file: (file.name, file.path)):
        own = latest.get(file.name.process)
        # In a container, every run has the same process id.
        if own and file.name.thread and file.name.sequence > own[-1].name.sequence:
            own.append(file)
        else:
            processes.append([file])
            latest[file.name.process] = processes[-1]
    runs: list[list[_File]] = []
    for own in processes:
        delays = [
            (delay, at)
            for at, run in enumerate(runs)
            for parent in run
            if (delay := _delay(own[0], parent)) is not None
        ]
        if delays:
            runs[min(delays)[1]] += own
        else:
            runs.append(own)
    return runs


def _delay(child: _File, parent: _File) -> float | None:
    """Return how long after one of the parent's spawning calls the child started, if it did."""
    with suppress(OSError, HotlensError):
        modified, own_end = parent.modified, child.modified
        # A parent waits for its children. This spares reading the files of later runs.
        if child.name.process == parent.name.process or own_end > modified + _START_SECONDS:
            return None
        if not (theirs := _times(parent.path, modified, _SPAWNING)):
            return None
        if child.name.date - parent.name.date > theirs.end - theirs.start + _START_SECONDS:
            return None
        if not (own := _times(child.path, own_end, "")):
            return None
        if not theirs.start < own.start < theirs.end:
            return None
        # Clocks of different boots or machines disagree with the dates.
        if abs(own.start - theirs.start - (child.name.date - parent.name.date)) > _NAME_SECONDS:
            return None
        delays = (own.start - time for time in _spawns(parent.path, modified))
        return min((delay for delay in delays if 0 < delay < _START_SECONDS), default=None)
    return None


@lru_cache(maxsize=4096)
def _times(path: Path, modified: float, needed: str) -> _Times | None:
    """Return when a profile starts and ends, if it holds the needed text."""
    data = read_bytes(path, [])
    if needed.encode() not in data:
        return None
    found = re.search(rb'"startTime": ?(\d{1,18}),\s*"endTime": ?(\d{1,18})', data)
    return _Times(int(found[1]) / 1e6, int(found[2]) / 1e6) if found else None


@lru_cache(maxsize=256)
def _spawns(path: Path, modified: float) -> list[float]:
    from hotlens.formats.cpuprofile.tree import read_tree

    inside = set()
    for node in read_tree(str(path), []):
        function = node.function
        if node.parent in inside or (function.file == _SPAWNING and "spawn" in function.name):
            inside.add(node)
    return [time / 1e6 for node in inside for time in node.times]
