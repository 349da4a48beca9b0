"""``hotlens functions``."""

import click

from hotlens.cli._shared import (
    DEFAULT_TOP,
    Request,
    metric_option,
    print_json,
    print_lines,
    top_option,
    workspace_options,
)
from hotlens.render.documents import functions_document
from hotlens.render.views import functions_text


@click.command()
@metric_option
@top_option
@workspace_options
def functions(request: Request, metric: str | None, top: int | None) -> None:
    """List the hottest functions, kernels and tasks."""
    snapshot = request.snapshot(metric=metric)
    if request.as_json:
        print_json(functions_document(snapshot, metric, lambda _, __, found: found[:top]))
    else:
        count = top or DEFAULT_TOP
        print_lines(functions_text(snapshot, metric, lambda _, __, found: found[:count]))
