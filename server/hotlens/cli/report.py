"""``hotlens report``."""

import click

from hotlens.cli._request import output_option, report_written, workspace_options
from hotlens.commands.output import unlinked
from hotlens.commands.request import Request
from hotlens.model.problems import HotlensError


@click.command()
@output_option("The page [default: report.html].")
@workspace_options
def report(request: Request, output: str | None) -> None:
    """Write one offline HTML page with annotated sources, listings and charts."""
    from hotlens.render.report import report_page

    snapshot = request.snapshot()
    if not snapshot.shown:
        raise HotlensError("there is no readable recording to report on")
    output = output or unlinked("report.html")
    with request.output(output) as file:
        file.write(report_page(request.workspace, snapshot).encode())
    report_written(request, output, [shown.recording for shown in snapshot.shown])
