"""A timed function's calls and behaviours, for its lens and its hover."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from hotlens.analysis.costs import Costs, selected_spans
from hotlens.analysis.placed import Placed
from hotlens.model.answers import Finding
from hotlens.model.metrics import counted, format_share, format_value

if TYPE_CHECKING:
    from hotlens.analysis.calls.clusters import Behaviours

_BARS = " ▁▂▃▄▅▆▇█"
_WIDTH = 48


def call_findings(placed: Placed, costs: Costs) -> Iterable[tuple[str, Finding]]:
    if not (behaviours := behaviours_of(placed)):
        return
    site, clusters = placed.facts.sites[0], behaviours.clusters
    calls = counted(sum(len(cluster.calls) for cluster in clusters), "call")
    kinds = counted(len(clusters), "behaviour")
    typical = clusters[0].representative
    for place in placed.places(site.lines):
        yield (
            place.file,
            Finding(
                place.line,
                f"{calls} in {kinds}, by {behaviours.measure}. Call {typical} is the most typical.",
                label=f"{calls} · {kinds}",
                figure=(*distribution(behaviours), "", *_rows(behaviours)),
                action=("extract", site.function, "--call", str(typical), "--"),
            ),
        )


def behaviours_of(placed: Placed) -> "Behaviours | None":
    """Group the selected calls of a recording; None unless it is one of call timings."""
    spans = placed.facts.spans
    if spans is None or spans.call is None:
        return None
    from hotlens.analysis.calls.clusters import Limits, find_behaviours
    from hotlens.formats.calls.table import Calls

    rows, numbers = selected_spans(placed.facts, placed.filter), spans.call
    if not len(numbers[rows]):
        return None

    def by_call(values: np.ndarray) -> np.ndarray:
        column = np.zeros(numbers.max() + 1, values.dtype)
        column[numbers[rows]] = values[rows]
        return column

    zeros = np.zeros_like(spans.start)
    calls = Calls(
        time=by_call(spans.end - spans.start),
        cycles=by_call(spans.counters.get("cycles", zeros)),
        instructions=by_call(spans.counters.get("instructions", zeros)),
        is_measured=by_call(zeros == 0),
    )
    return find_behaviours(calls, None, Limits())


def distribution(behaviours: "Behaviours") -> list[str]:
    """Draw the histogram of the costs in a line of text, over its logarithmic axis."""
    cost = behaviours.cost[behaviours.cost > 0]
    if not len(cost):
        return []
    counts = np.histogram(np.log(cost), _WIDTH)[0]
    heights = np.ceil(np.sqrt(counts / counts.max()) * (len(_BARS) - 1)).astype(int)
    low, high = (format_value(int(value), behaviours.unit) for value in (cost.min(), cost.max()))
    return ["".join(_BARS[height] for height in heights), low + high.rjust(_WIDTH - len(low))]


def _rows(behaviours: "Behaviours") -> Iterator[str]:
    for cluster in behaviours.clusters:
        median = format_value(behaviours.median(cluster), behaviours.unit)
        yield (
            f"{format_share(cluster.weight, 1):>6} {counted(len(cluster.calls), 'call'):>11} of "
            f"{median}, like call {cluster.representative}"
        )
