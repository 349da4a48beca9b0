"""The lines of ``perf script``, with any selection of fields, as samples of printed frames."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from hotlens.formats.perf.journal import lost_records
from hotlens.formats.perf_script import with_spaces, without_branches
from hotlens.model.metrics import counted
from hotlens.model.problems import Problem

_TASK = r"(?:(?P<pid>-?\d{1,9})/)?(?P<tid>-?\d{1,9})"
_CPU_AND_MODE = r"(?: +\[-?\d+\])?(?: +[KUHGgMESp]{1,3})?(?: +\d{4}-\d\d-\d\d [\d:.]+)?"
_TIME = re.compile(r"(?<!\S)(\d{1,10})\.(\d{6,9}):(?!\S)")
_OWNER = re.compile(rf"(?P<comm>.*?)(?:(?:^| +){_TASK})?{_CPU_AND_MODE} *")
_AFTER_TIME = re.compile(r"(?: {1,10}(?P<period>\d{1,18})(?= |$))?(?: +(?P<event>\S+):(?!\S))?")
#: Without a time, only its ten columns tell a period from a thread id.
_UNTIMED = re.compile(
    r"(?P<owner>.*?)(?:(?:^| )(?=[ \d]{9}\d(?: |$)) {0,9}(?P<period>\d{1,18}))?"
    r"(?:(?:^| +)(?P<event>\S+):(?: .*)?)? *"
)
#: An address fills sixteen columns. With ``-F +addr`` the instruction's comes last.
_COLUMN = re.compile(r"(?<!\S)(?=[ 0-9a-f]{15}[0-9a-f](?!\S))(?!.{0,14}\S ).{16}")
_FRAME = re.compile(r"\s*([0-9a-f]{1,16})(?: +(.*))?")
_BINARY = re.compile(
    r"(?:^| )\((/(?:[^()]|\([^()]*\))*?|\[[^\]]*\]\S*?|inlined)(?:\+0x[0-9a-f]+)?\)(?= |$)"
)
#: Padding can also put two spaces before a sample's only field: a task, period, time or event.
_SOURCE = re.compile(
    r"  (?![-\d/]+$|\S+:$)"
    r"(?:(\S.*):(\d{1,9})|\S+\[[0-9a-f]+\]|\S*)(?: \((?:inlined|discriminator \d+)\))?"
)
_MAPPING = re.compile(
    r"\[(0x[0-9a-f]+)\((0x[0-9a-f]+)\) @ (0x[0-9a-f]+|0)(?: <(\w+)>)?.*?\]: \S+ (.*)"
)
_LONGEST_FIELDS, _LONGEST_FRAME = 200, 1 << 15


class Printed(NamedTuple):
    """A frame as perf prints it. What it leaves out is empty."""

    address: int
    symbol: str
    offset: int | None
    #: A path, a label such as ``[kernel.kallsyms]``, or ``inlined``.
    binary: str
    #: Chains usually have file offsets; a sample's only address is the process's.
    is_in_chain: bool
    file: str = ""
    line: int = 0


class Region(NamedTuple):
    start: int
    end: int
    file_offset: int
    build_id: str


@dataclass
class Table:
    """One event's samples. A column that is shorter than ``chains`` was not printed."""

    chains: "array[int]" = field(default_factory=lambda: array("i"))
    threads: "array[int]" = field(default_factory=lambda: array("i"))
    times: "array[int]" = field(default_factory=lambda: array("q"))
    periods: "array[int]" = field(default_factory=lambda: array("q"))


class Parser:
    def __init__(self) -> None:
        self.tables: dict[str, Table] = defaultdict(Table)
        #: Numbers each distinct pair of a process and its frames, innermost first.
        self.chains: dict[tuple[int, tuple[Printed, ...]], int] = {}
        self.regions: dict[str, list[Region]] = defaultdict(list)
        self.threads: dict[int, str] = {}
        #: The ``# name : value`` lines of ``--header``.
        self.header: dict[str, str] = {}
        self._chain_frame, self._owner = cache(_chain_frame), cache(_owner)
        self._column = cache(_COLUMN.search)
        self._sample: _Sample | None = None
        self._n_unread = self._n_lost = 0
        self._is_cut = False

    def parse(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._is_cut = not line.endswith(("\n", ")"))
            if (line := without_branches(line.rstrip())) and not self._is_cut:
                self._add(line)
            elif self._sample and self._sample.owner is None:
                self._finish()
        self._finish()

    def problems(self) -> list[Problem]:
        problems = []
        if self._is_cut:
            problems.append(Problem("it ends inside a line", "run perf script again"))
        if self._n_lost:
            problems.append(lost_records(self._n_lost))
        if self._n_unread:
            cause = f"passed over {counted(self._n_unread, 'line')} with no sample or frame"
            problems.append(Problem(cause, severity="note"))
        return problems

    def _add(self, line: str) -> None:
        if line.find("\t", 1) > 0:
            line = with_spaces(line)
        sample = self._sample
        frames = sample.frames if sample else []
        # An editor may have turned the tab before a chain's frame into spaces.
        is_open = sample and line[0] == " " and (not frames or frames[0].is_in_chain)
        if (line[0] == "\t" or is_open) and (frame := self._chain_frame(line)):
            self._sample = sample or _Sample(None)
            self._sample.frames.append(frame)
        elif line[0] == "#" and not _is_thread_name(line):
            name, _, value = line[1:].partition(" : ")
            self.header[name.strip()] = value.strip()
        elif "PERF_RECORD_" in line:
            self._add_record(line)
        elif frames and (found := _SOURCE.fullmatch(line)) and not self._column(line):
            if found[1] and found[1] != "??":
                frames[-1] = frames[-1]._replace(file=found[1], line=int(found[2]))
        elif (new := _sample(line)) and (new.time is not None or not sample or sample.time is None):
            self._finish()
            self._sample = new
        else:
            self._n_unread += 1

    def _add_record(self, line: str) -> None:
        if "PERF_RECORD_MMAP" in line and (found := _MAPPING.search(line[:_LONGEST_FRAME])):
            start, size, offset = (int(number, 16) for number in found.group(1, 2, 3))
            self.regions[found[5]].append(Region(start, start + size, offset, found[4] or ""))
        elif found := re.search(r"PERF_RECORD_LOST lost (\d{1,18})", line):
            self._n_lost += int(found[1])

    def _finish(self) -> None:
        sample, self._sample = self._sample, None
        if sample is None:
            return
        if sample.time is None and not sample.frames:
            self._n_unread += 1
            return
        table, (name, pid, tid) = self.tables[sample.event], self._owner(sample.owner or "")
        table.chains.append(self.chains.setdefault((pid, tuple(sample.frames)), len(self.chains)))
        if tid is not None:
            table.threads.append(tid)
            self.threads[tid] = name
        if sample.time is not None:
            table.times.append(sample.time)
        if sample.period is not None:
            table.periods.append(sample.period)


@dataclass
class _Sample:
    #: The text of the command, process and thread; None if no line of fields was printed.
    owner: str | None
    event: str = ""
    time: int | None = None
    period: int | None = None
    frames: list[Printed] = field(default_factory=list)


def _is_thread_name(line: str) -> bool:
    """Tell a sample of a thread whose name starts with ``#`` from a line of the header."""
    if time := _TIME.search(line, 0, _LONGEST_FIELDS):
        return " : " not in line[: time.start()]
    return bool(re.match(r"#[^\s#=]", line))


def _sample(line: str) -> _Sample | None:
    """Parse the line that starts a sample. Without a chain it ends with the only frame."""
    line = line[:_LONGEST_FRAME]
    time = _TIME.search(line, 0, _LONGEST_FIELDS)
    columns = list(_COLUMN.finditer(line, time.end() if time else 0))
    if columns[1:] and columns[0].start() == 0 and line[16 : columns[1].start()].strip():
        del columns[0]  # A command such as dd fills its sixteen columns as an address does.
    fields = line[: columns[0].start() if columns else None][:_LONGEST_FIELDS]
    found = _AFTER_TIME.match(fields, time.end()) if time else _UNTIMED.fullmatch(fields)
    if not found:
        return None
    sample = _Sample(fields[: time.start()] if time else found["owner"], found["event"] or "")
    if time:
        sample.time = (int(time[1]) * 10**9 + int(time[2].ljust(9, "0"))) % (1 << 63)
    if found["period"]:
        sample.period = int(found["period"])
    rest = line[columns[-1].start() :] if columns else line[found.end() :]
    if (frame := _frame(rest, is_in_chain=False)) and (columns or frame.binary):
        sample.frames.append(frame)
    return sample


def _owner(text: str) -> tuple[str, int, int | None]:
    """Return the command, process and thread. By default perf prints no process."""
    found = _OWNER.fullmatch(text)
    if not found or not found["tid"]:
        return "", 0, None
    return found["comm"].strip(), int(found["pid"] or found["tid"]), int(found["tid"])


def _chain_frame(line: str) -> Printed | None:
    frame = None if _TIME.search(line) else _frame(line, is_in_chain=True)
    is_sure = line[0] == "\t" or (frame and frame.binary) or _COLUMN.search(line)
    return frame if is_sure else None


def _frame(text: str, is_in_chain: bool) -> Printed | None:
    if not (found := _FRAME.fullmatch(text[:_LONGEST_FRAME])):
        return None
    symbol, binary = found[2] or "", ""
    if named := _BINARY.search(symbol):
        symbol, binary = symbol[: named.start()], named[1]
    name, plus, offset = symbol.rpartition("+0x")
    if plus and (digits := re.match("[0-9a-f]+", offset)):
        return Printed(int(found[1], 16), name, int(digits[0], 16), binary, is_in_chain)
    name = "" if symbol.startswith("[unknown]") else symbol
    return Printed(int(found[1], 16), name, None, binary, is_in_chain)
