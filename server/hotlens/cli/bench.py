"""``hotlens bench``."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import click
from msgspec.structs import replace

from hotlens.cli._console import print_json, print_lines, warn
from hotlens.cli._request import running_json_option
from hotlens.cli._tracing import MayRun, timeout_option
from hotlens.commands.output import output_file, unlinked
from hotlens.formats.calls.comparisons import SUFFIX, read_stored, stored_json
from hotlens.model.benchmarks import Comparison, Rerun
from hotlens.model.problems import HotlensError
from hotlens.render.calls.comparisons import comparison_document, comparison_text
from hotlens.render.common.plain import printable
from hotlens.workflows.running import find_program
from hotlens.workflows.tracing import check_machine


@click.command(cls=MayRun)
@click.argument("capture", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--with",
    "binary",
    type=click.Path(dir_okay=False),
    metavar="BINARY",
    help="The new executable or library [default: the captured one, if it was rebuilt].",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Let floating-point numbers differ by this share, such as 1e-9.",
)
@click.option(
    "--abs-tolerance", type=click.FloatRange(0, 1e300), metavar="AMOUNT", help="Or by this amount."
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="NAME",
    help="Do not compare this variable, or this mapping, such as [heap].",
)
@click.option("--again", is_flag=True, help="Start from the options of the last run.")
@timeout_option
@running_json_option
def bench(
    capture: Path,
    binary: str | None,
    tolerance: float | None,
    abs_tolerance: float | None,
    ignore: tuple[str, ...],
    again: bool,
    timeout: float,
    as_json: bool,
    command: list[str],
) -> None:
    """Run a rebuilt function on a captured call, check it, and compare times (x86-64 Linux).

    CAPTURE is a benchmark from `hotlens extract`. A COMMAND, such as make, is run first. The exit
    status is 1 if the result or the written memory differs, or if the capture does not fit.
    """
    check_machine()
    from hotlens.workflows.extract.outcome import Leniency
    from hotlens.workflows.extract.rerunning import compare

    last = _last_options(capture) if again else Rerun()
    rerun = Rerun(
        binary=binary or last.binary,
        tolerance=last.tolerance if tolerance is None else tolerance,
        abs_tolerance=last.abs_tolerance if abs_tolerance is None else abs_tolerance,
        ignored=list(ignore) or last.ignored,
    )
    # Unwind, so that no half-written file stays behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if command:
        _build(command)
    leniency = Leniency(rerun.tolerance, rerun.abs_tolerance, frozenset(rerun.ignored))
    found = compare(capture, rerun.binary, leniency, timeout)
    _keep(capture, found, replace(rerun, build=shlex.join(command) or last.build))
    for note in found.notes:
        warn(note)
    if as_json:
        print_json(comparison_document(found))
    elif found.refusal:
        raise HotlensError(" ".join(comparison_text(found)))
    else:
        print_lines(map(printable, comparison_text(found)))
    if found.refusal or found.difference:
        sys.exit(1)


def _last_options(capture: Path) -> Rerun:
    path = f"{capture}{SUFFIX}"
    try:
        return read_stored(path, []).rerun if os.path.exists(path) else Rerun()
    except HotlensError as error:
        raise HotlensError(f"{path}: {error}") from None


def _build(command: list[str]) -> None:
    if status := subprocess.run(command, executable=find_program(command[0]), stdout=2).returncode:
        raise HotlensError(
            f"{shlex.join(command)} ended with status {status}, so nothing was compared"
        )


def _keep(capture: Path, found: Comparison, rerun: Rerun) -> None:
    """The editor's lens reads this file. It may quote the program's memory."""
    if found.origin:
        try:
            with output_file(unlinked(f"{capture}{SUFFIX}"), private_as=[str(capture)]) as file:
                file.write(stored_json(found, rerun, capture))
        except HotlensError as error:
            warn(f"the result is not kept for the editor: {error}")
