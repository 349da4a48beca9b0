"""A function's behaviours as a table, as JSON and as a plot."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from hotlens.model.calls import Behaviours, Cluster
from hotlens.model.metrics import counted, format_number, format_share, format_value
from hotlens.render.calls.wording import distribution, prediction
from hotlens.render.common.documents import Document
from hotlens.render.common.templating import render
from hotlens.render.common.terminal import styled, table

if TYPE_CHECKING:
    from markupsafe import Markup

#: Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#e69f00", "#cc79a7", "#56b4e9")
_NOISE_COLOUR = "#999999"
#: The size in pixels of each half of the plot, and of the cells that calls are gathered in.
_WIDTH, _HEIGHT, _BAR, _DOT = 720, 140, 6, 2


def clusters_text(
    clusters: Sequence[Cluster], noise: np.ndarray, behaviours: Behaviours | None
) -> Iterator[str]:
    """``behaviours`` has the costs, which a file of clusters lacks."""
    count = len(noise) + sum(len(cluster.calls) for cluster in clusters)
    title = f"{counted(count, 'call')} · {counted(len(clusters), 'behaviour')}"
    yield styled(f"{title}, by {behaviours.measure}" if behaviours else title, "bold")
    rows = [
        (
            format_share(cluster.weight, 1),
            format_number(len(cluster.calls)),
            format_value(behaviours.median(cluster), behaviours.unit) if behaviours else "",
            str(cluster.representative),
        )
        for cluster in clusters
    ]
    yield from table(("weight", "calls", "median", "representative"), rows, 4)
    if len(noise):
        rest = format_share(max(1 - sum(cluster.weight for cluster in clusters), 0), 1)
        yield styled(f"{counted(len(noise), 'call')} in no cluster, with {rest} of the cost", "dim")
    if behaviours:
        yield prediction(behaviours.error())
        yield from ("", *distribution(behaviours.histogram(), behaviours.unit))


def clusters_document(
    clusters: Sequence[Cluster], noise: np.ndarray, behaviours: Behaviours | None
) -> Document:
    return {
        "by": behaviours and behaviours.measure,
        "unit": behaviours and behaviours.unit,
        "error": behaviours and behaviours.error(),
        "clusters": [
            {
                "weight": cluster.weight,
                "representative": cluster.representative,
                "median": behaviours and behaviours.median(cluster),
                "calls": cluster.calls.tolist(),
            }
            for cluster in clusters
        ],
        "noise": noise.tolist(),
    }


def clusters_plot(behaviours: Behaviours) -> "Markup":
    """Draw the histogram of the costs, and under it each call's cost in the order of the run."""
    cost, unit = behaviours.cost, behaviours.unit
    positive = cost[cost > 0] if cost.any() else np.ones(1)
    low, high = math.log(positive.min() / 1.3), math.log(positive.max() * 1.3)

    def x_of(values: np.ndarray) -> np.ndarray:
        return np.asarray(
            (np.log(np.maximum(values, positive.min())) - low) / (high - low) * _WIDTH
        )

    groups = [
        (cluster.calls, _COLOURS[number % len(_COLOURS)], _legend(behaviours, cluster))
        for number, cluster in enumerate(behaviours.clusters)
    ]
    if len(noise := behaviours.noise[cost[behaviours.noise] > 0]):
        groups.append((noise, _NOISE_COLOUR, f"{counted(len(noise), 'call')} in no cluster"))
    columns = [x_of(cost[calls]).astype(np.int64) for calls, _, _ in groups]
    counts = [np.bincount(xs // _BAR) for xs in columns]
    tallest = max((int(bars.max()) for bars in counts), default=1)
    series = [
        {"colour": colour, "legend": legend, "bars": _bars(bars, tallest)}
        | {"dots": _dots(xs, calls * _HEIGHT // len(cost))}
        for (calls, colour, legend), xs, bars in zip(groups, columns, counts, strict=True)
    ]
    steps = (1,) if high - low > 7 else (1, 2, 5) if high - low > 1.5 else (1, 1.5, 2, 3, 5, 7)
    values = [s * 10**p for p in range(19) for s in steps if low <= math.log(s * 10**p) <= high]
    ticks = [(round(float(x_of(np.array(v)))), format_value(v, unit)) for v in values]
    sizes = {"width": _WIDTH, "height": _HEIGHT, "tallest": tallest, "last": len(cost) - 1}
    return render("calls.svg", series=series, ticks=ticks, **sizes)


def _legend(behaviours: Behaviours, cluster: Cluster) -> str:
    median = format_value(behaviours.median(cluster), behaviours.unit)
    return (
        f"{format_share(cluster.weight, 1)}: {counted(len(cluster.calls), 'call')} of {median}, "
        f"like call {cluster.representative}"
    )


def _bars(counts: np.ndarray, tallest: int) -> str:
    heights = np.ceil(counts * _HEIGHT / tallest).astype(int).tolist()
    return "".join(
        f"M{at * _BAR} {_HEIGHT}v-{h}h{_BAR - 1}v{h}z" for at, h in enumerate(heights) if h
    )


def _dots(xs: np.ndarray, ys: np.ndarray) -> str:
    cells = np.flatnonzero(np.bincount(ys // _DOT * _WIDTH + xs // _DOT)).tolist()
    return "".join(f"M{c % _WIDTH * _DOT} {c // _WIDTH * _DOT}h2v2h-2z" for c in cells)
