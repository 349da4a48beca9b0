"""pprof's older formats: gperftools' CPU and heap profiles, and Go's with ``debug=1``."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from hotlens.formats._input import read_bytes, read_head, read_text
from hotlens.formats._profiles import NO_LINES, check_sum, named_site
from hotlens.formats.pprof import LEGACY_TEXT, legacy_word
from hotlens.model.facts import Facts, FactsBuilder, samples_from_rows
from hotlens.model.frames import FileOffset, Frame, Module, Site
from hotlens.model.metrics import Metric, counted
from hotlens.model.problems import HotlensError, Problem

_MAPPING = re.compile(
    r"(?m)^ *([0-9a-f]{1,16})-([0-9a-f]{1,16}):? r.x. ([0-9a-f]{1,16}) \S+ \d+ +(\S.*)$"
)
_N = r" *(\d{1,18})"
_ROW = re.compile(rf"{_N}(?:[: ]{_N}(?: *\[{_N}:{_N} *\])?)? @((?: +0x[0-9a-f]{{1,16}})*) *")
_GO_FRAME = re.compile(r"#\t+0x[0-9a-f]+\t+(\S+?)(?:\+0x[0-9a-f]+)?\t+(.+):(\d{1,9})")
_CPU = (Metric("cpu", "ns"), Metric("samples", "samples"))
_WAITS = (Metric("delay", "ns"), Metric("contentions", "count"))
_HEAP = tuple(
    Metric(f"{when}_{what}", unit)
    for when in ("inuse", "alloc")
    for what, unit in (("space", "bytes"), ("objects", "count"))
)

_Row = tuple[Sequence[Frame], Sequence[int]]


def read(path: str) -> Facts:
    problems: list[Problem] = []
    if word := legacy_word(read_head(Path(path)).data):
        metrics: Sequence[Metric] = _CPU
        rows = _cpu_rows(read_bytes(path, problems), word, problems)
    else:
        text = read_text(path, problems)
        if not (header := re.search(LEGACY_TEXT, text)):
            raise HotlensError("its header is damaged; copy the file again")
        metrics = _HEAP if header["heap"] else _WAITS
        metrics = [Metric(header["counted"], "count")] if header["counted"] else metrics
        # Go prints twice its rate.
        rate = int(header["rate"] or 0) // (2 if header["heap"] == "heap" else 1)
        rows = _text_rows(text[header.end() :], len(metrics), rate, problems)
        if hertz := int(header["hertz"] or 0):
            rows = ((frames, (cycles * 10**9 // hertz, n)) for frames, (cycles, n) in rows)
    builder, stacks, values = FactsBuilder(), [], []
    for frames, its in rows:
        stacks.append(builder.stack(map(builder.frame, frames)))
        values.append(its)
    if not stacks:
        raise HotlensError("it holds no samples; profile for longer")
    check_sum(sum(map(max, values)))
    columns = dict(zip(metrics, zip(*values, strict=True), strict=True))
    facts = builder.facts()
    used = {metric: column for metric, column in columns.items() if any(column)}
    facts.samples, facts.problems = [samples_from_rows(stacks, used or columns)], problems
    return facts


def _cpu_rows(data: bytes, word: str, problems: list[Problem]) -> Iterator[_Row]:
    size = np.dtype(word).itemsize
    words = np.frombuffer(data, word, len(data) // size)
    records, at = [], 5
    while at + 2 < len(words) and words[at]:
        end = at + 2 + int(words[at + 1])
        records.append((int(words[at]), words[at + 2 : end].tolist()))
        at = end
    if words[at : at + 3].tolist() != [0, 1, 0]:
        raise HotlensError("it ends before its memory map; let the program end, or copy it again")
    memory = _Memory(data[(at + 3) * size :].decode(errors="replace"), problems)
    for count, stack in records:
        # The interrupted address comes from the signal's context, and may from the unwinder too.
        callers = stack[2:] if stack[:1] == stack[1:2] else stack[1:]
        frames = [memory.frame(a, False) for a in stack[:1]] + [
            memory.frame(a, True) for a in callers
        ]
        yield frames, (count * int(words[3]) * 1000, count)


def _text_rows(text: str, n_values: int, rate: int, problems: list[Problem]) -> Iterator[_Row]:
    body, _, mappings = text.partition("MAPPED_LIBRARIES:")
    memory = cache(lambda: _Memory(mappings, problems))
    rows: list[tuple[list[int], list[int], list[Frame]]] = []
    n_unread = 0
    for line in body.split("\n")[1:]:
        found = _ROW.fullmatch(line)
        numbers = [int(number) for number in found.groups()[:4] if number] if found else []
        if found and len(numbers) == n_values:
            rows.append((numbers, [int(word, 16) for word in found[5].split()], []))
        elif rows and (found := _GO_FRAME.fullmatch(line.rstrip()[:4096])):
            rows[-1][2].append(named_site(found[1], found[2], int(found[3])))
        else:
            n_unread += bool(line.strip()) and line[0] != "#"
    if n_unread:
        cause = f"left out {counted(n_unread, 'line')} with no sample"
        problems.append(Problem(cause, "check that the file is whole"))
    is_named = any(named for _, _, named in rows)
    for numbers, stack, named in rows:
        if n_values == len(_HEAP):
            numbers = [*_unsampled(*numbers[:2], rate=rate), *_unsampled(*numbers[2:], rate=rate)]
        yield named if is_named else [memory().frame(a, True) for a in stack], numbers


def _unsampled(*sampled: int, rate: int) -> tuple[int, int]:
    """Estimate bytes and objects from those that a Poisson process over the bytes picked."""
    count, size = sampled
    scale = -1 / math.expm1(-size / count / rate) if rate > 1 and count and size else 1
    return int(size * scale), int(count * scale)


class _Memory:
    """The copy of ``/proc/self/maps`` that ends a profile."""

    def __init__(self, text: str, problems: list[Problem]) -> None:
        self._regions = sorted(
            (int(start, 16), int(end, 16), int(offset, 16), path.rstrip())
            for start, end, offset, path in _MAPPING.findall(text)
        )
        if not self._regions:
            problems.append(Problem("its memory map is missing", "copy the file again"))

    def frame(self, address: int, is_return: bool) -> Frame:
        at = bisect_right(self._regions, address, key=lambda region: region[0]) - 1
        if at < 0 or address >= self._regions[at][1]:
            return Site(unresolved=NO_LINES)
        start, _, offset, path = self._regions[at]
        if path.startswith("["):
            return Site(module=path)
        return FileOffset(Module(path), (address - start + offset) % (1 << 64), is_return)
