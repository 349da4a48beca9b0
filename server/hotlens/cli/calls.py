"""``hotlens calls``."""

import os
import sys
from pathlib import Path

import click

from hotlens.cli._console import print_json, warn
from hotlens.cli._request import running_json_option
from hotlens.cli._tracing import Tracing, module_option
from hotlens.commands.output import check_folder, output_file, unlinked
from hotlens.formats._input import read_head
from hotlens.formats.calls import details_path, is_table
from hotlens.model.metrics import counted, format_value
from hotlens.model.problems import HotlensError
from hotlens.render.common.plain import printable
from hotlens.workflows.tracing import check_machine


@click.command(cls=Tracing)
@click.argument("function", metavar="FUNC")
@click.option(
    "--output", "-o", required=True, type=click.Path(dir_okay=False), help="The CSV to write."
)
@click.option(
    "--max",
    "limit",
    type=click.IntRange(1, 10**9),
    default=10_000_000,
    metavar="N",
    help="Keep the first N calls [default: 10,000,000].",
)
@module_option
@running_json_option
def calls(
    function: str, output: str, limit: int, module: str | None, as_json: bool, command: list[str]
) -> None:
    """Time every call of a function (x86-64 Linux).

    The program keeps its output and its exit status. Calls count from 0, and a recursive call is
    part of the outermost one.
    """
    check_machine()
    from hotlens.formats.calls.table import write_details, write_table
    from hotlens.workflows.calls import time_calls
    from hotlens.workflows.tracing.tracer import Subject

    _check_output(Path(output))
    details = unlinked(details_path(output))
    timed = time_calls(Subject(function, command, module, stdout=2 if as_json else 1), limit)
    with output_file(output) as file:
        write_table(file, timed.calls)
    if os.path.isfile(output):
        with output_file(details) as file:
            write_details(file, timed.calls)
    assert timed.calls.origin
    name, time = timed.calls.origin.function, timed.calls.time
    for note in timed.notes:
        warn(note)
    if as_json:
        print_json(
            {
                "function": name,
                "output": output,
                "calls": len(time),
                "dropped": timed.n_dropped,
                "recursive": timed.n_recursive,
                "unreturned": int((time == 0).sum()),
                "total_ns": int(time.sum()),
                "exit_status": timed.status,
            }
        )
    else:
        parts = [f"{counted(len(time), 'call')} of {name}", format_value(int(time.sum()), "ns")]
        parts += [f"{timed.n_recursive:,} recursive ones within them"] * bool(timed.n_recursive)
        parts += [f"{timed.n_dropped:,} more dropped (--max)"] * bool(timed.n_dropped)
        summary = f"Wrote {output}: {', '.join(parts)}. Next: `hotlens cluster {output}`."
        click.echo(printable(summary), err=True)
    if timed.status:
        sys.exit(timed.status)


def _check_output(path: Path) -> None:
    """Refuse now, so that it costs the user no run."""
    check_folder(path)
    if path.is_file() and (head := read_head(path)).data and not is_table(head):
        raise HotlensError(f"{path} exists and is no table of calls; name another output")
