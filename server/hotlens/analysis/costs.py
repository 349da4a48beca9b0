"""Samples, generated code and spans reduced to one shape: stacks with a cost per metric."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Generic, Literal, TypeVar

import numpy as np

from hotlens.analysis.nesting import Nesting, nest, stacks_of
from hotlens.analysis.placed import Placed
from hotlens.model.answers import Filter
from hotlens.model.code import Code
from hotlens.model.columns import Ragged, add_up
from hotlens.model.facts import Facts, Samples
from hotlens.model.frames import Site
from hotlens.model.metrics import GENERATED, TASKS, Metric
from hotlens.model.spans import Spans

#: Stacks are expanded this many frames at a time, which bounds memory.
_CHUNK_FRAMES = 1 << 17
_GPU_TIME = Metric("gpu-time", "ns")
_LOST = Site(function="[withheld]", unresolved="spans that ran within it may have been lost")
_KERNEL_LABELS = ("layer", "primitive", "implementation")

_Key = TypeVar("_Key", bound=Hashable)


@dataclass
class Group:
    """Distinct stacks of indexes into ``Costs.sites``, none of them free of cost."""

    stacks: Ragged
    #: One row per stack, one column per metric.
    values: np.ndarray
    #: As in ``Samples``, and ``task``: like ``stack``, but self never leaves the first frame.
    meaning: Literal["stack", "leaf", "call", "recursive call", "task"]

    @property
    def is_call(self) -> bool:
        return self.meaning in ("call", "recursive call")

    def chunks(self) -> Iterator[tuple[Ragged, np.ndarray]]:
        starts = self.stacks.starts
        cuts = np.searchsorted(starts, np.arange(_CHUNK_FRAMES, starts[-1], _CHUNK_FRAMES))
        for rows in np.split(np.arange(len(self.stacks)), cuts):
            yield self.stacks.take(rows), self.values[rows]


@dataclass
class Costs:
    """A recording under a filter."""

    sites: list[Site]
    metrics: list[Metric]
    groups: list[Group]
    #: Of all the spans, whatever the filter.
    nesting: Nesting | None = None

    def wholes(self) -> np.ndarray:
        sums = (group.values.sum(axis=0) for group in self.groups if not group.is_call)
        return sum(sums, np.zeros(len(self.metrics), np.int64))

    def at_leaves(self) -> np.ndarray:
        """Return, per site, the cost of the stacks that end in it."""
        values = np.zeros((len(self.sites) + 1, len(self.metrics)), np.int64)
        for group in self.groups:
            if not group.is_call:
                np.add.at(values, group.stacks.firsts(), group.values)
        return values[:-1]  # The last row took the empty stacks.


class SiteKeys(Generic[_Key]):
    """What each site stands for in one question: its lines, say, or its function."""

    def __init__(self, sites: list[Site], keys_of: Callable[[Site], Iterable[_Key]]) -> None:
        self.ids: dict[_Key, int] = {}
        rows = [[self.ids.setdefault(key, len(self.ids)) for key in keys_of(s)] for s in sites]
        #: Per site, indexes into ``keys``, innermost first.
        self.table = Ragged.from_rows(rows)
        self.keys = list(self.ids)


def costs_of(placed: Placed) -> Costs:
    facts = placed.facts
    costs = Costs(list(facts.sites), _metrics(facts), [])
    start = first_time(facts)
    for samples in facts.samples:
        rows = _select(samples.thread, samples.time, placed.filter, start)
        _add_samples(costs, facts, samples, rows)
    if facts.spans is not None:
        _add_spans(costs, facts.spans, selected_spans(facts, placed.filter))
    if facts.is_code:
        _add_code(costs, facts.codes)
    if pattern := placed.filter.kernel:
        is_wanted = [is_kernel_named(code, pattern) for code in facts.codes] + [False]
        inside = np.array([is_wanted[site.code] for site in costs.sites], bool)
        costs.groups = [_with_any(group, inside) for group in costs.groups]
    return costs


def is_kernel_named(code: Code, pattern: str) -> bool:
    """Apply ``Filter.kernel``."""
    names = [code.name, code.name.rpartition(".")[0], code.name.partition("(")[0], code.symbol]
    names += [code.labels.get(label, "") for label in _KERNEL_LABELS]
    names += map(str.strip, code.labels.get("other_layers", "").split(","))
    return any(name == pattern or fnmatchcase(name, pattern) for name in names if name)


def times_of(facts: Facts) -> list[np.ndarray]:
    columns = [samples.time for samples in facts.samples]
    if facts.spans is not None and facts.spans.unit == "ns":
        columns += [facts.spans.start, facts.spans.end]
    return [column for column in columns if column is not None and len(column)]


def first_time(facts: Facts) -> int:
    return min((int(column.min()) for column in times_of(facts)), default=0)


def selected_spans(facts: Facts, filter: Filter) -> np.ndarray | slice:
    """Select the spans that start within the filter's time, on its thread."""
    assert facts.spans is not None
    spans = facts.spans
    return _select(
        spans.thread, spans.start if spans.unit == "ns" else None, filter, first_time(facts)
    )


def _metrics(facts: Facts) -> list[Metric]:
    metrics = []
    if facts.spans is not None:
        metrics += [Metric("time", facts.spans.unit), TASKS]
        metrics += [_GPU_TIME] if facts.spans.is_on_gpu is not None else []
    metrics += [weights.metric for samples in facts.samples for weights in samples.weights]
    return list(dict.fromkeys([*metrics, GENERATED] if facts.is_code else metrics))


def _select(
    thread: np.ndarray | None, time: np.ndarray | None, filter: Filter, origin: int
) -> np.ndarray | slice:
    masks = []
    if filter.thread is not None and thread is not None:
        masks.append(thread == filter.thread)
    if filter.start is not None and time is not None:
        masks.append(time >= origin + round(filter.start * 1e9))
    if filter.end is not None and time is not None:
        masks.append(time <= origin + round(filter.end * 1e9))
    return np.asarray(np.logical_and.reduce(masks)) if masks else slice(None)


def _add(costs: Costs, stacks: Ragged, sums: dict[Metric, np.ndarray], meaning: str) -> None:
    used = np.flatnonzero(np.logical_or.reduce([column != 0 for column in sums.values()]))
    values = np.zeros((len(used), len(costs.metrics)), np.int64)
    for metric, column in sums.items():
        values[:, costs.metrics.index(metric)] = column[used]
    kept = stacks if len(used) == len(stacks) else stacks.take(used)
    costs.groups.append(Group(kept, values, meaning))  # type: ignore[arg-type]


def _add_samples(costs: Costs, facts: Facts, samples: Samples, rows: np.ndarray | slice) -> None:
    stack, size = samples.stack[rows], len(facts.stacks)
    sums = {
        weights.metric: add_up(
            stack, None if weights.values is None else weights.values[rows], size
        )
        for weights in samples.weights
    }
    if sums:
        _add(costs, facts.stacks, sums, samples.meaning)


def _add_spans(costs: Costs, spans: Spans, rows: np.ndarray | slice) -> None:
    nesting = costs.nesting = nest(spans.thread, spans.start, spans.end)
    stacks, stack = stacks_of(spans.frame, nesting)
    is_counted = np.zeros(len(spans.frame), bool)
    is_counted[rows] = True
    if spans.is_on_gpu is not None and spans.parent is not None:
        stack_of_row = np.full(len(spans.frame) + 1, -1)
        stack_of_row[nesting.row] = stack
        kernels = np.flatnonzero(is_counted & spans.is_on_gpu)
        _add_kernels(costs, spans, kernels, stacks, stack_of_row[spans.parent[kernels]])
        is_counted &= ~spans.is_on_gpu
    time, own_time = Metric("time", spans.unit), nesting.own_time
    if not is_counted.all():
        own_time = own_time * is_counted[nesting.row]
    if spans.is_doubtful is not None:
        withheld = own_time * spans.is_doubtful[nesting.row]
        own_time = own_time - withheld
        costs.sites.append(_LOST)
        unknown = _under(np.full(len(stacks), len(costs.sites) - 1), stacks)
        _add(costs, unknown, {time: add_up(stack, withheld, len(stacks))}, "task")
    meaning = "stack" if spans.meaning == "calls" else "task"
    _add(costs, stacks, {time: add_up(stack, own_time, len(stacks))}, meaning)
    counts = add_up(spans.frame[is_counted & spans.first_pieces()], None, len(costs.sites))
    _add(costs, _one_frame_each(0, len(counts)), {TASKS: counts}, "task")


def _add_kernels(
    costs: Costs, spans: Spans, rows: np.ndarray, stacks: Ragged, launchers: np.ndarray
) -> None:
    """Give the time of GPU spans to the stacks that launched them, where those are known."""
    with_empty = Ragged(np.append(0, stacks.starts), stacks.items)
    keys, which = np.unique((launchers + 1) << 32 | spans.frame[rows], return_inverse=True)
    time = add_up(which, spans.end[rows] - spans.start[rows], len(keys))
    _add(costs, _under(keys & 0xFFFFFFFF, with_empty.take(keys >> 32)), {_GPU_TIME: time}, "stack")


def _under(leaves: np.ndarray, stacks: Ragged) -> Ragged:
    """Give each stack one more innermost frame."""
    items = np.insert(stacks.items, stacks.starts[:-1], leaves)
    return Ragged.from_lengths(stacks.lengths() + 1, items)


def _add_code(costs: Costs, codes: list[Code]) -> None:
    first, counts = len(costs.sites), []
    for index, code in enumerate(codes):
        for origin, count in Counter(code.origins or [-1] * len(code.offsets)).items():
            lines = code.stacks[origin] if origin >= 0 else ()
            reason = "" if lines else "untraced"
            costs.sites.append(Site(lines, code.name, code.module, index, -1, reason))
            counts.append(count)
    stacks = _one_frame_each(first, len(counts))
    _add(costs, stacks, {GENERATED: np.array(counts, np.int64)}, "stack")


def _one_frame_each(first: int, count: int) -> Ragged:
    return Ragged.singles(np.arange(first, first + count, dtype=np.int32))


def _with_any(group: Group, is_wanted: np.ndarray) -> Group:
    rows = np.unique(group.stacks.owners()[is_wanted[group.stacks.items]])
    return Group(group.stacks.take(rows), group.values[rows], group.meaning)
