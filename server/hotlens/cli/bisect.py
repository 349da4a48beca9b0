"""``hotlens bisect``."""

import math
import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from hotlens.cli._console import print_lines, warn
from hotlens.commands.output import output_file
from hotlens.model.problems import HotlensError
from hotlens.render.common.plain import printable

_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)


def _option(name: str, **settings: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Declare an option as ``afdo_prof_analysis.py`` spells it, and with dashes."""
    return click.option(f"--{name}", f"--{name.replace('_', '-')}", name, **settings)


@click.command()
@_option("good_prof", type=_INPUT, required=True, help="The profile that works.")
@_option("bad_prof", type=_INPUT, required=True, help="The profile that does not.")
@_option(
    "external_decider",
    metavar="PROGRAM",
    required=True,
    help="Is given a profile; exits with 0 if good, 1 if bad, 125 to skip, 127 to stop.",
)
@_option("analysis_output_file", type=_OUTPUT, required=True, help="Write the result here.")
@_option("repaired_prof", type=_OUTPUT, help="Write the bad profile, culprits repaired, here.")
@_option(
    "state_file",
    type=_OUTPUT,
    default="afdo_analysis_state.json",
    show_default=True,
    help="Keep finished calls here, and resume from it.",
)
@_option("no_resume", is_flag=True, help="Start afresh, whatever the state file holds.")
@_option("decider_changed", is_flag=True, help="Resume although the decider was edited.")
@_option(
    "remove_state_on_completion", is_flag=True, help="Delete the state instead of renaming it."
)
@_option("no_save_problem_decider", is_flag=True, help="Keep no profile that stops the decider.")
@click.option(
    "--seed", type=float, help="Seed the shuffling; needs --no_resume [default: the time]."
)
@click.option(
    "--noise",
    type=click.FloatRange(0, 0.5, max_open=True),
    default=0.0,
    metavar="P",
    help="The chance that a verdict is wrong.",
)
@click.option("--lines", is_flag=True, help="Go on to the lines and inlined calls that matter.")
@click.option(
    "--jobs", "-j", type=click.IntRange(min=1), metavar="N", help="Run N deciders at once."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the deciders on this Dask cluster.")
def bisect(analysis_output_file: Path, repaired_prof: Path | None, **settings: Any) -> None:
    """Find the functions that make one AFDO profile worse than another."""
    from hotlens.workflows.bisect.run import Options, bisection
    from hotlens.workflows.bisect.summary import summary

    options = Options(**settings)
    if options.seed is not None and not options.no_resume:
        raise click.UsageError("--seed needs --no_resume: a resumed search has its own seed")
    if not math.isfinite(options.noise + (options.seed or 0)):
        raise click.UsageError("--seed and --noise must be finite numbers")
    inputs = [options.good_prof, options.bad_prof, Path(options.external_decider)]
    _check_outputs(inputs, [analysis_output_file, options.state_file, repaired_prof])
    # Like Ctrl-C, this ends the running deciders and removes their files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with bisection(options, lambda news: click.echo(printable(news), err=True)) as search:
        result = search.find()
        with output_file(analysis_output_file) as file:
            file.write(msgspec.json.format(msgspec.json.encode(result)) + b"\n")
        if repaired_prof:
            with output_file(repaired_prof) as file:
                file.write(search.repaired_profile(result))
    for note in result.notes:
        warn(note)
    print_lines(map(printable, summary(result)))


def _check_outputs(inputs: list[Path], outputs: list[Path | None]) -> None:
    """Refuse now what would lose a file, or fail after hours of calls."""
    taken = set(map(os.path.realpath, inputs))
    for path in filter(None, outputs):
        if os.path.realpath(path) in taken:
            raise click.UsageError(f"{path} is named twice, and would be overwritten")
        taken.add(os.path.realpath(path))
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise HotlensError(f"{path} cannot be written; check that its folder exists")
