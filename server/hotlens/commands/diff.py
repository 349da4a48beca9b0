"""``hotlens diff``."""

from typing import Annotated, Literal

from msgspec import Meta, structs

from hotlens.commands.request import DEFAULT_TOP, Count, Output, Request
from hotlens.model.answers import Change
from hotlens.model.problems import HotlensError, UsageError
from hotlens.model.questions import Compare
from hotlens.render.lines.changes import diff_document, diff_text, warnings_of
from hotlens.workspace.snapshots import compared

_Positive = Annotated[float, Meta(gt=0)]


def diff(
    request: Request,
    before: str,
    after: str,
    shares: bool = False,
    iterations: tuple[_Positive, _Positive] = (1, 1),
    fail_above: Annotated[float, Meta(ge=0)] | None = None,
    metric: str | None = None,
    top: Count | None = None,
) -> Output:
    """Show each line's change in cost, matched across the edit.

    BEFORE and AFTER are recordings, or folders of repeated runs, whose spread gives the noise.
    """
    if shares and fail_above is not None:
        raise UsageError("--fail-above needs costs: shares always add up to 100%")
    mode: Literal["absolute", "share"] = "share" if shares else "absolute"
    selection = structs.replace(request.selection, compare=mode, iterations=iterations)
    before, after = request.name(before, after)
    comparison = request.workspace.answer(Compare(before, after, selection))
    totals = [t for t in comparison.totals if t.metric.is_called(metric)]
    if not totals:
        known = ", ".join(str(total.metric) for total in comparison.totals)
        raise HotlensError(f"no metric is called {metric}; there are: {known}")
    for warning in warnings_of(comparison):
        request.warn(warning)
    total, root = totals[0], str(request.workspace.root)
    if fail_above is not None:
        old, new = compared(request.workspace, before, after)
        request.require_whole([*dict.fromkeys(old + new)], "--fail-above")
        _check_growth(request, total, fail_above)
    if not request.as_json:
        return diff_text(root, comparison, total.metric, top or DEFAULT_TOP)
    comparison.lines = [c for c in comparison.lines if c.metric.is_called(metric)][:top]
    return diff_document(root, comparison)


def _check_growth(request: Request, total: Change, percent: float) -> None:
    name = total.metric.name
    # A count of events may rightly fall to 0, but a run always takes samples or time.
    if not total.after and (total.metric.counts_samples or total.metric.unit == "ns"):
        request.failures.append(f"--fail-above has nothing to judge: AFTER holds no {name}")
    elif total.is_significant and total.after > total.before * (1 + percent / 100):
        growth = f"by {total.after / total.before - 1:.1%}" if total.before else "from nothing"
        request.failures.append(f"{name} grew {growth}, more than {percent:g}%")
