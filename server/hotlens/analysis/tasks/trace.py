"""A trace's spans, with the columns that every question about tasks needs."""

from functools import cached_property

import numpy as np

from hotlens.analysis.costs import selected_spans
from hotlens.analysis.lines.functions import function_name
from hotlens.analysis.nesting import Nesting, nest
from hotlens.analysis.placed import WITHHELD, Placed
from hotlens.analysis.tasks.statistics import by_task, selected_rows
from hotlens.model.columns import add_up
from hotlens.model.task_answers import TaskName


class Trace:
    """Each array has one entry per row of the spans."""

    def __init__(self, placed: Placed, nesting: Nesting | None = None) -> None:
        spans = placed.facts.spans
        assert spans is not None
        self.placed, self.spans, self.size = placed, spans, len(spans.frame)
        self.nesting = nesting or nest(spans.thread, spans.start, spans.end)
        self.is_selected = selected_rows(placed)
        self.is_task = self.is_selected & spans.first_pieces()
        self.names, key_of_site = _names(placed)
        #: An index into ``names``.
        self.key = key_of_site[spans.frame]

    @cached_property
    def is_in_filter(self) -> np.ndarray:
        """Like ``is_selected``, with the spans of GPUs."""
        is_taken = np.zeros(self.size, bool)
        is_taken[selected_spans(self.placed.facts, self.placed.filter)] = True
        return is_taken

    @cached_property
    def self_time(self) -> np.ndarray:
        own = add_up(self.nesting.row, self.nesting.own_time, self.size) * self.is_selected
        return np.asarray(own if self.spans.is_doubtful is None else own * ~self.spans.is_doubtful)

    @cached_property
    def is_placed(self) -> np.ndarray:
        return np.asarray(np.array([name.file is not None for name in self.names])[self.key])

    @cached_property
    def self_time_on_lines(self) -> np.ndarray:
        """A call in the workspace also has the time of the calls outside that it made."""
        if self.spans.meaning != "calls":
            return self.self_time
        row, size = self.nesting.row, len(self.nesting.row)
        owner = np.append(np.where(self.is_placed[row], np.arange(size), self.nesting.parent), -1)
        for _ in range(int(self.nesting.depth.max()).bit_length()):
            owner = owner[owner]
        # A span that was cut into parts may have another owner in each.
        time = self.nesting.own_time * (self.self_time > 0)[row]
        owned = add_up(np.append(row, -1)[owner[:-1]], time, self.size + 1)[:-1]
        return np.where(self.is_placed, owned, self.self_time)

    @cached_property
    def busy(self) -> np.ndarray:
        """The time of each task less its waits, on the row of its first piece."""
        if self.spans.busy is not None:
            return np.asarray(self.spans.busy * self.is_selected)
        if self.spans.waits is None:
            return by_task(self.spans, self.self_time)
        nesting = self.with_waits
        own = add_up(nesting.row, nesting.own_time, len(nesting.row))[: self.size]
        return by_task(self.spans, np.minimum(own, self.self_time))

    @cached_property
    def work(self) -> np.ndarray:
        return np.asarray(self.busy * self.spans.work_rows())

    @cached_property
    def with_waits(self) -> Nesting:
        """The nesting of the spans and, as further rows, of the waits."""
        spans, waits = self.spans, self.spans.waits
        if waits is None:
            return self.nesting
        thread = np.append(spans.thread, waits.thread)
        start, end = np.append(spans.start, waits.start), np.append(spans.end, waits.end)
        return nest(thread, start, end)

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


def _names(placed: Placed) -> tuple[list[TaskName], np.ndarray]:
    keys: dict[object, int] = {}
    names: list[TaskName] = []
    key_of_site = []
    for site in placed.facts.sites:
        place = next((p for p in placed.places(site.lines[:1]) if p != WITHHELD), None)
        key_of_site.append(keys.setdefault(place or function_name(site), len(keys)))
        if len(names) < len(keys):
            names.append(TaskName(function_name(site), *place or ()))
    return names, np.array(key_of_site, np.int32)
