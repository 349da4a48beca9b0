"""Reading callgrind files: exclusive costs of lines, and inclusive costs of calls."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Literal

import numpy as np

from hotlens.formats._input import read_lines
from hotlens.formats._profiles import NO_LINES, check_sum, line_number
from hotlens.formats.callgrind.parser import Function, Parser, Part, Place, Rows
from hotlens.formats.callgrind.recursion import calls_in_cycles
from hotlens.model.facts import Facts, FactsBuilder, Samples, Weights
from hotlens.model.frames import ElfAddress, Frame, KnownAddress, Module, Site, SourceLine
from hotlens.model.metrics import Metric
from hotlens.model.problems import HotlensError, Problem

#: valgrind appends ``'2`` in a recursion, and ``'caller`` with ``--separate-callers``.
_CONTEXT = re.compile(r"(?<=[^\s<&(,:])'.*")


def read(paths: Sequence[str]) -> Facts:
    problems: list[Problem] = []
    parts: list[Part] = []
    for path in paths:
        parser = Parser()
        parser.parse(read_lines(path, problems))
        parts += parser.parts
        problems += parser.problems()
    if not any(part.own.places for part in parts):
        raise HotlensError("it holds no costs; wait for the profiler to finish, or record again")
    costs = (_costs(part, rows) for part in parts for rows in (part.own, part.calls))
    check_sum(sum(abs(table).sum(axis=0, dtype=float).max() for table in costs))
    if not all(map(_adds_up, parts)):
        problems.append(Problem("its costs do not add up to its totals", "copy the file again"))
    facts = _facts(parts)
    facts.run.command = parser.header.get("cmd", "")
    facts.problems = list(dict.fromkeys(problems))
    return facts


def _facts(parts: list[Part]) -> Facts:
    builder, samples = FactsBuilder(), []
    plain = cache(lambda function: function._replace(name=_CONTEXT.sub("", function.name)))
    frame = cache(lambda place: builder.frame(_frame(place, plain(place.function))))
    edges = [
        [(plain(site.function), plain(callee)) for site, callee in _calls(part)] for part in parts
    ]
    recursive = calls_in_cycles({edge for own in edges for edge in own})
    for part, its_edges in zip(parts, edges, strict=True):
        own = [builder.stack([frame(place)]) for place in part.own.places]
        samples.append(_samples(part, part.own, own, np.ones(len(own), bool), "leaf"))
        calls = [
            builder.stack([frame(Place(callee, callee.file, 0, 0)), frame(site)])
            for site, callee in _calls(part)
        ]
        in_cycle = np.array([edge in recursive for edge in its_edges], bool)
        samples.append(_samples(part, part.calls, calls, ~in_cycle, "call"))
        samples.append(_samples(part, part.calls, calls, in_cycle, "recursive call"))
    facts = builder.facts()
    facts.samples = [rows for rows in samples if len(rows.stack)]
    return facts


def _calls(part: Part) -> list[tuple[Place, Function]]:
    return list(zip(part.calls.places, part.calls.callees, strict=True))


def _frame(place: Place, function: Function) -> Frame:
    line = SourceLine(place.file, line_number(place.line), function.name)
    if not place.file:
        site = Site((), function.name, function.object, unresolved=NO_LINES)
    else:
        site = Site((line,), function.name, function.object)
    if 0 < place.address < 1 << 64 and function.object:
        return KnownAddress(ElfAddress(Module(function.object), place.address), site)
    return site


def _samples(
    part: Part,
    rows: Rows,
    stacks: list[int],
    chosen: np.ndarray,
    meaning: Literal["leaf", "call", "recursive call"],
) -> Samples:
    columns = dict(zip(part.events, _costs(part, rows)[chosen].T, strict=True))
    stack = np.array(stacks, np.int32)[chosen]
    return Samples(
        stack=stack,
        weights=[Weights(Metric(name, "count"), costs.copy()) for name, costs in columns.items()],
        thread=None if part.thread is None else np.full(len(stack), part.thread % 2**31, np.int32),
        meaning=meaning,
    )


def _costs(part: Part, rows: Rows) -> np.ndarray:
    return np.frombuffer(rows.costs, np.int64).reshape(-1, len(part.events))


def _adds_up(part: Part) -> bool:
    sums = _costs(part, part.own).sum(axis=0).tolist()
    return all(own == given for own, given in zip(sums, part.totals or (), strict=False))
