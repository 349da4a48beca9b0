"""The CSV of ``ncu --page source``, with ``--print-source sass`` or ``cuda,sass``."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from hotlens.binary.cuda import sass
from hotlens.formats._input import read_head, read_lines
from hotlens.formats._table import cells_of, count_in, decimal_mark, is_remark
from hotlens.formats.cuda.accesses import accesses_of
from hotlens.formats.cuda.runs import RunBuilder
from hotlens.formats.ncu import table_header
from hotlens.model import kernels as gpu
from hotlens.model.code import Code
from hotlens.model.facts import Facts
from hotlens.model.frames import SourceLine
from hotlens.model.kernels import ACCESSES, LINES, SAMPLES, STALL, WARPS
from hotlens.model.launches import Launch
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup

#: Of two columns for one counter, the earlier in this table is read.
_COUNTERS = {
    "instructions executed": WARPS,
    "thread instructions executed": gpu.THREADS,
    "# samples": SAMPLES,
    "warp stall sampling (all samples)": SAMPLES,
    "divergent branches": gpu.SPLITS,
    "l1 tag requests global": LINES,
    "l2 theoretical sectors global": gpu.SECTORS,
    "l2 theoretical sectors global ideal": gpu.IDEAL_SECTORS,
}
_STALLS = {
    "dispatch": "dispatch_stall",
    "imc": "imc_miss",
    "lg": "lg_throttle",
    "long_sb": "long_scoreboard",
    "math": "math_pipe_throttle",
    "mio": "mio_throttle",
    "no_inst": "no_instructions",
    "short_sb": "short_scoreboard",
    "sleep": "sleeping",
    "tex": "tex_throttle",
}
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{1,16}")
_EXPORT = "export it again with `--page source --csv --print-source sass`"


@dataclass
class _Table:
    """One launch. Each address is taken once, however often it is printed."""

    name: str
    counters: tuple[str, ...] = ()
    rows: dict[int, tuple[str, tuple[int, ...]]] = field(default_factory=dict)
    #: With ``cuda,sass``: its files, and the lines that each address is listed under.
    files: list[str] = field(default_factory=list)
    lines: dict[int, dict[tuple[str, int], None]] = field(default_factory=dict)

    def repeats(self, earlier: "_Table") -> bool:
        """Tell whether it is another table again, as far as both have rows."""
        common = self.rows.keys() & earlier.rows.keys()
        is_equal = all(self.rows[address] == earlier.rows[address] for address in common)
        return not self.files and self.name == earlier.name and bool(common) and is_equal

    def column(self, counter: str) -> dict[int, int]:
        at = self.counters.index(counter)
        return {address: values[at] for address, (_, values) in self.rows.items() if values[at]}


def read_table(path: str, lookup: Lookup) -> Facts:
    run = RunBuilder(lookup)
    head = read_head(Path(path)).text
    separator = header.separator if (header := table_header(head)) else ","
    mark = decimal_mark((row for row in head.splitlines()[:-1] if "0x" in row), separator)
    tables = _Parser(mark, run.problems).parse(read_lines(path, run.problems), separator)
    if not any({WARPS, SAMPLES} & set(table.counters) for table in tables):
        raise HotlensError(f"it has no instructions with counts or samples; {_EXPORT}")
    codes: dict[object, Code] = {}
    for table in _once_each(tables, run.problems):
        start = min(table.rows)
        texts = {a - start: sass.tidied(text, start) for a, (text, _) in sorted(table.rows.items())}
        key = (table.name, tuple(texts.items()))
        if key not in codes:
            is_whole = not table.files and table is not tables[-1]
            codes[key] = _code(run, table, texts, len(texts) if is_whole else None)
        _add(run, table, codes[key], texts)
    return run.facts()


class _Parser:
    def __init__(self, mark: str, problems: list[Problem]) -> None:
        self._mark, self._problems = mark, problems
        self._tables: list[_Table] = []
        self._columns: dict[str, int] = {}
        self._address = self._text = self._line_column = self._width = -1
        self._file, self._line, self._n_damaged = "", 0, 0

    def parse(self, lines: Iterable[str], separator: str) -> list[_Table]:
        for line in lines:
            if not line.endswith("\n") and self._is_cut(line, separator):
                self._problems.append(Problem("its last row is cut", _EXPORT))
                break
            try:
                # Row by row: ncu leaves the quotes in source text as they are.
                self._add(cells_of(line, separator) if line.strip() else [""])
            except (ValueError, IndexError):
                self._n_damaged += '"' in line or not is_remark(line, separator)
        if self._n_damaged:
            self._problems.append(Problem(f"{counted(self._n_damaged, 'damaged row')}", _EXPORT))
        return [table for table in self._tables if table.rows]

    def _is_cut(self, last: str, separator: str) -> bool:
        is_open = last.count('"') % 2 == 1 or last.endswith(separator)
        return is_open or len(cells_of(last, separator)) < self._width

    def _add(self, cells: list[str]) -> None:
        at = next((column for column, cell in enumerate(cells) if cell), 0)
        first = cells[at].lower()
        if first in ("file path", "file name"):
            self._file = cells[at + 1]
        elif first in ("kernel name", "function name"):
            self._start(cells[at + 1], self._file if first == "function name" else "")
        elif not self._tables:
            return
        elif not self._columns:
            self._read_header([cell.lower() for cell in cells])
        elif (
            self._line_column >= 0
            and (line := count_in(cells[self._line_column], self._mark)) is not None
        ):
            self._line = line % (1 << 31)
        elif _ADDRESS.fullmatch("".join(cells[self._address :][:1])):
            table, address = self._tables[-1], int(cells[self._address], 16)
            values = tuple(_count(cells[at], self._mark) for at in self._columns.values())
            table.rows[address] = cells[self._text], values
            if table.files:
                table.lines.setdefault(address, {})[self._file, self._line] = None
        elif "".join(cells[self._address :][:1]).lower() not in ("", "-", "...", "address"):
            raise ValueError("the row has no address")

    def _start(self, name: str, file: str) -> None:
        """A launch has a table for each of its files, so a file that comes again is the next's."""
        last = self._tables[-1] if self._tables else None
        if not (file and last and last.files and last.name == name and file not in last.files):
            self._tables.append(_Table(name))
        self._tables[-1].files += [file] if file else []
        self._columns, self._line = {}, 0

    def _read_header(self, headings: list[str]) -> None:
        if "address" not in headings:
            return
        self._address, self._width = headings.index("address"), len(headings)
        self._text = max(i for i, heading in enumerate(headings) if heading == "source")
        self._line_column = headings.index("line no") if "line no" in headings else -1
        columns = {c: headings.index(h) for h, c in reversed(_COUNTERS.items()) if h in headings}
        for column, heading in enumerate(headings):
            if stall := re.fullmatch(r"stall_(\w+)", heading):
                columns[STALL + _STALLS.get(stall[1], stall[1])] = column
        table = self._tables[-1]
        if table.rows and table.counters != tuple(columns):
            raise ValueError("the tables of one launch have different columns")
        table.counters, self._columns = tuple(columns), columns


def _count(cell: str, mark: str) -> int:
    value = 0 if cell in ("", "-") else count_in(cell, mark)
    if value is None or value >= 1 << 56:
        raise ValueError("the cell holds no count")
    return value


def _once_each(tables: list[_Table], problems: list[Problem]) -> list[_Table]:
    """Some exports print every launch twice. No two real launches have the same samples."""
    if any(SAMPLES in table.counters and table.column(SAMPLES) for table in tables):
        return tables[:1] + [table for last, table in pairwise(tables) if not table.repeats(last)]
    pairs = list(zip(tables[::2], tables[1::2], strict=False))
    if len(tables) % 2 or not all(second.repeats(first) for first, second in pairs):
        return tables
    cause = "its tables come in equal pairs, and each pair is taken for one launch"
    problems.append(Problem(cause, "export the `# Samples` column too, to be sure", "note"))
    return tables[::2]


def _code(run: RunBuilder, table: _Table, texts: dict[int, str], size: int | None) -> Code:
    """Find the kernel's cubin; without it, make do with what the table says."""
    opcodes = {offset: sass.opcode_of(text) for offset, text in texts.items()}
    if code := run.known.code(table.name, opcodes, size):
        is_spelt = len(texts) == len(code.offsets)
        return replace(code, texts=list(texts.values())) if is_spelt else code
    offsets = list(texts)
    size = min([16, *(after - before for before, after in pairwise(offsets))])
    code = Code(name=table.name, kind="gpu", offsets=offsets, lengths=[size] * len(offsets))
    code.texts = list(texts.values())
    if table.files:
        _set_own_lines(code, table, run.problems)
    return run.sources.define(code)


def _set_own_lines(code: Code, table: _Table, problems: list[Problem]) -> None:
    """An inlined instruction is listed under its own line and under that of its call."""
    listed = [list(table.lines[address]) for address in sorted(table.rows)]
    file, first = listed[0][0]
    code.definition = SourceLine(file, first, code.name, first)

    def stack(places: list[tuple[str, int]]) -> tuple[SourceLine, ...]:
        order = sorted((path == file and line >= first, line, path) for path, line in places)
        return tuple(SourceLine(path, n, code.name if is_own else "") for is_own, n, path in order)

    stacks = list(map(stack, listed))
    for start, end in _routines(code, listed):
        stacks[start:end] = [(SourceLine("", 0, "the compiler's routine"),)] * (end - start)
    padding = sass.padding_of(code.texts, code.offsets)
    code.set_origins(stacks[: len(stacks) - padding] + [sass.PADDING] * padding)
    cause = "its cubin is not here, so calls inlined more than one deep may lack their callers"
    problems.append(Problem(cause, "put the program in the workspace, or open the .ncu-rep"))


def _routines(code: Code, listed: list[list[tuple[str, int]]]) -> Iterator[tuple[int, int]]:
    """The compiler's routines are called, and have only the line of the code before them."""
    meanings = map(sass.meaning_of, code.texts)
    called = (code.instruction_at(to) for _, flow, to in meanings if flow == "call" and to)
    for start, end in pairwise([*sorted(set(filter(None, called))), len(listed)]):
        if all(places == listed[start - 1] for places in listed[start:end]):
            yield start, end


def _add(run: RunBuilder, table: _Table, code: Code, texts: dict[int, str]) -> None:
    start = min(table.rows)
    counts: dict[str, dict[int, int]] = defaultdict(dict)
    for counter in table.counters:
        counts[counter] = {address - start: n for address, n in table.column(counter).items()}
    if LINES in counts and WARPS in counts:
        counts[ACCESSES] = accesses_of(counts)
    is_joined = bool(code.origins or code.data)
    tally = run.kernel(table.name, code if is_joined else None)
    run.add(tally, tally.code, counts)
    opcodes: Counter[str] = Counter()
    for offset, count in counts.get(WARPS, {}).items():
        opcodes[sass.opcode_of(texts[offset])] += count
    tally.opcodes += opcodes
    run.launches.append(Launch(tally.index, (), opcodes.total() if WARPS in counts else None))
