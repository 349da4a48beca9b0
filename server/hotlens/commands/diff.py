"""``hotlens diff``."""

from typing import Annotated, Literal

from msgspec import Meta, structs

from hotlens.commands.request import DEFAULT_TOP, Count, Output, Request
from hotlens.model.problems import HotlensError, UsageError
from hotlens.model.questions import Compare
from hotlens.render.lines.changes import diff_document, diff_text, warnings_of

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
    if (
        fail_above is not None
        and total.is_significant
        and total.after > total.before * (1 + fail_above / 100)
    ):
        growth = f"by {total.after / total.before - 1:.1%}" if total.before else "from nothing"
        request.failures.append(f"{total.metric.name} grew {growth}, more than {fail_above:g}%")
    if not request.as_json:
        return diff_text(root, comparison, total.metric, top or DEFAULT_TOP)
    comparison.lines = [c for c in comparison.lines if c.metric.is_called(metric)][:top]
    return diff_document(root, comparison)
