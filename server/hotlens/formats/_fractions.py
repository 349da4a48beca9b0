"""Weights with fractions, as the whole numbers that facts hold."""

import numpy as np

from hotlens.formats._profiles import check_sum
from hotlens.model.facts import Weights
from hotlens.model.metrics import Metric
from hotlens.model.problems import Problem

_SCALES = ((1, ""), (10**3, "thousandths"), (10**6, "millionths"), (10**9, "billionths"))
#: The part of the whole that rounding may move before a finer unit is taken.
_TOLERANCE = 0.05


def whole_weights(
    metric: Metric, exact: np.ndarray, leaves: np.ndarray, problems: list[Problem]
) -> Weights:
    """Round the sum of each leaf once, so that errors do not pile up over its rows."""
    check_sum(whole := abs(exact).sum(dtype=float))
    if exact.dtype.kind == "i" or (exact == np.rint(exact)).all():
        return Weights(metric, exact.astype(np.int64))
    sums = np.bincount(np.unique(leaves, return_inverse=True)[1], exact)
    scale, name = next(
        (s for s in _SCALES if abs(np.rint(sums * s[0]) / s[0] - sums).sum() <= _TOLERANCE * whole),
        _SCALES[-1],
    )
    check_sum(whole * scale)
    values, order = np.empty(len(exact), np.int64), np.argsort(leaves, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(leaves[order])) + 1):
        values[rows] = np.diff(np.rint(np.cumsum(exact[rows] * scale)), prepend=0)
    how = f"shown in {name}" if name else "rounded"
    problems.append(Problem(f"its fractional weights were {how}", severity="note"))
    return Weights(Metric(f"{metric.name} in {name}", "count") if name else metric, values)
