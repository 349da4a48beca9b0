"""``hotlens cluster``."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hotlens.cli._console import print_json, print_lines, warn
from hotlens.cli._request import FILE, json_option
from hotlens.commands.output import output_file
from hotlens.formats._input import read_head
from hotlens.formats.calls import details_path, is_clusters
from hotlens.model.problems import HotlensError, Problem

if TYPE_CHECKING:
    from hotlens.analysis.calls.clusters import Limits
    from hotlens.model.calls import Measure

_PERCENT = click.FloatRange(0, 100)


@click.command()
@click.argument("path", metavar="CSV | JSON", type=FILE)
@click.option("--max-clusters", type=click.IntRange(min=1), metavar="N", help="Keep at most N.")
@click.option(
    "--min-weight", type=_PERCENT, default=0, metavar="PERCENT", help="Leave out lighter clusters."
)
@click.option(
    "--coverage",
    type=click.FloatRange(0, 100, min_open=True),
    default=100,
    metavar="PERCENT",
    help="Stop when the clusters weigh this much together.",
)
@click.option(
    "--by",
    type=click.Choice(["instructions", "cycles", "time"]),
    help="The cost to group by [default: instructions if they were counted, else time].",
)
@click.option("--plot", type=FILE, help="Draw the calls as SVG.")
@click.option("--output", "-o", type=FILE, help="Write the clusters as cti_cluster's JSON.")
@json_option
def cluster(
    path: str,
    max_clusters: int | None,
    min_weight: float,
    coverage: float,
    by: "Measure | None",
    plot: str | None,
    output: str | None,
    as_json: bool,
) -> None:
    """Group a function's calls into behaviours, heaviest first.

    CSV comes from `hotlens calls` or chop-perf-invok. The JSON of cti_cluster is listed as it is.
    """
    from hotlens.analysis.calls.clusters import Limits, find_behaviours
    from hotlens.formats.calls.clusters import clusters_json
    from hotlens.formats.calls.table import read_calls
    from hotlens.render.calls.clusters import clusters_document, clusters_plot, clusters_text

    limits = Limits(count=max_clusters, least_weight=min_weight / 100, coverage=coverage / 100)
    if is_clusters(read_head(Path(path))):
        if by or plot or output:
            raise click.UsageError("--by, --plot and --output need the CSV of the calls")
        return _list_saved(path, limits, as_json)
    inputs = (path, details_path(path))
    with _reading(path) as problems:
        calls = read_calls(path, problems)
        found = find_behaviours(calls, by, limits)
    if plot:
        with output_file(plot, inputs) as file:
            file.write(clusters_plot(found).encode())
    if output:
        with output_file(output, inputs) as file:
            file.write(clusters_json(found.clusters, found.noise, calls, found.cost))
    if as_json:
        return print_json(clusters_document(found.clusters, found.noise, found))
    return print_lines(clusters_text(found.clusters, found.noise, found))


def _list_saved(path: str, limits: "Limits", as_json: bool) -> None:
    import numpy as np

    from hotlens.analysis.calls.clusters import within
    from hotlens.formats.calls.clusters import read_clusters
    from hotlens.render.calls.clusters import clusters_document, clusters_text

    with _reading(path) as problems:
        clusters, noise = read_clusters(path, problems)
    kept = within(clusters, limits)
    noise = np.sort(np.concatenate([noise, *(left.calls for left in clusters[len(kept) :])]))
    if as_json:
        print_json(clusters_document(kept, noise, None))
    else:
        print_lines(clusters_text(kept, noise, None))


@contextmanager
def _reading(path: str) -> Iterator[list[Problem]]:
    """Put the file's name before what goes wrong with it."""
    problems: list[Problem] = []
    try:
        yield problems
    except HotlensError as error:
        raise HotlensError(f"{path}: {error}") from None
    finally:
        for problem in problems:
            warn(f"{path}: {problem}")
