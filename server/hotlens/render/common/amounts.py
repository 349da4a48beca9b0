"""How every view spells a metric's values."""

from hotlens.model.answers import Waiting
from hotlens.model.metrics import Metric, format_number, format_share, format_value


def self_heading(metric: Metric) -> str:
    return {"size": "instr", "weight": "count"}.get(metric.role, "self")


def amount(value: float, metric: Metric) -> str:
    """Spell a value so that it stands alone."""
    if metric.role == "weight":
        return f"count {format_number(value)}"
    if metric.unit == "count":
        return f"{format_number(value)} {metric.label}"
    return format_value(value, metric.unit)


def waiting_label(waiting: Waiting) -> str:
    if waiting.is_certain:
        return f"waiting in {waiting.runtime}"
    return f"waiting or scheduling in {waiting.runtime} (its runtime has no symbols)"


def activity_split(work: int, waiting: int, runtime: int) -> str:
    parts = {"work": work, "waiting": waiting, "threading runtime": runtime}
    whole = sum(parts.values())
    return ", ".join(f"{format_share(part, whole)} {name}" for name, part in parts.items() if part)


def bare(value: float | None, unit: str) -> str:
    """Spell a value in a column whose heading says what is counted."""
    if value is None:
        return ""
    return format_value(value, unit) if unit in ("ns", "bytes") else format_number(value)


def difference(delta: float, metric: Metric, is_share: bool) -> str:
    is_points = is_share and metric.role != "size"
    size = f"{abs(delta):.1f} points" if is_points else format_value(abs(delta), metric.unit)
    return ("+" if delta > 0 else "-") + size
