"""Gathering samples into columns, batch by batch, and turning them into facts."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hotlens.formats._profiles import check_sum
from hotlens.formats.perf.blocking import blocked_time
from hotlens.formats.perf.chains import (
    USER_MARKER,
    Chains,
    before_user,
    gathered,
    joined,
    with_branch_calls,
)
from hotlens.formats.perf.events import Event, by_metric
from hotlens.formats.perf.header import Header
from hotlens.formats.perf.interning import Numbering, paired, unpaired
from hotlens.formats.perf.journal import Journal
from hotlens.formats.perf.records import Batch
from hotlens.formats.perf.samples import Columns, Counters, read_columns, split_by_event
from hotlens.formats.perf.spaces import Spaces
from hotlens.formats.perf.stacks import Stacks
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts, Samples, Weights
from hotlens.model.metrics import Metric

#: Gives the user part of each sample's chain, from its registers and its copy of the stack.
Unwind = Callable[[Batch, Event, Columns], Ragged]

_BLOCK_ROWS = 1 << 15


class Collector:
    def __init__(self, header: Header, unwind: Unwind | None = None) -> None:
        self.n_damaged = 0
        self._header, self._unwind = header, unwind
        self._tables: dict[Event, _Table] = {}
        self._chains, self._tasks, self._counters = Chains(), Numbering(), Counters(header)

    def events(self) -> list[Event]:
        """Return the events that have samples, in the order in which the user named them."""
        return [event for event in self._header.events if event in self._tables]

    def add(self, batch: Batch, position: int | None) -> None:
        """Take a batch's samples. Their ``position`` in the file stands in for missing times."""
        self.n_damaged += len(batch.samples)
        for event, at in split_by_event(batch, self._header):
            columns = read_columns(batch, event, at)
            self.n_damaged -= len(columns)
            if position is not None:
                columns.time = columns.at + position
            if len(columns):
                self._add(batch, event, columns)

    def facts(self, spaces: Spaces, journal: Journal) -> Facts:
        stacks = Stacks(self._header, spaces, journal.generating())
        pids, tids = unpaired(self._tasks.keys())
        samples, switching = [], []
        for name, events in by_metric(self._header.events):
            if not (tables := [self._tables[e] for e in events if e in self._tables]):
                continue
            table = tables[0].joined(tables[1:])
            chain, task, time = table.chain.array(), table.task.array(), table.time.array()
            # Columns are rewritten in place, a block at a time, to need no second copy.
            for block in _blocks(len(chain)):
                chain[block] = stacks.add(chain[block], pids.take(task[block]), time[block])
                task[block] = tids.take(task[block])
            periods = Metric(name, "ns" if events[0].is_clock else "count")
            check_sum(table.period.array().sum(dtype=float))
            weights = [Weights(periods, table.period.array()), Weights(Metric(name, "samples"))]
            samples.append(Samples(stack=chain, weights=weights, thread=task, time=time))
            switching += samples[-1:] * (events[0].is_switch and events[0].period == 1)
        chains = self._chains.rows(self._add_deferred(journal.deferred))
        frames, table_of_stacks, numbers = stacks.resolve(chains, *self._chains.places())
        for rows in samples:
            for block in _blocks(len(rows.stack)):
                rows.stack[block] = numbers.take(rows.stack[block])
        if switching and journal.switches and journal.is_timed:
            switches = np.frombuffer(journal.switches, np.int64).reshape(-1, 3)
            samples += filter(None, [blocked_time(switching[0], switches)])
        return Facts(frames=frames, stacks=table_of_stacks, samples=samples)

    def _add(self, batch: Batch, event: Event, columns: Columns) -> None:
        chains = self._chains.add(columns.mode, columns.ip, *self._chain(batch, event, columns))
        tasks, _ = self._tasks.add(paired(columns.pid, columns.tid))
        if not Counters.are_in(event):
            self._table(event).add(chains, tasks, columns.time, columns.period)
            return
        for member, rows, growth in self._counters.growth(batch, event, columns):
            if len(rows):
                self._table(member).add(chains[rows], tasks[rows], columns.time[rows], growth)

    def _chain(
        self, batch: Batch, event: Event, columns: Columns
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return an array of words, and where in it each sample's chain starts and how long."""
        words = batch.view(8)
        recorded = words, columns.chain_at, columns.n_chain
        if self._unwind and (event.has_stack_copy or self._header.has_link_register(event)):
            rows = joined(before_user(*recorded), self._unwind(batch, event, columns))
        elif event.has_branch_calls:
            calls = gathered(words, columns.branches_at, columns.n_branches, step=3)
            rows = with_branch_calls(before_user(*recorded, n_more=2), calls)
        else:
            return recorded
        return rows.items, rows.starts[:-1], rows.lengths()

    def _add_deferred(self, deferred: dict[int, tuple[int, ...]]) -> dict[int, int]:
        lengths = np.array([len(chain) + 1 for chain in deferred.values()], np.int64)
        words = [word for chain in deferred.values() for word in (USER_MARKER, *chain)]
        none = np.zeros(len(deferred), np.uint64)
        starts = np.cumsum(lengths) - lengths
        numbers = self._chains.add(none, none, np.array(words, np.uint64), starts, lengths)
        return dict(zip(deferred, numbers.tolist(), strict=True))

    def _table(self, event: Event) -> "_Table":
        return self._tables.get(event) or self._tables.setdefault(event, _Table())


class _Column:
    """Grows in place, and is 32 bits wide for as long as its values allow."""

    def __init__(self, dtype: type[np.integer] = np.int32) -> None:
        self._data, self._dtype = bytearray(), dtype

    def add(self, values: np.ndarray) -> None:
        if values.itemsize > np.dtype(self._dtype).itemsize and values.max() >= 1 << 31:
            self._data, self._dtype = bytearray(self.array().astype(np.int64).data), np.int64
        self._data += values.astype(self._dtype, copy=False).data

    def array(self) -> np.ndarray:
        return np.frombuffer(self._data, self._dtype)


@dataclass
class _Table:
    chain: _Column = field(default_factory=_Column)
    task: _Column = field(default_factory=_Column)
    time: _Column = field(default_factory=lambda: _Column(np.int64))
    period: _Column = field(default_factory=_Column)

    def add(self, *columns: np.ndarray) -> None:
        for own, new in zip((self.chain, self.task, self.time, self.period), columns, strict=True):
            own.add(new)

    def joined(self, others: "list[_Table]") -> "_Table":
        """Return the rows of all, in the order of time."""
        if not others:
            return self
        parts = [(t.chain, t.task, t.time, t.period) for t in (self, *others)]
        columns = [np.concatenate([c.array() for c in same]) for same in zip(*parts, strict=True)]
        table, order = _Table(), np.argsort(columns[2], kind="stable")
        table.add(*(column[order] for column in columns))
        return table


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, count, _BLOCK_ROWS)]
