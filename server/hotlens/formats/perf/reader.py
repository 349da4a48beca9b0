"""Reading a perf.data: samples first as recorded, then against the mappings of their time."""

import os
from collections.abc import Callable, Iterator
from typing import BinaryIO

from hotlens.formats._input import open_bytes
from hotlens.formats.perf.collector import Collector
from hotlens.formats.perf.header import Header, read_header
from hotlens.formats.perf.journal import Journal
from hotlens.formats.perf.records import BATCH_BYTES, Batch, batches, open_seekable
from hotlens.formats.perf.run import broken_chains, describe_run, replaced_binaries
from hotlens.formats.perf.spaces import Spaces
from hotlens.formats.perf.unwound import Unwound
from hotlens.model.facts import Facts
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup
from hotlens.model.recordings import Recording


def read(recording: Recording, lookup: Lookup) -> Facts:
    problems: list[Problem] = []
    with open_seekable(recording.files[0], problems) as main:
        header = read_header(main, problems)
        source = Source(main, recording.files[1:], header, lookup.progress)
        journal, collector = Journal(header), Collector(header)
        unwound = Unwound(header, journal, lookup)
        for position, batch in source.batches(problems):
            for kind, word, record in batch.others:
                journal.add(kind, record, position + word)
            if header.needs_unwinding:
                unwound.offer(batch)
            else:
                collector.add(batch, None if journal.is_timed else position)
        spaces = Spaces(journal.changes)
        if header.needs_unwinding:
            collector = unwound.finish(spaces, source.batches(problems), problems)
    journal.n_damaged += collector.n_damaged
    problems += journal.problems()
    if not (sampled := collector.events()):
        reason = problems[0] if problems else "record a longer run, or with a higher -F"
        raise HotlensError(f"it holds no samples: {reason}")
    facts = collector.facts(spaces, journal)
    facts.run = describe_run(header, journal, sampled)
    problems += replaced_binaries(header) + broken_chains(facts, sampled[0], facts.samples[0])
    facts.problems = list(dict.fromkeys(problems))
    if not journal.is_timed:
        for samples in facts.samples:
            samples.time = None
    return facts


class Source:
    """The records of the main file, and then those of each thread's file."""

    def __init__(
        self,
        main: BinaryIO,
        others: tuple[str, ...],
        header: Header,
        progress: Callable[[str, float], None],
    ) -> None:
        self._main, self._others, self._header, self._progress = main, others, header, progress
        self._main_size = main.seek(0, os.SEEK_END)
        self._size = self._main_size + sum(map(os.path.getsize, others))
        self._done = 0

    def batches(self, problems: list[Problem]) -> Iterator[tuple[int, Batch]]:
        """Yield each batch with a number that, added to a word of it, orders the records."""
        position = self._done = 0
        for pieces in self._files(problems):
            for batch in batches(pieces, self._header.order, problems, self._batch_bytes()):
                yield position, batch
                position += len(batch.data) // 8 + 1

    def _files(self, problems: list[Problem]) -> Iterator[Iterator[bytes]]:
        start = self._main.seek(min(self._header.start, self._main_size))
        if start + (self._header.size or 0) > self._main_size:
            cause = "the file is shorter than its header says, so later samples are missing"
            problems.append(Problem(cause, "copy the file again"))
        # The size is fixed here so that a second pass over a growing file sees the same records.
        yield self._pieces(self._main, self._header.size or self._main_size - start)
        for path in self._others:
            with open_bytes(path, problems) as file:
                yield self._pieces(file, 1 << 62)

    def _batch_bytes(self) -> int:
        """A batch should hold many samples, and those with stack copies are large."""
        return BATCH_BYTES << 2 * self._header.has_stack_copies

    def _pieces(self, file: BinaryIO, left: int) -> Iterator[bytes]:
        while piece := file.read(min(left, self._batch_bytes())):
            left -= len(piece)
            self._done += len(piece)
            self._progress("Reading samples", min(self._done / self._size, 1))
            yield piece
