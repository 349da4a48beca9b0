"""``hotlens merge``."""

from collections.abc import Sequence

import click

from hotlens.cli._console import warn
from hotlens.cli._request import output_option, report_written, workspace_options
from hotlens.cli.pack import command_option
from hotlens.commands.output import unlinked
from hotlens.commands.request import Request
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording
from hotlens.workspace.lineage import Lineage, OverlapError
from hotlens.workspace.selection import named_by


@click.command()
@click.argument("recordings", nargs=-1, type=click.Path())
@output_option("The merged recording [default: merged.hotlens].")
@click.option("--scheduler", metavar="ADDRESS", help="Read them on this Dask cluster.")
@command_option
@workspace_options
def merge(
    request: Request,
    recordings: tuple[str, ...],
    output: str | None,
    scheduler: str | None,
    with_command: bool,
) -> None:
    """Add profiles of one version of a program into one pack. A folder stands for all in it."""
    from hotlens.workspace import packing

    paths = (*request.name(*recordings), *request.selection.only)
    if not paths:
        raise click.UsageError("name the recordings to merge")
    output = output or unlinked("merged.hotlens")
    everything, target = request.workspace.recordings(), request.path(output)
    # An earlier merge into the same file is replaced, unless it is named or all that there is.
    others = [r for r in everything if r.path != target or r.path in paths]
    found = [r for path in paths for r in named_by(others, [path])] or named_by(everything, paths)
    inputs = _each_run_once(request, list(dict.fromkeys(found)))
    with request.output(output, private_as=inputs) as file:
        filter = request.selection.filter
        facts = packing.merge(
            request.workspace, inputs, filter, file, scheduler, with_command=with_command
        )
    for problem in facts.problems:
        warn(str(problem))
    report_written(request, output, inputs)


def _each_run_once(request: Request, recordings: list[Recording]) -> list[Recording]:
    def names(some: Sequence[Recording]) -> list[str]:
        return [request.workspace.relative(recording.path) for recording in some]

    try:
        taken, left_out = Lineage(recordings).each_run_once()
    except OverlapError as error:
        raise HotlensError(
            f"{' and '.join(names(error.recordings))} hold part of the same run, which would "
            "count twice; leave one out, or merge the recordings that they were made from"
        ) from None
    for recording, holders in left_out.items():
        name, *others = names([recording, *holders])
        more = f" and {len(others) - 3} more" if others[3:] else ""
        warn(f"{name} is left out: all of it is in {', '.join(others[:3])}{more}")
    return taken
