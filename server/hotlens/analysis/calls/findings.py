"""A timed function's calls and behaviours, for its lens and its hover."""

from collections.abc import Iterator

import numpy as np

from hotlens.analysis.calls.clusters import Limits, find_behaviours
from hotlens.analysis.costs import counted_rows
from hotlens.analysis.selected import SelectedFacts
from hotlens.model.calls import Behaviours, Calls
from hotlens.model.findings import Behaviour, CallBehaviours, Finding
from hotlens.model.questions import GroupCalls
from hotlens.model.spans import TimedCalls


def call_findings(selected: SelectedFacts) -> Iterator[tuple[str, Finding]]:
    if found := group_calls(selected):
        site = selected.facts.sites[0]
        rows = [
            Behaviour(c.weight, len(c.calls), found.median(c), c.representative)
            for c in found.clusters
        ]
        for file, line in selected.placement.files.places(site.lines):
            about = site.function, found.measure, found.unit
            yield file, CallBehaviours(line, *about, rows, found.histogram())


def group_calls(selected: SelectedFacts, question: GroupCalls | None = None) -> Behaviours | None:
    """Group the calls that start in the selection, whole; None if there are no timed calls."""
    spans = selected.facts.spans
    if not isinstance(spans, TimedCalls) or not (rows := counted_rows(spans)).any():
        return None

    def by_call(values: np.ndarray) -> np.ndarray:
        column = np.zeros(spans.call.max() + 1, values.dtype)
        column[spans.call[rows]] = values[rows]
        return column

    (start, end), zeros = spans.recorded_times(), np.zeros_like(spans.start)
    calls = Calls(
        time=by_call(end - start),
        cycles=by_call(spans.counters.get("cycles", zeros)),
        instructions=by_call(spans.counters.get("instructions", zeros)),
        is_measured=by_call(rows),
    )
    return find_behaviours(calls, None, Limits())
