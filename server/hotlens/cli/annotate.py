"""``hotlens annotate``."""

import click

from hotlens.cli._console import print_json, print_lines
from hotlens.cli._request import Request, metric_option, workspace_options
from hotlens.render.lines.documents import lines_document
from hotlens.render.lines.tables import annotated_text


@click.command()
@click.argument("file", type=click.Path())
@metric_option
@click.option(
    "--context",
    "-C",
    type=click.IntRange(min=0),
    help="Show only this many lines around those with numbers.",
)
@workspace_options
def annotate(request: Request, file: str, metric: str | None, context: int | None) -> None:
    """Show a source file with its numbers."""
    source = request.source(file)
    snapshot = request.snapshot(source=source, metric=metric)
    if request.as_json:
        print_json(lines_document(snapshot, source, metric))
    else:
        print_lines(annotated_text(snapshot, source, metric, context))
