"""The options that commands share, and the workspace that those open."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from hotlens.cli._console import print_json, print_lines, progress_line, warn
from hotlens.commands.request import DEFAULT_TOP, Output, Request, SharedOptions
from hotlens.model.metrics import format_value
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording
from hotlens.render.common.plain import printable

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False)

root_option = click.option(
    "--root", type=_FOLDER, default=".", help="The workspace [default: here]."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print complete JSON.")
#: For the commands that run the user's program.
running_json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON; the program's output goes to stderr."
)

_OPTIONS = (
    root_option,
    json_option,
    click.option(
        "--only",
        multiple=True,
        type=click.Path(),
        help="Show the recordings at or under this path, instead of the newest of each kind.",
    ),
    click.option("--thread", type=int, metavar="TID", help="Count only this thread."),
    click.option("--from", "from_", type=float, metavar="SECONDS", help="Count from this time."),
    click.option("--to", type=float, metavar="SECONDS", help="Count until this time."),
    click.option("--kernel", metavar="NAME", help="Count only this kernel, primitive or layer."),
    click.option("--sysroot", type=_FOLDER, help="Also look for binaries under this folder."),
    click.option("--debuginfod", is_flag=True, help="Fetch debug information (DEBUGINFOD_URLS)."),
)

metric_option = click.option("--metric", metavar="NAME", help="Show this metric, or unit, only.")
top_option = click.option(
    "--top",
    "-n",
    type=click.IntRange(min=1),
    help=f"Show this many rows [default: {DEFAULT_TOP}, or all in JSON].",
)


def output_option(help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("--output", "-o", type=FILE, help=help)


def workspace_options(command: Callable[..., Output | None]) -> Callable[..., None]:
    """Give a command the options of a workspace, as a ``Request``, and print what it returns."""

    @functools.wraps(command)
    def run(as_json: bool, **arguments: Any) -> None:
        shared = {name: arguments.pop(name) for name in SharedOptions.__struct_fields__}
        with progress_line() as progress:
            request = Request(SharedOptions(**shared), as_json, warn, progress, command.__name__)
            output = command(request, **arguments)
            if isinstance(output, dict):
                print_json(output)
            else:
                print_lines(output or ())
        if request.failures:
            raise HotlensError("\n".join(request.failures))
        if request.has_failed:
            click.get_current_context().exit(1)

    decorated: Callable[..., None] = run
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def report_written(request: Request, path: str, recordings: Sequence[Recording]) -> None:
    names = [request.workspace.relative(recording.path) for recording in recordings]
    size = os.path.getsize(path)
    if request.as_json:
        print_json({"output": path, "bytes": size, "recordings": names})
    else:
        sources = ", ".join(names) if len(names) < 5 else f"{len(names)} recordings"
        print_lines([printable(f"Wrote {path} ({format_value(size, 'bytes')}) from {sources}.")])
