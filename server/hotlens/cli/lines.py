"""``hotlens lines``."""

import click

from hotlens.cli._console import print_json, print_lines
from hotlens.cli._request import DEFAULT_TOP, Request, metric_option, top_option, workspace_options
from hotlens.render.lines.documents import lines_document
from hotlens.render.lines.tables import lines_text


@click.command()
@click.argument("file", required=False, type=click.Path())
@metric_option
@top_option
@workspace_options
def lines(request: Request, file: str | None, metric: str | None, top: int | None) -> None:
    """List the hottest lines, of the workspace or of FILE."""
    source = request.source(file) if file else None
    snapshot = request.snapshot(source=source, metric=metric)
    if request.as_json:
        print_json(lines_document(snapshot, source, metric, top))
    else:
        print_lines(lines_text(snapshot, source, metric, top or DEFAULT_TOP))
