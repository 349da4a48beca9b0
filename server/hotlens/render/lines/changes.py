"""``hotlens diff`` as terminal text and as JSON."""

import os
from collections.abc import Iterator

from hotlens.model.answers import Change, Comparison
from hotlens.model.metrics import Metric, counted, format_value
from hotlens.model.paths import relative_to
from hotlens.render.common.documents import Document
from hotlens.render.common.terminal import Cell, more, place, styled, table

WITHIN_NOISE = "within noise"
_MOST_NOISY = 5


def is_noise(change: Change) -> bool:
    """Tell whether the numbers differ, but by no more than chance explains."""
    return change.before != change.after and not change.is_significant


def warnings_of(comparison: Comparison) -> list[str]:
    found = [
        f"the recordings are of different {what}: {' and '.join(values)}"
        for what, values in (("commands", comparison.commands), ("CPUs", comparison.cpus))
        if len(values) > 1
    ]
    names = map(os.path.basename, comparison.lost_files)
    found += [f"{name} is left out: a recorded version of it is lost" for name in names]
    return list(dict.fromkeys([*found, *map(str, comparison.problems)]))


def diff_document(root: str, comparison: Comparison) -> Document:
    def values(change: Change) -> Document:
        is_share = comparison.is_share and change.metric.role != "size"
        return {
            "metric": change.metric.name,
            "unit": "percent" if is_share else change.metric.unit,
            "before": change.before,
            "after": change.after,
            "noise": change.noise,
            "significant": change.is_significant,
        }

    return {
        "lines": [
            {"file": relative_to(root, c.file), "line": c.line, "before_line": c.before_line}
            | values(c)
            for c in comparison.lines
        ],
        "totals": [values(change) for change in comparison.totals],
        "warnings": warnings_of(comparison),
    }


def diff_text(root: str, comparison: Comparison, metric: Metric, top: int) -> Iterator[str]:
    def spelt(value: float) -> str:
        return f"{value:.1f}%" if comparison.is_share else format_value(value, metric.unit)

    def difference(change: Change) -> Cell:
        delta = change.after - change.before
        style = "dim" if not change.is_significant else "red" if delta > 0 else "green"
        return Cell(("+" if delta > 0 else "-") + spelt(abs(delta)), style)

    for total in (total for total in comparison.totals if total.metric == metric):
        ratio = f", {total.after / total.before - 1:+.1%}" if total.before else ""
        verdict = ratio if total.is_significant else ", within noise"
        yield styled(
            f"{metric.name}: {spelt(total.before)} → {spelt(total.after)}{verdict}", "bold"
        )
    sizes = {
        (c.file, c.line, c.before_line): f"{c.before:.0f} → {c.after:.0f}"
        for c in comparison.lines
        if c.metric.role == "size" != metric.role and c.before != c.after
    }
    changes = [change for change in comparison.lines if change.metric == metric]
    significant = [change for change in changes if change.is_significant]
    # They only fill the table up, so that a hot line's absence is not taken for its removal.
    noisy = [c for c in changes if is_noise(c)][: max(min(top - len(significant), _MOST_NOISY), 0)]
    rows = [
        (
            difference(change),
            spelt(change.before),
            spelt(change.after),
            sizes.get((change.file, change.line, change.before_line), ""),
            place(f"{relative_to(root, change.file)}:{change.line or change.before_line}"),
            ", ".join(filter(None, [WITHIN_NOISE * is_noise(change), _movement(change)])),
        )
        for change in significant[:top] + noisy
    ]
    yield from table(("change", "before", "after", "instr", "line", ""), rows, 4, ["instr"])
    yield from more(len(significant) - top, "line")
    if quiet := len(changes) - len(significant) - len(noisy):
        yield styled(
            f"  {counted(quiet, 'other line' if rows else 'line')} with no change beyond noise",
            "dim",
        )


def _movement(change: Change) -> str:
    if change.line is None:
        return "removed"
    if change.before_line is None:
        return "added"
    return "" if change.line == change.before_line else f"was line {change.before_line}"
