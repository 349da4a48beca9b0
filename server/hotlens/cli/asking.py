"""The options of the commands in ``hotlens.commands``."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import click

from hotlens.cli._request import FILE, metric_option, top_option, workspace_options
from hotlens.model.task_answers import SPEEDUP

_PATH, _SIZE, _POSITIVE = (
    click.Path(),
    click.IntRange(min=0),
    click.FloatRange(min=0, min_open=True),
)

PARAMETERS: dict[str, list[Callable[[Any], Any]]] = {
    "status": [click.argument("file", required=False, type=_PATH)],
    "lines": [click.argument("file", required=False, type=_PATH), metric_option, top_option],
    "annotate": [
        click.argument("file", type=_PATH),
        metric_option,
        click.option(
            "--context",
            "-C",
            type=_SIZE,
            help="Show only this many lines around those with numbers.",
        ),
    ],
    "code": [
        click.argument("target", metavar="FILE:LINE | NAME | DUMP | TRACES"),
        click.argument("dump", required=False, type=_PATH),
        click.option(
            "--syntax", type=click.Choice(["intel", "att"]), default="intel", help="For x86."
        ),
        click.option(
            "--whole", is_flag=True, help="List all of each function that holds the code."
        ),
        click.option("--diff", is_flag=True, help="Compare two kernels, or two runs' hottest."),
        click.option("--dot", type=FILE, help="Write the control-flow graph as DOT."),
        click.option("--svg", type=FILE, help="Draw the control-flow graph as SVG."),
        click.option("--maxcnt", type=click.IntRange(min=1), hidden=True),
        click.option("--filter", multiple=True, hidden=True),
        click.option("--addr2line", hidden=True),
    ],
    "loops": [
        click.argument("file", required=False, type=_PATH),
        click.option(
            "--top",
            "-n",
            type=click.IntRange(min=1),
            help="Show this many loops [default: 10, or all in JSON].",
        ),
    ],
    "functions": [
        metric_option,
        top_option,
        click.option(
            "--coverage",
            type=click.FloatRange(0, 100),
            metavar="PERCENT",
            help="Stop when the functions cover this share together; fail if they cannot.",
        ),
        click.option("--max", type=click.IntRange(min=1), help="Take at most this many."),
        click.option("--min-size", type=_SIZE, help="Pass over functions of fewer instructions."),
    ],
    "kernels": [
        click.option(
            "--sort",
            type=click.Choice(["samples", "time"]),
            default="samples",
            help="Rank primitives and layers by samples, or by the log's exec times.",
        ),
        top_option,
    ],
    "tasks": [
        click.argument("recording", required=False, type=_PATH),
        click.option(
            "--speedup",
            type=click.FloatRange(min=1, min_open=True),
            default=SPEEDUP,
            metavar="FACTOR",
            help=f"How much faster a line's tasks run in the what-if [default: {SPEEDUP:g}].",
        ),
        click.option(
            "--svg",
            type=click.Path(file_okay=False),
            help="Also write gantt.svg, histograms.svg and graph.svg into this folder.",
        ),
        top_option,
    ],
    "diff": [
        click.argument("before", type=_PATH),
        click.argument("after", type=_PATH),
        click.option(
            "--shares", is_flag=True, help="Compare shares of each run, not absolute costs."
        ),
        click.option(
            "--iterations",
            type=(_POSITIVE, _POSITIVE),
            default=(1, 1),
            metavar="BEFORE AFTER",
            help="Compare cost per iteration, given each run's number of iterations.",
        ),
        click.option(
            "--fail-above",
            type=click.FloatRange(min=0),
            metavar="PERCENT",
            help="Exit 1 if the whole cost grew by more than this, and by more than noise.",
        ),
        metric_option,
        top_option,
    ],
}


def asking_command(name: str) -> click.Command:
    command = workspace_options(resolve_name(f"hotlens.commands.{name}:{name}"))
    for parameter in reversed(PARAMETERS[name]):
        command = parameter(command)
    return click.command(name)(command)
