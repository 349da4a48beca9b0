"""Call timings as spans on the function's first line."""

import os
import re

import numpy as np

from hotlens.binary.program import Program
from hotlens.formats._profiles import line_number
from hotlens.formats.calls.clusters import read_clusters
from hotlens.formats.calls.comparisons import SUFFIX, read_stored
from hotlens.formats.calls.table import read_calls
from hotlens.model.benchmarks import Origin
from hotlens.model.facts import Facts, Remark
from hotlens.model.frames import Site, SourceLine
from hotlens.model.metrics import counted
from hotlens.model.problems import Problem
from hotlens.model.readers import Lookup
from hotlens.model.recordings import FoundBinary
from hotlens.model.spans import TimedCalls

_MOST_BINARIES = 50


def table_facts(path: str, lookup: Lookup) -> Facts:
    facts = Facts()
    calls = read_calls(path, facts.problems)
    origin = calls.origin or _origin_by_name(path, lookup, facts.problems)
    facts.frames = [_site_of(origin)]
    facts.run.command = origin.command
    rows = calls.measured()
    if n_lost := len(calls.time) - len(rows):
        cause = f"{counted(n_lost, 'call')} did not return or could not be read, and are left out"
        facts.problems.append(Problem(cause, severity="note"))
    # A table alone does not say when its calls were made, so they are put end to end.
    start = np.cumsum(calls.time) - calls.time if calls.start is None else calls.start
    counters = {"instructions": calls.instructions, "cycles": calls.cycles}
    facts.spans = TimedCalls(
        frame=np.zeros(len(rows), np.int32),
        thread=np.zeros(len(rows), np.int64) if calls.thread is None else calls.thread[rows],
        start=start[rows],
        end=(start + calls.time)[rows],
        counters={name: column[rows] for name, column in counters.items() if column.any()},
        call=rows,
    )
    return facts


def cluster_facts(path: str) -> Facts:
    facts = Facts()
    clusters, noise = read_clusters(path, facts.problems)
    cause = f"{counted(len(clusters), 'cluster')} and {counted(len(noise), 'call')} in none"
    facts.problems.append(Problem(cause, "`hotlens cluster` on this file lists them", "note"))
    return facts


def comparison_facts(path: str) -> Facts:
    facts = Facts()
    stored = read_stored(path, facts.problems)
    if origin := stored.comparison.origin:
        benchmark = path.removesuffix(SUFFIX) if path.endswith(SUFFIX) else ""
        facts.frames = [_site_of(origin)]
        facts.remarks = [Remark(0, "", benchmark=(benchmark, stored.comparison))]
    facts.run.command = stored.rerun.build
    return facts


def _site_of(origin: Origin) -> Site:
    line = line_number(origin.line)
    lines = (SourceLine(origin.file, line, origin.function, line),) if line else ()
    lack = "" if lines else "the function's source line is not known"
    return Site(lines, origin.function, origin.module, unresolved=lack)


def _origin_by_name(path: str, lookup: Lookup, problems: list[Problem]) -> Origin:
    """chop-perf-invok names no function, but its file is usually called after one."""
    stem = os.path.basename(path).partition(".")[0]
    words = {stem, *re.split(r"[-\s]", stem)}
    found: dict[tuple[str, int], Origin] = {}
    for binary in lookup.binaries()[:_MOST_BINARIES]:
        program = Program(FoundBinary(binary, binary, False))
        for code in program.codes([s for word in words for s in program.symbols_named(word)]):
            if place := code.definition:
                origin = Origin(function=code.name, file=place.file, line=place.line)
                found[place.file, place.line] = origin
    if len(found) != 1:
        remedy = "call the file after the function, as in FUNCTION.csv"
        problems.append(Problem("it does not say which function was timed", remedy, "note"))
        return Origin(function=stem)
    (origin,) = found.values()
    cause = f"it names no function, and was taken to be of {origin.function} by its file name"
    problems.append(Problem(cause, severity="note"))
    return origin
