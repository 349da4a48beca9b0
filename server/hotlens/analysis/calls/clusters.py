"""A function's behaviours: its calls, grouped by their cost.

The histogram of the logarithms of the costs is smoothed and cut at its valleys. That takes
linear time. A group that is too wide for one call to stand for is then cut into bands.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hotlens.model.calls import Behaviours, Calls, Cluster, Measure
from hotlens.model.problems import HotlensError

#: The width of a bin, and of the smoothing, in natural logarithms.
_BIN, _BLUR = 0.02, 0.1
#: How many bins the smoothing reaches to each side.
_REACH = 20
#: Two peaks are distinct if the valley between them is at most this share of the lower one.
_VALLEY = 0.4
#: A busy machine runs the same work up to half as fast, so nearer times are one behaviour.
_LEAST_TIME_RATIO = 1.9
#: The interquartile range, in natural logarithms, of a group that interrupts would not form.
_TIGHT = 0.3
#: A group is wide if its costly calls cost this many times as much as its cheap ones.
_WIDE = 4
#: It is cut into bands of this ratio. One with less than this share of the group joins another.
_BAND, _LEAST_BAND = 3, 0.03
#: By how much the representatives may miss the total cost.
_MOST_ERROR = 0.08
#: What is added to a cost so that the steps of its clock do not look like valleys.
_STEPS = {"instructions": 8, "cycles": 150, "time": 60}
_MICROSECOND_STEPS = 4500


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Shares are from 0 to 1. What a limit leaves out belongs to no cluster."""

    count: int | None = None
    least_weight: float = 0.0
    coverage: float = 1.0


class _Peak(NamedTuple):
    at: int
    height: float


def find_behaviours(calls: Calls, measure: Measure | None, limits: Limits) -> Behaviours:
    """By default use instructions, which no disturbance changes; else the finest clock."""
    rows = calls.measured()
    if not len(rows):
        raise HotlensError("none of the calls returned, so there is nothing to group")
    is_coarse = not calls.origin and not (calls.time % 1000).any()
    if not measure:
        counted = [m for m in ("instructions", "cycles") if getattr(calls, m)[rows].mean() >= 1]
        measure = "instructions" if "instructions" in counted else "time"
        measure = "cycles" if counted == ["cycles"] and is_coarse else measure
    cost: np.ndarray = getattr(calls, measure)
    if measure != "time":
        if not cost.any():
            raise HotlensError(f"it has no counts of {measure}; group the calls by time")
        rows = rows[cost[rows] > 0]
    steps = _MICROSECOND_STEPS if measure == "time" and is_coarse else _STEPS[measure]
    size, total = np.log(cost[rows] + steps), float(cost[rows].sum(dtype=float))
    group = _groups(size, cost[rows], is_exact=measure == "instructions")
    groups = [rows[group == number] for number in np.flatnonzero(np.bincount(group))]
    clusters = [
        Cluster(
            calls=members,
            weight=float(cost[members].sum(dtype=float)) / total
            if total
            else len(members) / len(rows),
            representative=representative,
        )
        for members, representative in _represented(
            [band for members in groups for band in _bands(members, cost, steps)], cost
        )
    ]
    clusters = within(sorted(clusters, key=lambda cluster: -cluster.weight), limits)
    return Behaviours(
        clusters=clusters, noise=_outside(clusters, len(cost)), measure=measure, cost=cost
    )


def within(clusters: list[Cluster], limits: Limits) -> list[Cluster]:
    """Take the heaviest clusters, until a limit is reached."""
    kept, covered = [], 0.0
    for cluster in clusters[: limits.count]:
        is_covered = limits.coverage < 1 and covered >= limits.coverage
        if is_covered or cluster.weight < limits.least_weight:
            break
        kept.append(cluster)
        covered += cluster.weight
    return kept


def typical(clusters: list[Cluster]) -> Cluster:
    """Return the heaviest, unless that is only the first call, which runs cold."""
    return next((cluster for cluster in clusters if cluster.representative), clusters[0])


def _outside(clusters: list[Cluster], n_calls: int) -> np.ndarray:
    is_left = np.ones(n_calls, bool)
    for cluster in clusters:
        is_left[cluster.calls] = False
    return np.flatnonzero(is_left)


def _groups(size: np.ndarray, cost: np.ndarray, *, is_exact: bool) -> np.ndarray:
    """Return each call's group."""
    bins = ((size - size.min()) / _BIN).astype(np.int64) + _REACH
    kernel = np.exp(-0.5 * (np.arange(-_REACH, _REACH + 1) * _BIN / _BLUR) ** 2)
    density = np.convolve(np.bincount(bins, minlength=bins.max() + _REACH + 1), kernel, "same")
    peaks = _distinct_peaks(density, 0 if is_exact else np.log(_LEAST_TIME_RATIO) / _BIN)
    cuts = [_valley(density, low, high) for low, high in pairwise(peaks)]
    group = np.searchsorted(cuts, np.arange(len(density)))[bins]
    counts, weights = (np.bincount(group, w, len(peaks)) for w in (None, cost))
    weights = weights / (weights.sum() or 1)
    real = [
        number
        for number in np.flatnonzero(counts).tolist()
        if _is_real(size[group == number], len(size), weights[number], is_exact)
    ] or [int(counts.argmax())]

    def home(peak: _Peak) -> int:
        """A disturbance only ever slows a call, so a faster group counts as nearer."""
        return int(min(real, key=lambda n: max(3 * (peaks[n].at - peak.at), peak.at - peaks[n].at)))

    return np.asarray(np.array(list(map(home, peaks)))[group])


def _distinct_peaks(density: np.ndarray, least_distance: float) -> list[_Peak]:
    is_top = (density[1:-1] > density[:-2]) & (density[1:-1] >= density[2:])
    peaks = [_Peak(at, density[at]) for at in (np.flatnonzero(is_top) + 1).tolist()]

    def is_distinct(low: _Peak, high: _Peak) -> bool:
        floor, top = density[low.at : high.at].min(), min(low.height, high.height)
        # A density is a count, so chance alone moves it by about its square root.
        is_deep = floor <= _VALLEY * top and top - floor >= 3 * np.sqrt(top + floor)
        is_apart = floor == 0 and _is_wide_gap(density, low, high)
        return bool(high.at - low.at >= least_distance and (is_deep or is_apart))

    while doubtful := [pair for pair in pairwise(peaks) if not is_distinct(*pair)]:
        peaks.remove(min((peak for pair in doubtful for peak in pair), key=lambda p: p.height))
    return peaks


def _is_wide_gap(density: np.ndarray, low: _Peak, high: _Peak) -> bool:
    """A few calls leave gaps by chance, but seldom one wider than what lies on either side."""
    zeros = np.concatenate([[-1], np.flatnonzero(density == 0), [len(density)]])
    first, last = np.searchsorted(zeros, [low.at, high.at])
    widest = max(zeros[first] - zeros[first - 1], zeros[last] - zeros[last - 1]) - 2 * _REACH
    return bool(zeros[last - 1] - zeros[first] + 2 * _REACH >= 1.5 * widest)


def _valley(density: np.ndarray, low: _Peak, high: _Peak) -> int:
    """Return the last of the lowest bins: what lies in a gap was more likely slowed than sped."""
    return high.at - int(density[high.at : low.at : -1].argmin())


def _is_real(size: np.ndarray, n_calls: int, weight: float, is_exact: bool) -> bool:
    """Tell a behaviour from calls that met an interrupt, a page fault or a cold cache."""
    count, share = len(size), len(size) / n_calls
    if is_exact:
        return bool(share >= 0.01 or weight >= 0.01)
    if count >= 3 and share >= 0.04:
        return True
    is_tight = np.subtract(*np.percentile(size, [75, 25])) <= _TIGHT
    return bool(is_tight and ((count >= 5 and weight >= 0.05) or (count >= 30 and share >= 0.01)))


def _bands(calls: np.ndarray, cost: np.ndarray, steps: int) -> list[np.ndarray]:
    """Cut from the top, where the cost is. The top fifth of it may be due to interrupts."""
    ordered = np.sort(cost[calls])
    below = np.cumsum(ordered, dtype=float)
    costly = ordered[np.searchsorted(below, 0.8 * below[-1])]
    if costly + steps <= _WIDE * (ordered[len(ordered) // 10] + steps):
        return [calls]
    least, cuts, end = _LEAST_BAND * below[-1], [], len(ordered)
    while True:
        top = ordered[np.searchsorted(below, below[end - 1] - least)]
        end = int(np.searchsorted(ordered, (top + steps) / _BAND - steps))
        if not end:
            break
        cuts.append(ordered[end])
        if below[end - 1] < 2 * least:
            break
    band = np.searchsorted(cuts[::-1], cost[calls], "right")
    return [calls[band == number] for number in range(len(cuts) + 1)]


def _represented(groups: list[np.ndarray], cost: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """Give each group the call that is nearest to its mean, and so predicts its cost.

    The slowest calls may only have been disturbed, and are taken last. If no call will do, the
    group that is furthest off is divided.
    """
    total = sum(cost[calls].sum(dtype=float) for calls in groups)
    chosen = [(calls, _nearest_to_mean(calls, cost, 90)) for calls in groups]
    while True:
        misses = np.array([len(c) * float(cost[r]) - cost[c].sum(dtype=float) for c, r in chosen])
        if np.abs(misses).sum() <= _MOST_ERROR * total:
            return chosen
        calls, representative = chosen.pop(int(np.abs(misses).argmax()))
        if (other := _nearest_to_mean(calls, cost, 100)) != representative:
            chosen.append((calls, other))
        else:
            is_low = cost[calls] <= cost[calls].mean()
            chosen += [(c, _nearest_to_mean(c, cost, 90)) for c in (calls[is_low], calls[~is_low])]


def _nearest_to_mean(calls: np.ndarray, cost: np.ndarray, percentile: int) -> int:
    """Call 0 runs cold, and is taken only if it is alone."""
    warm = calls[1:] if calls[0] == 0 and len(calls) > 1 else calls
    warm = warm[cost[warm] <= np.percentile(cost[warm], percentile, method="higher")]
    return int(warm[np.abs(cost[warm] - cost[calls].mean()).argmin()])
