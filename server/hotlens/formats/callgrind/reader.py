"""Reading callgrind files: exclusive costs of lines, and inclusive costs of calls."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal

import numpy as np

from hotlens.binary.names import readable
from hotlens.formats._input import read_lines
from hotlens.formats._profiles import NO_LINES, check_sum, line_number
from hotlens.formats.callgrind.closures import Piece, nested_pieces
from hotlens.formats.callgrind.forks import drop_inherited, is_forked
from hotlens.formats.callgrind.parser import Function, Parser, Part, Place
from hotlens.formats.callgrind.recursion import calls_in_cycles
from hotlens.model.facts import Facts, FactsBuilder, Samples, Weights
from hotlens.model.frames import ElfAddress, Frame, KnownAddress, Module, Site, SourceLine
from hotlens.model.metrics import Metric
from hotlens.model.problems import HotlensError, Problem

#: valgrind appends ``'2`` in a recursion, and ``'caller`` with ``--separate-callers``.
_CONTEXT = re.compile(r"(?<=[^\s<&(,:])'.*")
#: Other writers' names may hold quotes of their own: ``<method 'sort' of 'list' objects>``.
_LEVEL = re.compile(r"'\d+$")
_INHERITED = Problem(
    "a forked process's file repeats its parent's costs up to the fork; these are counted once, "
    "but in code that ran both before and after it they are estimated",
    severity="note",
)
_INHERITED_WITHOUT_CALLS = Problem(
    "a function with the same costs in a forked process and its parent is counted once, which is "
    "too low if both ran it after the fork",
    "record with callgrind, whose calls tell the two apart",
)


def read(paths: Sequence[str]) -> Facts:
    problems: list[Problem] = []
    parts: list[Part] = []
    for path in paths:
        parser = Parser()
        parser.parse(read_lines(path, problems))
        named = re.search(r"cachegrind\.out\.(\d{1,9})$", path)
        for part in parser.parts:
            part.process = part.process or (int(named[1]) if named else 0)
        parts += parser.parts
        problems += parser.problems()
    if not any(part.own.places for part in parts):
        raise HotlensError("it holds no costs; wait for the profiler to finish, or record again")
    costs = (part.table(rows) for part in parts for rows in (part.own, part.calls))
    check_sum(sum(abs(table).sum(axis=0, dtype=float).max() for table in costs))
    if not all(map(_adds_up, parts)):
        problems.append(Problem("its costs do not add up to its totals", "copy the file again"))
    parts.sort(key=lambda part: part.process)
    names = _number_threads(parts) if parts[0].process != parts[-1].process else {}
    _count_forks_once(parts, problems)
    is_valgrinds = parser.header.get("creator", "").startswith("callgrind")
    facts = _facts(parts, _CONTEXT if is_valgrinds else _LEVEL)
    facts.run.command, facts.run.threads = parts[0].command, names
    facts.problems = list(dict.fromkeys(problems))
    return facts


def _number_threads(parts: list[Part]) -> dict[int, str]:
    """Give each process's first thread the process's id, and the others unused ones."""
    ids: dict[tuple[int, int], int] = {}
    names = {}
    for part in parts:
        thread = part.thread or 1
        id = part.process if thread == 1 else parts[-1].process + 1 + len(ids)
        part.thread = ids.setdefault((part.process, thread), id)
        names[part.thread] = part.command + (f" ({part.process}, thread {thread})" * (thread > 1))
    return names


def _count_forks_once(parts: list[Part], problems: list[Problem]) -> None:
    processes: dict[int, list[Part]] = defaultdict(list)
    for part in parts:
        processes[part.process].append(part)
    parents: dict[tuple[str, ...], list[Part]] = {}
    for own in processes.values():
        # A process that runs another program starts counting anew.
        parent = parents.setdefault((own[0].command, *own[0].events), own)
        for part in own if parent is not own else ():
            if is_forked(part):
                drop_inherited(part, [each for each in parent if each.events == part.events])
                problems.append(_INHERITED if part.calls.places else _INHERITED_WITHOUT_CALLS)


def _facts(parts: list[Part], context: re.Pattern[str]) -> Facts:
    builder, samples = FactsBuilder(), []
    plain = cache(lambda f: f._replace(name=readable(context.sub("", f.name))))
    frame = cache(lambda place: builder.frame(_frame(place, plain(place.function))))
    piece = cache(lambda place: Piece(plain(place.function), place.file, place.line))
    edges = {(piece(site), plain(callee)) for part in parts for site, callee in part.edges()}
    recursive = calls_in_cycles({(site.function, callee) for site, callee in edges})
    pieces = {piece(p) for part in parts for p in part.own.places + part.calls.places}
    nested = nested_pieces(pieces, edges)
    unsure = {inner[1:] for inner, is_always in nested.items() if not is_always}
    for part in parts:
        own = [builder.stack([frame(place)]) for place in part.own.places]
        samples.append(_samples(part, own, part.table(part.own), "leaf"))
        calls = np.array(
            [
                builder.stack([frame(Place(callee, callee.file, 0, 0)), frame(site)])
                for site, callee in part.edges()
            ]
        )
        is_repeated = np.array(
            [
                (plain(site.function), plain(callee)) in recursive or site[1:3] in unsure
                for site, callee in part.edges()
            ],
            bool,
        )
        costs = part.table(part.calls)
        samples.append(_samples(part, calls[~is_repeated], costs[~is_repeated], "call"))
        samples.append(_samples(part, calls[is_repeated], costs[is_repeated], "recursive call"))
        if nested:
            samples += _included(
                part, lambda p: nested.get(piece(p), False), lambda p: builder.stack([frame(p)])
            )
    facts = builder.facts()
    facts.samples = [rows for rows in samples if len(rows.stack)]
    return facts


def _included(
    part: Part, is_nested: Callable[[Place], bool], stack: Callable[[Place], int]
) -> list[Samples]:
    """Take a closure's costs out of its line's total, and leave them in its function's."""
    samples = []
    for rows in (part.own, part.calls):
        chosen = [row for row, place in enumerate(rows.places) if is_nested(place)]
        places, costs = [rows.places[row] for row in chosen], part.table(rows)[chosen]
        stacks = [stack(p) for p in places] + [stack(p._replace(line=0, address=0)) for p in places]
        samples.append(_samples(part, stacks, np.concatenate([-costs, costs]), "call"))
    return samples


def _frame(place: Place, function: Function) -> Frame:
    line = SourceLine(place.file, line_number(place.line), function.name)
    if place.file in ("~", "php:internal"):  # What Python and PHP have built in.
        site = Site((), function.name, "[built-in]")
    elif not place.file:
        site = Site((), function.name, function.object, unresolved=NO_LINES)
    else:
        site = Site((line,), function.name, function.object)
    if 0 < place.address < 1 << 64 and function.object:
        return KnownAddress(ElfAddress(Module(function.object), place.address), site)
    return site


def _samples(
    part: Part,
    stacks: list[int] | np.ndarray,
    costs: np.ndarray,
    meaning: Literal["leaf", "call", "recursive call"],
) -> Samples:
    columns = dict(zip(part.events, costs.T, strict=True))
    stack = np.array(stacks, np.int32)
    return Samples(
        stack=stack,
        weights=[Weights(Metric(name, "count"), costs.copy()) for name, costs in columns.items()],
        thread=None if part.thread is None else np.full(len(stack), part.thread % 2**31, np.int32),
        meaning=meaning,
    )


def _adds_up(part: Part) -> bool:
    sums = part.table(part.own).sum(axis=0).tolist()
    return all(own == given for own, given in zip(sums, part.totals or (), strict=False))
