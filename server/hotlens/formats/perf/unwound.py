"""Collecting samples that need unwinding, in one pass over the file where that is right.

Unwinding needs a sample's mappings, which another CPU's buffer can deliver after it. So batches
wait a little. If a mapping comes later still, all are read a second time.
"""

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from hotlens.formats.perf.collector import Collector
from hotlens.formats.perf.header import Header
from hotlens.formats.perf.journal import Journal
from hotlens.formats.perf.records import Batch
from hotlens.formats.perf.spaces import Spaces, Start
from hotlens.model.problems import Problem
from hotlens.model.readers import Lookup

if TYPE_CHECKING:
    from hotlens.formats.perf.unwinding import Unwinding

_WAITING_BYTES = 8 << 20
#: Replaying more changes than this, over and over, takes longer than a second pass.
_MOST_REPLAYED = 100_000


class Unwound:
    def __init__(self, header: Header, journal: Journal, lookup: Lookup) -> None:
        self._header, self._journal, self._lookup = header, journal, lookup
        self._waiting: deque[Batch] = deque()
        self._n_waiting_bytes = self._n_changes = self._n_replayed = 0
        self._pass: tuple[Unwinding, Collector] | None = None
        # A pipe tells of its events and build ids as it goes.
        self._is_hopeful = header.size is not None and journal.is_timed

    def offer(self, batch: Batch) -> None:
        """Take a batch of the first pass, whose other records the journal has had."""
        if not self._is_hopeful or not len(batch.samples):
            return
        self._waiting.append(batch)
        self._n_waiting_bytes += len(batch.data)
        while (
            self._waiting and self._n_waiting_bytes - len(self._waiting[0].data) >= _WAITING_BYTES
        ):
            changes = self._journal.changes
            news = changes[self._n_changes :]
            self._n_changes = len(changes)
            if not self._pass or any(isinstance(c, Start) or c.mapping for _, c in news):
                self._n_replayed += len(changes)
                self._update(Spaces(changes) if self._n_replayed < _MOST_REPLAYED else None)
            if self._pass:
                self._n_waiting_bytes -= len(self._waiting[0].data)
                self._pass[1].add(self._waiting.popleft(), None)

    def finish(
        self, spaces: Spaces, again: Iterable[tuple[int, Batch]], problems: list[Problem]
    ) -> Collector:
        """``again`` is read only if the first pass went wrong."""
        if self._is_hopeful:
            self._update(spaces)
        unwinding, collector = self._pass or self._start(spaces)
        for position, batch in ((0, b) for b in self._waiting) if self._is_hopeful else again:
            collector.add(batch, None if self._journal.is_timed else position)
        self._waiting.clear()
        problems += unwinding.problems()
        return collector

    def _update(self, spaces: Spaces | None) -> None:
        """Go on with newer mappings, unless they change the past."""
        if spaces and not self._pass:
            self._pass = self._start(spaces)
        if spaces and self._pass:
            unwinding = self._pass[0]
            time = unwinding.latest
            if spaces.history_until(time) == unwinding.spaces.history_until(time):
                unwinding.spaces = spaces
                return
        self._is_hopeful, self._pass = False, None
        self._waiting.clear()

    def _start(self, spaces: Spaces) -> "tuple[Unwinding, Collector]":
        from hotlens.formats.perf.unwinding import Unwinding

        unwinding = Unwinding(self._header, spaces, self._lookup)
        return unwinding, Collector(self._header, unwinding.chains)
