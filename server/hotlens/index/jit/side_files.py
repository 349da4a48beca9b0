"""Finding the jitdumps and the perf map of each sampled process."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np

from hotlens.formats import perfmap
from hotlens.formats.jitdump.own import writer_of
from hotlens.formats.jitdump.records import Jitdump, header_pid, named, read_jitdump
from hotlens.model.facts import Facts
from hotlens.model.frames import ProcessAddress
from hotlens.model.paths import common_end
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup

#: The share of a process's sampled addresses that a file must cover to be taken for its own.
_COVERAGE = 0.5
_SLACK_SECONDS = 60


@dataclass
class SideFiles:
    jitdumps: list[Jitdump] = field(default_factory=list)
    map_path: str = ""
    regions: list[perfmap.Region] = field(default_factory=list)
    #: About the files' choice, and the map.
    problems: list[Problem] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.jitdumps or self.regions)

    def coverage(self, addresses: list[int]) -> float:
        """Return the share of the addresses that lie in announced code."""
        ranges = [(r.address, r.size) for r in self.regions]
        ranges += [(p.address, len(p.load.data)) for d in self.jitdumps for p in d.placements]
        if not ranges or not addresses:
            return 0.0
        starts, sizes = np.array(sorted(ranges), np.uint64).T
        points = np.array(addresses, np.uint64)
        before = np.searchsorted(starts, points, "right") - 1
        return float(
            np.mean((before >= 0) & (points < np.maximum.accumulate(starts + sizes)[before]))
        )


def looked_up(frame: ProcessAddress) -> int:
    return max(frame.address - frame.is_return, 0)


def find_side_files(
    frames: Iterable[ProcessAddress], other_pids: Iterable[int], facts: Facts, lookup: Lookup
) -> dict[int, SideFiles]:
    """Return each pid's files, which may be none."""
    # Return addresses are no evidence: without frame pointers they are often garbage.
    sampled: dict[int, list[int]] = {pid: [] for pid in other_pids}
    callers: dict[int, list[int]] = defaultdict(list)
    for frame in frames:
        sampled.setdefault(frame.pid, [])
        (callers if frame.is_return else sampled)[frame.pid].append(frame.address)
    finder = _Finder(facts, lookup)
    found = {pid: finder.by_pid(pid, leaves or callers[pid]) for pid, leaves in sampled.items()}
    if orphans := {pid: leaves for pid, leaves in sampled.items() if leaves and not found[pid]}:
        found |= finder.by_coverage(orphans)
    return found


class _Finder:
    def __init__(self, facts: Facts, lookup: Lookup) -> None:
        self._run = facts.run
        times = [s.time for s in facts.samples if s.time is not None and len(s.time)]
        self._first = min((int(time.min()) for time in times), default=0)
        self._last = max((int(time.max()) for time in times), default=0)
        self._jitdumps = {r.path: header_pid(r.path) for r in lookup.recordings("jitdump")}
        #: By pid, the nearest.
        self._maps = {perfmap.pid_of(r.path): r.path for r in lookup.recordings("perf-map")[::-1]}
        self._claimed: set[int | None] = set()
        self._read: dict[str, Jitdump] = {}

    def by_pid(self, pid: int, addresses: list[int]) -> SideFiles:
        recorded = self._run.jitdumps.get(pid, [])
        paths = [path for one in recorded for path in self._copies_of(one)]
        # No process maps the jitdumps that Hotlens writes.
        ours = [path for path in self._jitdumps_of(pid) if writer_of(path)]
        files = self._open([*(paths or self._jitdumps_of(pid)), *ours], self._maps.get(pid))
        # In a container, the files are named after a pid that perf does not see.
        own_pid = files.jitdumps[0].pid if files.jitdumps else pid
        if not files.map_path:
            self._add_map(files, self._maps.get(own_pid))
        if not files.map_path:
            self._add_runtime_map(files, pid, addresses)
        self._claimed |= {pid, own_pid}
        return files

    def by_coverage(self, orphans: dict[int, list[int]]) -> dict[int, SideFiles]:
        """Pair processes with the files of unknown pids, where neither has another match."""
        others = {*self._jitdumps.values(), *self._maps} - self._claimed
        matches = []
        for other in sorted(others, key=str):
            files = self._open(self._jitdumps_of(other), self._maps.get(other))
            covered = [pid for pid, at in orphans.items() if files.coverage(at) >= _COVERAGE]
            matches += [(pid, other, files) for pid in covered]
        found = {}
        for pid, other, files in matches:
            if sum(pid == match[0] or other == match[1] for match in matches) == 1:
                cause = f"the JIT files of pid {other} were matched to process {pid} by address"
                files.problems.append(Problem(f"{cause}, as for a container", severity="note"))
                found[pid] = files
            else:
                cause = f"the addresses of process {pid} fit JIT files of other pids, ambiguously"
                problem = Problem(cause, f"rename its own to perf-{pid}.map, or remove the others")
                found[pid] = SideFiles(problems=[problem])
        return found

    def _jitdumps_of(self, pid: int | None) -> list[str]:
        return [path for path, its_pid in self._jitdumps.items() if its_pid == pid]

    def _copies_of(self, recorded: str) -> list[str]:
        """The recorded path is stale in a copied workspace; its last parts still tell."""
        parts = PurePosixPath(recorded).parts
        shared = {path: common_end(parts, Path(path).parts) for path in self._jitdumps}
        longest = max(shared.values(), default=0)
        if longest < 2 and os.path.isfile(recorded):
            return [recorded]
        return [path for path, length in shared.items() if length == longest > 0]

    def _open(self, jitdumps: list[str], map_path: str | None) -> SideFiles:
        files = SideFiles()
        for path in dict.fromkeys(jitdumps):
            try:
                dump = self._read[path] = self._read.get(path) or read_jitdump(path)
            except (HotlensError, OSError) as error:
                files.problems += named([Problem(str(error))], path)
                continue
            if self._is_from_another_run(dump):
                cause = "its times lie outside the profile's, so it is from another run"
                files.problems += named([Problem(cause, severity="note")], path)
            else:
                files.jitdumps.append(dump)
        self._add_map(files, map_path)
        return files

    def _is_from_another_run(self, dump: Jitdump) -> bool:
        if not (self._run.is_monotonic and dump.is_monotonic and dump.loads and self._last):
            return False
        return dump.loads[0].time > self._last or (dump.end or self._first) < self._first

    def _add_map(self, files: SideFiles, path: str | None) -> None:
        if path:
            try:
                files.regions, files.map_path = perfmap.read_regions(path, files.problems), path
            except (HotlensError, OSError) as error:
                files.problems += named([Problem(str(error))], path)

    def _add_runtime_map(self, files: SideFiles, pid: int, addresses: list[int]) -> None:
        """Use the map where the runtime left it, if its date and its addresses fit this run."""
        path = os.path.join(perfmap.RUNTIME_FOLDER, f"perf-{pid}.map")
        if not os.path.isfile(path):
            return
        slack = (self._last - self._first) / 1e9 + _SLACK_SECONDS
        is_recent = not self._run.date or abs(os.path.getmtime(path) - self._run.date) <= slack
        candidate = SideFiles()
        if is_recent or os.path.exists(f"/proc/{pid}"):
            self._add_map(candidate, path)
        if candidate.coverage(addresses) >= _COVERAGE:
            files.regions, files.map_path = candidate.regions, path
            note = Problem(f"used {path}", "copy it beside the profile to keep it", "note")
            files.problems += [*candidate.problems, note]
