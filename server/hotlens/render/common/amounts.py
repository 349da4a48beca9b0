"""How every view names a metric and spells its values."""

from hotlens.model.answers import ShownRecording
from hotlens.model.metrics import AFDO, GENERATED, TASKS, Metric, format_number, format_value


def has_shares(metric: Metric) -> bool:
    """Code size and AFDO's counts are not time, which is what a share on a line is taken for."""
    return metric not in (GENERATED, AFDO)


def metric_name(shown: ShownRecording, metric: Metric) -> str:
    """Name a metric for people. JSON and ``--metric`` use ``metric.name``."""
    if metric == TASKS:
        return f"{shown.span_noun}s"
    return "AFDO counts" if metric == AFDO else metric.name


def self_heading(metric: Metric) -> str:
    return {GENERATED: "instr", AFDO: "count"}.get(metric, "self")


def amount(value: float, metric: Metric) -> str:
    """Spell a value so that it stands alone."""
    if metric == AFDO:
        return f"count {format_number(value)}"
    if metric.unit == "count":
        return f"{format_number(value)} {metric.name}"
    return format_value(value, metric.unit)


def bare(value: float | None, unit: str) -> str:
    """Spell a value in a column whose heading says what is counted."""
    if value is None:
        return ""
    return format_value(value, unit) if unit in ("ns", "bytes") else format_number(value)


def difference(delta: float, metric: Metric, is_share: bool) -> str:
    is_points = is_share and metric != GENERATED
    size = f"{abs(delta):.1f} points" if is_points else format_value(abs(delta), metric.unit)
    return ("+" if delta > 0 else "-") + size
