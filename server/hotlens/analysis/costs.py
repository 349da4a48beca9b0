"""Samples, generated code and spans reduced to one shape: stacks with a cost per metric."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hotlens.analysis.nesting import Nesting, launch_stacks, nest, stacks_of
from hotlens.model.columns import Ragged, add_up
from hotlens.model.facts import Facts
from hotlens.model.metrics import GENERATED, Metric
from hotlens.model.placement import Placement
from hotlens.model.spans import Spans, Tasks, TracedCalls

#: Stacks are expanded this many frames at a time, which bounds memory.
_CHUNK_FRAMES = 1 << 17
_GPU_TIME = Metric("gpu-time", "ns")
#: As in ``Samples``, and ``task``: like ``stack``, but self never leaves the first frame.
_Meaning = Literal["stack", "leaf", "call", "recursive call", "listed calls", "task"]


@dataclass
class Group:
    """Distinct stacks of rows of the placement, none of them free of cost."""

    stacks: Ragged
    #: One row per stack, one column per metric.
    values: np.ndarray
    meaning: _Meaning

    @property
    def is_call(self) -> bool:
        return self.meaning in ("call", "recursive call", "listed calls")

    def chunks(self, rows: np.ndarray | None = None) -> Iterator[tuple[Ragged, np.ndarray]]:
        """Yield these rows, or all, in parts."""
        rows = np.arange(len(self.stacks)) if rows is None else rows
        ends = np.cumsum(self.stacks.starts[rows + 1] - self.stacks.starts[rows])
        for part in np.split(rows, np.flatnonzero(np.diff(ends // _CHUNK_FRAMES)) + 1):
            yield self.stacks.take(part), self.values[part]


@dataclass
class Costs:
    n_sites: int
    metrics: list[Metric]
    groups: list[Group]
    nesting: Nesting | None = None

    def wholes(self) -> np.ndarray:
        sums = (group.values.sum(axis=0) for group in self.groups if not group.is_call)
        return sum(sums, np.zeros(len(self.metrics), np.int64))

    def at_leaves(self) -> np.ndarray:
        """Return, per site, the cost of the stacks that end in it."""
        values = np.zeros((self.n_sites, len(self.metrics)), np.int64)
        for group in self.groups:
            if not group.is_call:
                np.add.at(values, group.stacks.firsts(), group.values)
        return values

    def add(self, stacks: Ragged, sums: dict[Metric, np.ndarray], meaning: _Meaning) -> None:
        used = np.flatnonzero(np.logical_or.reduce([column != 0 for column in sums.values()]))
        values = np.zeros((len(used), len(self.metrics)), np.int64)
        for metric, column in sums.items():
            values[:, self.metrics.index(metric)] = column[used]
        kept = stacks if len(used) == len(stacks) else stacks.take(used)
        self.groups.append(Group(kept, values, meaning))


def costs_of(facts: Facts, placement: Placement) -> Costs:
    metrics = _span_metrics(facts.spans) if facts.spans else []
    metrics += [weights.metric for samples in facts.samples for weights in samples.weights]
    metrics += [GENERATED] * facts.is_code
    costs = Costs(len(placement.code), list(dict.fromkeys(metrics)), [])
    for samples in facts.samples:
        size = len(facts.stacks)
        if sums := {w.metric: add_up(samples.stack, w.values, size) for w in samples.weights}:
            costs.add(facts.stacks, sums, samples.meaning)
    if facts.spans:
        _add_spans(costs, facts.spans)
    if facts.is_code:
        counts = placement.instructions * ~np.isin(placement.code, list(facts.excluded_codes))
        costs.add(_one_site_each(costs), {GENERATED: counts}, "stack")
    return costs


def on_cpu(spans: Spans) -> np.ndarray:
    is_on_gpu = spans.is_on_gpu if isinstance(spans, TracedCalls) else None
    return np.ones(len(spans.frame), bool) if is_on_gpu is None else ~is_on_gpu


def counted_rows(spans: Spans) -> np.ndarray:
    """Return, per row, whether it adds one to the number of tasks or calls."""
    is_counted = on_cpu(spans) & spans.as_tasks().first_pieces()
    return np.asarray(
        is_counted if spans.is_continued is None else is_counted & ~spans.is_continued
    )


def _span_metrics(spans: Spans) -> list[Metric]:
    count = Metric("tasks", "count", "spans", "" if isinstance(spans, Tasks) else "calls")
    has_gpu = isinstance(spans, TracedCalls) and spans.is_on_gpu is not None
    return [Metric("time", spans.unit, "duration"), count, *[_GPU_TIME] * has_gpu]


def _add_spans(costs: Costs, spans: Spans) -> None:
    time, count, *gpu_time = _span_metrics(spans)
    nesting = costs.nesting = nest(spans)
    stacks, stack = stacks_of(spans.frame, nesting)
    own_time = nesting.own_time
    if gpu_time and isinstance(spans, TracedCalls):
        _add_kernels(costs, spans, *launch_stacks(spans, nesting))
        own_time = own_time * on_cpu(spans)[nesting.row]
    if spans.is_doubtful is not None:
        withheld = own_time * spans.is_doubtful[nesting.row]
        own_time = own_time - withheld
        unknown = _under(np.full(len(stacks), costs.n_sites - 2), stacks)
        costs.add(unknown, {time: add_up(stack, withheld, len(stacks))}, "task")
    sums = add_up(stack, own_time, len(stacks))
    costs.add(stacks, {time: sums}, "stack" if isinstance(spans, TracedCalls) else "task")
    counts = add_up(spans.frame[counted_rows(spans)], None, costs.n_sites)
    costs.add(_one_site_each(costs), {count: counts}, "task")


def _add_kernels(costs: Costs, spans: Spans, stacks: Ragged, launchers: np.ndarray) -> None:
    """Give the time of GPU spans to the stacks that launched them, where those are known."""
    rows, with_empty = (
        np.flatnonzero(~on_cpu(spans)),
        Ragged(np.append(0, stacks.starts), stacks.items),
    )
    pairs = launchers[rows].astype(np.int64) + 1 << 32 | spans.frame[rows]
    keys, which = np.unique(pairs, return_inverse=True)
    time = add_up(which, spans.end[rows] - spans.start[rows], len(keys))
    costs.add(_under(keys & 0xFFFFFFFF, with_empty.take(keys >> 32)), {_GPU_TIME: time}, "stack")


def _under(leaves: np.ndarray, stacks: Ragged) -> Ragged:
    """Give each stack one more innermost frame."""
    items = np.insert(stacks.items, stacks.starts[:-1], leaves)
    return Ragged.from_lengths(stacks.lengths() + 1, items)


def _one_site_each(costs: Costs) -> Ragged:
    return Ragged.singles(np.arange(costs.n_sites, dtype=np.int32))
