"""A log of launches, histograms and accesses, with the program's own output between them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from hotlens.formats._input import read_lines
from hotlens.formats.cuda import accesses
from hotlens.formats.cuda.runs import RunBuilder, Tally
from hotlens.model.facts import Facts
from hotlens.model.kernels import THREADS, WARPS
from hotlens.model.launches import Launch
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup

_NUMBER = r"(\d{1,18})"
_BANNER = re.compile(r"NVBit \(NVidia Binary Instrumentation Tool v?([\d.]*)")
_SETTING = re.compile(rf"\b([A-Z_]{{5,30}}) = {_NUMBER} - ")
_COUNT_START = re.compile(rf"kernel {_NUMBER} - ")
_COUNT_END = re.compile(rf" - #thread-blocks {_NUMBER}, +kernel instructions {_NUMBER},")
_OPCODE = re.compile(rf"(?:^|\s)([A-Z][A-Z0-9_]{{1,20}})[\w.]{{0,80}} = {_NUMBER}\s*$")
_TRACED_START = " - Kernel name "
_TRACED_END = re.compile(rf" - grid launch id {_NUMBER} - grid size {_NUMBER},{_NUMBER},{_NUMBER} ")
_ACCESS = re.compile(
    rf"grid_launch_id {_NUMBER} - CTA [\d,]+ - warp \d+ - ([\w.]+) - "
    rf"((?:0x[0-9a-f]{{16}} *){{32}})$"
)
_ALL = (1 << 32) - 1
_CAVEAT = "NVBit counts whole launches, so a kernel's numbers are on its first line."


def read_log(path: str, lookup: Lookup) -> Facts:
    log = _Log(RunBuilder(lookup))
    for line in read_lines(path, log.run.problems):
        log.add(line)
    return log.facts()


class _Log:
    def __init__(self, run: RunBuilder) -> None:
        self.run = run
        self._settings: dict[str, int] = {}
        self._counter = ""
        #: The launch whose histogram is being read, and how much of its count that lacks.
        self._current: Tally | None = None
        self._unlisted = 0
        self._n_incomplete = self._n_unmeasured = self._n_unknown = self._n_other = 0
        #: By launch id. Accesses can trail the next launch, so they are joined at the end.
        self._traced: dict[int, Tally] = {}
        self._footprints: dict[int, Counter[str]] = defaultdict(Counter)
        self._n_orphans = 0

    def add(self, line: str) -> None:
        if "MEMTRACE: CTX" in line:
            self._add_traced(line)
        elif "#thread-blocks" in line:
            self._add_count(line)
        elif setting := _SETTING.search(line):
            self._settings[setting[1]] = int(setting[2])
        elif _BANNER.search(line):  # Another run was appended, whose ids start again.
            self._join_accesses()
        elif not self._add_opcode(line) and self.run.launches and line.strip():
            self._n_other += "Total app instructions" not in line

    def facts(self) -> Facts:
        self._end_histogram()
        self._join_accesses()
        self.run.problems += self._problems()
        if not self.run.launches:
            cause = "it holds no kernel launch in the form of NVBit's stock tools"
            raise HotlensError(f"{cause}; log the whole output of instr_count or mem_trace")
        facts = self.run.facts(
            level="thread" if self._counter == THREADS else "warp", is_per_launch=True
        )
        facts.run.caveats.append(_CAVEAT)
        return facts

    def _add_count(self, line: str) -> None:
        self._end_histogram()
        start, end = _COUNT_START.search(line), _COUNT_END.search(line)
        if not (start and end and start.end() < end.start()):
            self._n_unknown += 1
            return
        tally, count = self.run.kernel(line[start.end() : end.start()]), int(end[2])
        counter = WARPS if self._settings.get("COUNT_WARP_LEVEL", 1) else THREADS
        if self._counter not in ("", counter):
            raise HotlensError("it mixes counts of warps and of threads; keep one run in a file")
        self._counter = counter
        # A launch outside the chosen range prints 0, and no kernel runs without instructions.
        self._n_unmeasured += not count
        self.run.launches.append(Launch(tally.index, (int(end[1]),), count or None))
        tally.totals[counter] += count
        self._current, self._unlisted = tally, count

    def _add_opcode(self, line: str) -> bool:
        """The program may print ``N = 5`` too, but a histogram adds up to its launch's count."""
        found = _OPCODE.search(line) if self._current and " = " in line else None
        if not (self._current and found and 0 < int(found[2]) <= self._unlisted):
            return False
        is_indented = line[: found.start(1)].endswith("  ")
        if is_indented and (line.endswith("\n") or int(found[2]) == self._unlisted):
            self._current.opcodes[found[1]] += int(found[2])
            self._unlisted -= int(found[2])
        return is_indented

    def _end_histogram(self) -> None:
        if self._current and self._current.opcodes and self._unlisted:
            self._n_incomplete += 1
        self._current = None

    def _add_traced(self, line: str) -> None:
        start, end = line.find(_TRACED_START), None
        if start >= 0 and (end := _TRACED_END.search(line, start)):
            tally = self.run.kernel(line[start + len(_TRACED_START) : end.start()])
            self._traced[int(end[1])] = tally
            self.run.launches.append(Launch(tally.index, tuple(map(int, end.groups()[1:])), None))
        elif access := _ACCESS.search(line.rstrip()):
            counts = self._footprints[int(access[1])]
            if accesses.may_be_global(access[2]):
                lanes = (int(lane, 16) for lane in access[3].replace(" ", "").split("0x")[1:])
                if addresses := [a for a in lanes if a >= accesses.LEAST_GLOBAL_ADDRESS]:
                    footprint = accesses.footprint(addresses, accesses.width_of(access[2]))
                    counts.update(dict(zip(accesses.FOOTPRINT, footprint, strict=True)))
        else:
            self._n_unknown += 1

    def _join_accesses(self) -> None:
        # In NVBit 1.5.5, launches count from 1 and their accesses from 0.
        shift = min(self._traced, default=0) == 1 and 0 in self._footprints
        for launch, counts in self._footprints.items():
            if tally := self._traced.get(launch + shift):
                tally.totals.update(counts)
            else:
                self._n_orphans += 1
        self._traced.clear()
        self._footprints.clear()

    def _problems(self) -> Iterator[Problem]:
        if self._n_unknown:
            cause = f"{counted(self._n_unknown, 'line')} of the tool could not be understood"
            yield Problem(cause, "the log is cut, or the tool was edited: use NVBit's stock one")
        if self._n_orphans:
            cause = f"the accesses of {self._n_orphans:,} of the launches have no LAUNCH line"
            yield Problem(cause, "keep the whole log")
        if self._n_incomplete:
            cause = f"{counted(self._n_incomplete, 'opcode histogram')} cut short"
            yield Problem(cause, "keep the whole log")
        if self._n_unmeasured:
            cause = f"{self._n_unmeasured:,} of its launches were not measured"
            yield Problem(cause, "see START_GRID_NUM or KERNEL_BEGIN in its banner", "note")
        if self._settings.get("INSTR_BEGIN") or self._settings.get("INSTR_END", _ALL) < _ALL:
            yield Problem("only the instructions from INSTR_BEGIN to INSTR_END count", "", "note")
        if self._settings.get("EXCLUDE_PRED_OFF"):
            yield Problem("instructions whose predicate was false are left out", "", "note")
        if self._counter and "COUNT_WARP_LEVEL" not in self._settings:
            yield Problem("it has no banner, so its counts are taken for warps'", "", "note")
        if self._n_other:
            cause = f"{counted(self._n_other, 'line')} of other output passed over"
            yield Problem(cause, severity="note")
