"""``hotlens tasks``."""

import math
from pathlib import Path

import click

from hotlens.cli._console import print_json, print_lines
from hotlens.cli._output import unlinked
from hotlens.cli._request import DEFAULT_TOP, Request, top_option, workspace_options
from hotlens.model.answers import ShownRecording
from hotlens.model.task_answers import SPEEDUP
from hotlens.render.common.plain import printable
from hotlens.render.tasks.tables import tasks_document, tasks_text
from hotlens.workspace.tasks import charts_of, chosen_trace, report_of


@click.command()
@click.argument("recording", required=False, type=click.Path())
@click.option(
    "--speedup",
    type=click.FloatRange(min=1, min_open=True),
    default=SPEEDUP,
    metavar="FACTOR",
    help=f"How much faster a line's tasks run in the what-if [default: {SPEEDUP:g}].",
)
@click.option(
    "--svg",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write gantt.svg, histograms.svg and graph.svg into this folder.",
)
@top_option
@workspace_options
def tasks(
    request: Request, recording: str | None, speedup: float, folder: Path | None, top: int | None
) -> None:
    """Show a trace's tasks, its critical path, and the line that limits the speed-up."""
    if not math.isfinite(speedup):
        raise click.UsageError("--speedup takes a finite number")
    if recording:
        request.select(recording)
    snapshot = request.snapshot()
    shown = chosen_trace(request.workspace, snapshot)
    report = report_of(request.workspace, shown.recording, request.selection.filter, speedup)
    written = _write_charts(request, shown, speedup, folder) if folder else []
    if request.as_json:
        print_json(tasks_document(snapshot.root, shown, report, top) | {"charts": written})
    else:
        print_lines(tasks_text(snapshot.root, shown, report, top or DEFAULT_TOP))
        print_lines(printable(f"Wrote {path}.") for path in written)


def _write_charts(
    request: Request, shown: ShownRecording, speedup: float, folder: Path
) -> list[str]:
    from hotlens.render.tasks.charts import svg_files

    charts = charts_of(request.workspace, shown.recording, request.selection.filter, speedup)
    folder.mkdir(parents=True, exist_ok=True)
    files = svg_files(charts, str(request.workspace.root))
    for name, text in files.items():
        with request.output(unlinked(folder / name)) as file:
            file.write(text.encode())
    return [str(folder / name) for name in files]
