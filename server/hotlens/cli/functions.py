"""``hotlens functions``."""

import click
from msgspec import structs

from hotlens.analysis.lines.coverage import Goal, has_sizes
from hotlens.cli._console import print_json, print_lines, warn
from hotlens.cli._request import DEFAULT_TOP, Request, metric_option, top_option, workspace_options
from hotlens.model.answers import Snapshot
from hotlens.model.metrics import counted, format_share
from hotlens.model.problems import HotlensError
from hotlens.render.lines.documents import functions_document
from hotlens.render.lines.tables import functions_text
from hotlens.workspace.tables import columns_named, hottest_functions


@click.command()
@metric_option
@top_option
@click.option(
    "--coverage",
    type=click.FloatRange(0, 100),
    metavar="PERCENT",
    help="Stop when the functions cover this share together; fail if they cannot.",
)
@click.option("--max", "most", type=click.IntRange(min=1), help="Take at most this many.")
@click.option(
    "--min-size", type=click.IntRange(min=0), help="Pass over functions of fewer instructions."
)
@workspace_options
def functions(
    request: Request,
    metric: str | None,
    top: int | None,
    coverage: float | None,
    most: int | None,
    min_size: int | None,
) -> None:
    """List the hottest functions, kernels and tasks.

    --coverage, --max and --min-size make ChopStiX's score table: of the first recording that is
    shown, or of those named by --only.
    """
    snapshot = request.snapshot(metric=metric)
    if (coverage, most, min_size) != (None, None, None):
        goal = Goal(coverage=coverage, count=most or top, least_size=min_size)
        _score_table(request, snapshot, metric, goal)
    elif request.as_json:
        print_json(functions_document(snapshot, metric, lambda _, __, found: found[:top]))
    else:
        count = top or DEFAULT_TOP
        print_lines(functions_text(snapshot, metric, lambda _, __, found: found[:count]))


def _score_table(request: Request, snapshot: Snapshot, metric: str | None, goal: Goal) -> None:
    scored = [shown for shown in snapshot.shown if columns_named(shown, metric)]
    snapshot = structs.replace(snapshot, shown=scored if request.selection.only else scored[:1])
    if request.as_json:
        print_json(functions_document(snapshot, metric, goal.choose))
    else:
        print_lines(functions_text(snapshot, metric, goal.choose))
    for shown in snapshot.shown:
        name, column = (
            request.workspace.relative(shown.recording.path),
            columns_named(shown, metric)[0],
        )
        if goal.least_size and not has_sizes(shown):
            warn(f"{name} does not know the sizes of its functions, so --min-size was not applied")
        chosen = goal.choose(shown, column, hottest_functions(shown, column))
        covered, whole = sum(f.self[column] for f in chosen), shown.summary.accounting[column].whole
        if goal.coverage and not goal.is_met(covered, whole):
            raise HotlensError(
                f"{name}: {format_share(covered, whole)} is covered by "
                f"{counted(len(chosen), 'function')}, short of {goal.coverage:g}%; raise --max, "
                "or lower --min-size or --coverage"
            )
