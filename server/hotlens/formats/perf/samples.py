"""The fields of a batch's samples, as columns."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

from hotlens.formats.perf import events
from hotlens.formats.perf.events import Event
from hotlens.formats.perf.header import Header
from hotlens.formats.perf.records import Batch

_TIME_ENABLED, _TIME_RUNNING, _ID, _GROUP, _LOST = (1 << bit for bit in range(5))
#: No list in a record is longer, because its size has 16 bits.
_MOST = 1 << 16


@dataclass
class Columns:
    """One event's samples. ``*_at`` are words of the batch; what is not recorded is 0."""

    at: np.ndarray
    #: Kernel, user, hypervisor or guest.
    mode: np.ndarray
    ip: np.ndarray
    pid: np.ndarray
    tid: np.ndarray
    time: np.ndarray
    period: np.ndarray
    counters_at: np.ndarray
    n_counters: np.ndarray
    chain_at: np.ndarray
    n_chain: np.ndarray
    branches_at: np.ndarray
    n_branches: np.ndarray
    #: 0 without registers, 1 for a 32-bit process and 2 for a 64-bit one.
    abi: np.ndarray
    registers_at: np.ndarray
    stack_at: np.ndarray
    n_stack_bytes: np.ndarray

    def __len__(self) -> int:
        return len(self.at)

    def take(self, rows: np.ndarray) -> "Columns":
        return Columns(*(getattr(self, field.name)[rows] for field in fields(self)))


def split_by_event(batch: Batch, header: Header) -> Iterator[tuple[Event, np.ndarray]]:
    """Yield each event with the starts of its samples; those of no known event are left out."""
    if len(header.events) == 1:
        yield header.events[0], batch.samples
    elif header.events:
        first = header.events[0]
        if word := first.word_of(events.IDENTIFIER) or first.word_of(events.ID):
            ids = batch.view(8).take(batch.samples + word, mode="clip")
            for event, rows in rows_by_event(ids, header):
                yield event, batch.samples[rows]


def rows_by_event(ids: np.ndarray, header: Header) -> Iterator[tuple[Event, np.ndarray]]:
    distinct, inverse = np.unique(ids, return_inverse=True)
    indexes = [header.event_by_id.get(id, -1) for id in distinct.tolist()]
    owners = np.array(indexes, np.int32)[inverse]
    for index in sorted(set(indexes) - {-1}):
        yield header.events[index], np.flatnonzero(owners == index)


def read_columns(batch: Batch, event: Event, at: np.ndarray) -> Columns:
    """Read samples, leaving out those whose fields do not fit their record."""
    words, halves, quarters = batch.view(8), batch.view(4), batch.view(2)
    has, zeros = event.sample_type, np.zeros(len(at), np.int64)

    def fixed(field: int) -> np.ndarray:
        word = event.word_of(field)
        values = words.take(at + word, mode="clip") if word else zeros
        return values.astype(np.int64, copy=False)

    def count(where: np.ndarray) -> np.ndarray:
        counts: np.ndarray = np.minimum(words.take(where, mode="clip"), _MOST)
        return counts.view(np.int64)

    pid = tid = zeros.astype(np.int32)
    if word := event.word_of(events.TID):
        pid, tid = (halves.take(2 * (at + word) + i, mode="clip").astype(np.int32) for i in (0, 1))
    columns = Columns(
        at,
        quarters.take(4 * at + 2) & 7,
        fixed(events.IP).view(np.uint64),
        pid,
        tid,
        fixed(events.TIME),
        fixed(events.PERIOD) if has & events.PERIOD else zeros + min(event.period, 1 << 62),
        *[zeros] * 10,
    )
    cursor = at + event.n_fixed_words()
    if has & events.READ:
        is_group = bool(event.read_format & _GROUP)
        n_times = (event.read_format & (_TIME_ENABLED | _TIME_RUNNING)).bit_count()
        columns.n_counters = count(cursor) if is_group else zeros + 1
        columns.counters_at = cursor + (1 + n_times if is_group else 0)
        cursor = columns.counters_at + columns.n_counters * _counter_words(event)[1]
    if has & events.CALLCHAIN:
        columns.chain_at, columns.n_chain = cursor + 1, count(cursor)
        cursor = columns.chain_at + columns.n_chain
    if has & events.RAW:
        cursor = cursor + (halves.take(2 * cursor, mode="clip").astype(np.int64) + 11) // 8
    if has & events.BRANCH_STACK:
        columns.branches_at, columns.n_branches = cursor + 1 + event.has_branch_index, count(cursor)
        cursor = columns.branches_at + 3 * columns.n_branches
    if has & events.REGS_USER:
        columns.abi, columns.registers_at = count(cursor), cursor + 1
        cursor = cursor + 1 + (columns.abi > 0) * event.registers.bit_count()
    if event.has_stack_copy:
        size, columns.stack_at = count(cursor), cursor + 1
        columns.n_stack_bytes = np.minimum(size, count(columns.stack_at + size // 8))
        cursor = columns.stack_at + size // 8 + (size > 0)
    fits = (cursor <= at + (quarters.take(4 * at + 3) >> 3)) & (columns.period >= 0)
    return columns if fits.all() else columns.take(np.flatnonzero(fits))


class Counters:
    """Turns the running totals that ``-e '{a,b}:S'`` reads at each sample into their growth."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._last: dict[tuple[int, int], int] = {}

    @staticmethod
    def are_in(event: Event) -> bool:
        return bool(event.sample_type & events.READ and event.read_format & _ID)

    def growth(
        self, batch: Batch, leader: Event, columns: Columns
    ) -> Iterator[tuple[Event, np.ndarray, np.ndarray]]:
        """Yield each member with the rows at which it grew, and by how much."""
        words, (id_word, stride) = batch.view(8), _counter_words(leader)
        for member in range(columns.n_counters.max(initial=0)):
            rows = np.flatnonzero(columns.n_counters > member)
            at = columns.counters_at[rows] + member * stride
            # An inherited counter keeps its id in every thread, but counts each apart.
            ids, threads = words[at + id_word], columns.tid[rows] * leader.is_inherited
            growth = self._differences(ids, threads, words[at].astype(np.int64))
            for event, own in rows_by_event(ids, self._header):
                grown = own[growth[own] > 0]
                yield event, rows[grown], growth[grown]

    def _differences(self, ids: np.ndarray, threads: np.ndarray, values: np.ndarray) -> np.ndarray:
        order = np.lexsort((threads, ids))
        breaks = np.flatnonzero(np.diff(ids[order]).astype(bool) | np.diff(threads[order])) + 1
        growth = np.empty_like(values)
        for rows in np.split(order, breaks):
            counter = int(ids[rows[0]]), int(threads[rows[0]])
            growth[rows] = np.diff(values[rows], prepend=self._last.get(counter, 0))
            self._last[counter] = int(values[rows[-1]])
        return growth


def _counter_words(event: Event) -> tuple[int, int]:
    """Return how far a counter's id is from its value, and how many words the counter takes."""
    times = 0 if event.read_format & _GROUP else _TIME_ENABLED | _TIME_RUNNING
    id_word = 1 + (event.read_format & times).bit_count()
    return id_word, id_word + (event.read_format & (_ID | _LOST)).bit_count()
