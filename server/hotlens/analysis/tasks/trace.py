"""A trace's spans, with the columns that every question about tasks needs."""

from functools import cached_property

import numpy as np

from hotlens.analysis.costs import on_cpu
from hotlens.analysis.nesting import Nesting, nest_with_waits
from hotlens.analysis.selected import SelectedFacts
from hotlens.analysis.tasks.statistics import Durations
from hotlens.model.columns import add_up
from hotlens.model.problems import HotlensError
from hotlens.model.spans import Tasks, TracedCalls
from hotlens.model.task_answers import TaskName


class Trace:
    """Each array has one entry per row of the spans."""

    def __init__(self, selected: SelectedFacts) -> None:
        spans, nesting = selected.facts.spans, selected.costs.nesting
        if not (spans and nesting):
            raise HotlensError("it holds no tasks")
        self.spans, self.size, self.nesting = spans.as_tasks(), len(spans.frame), nesting
        self.is_calls, self.is_scheduled = isinstance(spans, TracedCalls), isinstance(spans, Tasks)
        self.thread_names = selected.facts.run.threads
        self.is_on_cpu, self.durations = on_cpu(spans), Durations(spans)
        #: Whether it stands for a task, and whether that also adds to the number of explicit ones.
        self.is_task = self.is_on_cpu & self.spans.first_pieces()
        self.is_counted = self.durations.is_counted & self.spans.explicit_rows()
        self.names, self.key_of_site = _names(selected)
        #: An index into ``names``.
        self.key = self.key_of_site[spans.frame]

    @cached_property
    def self_time(self) -> np.ndarray:
        own = add_up(self.nesting.row, self.nesting.own_time, self.size) * self.is_on_cpu
        return np.asarray(own if self.spans.is_doubtful is None else own * ~self.spans.is_doubtful)

    @cached_property
    def is_placed(self) -> np.ndarray:
        return np.asarray(np.array([name.file is not None for name in self.names])[self.key])

    @cached_property
    def self_time_on_lines(self) -> np.ndarray:
        """A call in the workspace also has the time of the calls outside that it made."""
        if not self.is_calls:
            return self.self_time
        row, size = self.nesting.row, len(self.nesting.row)
        owner = np.append(np.where(self.is_placed[row], np.arange(size), self.nesting.parent), -1)
        for _ in range(int(self.nesting.depth.max(initial=0)).bit_length()):
            owner = owner[owner]
        # A span that was cut into parts may have another owner in each.
        time = self.nesting.own_time * (self.self_time > 0)[row]
        owned = add_up(np.append(row, -1)[owner[:-1]], time, self.size + 1)[:-1]
        return np.where(self.is_placed, owned, self.self_time)

    @cached_property
    def busy(self) -> np.ndarray:
        """The time of each task less its waits, on the row of its first piece."""
        if self.spans.busy is not None:
            return self.spans.busy
        if self.spans.waits is None:
            return self.spans.by_task(self.self_time)
        nesting = self.with_waits
        own = add_up(nesting.row, nesting.own_time, len(nesting.row))[: self.size]
        return self.spans.by_task(np.minimum(own, self.self_time))

    @cached_property
    def work(self) -> np.ndarray:
        return np.asarray(self.busy * self.spans.work_rows())

    @cached_property
    def with_waits(self) -> Nesting:
        """The nesting of the spans and, as further rows, of the waits."""
        return nest_with_waits(self.spans) if self.spans.waits else self.nesting

    @cached_property
    def region(self) -> np.ndarray:
        """Like ``Spans.region``, with one more region for the rows outside all."""
        spans = self.spans
        if spans.region is None:
            return np.zeros(self.size, np.int32)
        return np.where(spans.region < 0, self.n_regions - 1, spans.region)

    @property
    def n_regions(self) -> int:
        return len(self.spans.regions.id) + 1 if self.spans.regions else 1


def _names(selected: SelectedFacts) -> tuple[list[TaskName], np.ndarray]:
    placement = selected.placement
    lines = placement.innermost(placement.lines).tolist()
    keys: dict[object, int] = {}
    names: list[TaskName] = []
    key_of_site = []
    for site, line in zip(selected.facts.sites, lines, strict=False):
        key_of_site.append(keys.setdefault(line if line > 0 else site.name, len(keys)))
        if len(names) < len(keys):
            names.append(TaskName(site.name, *placement.places[line] if line > 0 else ()))
    return names, np.array(key_of_site, np.int32)
