"""A timed function's behaviours in words."""

import math

from hotlens.model.findings import Behaviour, CallBehaviours
from hotlens.model.metrics import counted, format_share, format_value
from hotlens.model.task_answers import Histogram
from hotlens.render.common.notes import Note

_BARS = " ▁▂▃▄▅▆▇█"


def about_behaviours(finding: CallBehaviours) -> Note:
    rows = finding.behaviours
    typical = next((row.representative for row in rows if row.representative), 0)
    calls, kinds = counted(sum(row.calls for row in rows), "call"), counted(len(rows), "behaviour")
    table = (_row(row, finding.unit) for row in rows)
    return Note(
        f"{calls} in {kinds}, by {finding.measure}. Call {typical} is the most typical.",
        label=f"{calls} · {kinds}",
        figure=(*distribution(finding.histogram, finding.unit), "", *table),
        action=("extract", finding.function, "--call", str(typical), "--"),
    )


def prediction(error: float) -> str:
    return f"The weighted representatives predict the measured total with an error of {error:+.1%}."


def distribution(histogram: Histogram | None, unit: str) -> list[str]:
    """Draw a histogram in a line of text, over its logarithmic axis."""
    if not histogram:
        return []
    most = max(histogram.counts)
    bars = "".join(_BARS[math.ceil((n / most) ** 0.5 * (len(_BARS) - 1))] for n in histogram.counts)
    low, high = (format_value(bound, unit) for bound in histogram.bounds)
    return [bars, low + high.rjust(len(bars) - len(low))]


def _row(row: Behaviour, unit: str) -> str:
    share, median = format_share(row.weight, 1), format_value(row.median, unit)
    return (
        f"{share:>6} {counted(row.calls, 'call'):>11} of {median}, like call {row.representative}"
    )
