"""``hotlens functions``."""

from collections import Counter
from typing import Annotated

from msgspec import Meta, structs

from hotlens.analysis.lines.coverage import Goal, has_sizes
from hotlens.commands.request import DEFAULT_TOP, Count, Output, Request, Size
from hotlens.model.answers import Snapshot
from hotlens.model.metrics import counted, format_share
from hotlens.render.code.inlined import inlined_rows, inlined_text
from hotlens.render.lines.documents import functions_document
from hotlens.render.lines.tables import functions_text
from hotlens.workspace.tables import columns_named, hottest_functions


def functions(
    request: Request,
    metric: str | None = None,
    top: Count | None = None,
    coverage: Annotated[float, Meta(ge=0, le=100)] | None = None,
    max: Count | None = None,
    min_size: Size | None = None,
) -> Output:
    """List the hottest functions, kernels and tasks.

    --coverage, --max and --min-size make ChopStiX's score table: of the first recording that is
    shown, or of those named by --only.
    """
    snapshot = request.snapshot(metric=metric)
    goal = Goal(coverage=coverage, count=max or top, least_size=min_size)
    if (coverage, max, min_size) != (None, None, None):
        scored = [shown for shown in snapshot.shown if columns_named(shown, metric)]
        snapshot = structs.replace(snapshot, shown=scored if request.selection.only else scored[:1])
        _check_goal(request, snapshot, metric, goal)
        return (functions_document if request.as_json else functions_text)(
            snapshot, metric, goal.choose
        )
    if request.as_json:
        rows = functions_document(snapshot, metric, lambda _, __, found: found[:top])["functions"]
        counts = Counter((row["recording"], row["metric"], row["unit"]) for row in rows)
        for row in inlined_rows(snapshot, metric):
            counts[key := (row["recording"], row["metric"], row["unit"])] += 1
            rows += [row] if not top or counts[key] <= top else []
        return {"functions": rows}
    return [
        *functions_text(snapshot, metric, lambda _, __, found: found[: top or DEFAULT_TOP]),
        *inlined_text(snapshot, metric, top or DEFAULT_TOP),
    ]


def _check_goal(request: Request, snapshot: Snapshot, metric: str | None, goal: Goal) -> None:
    for shown in snapshot.shown:
        name, column = (
            request.workspace.relative(shown.recording.path),
            columns_named(shown, metric)[0],
        )
        if goal.least_size and not has_sizes(shown):
            request.warn(
                f"{name} does not know the sizes of its functions, so --min-size was not applied"
            )
        chosen = goal.choose(shown, column, hottest_functions(shown, column))
        covered, whole = sum(f.self[column] for f in chosen), shown.summary.accounting[column].whole
        if goal.coverage:
            request.require_whole([shown.recording], "--coverage")
        if goal.coverage and not goal.is_met(covered, whole):
            request.failures.append(
                f"{name}: {format_share(covered, whole)} is covered by "
                f"{counted(len(chosen), 'function')}, short of {goal.coverage:g}%; raise --max, "
                "or lower --min-size or --coverage"
            )
