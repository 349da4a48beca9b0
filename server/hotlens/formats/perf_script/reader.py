"""Reading ``perf script`` text into facts."""

import re
from collections.abc import Iterator
from functools import cache

import numpy as np

from hotlens.formats._input import read_lines
from hotlens.formats._profiles import check_sum
from hotlens.formats.perf.command import profiled_command
from hotlens.formats.perf.run import skid_caveats
from hotlens.formats.perf_script.addresses import Addresses, is_kernel
from hotlens.formats.perf_script.parser import Parser, Printed, Table
from hotlens.model.facts import Facts, FactsBuilder, Samples, Weights
from hotlens.model.metrics import Metric
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup
from hotlens.model.recordings import Run

_PRECISE = re.compile(r"[:/][a-zA-Z]*[pP][a-zA-Z]*$|faults|switches|migrations|:\w*_\w")


def read(path: str, lookup: Lookup) -> Facts:
    problems: list[Problem] = []
    parser = Parser()
    parser.parse(read_lines(path, problems))
    if not any(frames for _, frames in parser.chains):
        remedy = "run perf script without -F, and save its lines as it prints them"
        raise HotlensError(f"it holds no samples with addresses; {remedy}")
    paths = sorted({printed.binary for _, frames in parser.chains for printed in frames})
    builder, addresses = FactsBuilder(), Addresses(paths, parser.regions, lookup)
    frame = cache(lambda *use: builder.frame(addresses.frame(*use)))
    uses = {use for _, frames in parser.chains for use in _real(frames)}
    has_returns = addresses.are_returns(printed for printed, is_caller in uses if is_caller)
    stacks = [
        builder.stack(
            frame(printed, pid, is_caller and has_returns) for printed, is_caller in _real(frames)
        )
        for pid, frames in parser.chains
    ]
    facts = builder.facts()
    facts.samples = [
        _samples(*table, np.array(stacks, np.int32)) for table in parser.tables.items()
    ]
    facts.run = Run(
        command=" ".join(profiled_command(parser.header.get("cmdline", "").split())),
        # perf has already put the link register's frame into the chains that it prints.
        callers="link register" if has_returns else "",
        cpu=parser.header.get("cpudesc", ""),
        threads={tid: name for tid, name in parser.threads.items() if name},
        is_monotonic=parser.header.get("clockid", "").startswith("monotonic ("),
        caveats=skid_caveats(
            [name for name in parser.tables if name and not _PRECISE.search(name)]
        ),
    )
    facts.problems = problems + parser.problems() + list(map(_misfit, sorted(addresses.misfits)))
    facts.problems += addresses.lacks
    return facts


def _real(frames: tuple[Printed, ...]) -> Iterator[tuple[Printed, bool]]:
    """Yield each frame that has an address of its own, and whether it called the one before."""
    before = None
    for printed, following in zip(frames, (*frames[1:], None), strict=False):
        neighbours = (other.address for other in (before, following) if other)
        if printed.binary == "inlined" and printed.address in neighbours:
            continue
        yield printed, before is not None and is_kernel(before) == is_kernel(printed)
        before = printed


def _samples(event: str, table: Table, stacks: np.ndarray) -> Samples:
    threads, times, periods = (
        np.array(column) if len(column) == len(table.chains) else None
        for column in (table.threads, table.times, table.periods)
    )
    name = event or "samples"
    weights = [Weights(Metric(name, "samples"))]
    if periods is not None:
        check_sum(periods.sum(dtype=float))
        unit = "ns" if name.startswith(("cpu-clock", "task-clock")) else "count"
        weights.insert(0, Weights(Metric(event or "period", unit), periods))
    return Samples(
        stack=stacks[np.array(table.chains)], weights=weights, thread=threads, time=times
    )


def _misfit(path: str) -> Problem:
    cause = f"some addresses and symbols do not fit {path}; it may have been rebuilt"
    remedy = "restore the recorded build, or print with perf script --show-mmap-events"
    return Problem(cause, remedy, file=path)
