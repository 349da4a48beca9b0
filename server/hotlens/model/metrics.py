"""Metrics, their units, and how values are spelt."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

#: ``cost``: what a profiler charged. ``size``: generated instructions. ``weight``: the counts that
#: guide a compiler. ``executions``: how often instructions ran. ``duration``: the time within
#: spans. ``spans``: their number. ``blocked``: time off the CPU.
Role = Literal["cost", "size", "weight", "executions", "duration", "spans", "blocked"]


class Metric(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What is measured. Values of different metrics are never added up."""

    #: As JSON and ``--metric`` spell it.
    name: str
    #: ``samples``, ``ns``, ``cycles``, ``bytes``, ``instructions`` or ``count``.
    unit: str
    role: Role = "cost"
    #: What people call it, where that is not its name.
    title: str = ""
    #: Whether values are differences, whose sum is no whole to take shares of.
    is_change: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({self.unit})"

    @property
    def label(self) -> str:
        return self.title or self.name

    @property
    def has_share(self) -> bool:
        """Sizes and weights are not time, which is what a share on a line is taken for."""
        return self.role not in ("size", "weight") and not self.is_change

    @property
    def counts_samples(self) -> bool:
        return self.unit == "samples"

    def is_called(self, name: str | None) -> bool:
        """Apply ``--metric``, where None stands for any."""
        return name in (None, self.name, self.unit, str(self))


GENERATED = Metric("generated", "instructions", "size")
AFDO = Metric("afdo", "count", "weight", "AFDO counts")
EXECUTED = Metric("executed", "count", "executions")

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


def samples_column(metrics: Iterable[Metric]) -> int | None:
    return next((at for at, metric in enumerate(metrics) if metric.counts_samples), None)
