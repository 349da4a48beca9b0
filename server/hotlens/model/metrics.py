"""Metrics, their units, and how values are spelt."""

from msgspec import Struct


class Metric(Struct, frozen=True, array_like=True):
    """What is measured. Values of different metrics are never added up."""

    name: str
    #: ``samples``, ``ns``, ``cycles``, ``bytes``, ``instructions`` or ``count``.
    unit: str

    def __str__(self) -> str:
        return f"{self.name} ({self.unit})"


GENERATED = Metric("generated", "instructions")
AFDO = Metric("afdo", "count")
TASKS = Metric("tasks", "count")

_SCALES = {
    "ns": ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1, "ns")),
    "bytes": ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B")),
}
_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"))


def format_number(value: float) -> str:
    """Spell a count exactly below a million, and to three digits above."""
    for scale, prefix in _PREFIXES:
        if abs(value) >= scale:
            return _three_digits(value / scale) + prefix
    return f"{int(value):,}" if value == int(value) or abs(value) >= 100 else f"{value:.3g}"


def format_value(value: float, unit: str) -> str:
    """Spell a value with its unit: ``4.1 ms``, ``1,200 samples``, ``48 instr``."""
    if unit in _SCALES:
        scales = _SCALES[unit]
        scale, name = next((s for s in scales if abs(value) >= s[0]), scales[-1])
        return f"{_three_digits(value / scale)} {name}"
    if unit == "count":
        return format_number(value)
    if unit == "instructions":
        return f"{format_number(value)} instr"
    return f"{format_number(value)} {unit.removesuffix('s') if value == 1 else unit}"


def format_share(value: float, whole: float) -> str:
    """Spell a share; one that is not zero never reads as zero."""
    share = 100 * value / whole if whole else 0.0
    return "<0.1%" if 0 < share < 0.05 else f"{share:.1f}%"


def counted(count: int, noun: str) -> str:
    """Spell a count of things: ``1 task``, ``1,200 tasks``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
