"""``hotlens diff``."""

from typing import Literal

import click
from msgspec import structs

from hotlens.cli._console import print_json, print_lines, warn
from hotlens.cli._request import DEFAULT_TOP, Request, metric_option, top_option, workspace_options
from hotlens.model.answers import Change
from hotlens.model.problems import HotlensError
from hotlens.render.lines.changes import diff_text
from hotlens.render.lines.documents import diff_document

_POSITIVE = click.FloatRange(min=0, min_open=True)


@click.command()
@click.argument("before", type=click.Path())
@click.argument("after", type=click.Path())
@click.option("--shares", is_flag=True, help="Compare shares of each run, not absolute costs.")
@click.option(
    "--iterations",
    type=(_POSITIVE, _POSITIVE),
    default=(1, 1),
    metavar="BEFORE AFTER",
    help="Compare cost per iteration, given each run's number of iterations.",
)
@click.option(
    "--fail-above",
    type=click.FloatRange(min=0),
    metavar="PERCENT",
    help="Exit 1 if the whole cost grew by more than this, and by more than noise.",
)
@metric_option
@top_option
@workspace_options
def diff(
    request: Request,
    before: str,
    after: str,
    shares: bool,
    iterations: tuple[float, float],
    fail_above: float | None,
    metric: str | None,
    top: int | None,
) -> None:
    """Show each line's change in cost, matched across the edit.

    BEFORE and AFTER are recordings, or folders of repeated runs, whose spread gives the noise.
    """
    if shares and fail_above is not None:
        raise click.UsageError("--fail-above needs costs: shares always add up to 100%")
    mode: Literal["absolute", "share"] = "share" if shares else "absolute"
    selection = structs.replace(request.selection, compare=mode, iterations=iterations)
    before, after = request.name(before, after)
    comparison = request.workspace.compare(before, after, selection)
    totals = [t for t in comparison.totals if metric in (None, t.metric.name, t.metric.unit)]
    if not totals:
        known = ", ".join(str(total.metric) for total in comparison.totals)
        raise HotlensError(f"no metric is called {metric}; there are: {known}")
    for warning in comparison.warnings:
        warn(warning)
    root = str(request.workspace.root)
    if request.as_json:
        wanted = {total.metric for total in totals}
        comparison.lines = [c for c in comparison.lines if not metric or c.metric in wanted][:top]
        print_json(diff_document(root, comparison))
    else:
        print_lines(diff_text(root, comparison, totals[0].metric, top or DEFAULT_TOP))
    if fail_above is not None:
        _gate(totals[0], fail_above)


def _gate(total: Change, percent: float) -> None:
    if total.is_significant and total.after > total.before * (1 + percent / 100):
        growth = f"by {total.after / total.before - 1:.1%}" if total.before else "from nothing"
        raise HotlensError(f"{total.metric.name} grew {growth}, more than {percent:g}%")
