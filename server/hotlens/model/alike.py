"""What two runs have in common, though their recorders spell it differently."""

import os
import re
from collections.abc import Iterable, Sequence

from hotlens.model.metrics import Metric

#: perf's modifiers of an event, as in ``cycles:upp`` and ``cpu_core/cycles/P``.
_MODIFIERS = re.compile(r"(?::|(?<=/))([ukhIGHpPSDWebR]+)$")


def counterpart(metric: Metric, metrics: Sequence[Metric]) -> Metric | None:
    """Find a metric in another run. How precisely an event is sampled leaves its count alone."""
    if metric in metrics:
        return metric
    alike = [each for each in metrics if _counted(each) == _counted(metric)]
    return alike[0] if len(alike) == 1 else None


def distinct_commands(commands: Iterable[str]) -> list[str]:
    """A program is the same by its whole path, by a relative one and by its name on ``PATH``."""
    kept: list[str] = []
    for command in filter(None, commands):
        if not any(_ends_as(command, each) or _ends_as(each, command) for each in kept):
            kept.append(command)
    return kept


def _counted(metric: Metric) -> tuple[object, ...]:
    found = _MODIFIERS.search(metric.name)
    event, modifiers = (metric.name[: found.start()], found[1]) if found else (metric.name, "")
    return event, set(modifiers) - set("pPH"), metric.unit, metric.role, metric.is_change


def _ends_as(longer: str, shorter: str) -> bool:
    (whole, _, arguments), (end, _, others) = longer.partition(" "), shorter.partition(" ")
    whole, end = os.path.normpath(whole), os.path.normpath(end)
    is_same = whole == end or (whole.startswith("/") and whole.endswith(f"/{end}"))
    return is_same and arguments == others
