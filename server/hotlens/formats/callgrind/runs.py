"""Which files valgrind wrote for one run: its threads, its dumps and its child processes."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from hotlens.formats._input import make_recording, read_bytes
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Head
from hotlens.model.recordings import Recording

#: How far a child's process id, and its end in seconds, may lie from its parent's.
_NEAR_IDS, _NEAR_SECONDS = 2000, 3600
#: Copying a folder changes the order of its files' times by less than this.
_COPY_SECONDS = 2
_MARKS = {
    "spawns": (b"fork\n", b"fork@", b" posix_spawn", b"=posix_spawn"),
    "waits": (b"wait4", b"waitpid", b"waitid"),
    # glibc runs this code only on the child's side of a fork.
    "is forked": (b"nptl/fork.h\n", b"reclaim_stacks\n"),
    "would show a fork": (b"posix/fork.c\n",),
}


@dataclass
class _Process:
    id: int
    command: str
    paths: list[Path]

    @cached_property
    def end(self) -> float:
        return self.recording([]).date

    @cached_property
    def marks(self) -> set[str]:
        with suppress(OSError, HotlensError):
            return {mark for path in self.paths for mark in _marks(path, os.stat(path).st_mtime_ns)}
        return set()

    def recording(self, others: list[Path]) -> Recording:
        return make_recording(min(self.paths), "callgrind", "cpu", self.paths + others)


def group(heads: Sequence[Head]) -> list[Recording]:
    files: dict[tuple[Path, str, str], list[Path]] = defaultdict(list)
    for head in heads:
        header = dict(re.findall(r"(?m)^(pid|cmd|part|thread): *(.*)", head.text)[::-1])
        name = head.path.name
        if "pid" in header:
            name = name.removesuffix("-" + header.get("thread", "").zfill(2))
            name = name.removesuffix("." + header.get("part", ""))
        elif found := re.fullmatch(r"cachegrind\.out\.(\d+)", name):
            header["pid"] = found[1]
        run = head.path.with_name(name or head.path.name)
        files[run, header.get("pid", ""), header.get("cmd", "")].append(head.path)
    families: dict[tuple[Path, str], list[_Process]] = defaultdict(list)
    for (run, pid, command), paths in files.items():
        id = int(pid) if pid.isdecimal() and len(pid) < 10 and pid in run.name else 0
        pattern = run.name.replace(pid, "%p") if id else f"{run.name}/{pid}/{command}"
        families[run.parent, pattern].append(_Process(id, command, paths))
    return [recording for family in families.values() for recording in _runs(family)]


def _runs(processes: list[_Process]) -> list[Recording]:
    runs: list[list[_Process]] = []
    for process in sorted(processes, key=lambda process: process.id):
        if runs and any(_is_child(process, parent) for parent in reversed(runs[-1])):
            runs[-1].append(process)
        else:
            runs.append([process])
    return [first.recording([path for p in rest for path in p.paths]) for first, *rest in runs]


def _is_child(child: _Process, parent: _Process) -> bool:
    """A later run has a later id and ends later; a child has a later id and ends first."""
    lead = parent.end - child.end
    if not 0 < child.id - parent.id < _NEAR_IDS or abs(lead) > _NEAR_SECONDS:
        return False
    if "spawns" not in parent.marks:
        return False
    if "is forked" in child.marks and child.command == parent.command:
        return lead > -_COPY_SECONDS or not parent.marks & {"waits", "is forked"}
    is_rerun = child.command == parent.command and "would show a fork" in child.marks
    return lead > 0 and not is_rerun and "is forked" not in parent.marks


@lru_cache(maxsize=4096)
def _marks(path: Path, modified: int) -> frozenset[str]:
    data = read_bytes(path, [])
    return frozenset(mark for mark, texts in _MARKS.items() if any(t in data for t in texts))
