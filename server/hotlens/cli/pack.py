"""``hotlens pack``."""

import os

import click

from hotlens.cli._request import output_option, report_written, workspace_options
from hotlens.commands.output import unlinked
from hotlens.commands.request import Request
from hotlens.model.problems import HotlensError

command_option = click.option(
    "--with-command", is_flag=True, help="Keep the recorded command line, with its arguments."
)


@click.command()
@click.argument("recording", required=False, type=click.Path())
@output_option("The pack [default: the recording's name with .hotlens].")
@click.option("--no-sources", is_flag=True, help="Leave out the snapshots of the source files.")
@command_option
@workspace_options
def pack(
    request: Request,
    recording: str | None,
    output: str | None,
    no_sources: bool,
    with_command: bool,
) -> None:
    """Write a recording as one small file that opens without its binaries.

    The pack holds the resolved frames, the sampled code and the sources that they name.
    """
    from hotlens.workspace import packing

    if recording:
        request.select(recording)
    shown = request.snapshot().shown
    if not shown or (len(shown) > 1 and request.selection.only):
        raise HotlensError(f"name one recording to pack, not {len(shown)}; see `hotlens status`")
    output = output or unlinked(f"{os.path.basename(shown[0].recording.path)}.hotlens")
    with request.output(output, private_as=[shown[0].recording]) as file:
        packing.pack(
            request.workspace,
            shown[0].recording,
            request.selection.filter,
            file,
            with_sources=not no_sources,
            with_command=with_command,
        )
    report_written(request, output, [shown[0].recording])
