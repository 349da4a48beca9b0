"""``hotlens merge``."""

import click

from hotlens.cli._console import warn
from hotlens.cli._request import output_option, report_written, workspace_options
from hotlens.commands.output import unlinked
from hotlens.commands.request import Request


@click.command()
@click.argument("recordings", nargs=-1, type=click.Path())
@output_option("The merged recording [default: merged.hotlens].")
@click.option("--scheduler", metavar="ADDRESS", help="Read them on this Dask cluster.")
@workspace_options
def merge(
    request: Request, recordings: tuple[str, ...], output: str | None, scheduler: str | None
) -> None:
    """Add profiles of one version of a program into one pack. A folder stands for all in it."""
    from hotlens.workspace import packing

    paths = (*request.name(*recordings), *request.selection.only)
    if not paths:
        raise click.UsageError("name the recordings to merge")
    output = output or unlinked("merged.hotlens")
    found = dict.fromkeys(r for path in paths for r in request.workspace.recordings_at(path))
    # An earlier merge into the same file would otherwise be counted on top of its own parts.
    inputs = [r for r in found if r.path != request.path(output) or r.path in paths]
    with request.output(output) as file:
        facts = packing.merge(
            request.workspace, inputs or list(found), request.selection.filter, file, scheduler
        )
    for problem in facts.problems:
        warn(str(problem))
    report_written(request, output, inputs)
