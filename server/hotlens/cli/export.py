"""``hotlens export``."""

import os

import click

from hotlens.cli._shared import (
    Request,
    metric_option,
    output_file,
    print_json,
    workspace_options,
)
from hotlens.formats import folded, pprof
from hotlens.model.answers import Shown, Snapshot
from hotlens.model.problems import HotlensError
from hotlens.workspace.tables import columns_named


@click.command()
@click.argument("recording", required=False, type=click.Path())
@click.option(
    "--format",
    type=click.Choice(["pprof", "folded"]),
    help="The format [default: folded for a .folded or .txt file, else pprof].",
)
@click.option("--output", "-o", required=True, metavar="FILE", help="The file to write; - prints.")
@metric_option
@workspace_options
def export(
    request: Request, recording: str | None, format: str | None, output: str, metric: str | None
) -> None:
    """Write a profile for pprof or speedscope, with its lines and JIT frames resolved.

    Folded stacks hold one metric: the samples of the first event, unless --metric names another.
    """
    from hotlens.workspace.export import exported

    if output == "-" and request.as_json:
        raise click.UsageError("--json needs --output to name a file")
    if recording:
        request.select(recording)
    shown = _chosen(request, request.snapshot(metric=metric), metric)
    if os.path.realpath(output) in map(os.path.realpath, shown.recording.files):
        raise HotlensError(f"{output} is the recording itself; name another file")
    format = format or ("folded" if output.endswith((".folded", ".txt")) else "pprof")
    metrics = [shown.summary.metrics[column] for column in columns_named(shown, metric)]
    if format == "folded":
        metrics = [next((m for m in metrics if m.unit == "samples"), metrics[0])]
    facts = exported(request.workspace.placed(shown.recording, request.selection.filter), metrics)
    with click.open_file("-", "wb") if output == "-" else output_file(output) as out:
        (folded if format == "folded" else pprof).write(facts, out)
    if request.as_json:
        rows = [{"metric": m.name, "unit": m.unit} for m in metrics]
        source = request.workspace.relative(shown.recording.path)
        print_json({"recording": source, "format": format, "path": output, "metrics": rows})


def _chosen(request: Request, snapshot: Snapshot, metric: str | None) -> Shown:
    """Take the most important kind of recording; two of that kind are never added up unasked."""
    fitting = [shown for shown in snapshot.shown if columns_named(shown, metric)]
    if not fitting:
        raise HotlensError("there is no profile to export")
    rivals = [s.recording.path for s in fitting if s.recording.kind == fitting[0].recording.kind]
    if len(rivals) > 1:
        names = ", ".join(map(request.workspace.relative, rivals))
        raise HotlensError(f"name one recording, or add them up with `hotlens merge`: {names}")
    return fitting[0]
