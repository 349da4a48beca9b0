"""The branch records of ``perf record -b``, stored or printed, which no view needs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import numpy as np

from hotlens.binary.elf import Elf, ElfError
from hotlens.formats._input import read_lines
from hotlens.formats.perf.events import BRANCH_STACK
from hotlens.formats.perf.header import Header, read_header
from hotlens.formats.perf.journal import Journal
from hotlens.formats.perf.reader import Source
from hotlens.formats.perf.records import Batch, open_seekable
from hotlens.formats.perf.samples import read_columns, split_by_event
from hotlens.formats.perf.spaces import Spaces
from hotlens.formats.perf.stacks import module_of
from hotlens.formats.perf_script import BRANCH
from hotlens.formats.perf_script.parser import Parser, Region
from hotlens.model.columns import Ragged
from hotlens.model.frames import Module
from hotlens.model.recordings import Recording


@dataclass
class Branches:
    """Counts by pairs of offsets in one module's file."""

    #: From a branch's target to the next taken branch: all between ran once.
    runs: Counter[tuple[int, int]] = field(default_factory=Counter)
    #: The source is -1 if it is in another module.
    jumps: Counter[tuple[int, int]] = field(default_factory=Counter)


def read_branches(recording: Recording) -> dict[Module, Branches]:
    """Return nothing if the recording has none. Its damage has been reported by its reader."""
    found: dict[Module, Branches] = defaultdict(Branches)
    with open_seekable(recording.files[0], []) as file:
        header = read_header(file, [])
        if header.events and not any(e.sample_type & BRANCH_STACK for e in header.events):
            return {}
        journal, source = (
            Journal(header),
            Source(file, recording.files[1:], header, lambda *_: None),
        )
        for position, batch in source.batches([]):
            for kind, word, record in batch.others:
                journal.add(kind, record, position + word)
        spaces = Spaces(journal.changes)
        for _, batch in source.batches([]):
            for is_run, state, start, end, count in _pairs(batch, header, spaces, journal.is_timed):
                first, second = spaces.mapping(state, start), spaces.mapping(state, end)
                if second and (first == second or not is_run):
                    branches = found[module_of(second, header)]
                    pair = start - second.bias if first == second else -1, end - second.bias
                    (branches.runs if is_run else branches.jumps)[pair] += count
    return dict(found)


def read_printed_branches(path: str, binaries: Sequence[str]) -> dict[Module, Branches]:
    """Without printed mappings, they are of the only one of ``binaries`` at fixed addresses."""
    printed = Branches()
    for line in read_lines(path, []):
        records = [(int(source, 16), int(target, 16)) for source, target in BRANCH.findall(line)]
        printed.jumps.update(records)
        printed.runs.update((older[1], newer[0]) for newer, older in pairwise(records))
    if not printed.runs:
        return {}
    parser = Parser()
    parser.parse(line for line in read_lines(path, []) if "PERF_RECORD_MMAP" in line)
    regions = parser.regions or _fixed_regions(binaries)

    @cache
    def placed(address: int) -> tuple[Module | None, int]:
        for name, region in ((key, each) for key in regions for each in regions[key]):
            if region.start <= address < region.end:
                return Module(name, region.build_id), address - region.start + region.file_offset
        return None, -1

    found: dict[Module, Branches] = defaultdict(Branches)
    for is_run, pairs in ((True, printed.runs), (False, printed.jumps)):
        for pair, count in pairs.items():
            (first, start), (second, end) = map(placed, pair)
            if second and (first == second or not is_run):
                counts = found[second].runs if is_run else found[second].jumps
                counts[start if first == second else -1, end] += count
    return dict(found)


def _fixed_regions(binaries: Sequence[str]) -> dict[str, list[Region]]:
    found = {}
    for path in binaries:
        with suppress(ElfError):
            if (elf := Elf(path)).has_code and all(s.address for s in elf.segments if s.file_size):
                code = (s for s in elf.segments if s.is_executable)
                found[path] = [
                    Region(s.address, s.address + s.file_size, s.offset, elf.build_id) for s in code
                ]
    return found if len(found) == 1 else {}


def _pairs(
    batch: Batch, header: Header, spaces: Spaces, is_timed: bool
) -> Iterator[tuple[bool, int, int, int, int]]:
    """Yield whether it is a run, the process's state, two addresses and their count."""
    words = batch.view(8)
    for event, at in split_by_event(batch, header):
        if event.has_branch_calls:  # A stack of calls says nothing of what ran between them.
            continue
        columns = read_columns(batch, event, at)
        times = columns.time if is_timed else np.full(len(columns), 1 << 62)
        records = Ragged.from_ranges(np.zeros_like(columns.n_branches), columns.n_branches)
        owners = records.owners()
        states = spaces.states(columns.pid, times)[owners].astype(np.uint64)
        places = columns.branches_at[owners] + 3 * records.items
        sources, targets = words[places], words[places + 1]
        # The newest record comes first.
        runs = np.stack([states[1:], targets[1:], sources[:-1]], 1)[owners[1:] == owners[:-1]]
        for is_run, rows in ((True, runs), (False, np.stack([states, sources, targets], 1))):
            distinct, counts = np.unique(rows, axis=0, return_counts=True)
            for (state, start, end), count in zip(distinct.tolist(), counts.tolist(), strict=True):
                yield is_run, state, start, end, count
