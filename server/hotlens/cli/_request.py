"""The options that commands share, and the workspace that those open."""

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import click
from msgspec import structs

from hotlens.cli._console import print_json, print_lines, progress_line, warn
from hotlens.cli._output import output_file
from hotlens.model.answers import Filter, Selection, Snapshot
from hotlens.model.metrics import format_value
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording
from hotlens.render.common.plain import printable
from hotlens.workspace.core import Workspace
from hotlens.workspace.explain import explain
from hotlens.workspace.tables import check_metric

DEFAULT_TOP = 20
_MOST_WARNINGS = 5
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
    click.option("--from", "start", type=float, metavar="SECONDS", help="Count from this time."),
    click.option("--to", "end", type=float, metavar="SECONDS", help="Count up to this time."),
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


@dataclass
class Request:
    """The options of a command that reads a workspace."""

    workspace: Workspace
    selection: Selection
    as_json: bool
    files_read: Sequence[str] = ()

    def path(self, spelt: str) -> str:
        """Resolve a path that the user typed: from the current folder, else from the root."""
        inside = self.workspace.root / spelt
        is_from_root = os.path.lexists(inside) and not (
            os.path.lexists(spelt) and Path.cwd().resolve().is_relative_to(self.workspace.root)
        )
        return os.path.realpath(inside if is_from_root else spelt)

    def source(self, spelt: str) -> str:
        """Resolve a source file that the user named."""
        if not os.path.isfile(path := self.path(spelt)):
            raise HotlensError(f"{spelt}: no such file")
        return path

    def name(self, *spelt: str) -> tuple[str, ...]:
        """Add recordings that the user named to the workspace, and return their paths."""
        paths = tuple(map(self.path, spelt))
        self.workspace.add(paths)
        for path in paths:
            self.workspace.recordings_at(path)
        return paths

    def select(self, *spelt: str) -> None:
        """Show these recordings, as ``--only`` does."""
        self.selection = structs.replace(self.selection, only=self.name(*spelt))

    def snapshot(
        self, *, with_details: bool = False, source: str | None = None, metric: str | None = None
    ) -> Snapshot:
        """Read the selected recordings; warn of their problems, and if ``source`` has no numbers.

        If one that the user named cannot be read, the command ends with status 1 after its output.
        """
        snapshot = self.workspace.snapshot(self.selection, with_details=with_details)
        self.files_read = [file for shown in snapshot.shown for file in shown.recording.files]
        errors = self.errors(snapshot)
        if errors and self.selection.only and not snapshot.shown:
            raise HotlensError("\n".join(errors))
        for status in snapshot.statuses:
            if status.state == "error" and not self.selection.only:
                warn(f"{self.workspace.relative(status.recording.path)}: {status.message}")
        for shown in snapshot.shown:
            name = self.workspace.relative(shown.recording.path)
            partial = [p for p in shown.summary.problems if p.severity == "partial"]
            messages = list(dict.fromkeys(map(str, partial)))
            for message in messages[:_MOST_WARNINGS]:
                warn(f"{name}: {message}")
            if len(messages) > _MOST_WARNINGS:
                warn(f"{name}: `hotlens status` has {len(messages) - _MOST_WARNINGS} more")
        for problem in snapshot.problems:
            warn(str(problem))
        if not snapshot.statuses:
            warn("no recording was found here; make one with `hotlens record -- COMMAND`")
        elif source and (explanation := explain(snapshot, source)).reason != "shown":
            warn(f"{self.workspace.relative(source)} has no numbers: {explanation.problems[0]}")
        check_metric(snapshot, metric)
        click.get_current_context().meta["errors"] = errors if self.selection.only else []
        return snapshot

    def output(self, path: str) -> AbstractContextManager[BinaryIO]:
        """Open a file to write, unless it is one of the snapshot's recordings."""
        return output_file(path, self.files_read)

    def errors(self, snapshot: Snapshot) -> list[str]:
        """Return why selected recordings could not be read."""
        return [
            f"{self.workspace.relative(status.recording.path)}: {status.message}"
            for status in snapshot.statuses
            if status.state == "error" and self.workspace.has_failed(status.recording)
        ]


def workspace_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of a workspace, as a ``Request`` in its first argument."""

    @functools.wraps(command)
    def run(
        root: Path,
        as_json: bool,
        only: Sequence[str],
        thread: int | None,
        start: float | None,
        end: float | None,
        kernel: str | None,
        sysroot: Path | None,
        debuginfod: bool,
        **arguments: Any,
    ) -> None:
        with progress_line() as progress:
            workspace = Workspace(root, sysroot=sysroot, debuginfod=debuginfod, progress=progress)
            filter = Filter(thread=thread, start=start, end=end, kernel=kernel)
            request = Request(workspace, Selection(filter=filter), as_json)
            if only:
                request.select(*only)
            command(request, **arguments)
        if errors := click.get_current_context().meta.get("errors"):
            raise HotlensError("\n".join(errors))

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
