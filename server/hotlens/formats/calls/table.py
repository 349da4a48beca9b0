"""Per-call CSVs. They have exactly chop-perf-invok's columns; the rest is in a file beside them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import BinaryIO, Literal

import msgspec
import numpy as np
from msgspec import Struct

from hotlens.formats._input import read_lines
from hotlens.formats._json import read_json
from hotlens.formats._table import Header, cells_of, count_in, decimal_mark, find_header, is_remark
from hotlens.formats.calls import REQUIRED, details_path
from hotlens.model.benchmarks import Origin
from hotlens.model.calls import Calls
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.spans import is_plausible

_HEADING = (
    "Cycles, Time Elapsed (us), Retired Instructions, Retired Memory Instructions, "
    "Data Cache Misses, Instructions Per Cycle, Miss Percentage\n"
)
_VERSION = 1
_CHUNK_ROWS = 1 << 16
#: No call takes this many cycles, microseconds or instructions.
_LARGEST = 10**15
_DIGIT = re.compile(r"\d")


class _Details(Struct, kw_only=True):
    format: Literal["hotlens-calls"]
    version: int
    origin: Origin
    dropped: int = 0
    start_ns: list[int] = []
    time_ns: list[int] = []
    thread: list[int] = []
    result: list[int] = []


def read_calls(path: str, problems: list[Problem]) -> Calls:
    lines = read_lines(path, problems)
    if not (header := find_header(lines, REQUIRED)):
        raise HotlensError("it is no table of calls; `hotlens calls` and chop-perf-invok write one")
    rows = _rows(lines, header, problems)
    chunks = [_parse(chunk, header) for chunk in iter(lambda: list(islice(rows, _CHUNK_ROWS)), [])]
    values = np.concatenate([np.zeros((0, len(REQUIRED)), np.int64), *chunks])
    is_whole = np.asarray(((values >= 0) & (values < _LARGEST)).all(axis=1))
    if not is_whole.any():
        raise HotlensError(
            "no row has whole numbers for cycles, time and instructions; "
            "quote any that hold the separator, or time the calls again"
        )
    if len(damaged := np.flatnonzero(~is_whole)):
        cause = f"damaged rows were left out: {len(damaged):,}, the first for call {damaged[0]}"
        problems.append(Problem(cause, "time the calls again"))
    cycles, microseconds, instructions = values.T * is_whole
    calls = Calls(
        time=microseconds * 1000, cycles=cycles, instructions=instructions, is_measured=is_whole
    )
    if os.path.isfile(details := details_path(path)):
        try:
            _add_details(calls, read_json(details, _Details, problems), problems)
        except HotlensError as error:
            problems.append(Problem(f"{os.path.basename(details)} was not used: {error}"))
    return calls


def write_table(file: BinaryIO, calls: Calls) -> None:
    file.write(_HEADING.encode())
    for first in range(0, len(calls.time), _CHUNK_ROWS):
        columns = (calls.cycles, calls.time // 1000, calls.instructions)
        rows = zip(*(c[first : first + _CHUNK_ROWS].tolist() for c in columns), strict=True)
        file.write(
            b"".join(b"%d, %d, %d, 0, 0, %f, 0.000000\n" % (*r, r[2] / (r[0] or 1)) for r in rows)
        )


def write_details(file: BinaryIO, calls: Calls) -> None:
    assert calls.origin
    head = {"format": "hotlens-calls", "version": _VERSION, "origin": calls.origin}
    head |= {"dropped": calls.n_dropped} if calls.n_dropped else {}
    file.write(msgspec.json.encode(head)[:-1])
    columns = {"start_ns": calls.start, "time_ns": calls.time}
    for name, column in (columns | {"thread": calls.thread, "result": calls.result}).items():
        assert column is not None
        file.write(b',\n"%s":%s' % (name.encode(), msgspec.json.encode(column.tolist())))
    file.write(b"}\n")


def _rows(lines: Iterable[str], header: Header, problems: list[Problem]) -> Iterator[str]:
    """Leave out lines that are no rows, and a last one that was cut."""
    n_remarks = 0
    for line in filter(_DIGIT.search, lines):
        if is_remark(line, header.separator):
            n_remarks += 1
        elif line[-1] != "\n" and line.count(header.separator) < len(header.headings) - 1:
            problems.append(Problem("its last row is cut short", "copy the file again"))
        else:
            yield line
    if n_remarks:
        cause = f"passed over {counted(n_remarks, 'line')} of other output"
        problems.append(Problem(cause, severity="note"))


def _parse(rows: list[str], header: Header) -> np.ndarray:
    """Return the required columns, with -1 in a damaged row."""
    columns, separator = [header.column(name) or 0 for name in REQUIRED], header.separator
    if "".join(rows).count(separator) == len(rows) * (len(header.headings) - 1):
        with suppress(ValueError):
            return np.loadtxt(rows, np.int64, None, separator, usecols=columns, ndmin=2)
    mark = decimal_mark(rows, separator)
    return np.array([_values(row, header, columns, mark) for row in rows], np.int64)


def _values(row: str, header: Header, columns: list[int], mark: str) -> list[int]:
    cells = cells_of(row, header.separator)
    if len(cells) <= max(columns) or any(cells[len(header.headings) :]):
        return [-1] * len(columns)
    counts = (count_in(cells[column], mark) for column in columns)
    return [-1 if count is None else min(count, _LARGEST) for count in counts]


def _add_details(calls: Calls, details: _Details, problems: list[Problem]) -> None:
    if details.version > _VERSION:
        raise HotlensError("a newer Hotlens wrote it; upgrade")
    count = len(calls.time)
    columns = (details.start_ns, details.time_ns, details.thread)
    try:
        start, time, thread = np.array([column[:count] for column in columns], np.int64)
        result = np.array(details.result[:count], np.uint64)
    except (ValueError, OverflowError):
        raise HotlensError("it is damaged; time the calls again") from None
    if len(time) < count or ((time // 1000 != calls.time // 1000) & calls.is_measured).any():
        raise HotlensError("it is of other calls than the table's; time them again, or delete it")
    if not is_plausible(start, start + time).all():
        raise HotlensError("it is damaged; time the calls again")
    if count < len(details.time_ns):
        cause = f"it has {count:,} of the {len(details.time_ns):,} calls that were timed"
        problems.append(Problem(cause, "copy the file again"))
    if details.dropped > 0:
        cause = f"only the first {count:,} of {count + details.dropped:,} calls were kept"
        remedy = "to count all, time a shorter run or give `hotlens calls` a larger --max"
        problems.append(Problem(cause, remedy, title="first calls only"))
    calls.start, calls.time, calls.thread = start, time * calls.is_measured, thread
    calls.result, calls.origin = result, details.origin
