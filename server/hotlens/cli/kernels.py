"""``hotlens kernels``."""

import click

from hotlens.cli._console import print_json, print_lines, warn
from hotlens.cli._request import DEFAULT_TOP, Request, top_option, workspace_options


@click.command()
@click.option(
    "--sort",
    type=click.Choice(["samples", "time"]),
    default="samples",
    help="Rank primitives and layers by samples, or by the log's exec times.",
)
@top_option
@workspace_options
def kernels(request: Request, sort: str, top: int | None) -> None:
    """Rank JIT and GPU kernels, with their opcodes, primitives and layers."""
    from hotlens.render.jit.kernels import kernels_document, kernels_text
    from hotlens.workspace.kernels import ranking

    snapshot = request.snapshot()
    found = ranking(request.workspace, snapshot)
    for note in found.notes:
        warn(note)
    if sort == "time":
        found.sort_by_time()
    if request.as_json:
        print_json(kernels_document(snapshot.root, found, top))
    else:
        print_lines(kernels_text(snapshot.root, found, top or DEFAULT_TOP))
