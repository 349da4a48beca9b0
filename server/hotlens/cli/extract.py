"""``hotlens extract``."""

import os
import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hotlens.cli._console import print_json, print_lines, warn
from hotlens.cli._request import running_json_option
from hotlens.cli._tracing import Tracing, module_option, timeout_option
from hotlens.commands.output import check_folder
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError
from hotlens.render.calls.comparisons import CACHES, spelt_time
from hotlens.render.common.plain import printable
from hotlens.workflows.destination import unused_path
from hotlens.workflows.tracing import check_machine

if TYPE_CHECKING:
    from hotlens.workflows.extract.choosing import Extraction
    from hotlens.workflows.extract.cutting import Extracted

_PRIVATE = (
    "They hold the program's memory, perhaps with secrets, so only their owner can read them."
)


@click.command(cls=Tracing)
@click.argument("function", metavar="[FUNC]", required=False)
@click.option(
    "--call",
    type=click.IntRange(0, 1 << 62),
    metavar="N",
    help="The call's number, from 0 [default: the heaviest behaviour's representative].",
)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The executable to write. An earlier one is moved aside [default: benchmark[-N]].",
)
@click.option("--force", is_flag=True, help="Replace an earlier benchmark, and do not keep it.")
@click.option("--memory-trace", is_flag=True, help="Also list one iteration's memory accesses.")
@timeout_option
@module_option
@running_json_option
def extract(
    function: str | None,
    call: int | None,
    output: Path | None,
    force: bool,
    memory_trace: bool,
    timeout: float,
    module: str | None,
    as_json: bool,
    command: list[str],
) -> None:
    """Turn one call into a benchmark that stands alone (x86-64 Linux).

    Without FUNC the program is profiled, and its hottest function taken. The program runs once
    for each choice to make, and its last run is ended at the chosen call.
    """
    if not function and (call is not None or module):
        raise click.UsageError("--call and --module need a function")
    check_machine()
    from hotlens.workflows.extract.choosing import Extraction
    from hotlens.workflows.extract.cutting import Output
    from hotlens.workflows.tracing.tracer import Subject

    output = output or unused_path(Path("benchmark"))
    _check_output(output)
    # Unwind, so that no half-written file stays behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    extraction = Extraction(
        Subject(function or "", command, module, stdout=2 if as_json else 1),
        Output(path=output, with_trace=memory_trace, seconds=timeout, replaces=force),
        lambda sentence: click.echo(printable(sentence, keep="\n"), err=as_json),
    )
    if call is not None:
        extracted = extraction.of_call(call)
    else:
        extracted = extraction.of_typical_call() if function else extraction.of_hottest_function()
    for note in extracted.notes:
        warn(note)
    (_print_document if as_json else _print_text)(extraction, extracted)


def _check_output(path: Path) -> None:
    """Only an earlier benchmark makes way: a slip would otherwise move the user's program."""
    from hotlens.workflows.extract.context import is_benchmark

    check_folder(path)
    is_free = not path.exists() or (path.is_file() and not path.stat().st_size)
    if not is_free and not is_benchmark(path):
        raise HotlensError(f"{path} exists and is no extracted benchmark; name another output")


def _print_document(extraction: "Extraction", extracted: "Extracted") -> None:
    warn(f"{', '.join(map(str, extracted.files))}: {_PRIVATE}")
    print_json(
        {
            "function": extracted.function,
            "call": extraction.call,
            "output": str(extracted.files[0]),
            "files": list(map(str, extracted.files)),
            "pages": extracted.n_pages,
            "changed_pages": extracted.n_changed,
            "replay_ns": round(extracted.time.ns),
            "too_short": extracted.time.is_too_short,
            "caches": "warm",
            "weight": extraction.weight,
            "error": extraction.error,
            "one_thread": extraction.is_on_one_thread,
            "earlier": extracted.earlier and str(extracted.earlier),
            "in_place_ns": extraction.time_in_place,
            "passed_over": [{"name": n, "reason": why} for n, why in extraction.passed_over],
        }
    )


def _print_text(extraction: "Extraction", extracted: "Extracted") -> None:
    run = shlex.quote(os.path.join(".", extracted.files[0]))
    lines = [
        f"Extracted call {extraction.call} of {extracted.function}: "
        f"{counted(extracted.n_pages, 'page')}, of which it changes {extracted.n_changed:,}.",
        f"Verified. A replay takes {spelt_time(extracted.time)}, {CACHES}.",
        *([f"The earlier files are now in {extracted.earlier}/."] if extracted.earlier else []),
        f"Wrote {', '.join(map(str, extracted.files))}.",
        _PRIVATE,
        f"Next: `{run} --iterations 1000`, `{run}` to loop for ever, or after an edit and a build "
        f"`hotlens bench {run}`.",
    ]
    print_lines(map(printable, lines))
