"""``hotlens status``."""

import click

from hotlens.cli._console import print_json, print_lines
from hotlens.cli._request import Request, workspace_options
from hotlens.render.common.terminal import paragraph
from hotlens.render.lines.documents import status_document
from hotlens.render.lines.status import status_text
from hotlens.workspace.explain import explain


@click.command()
@click.argument("file", required=False, type=click.Path())
@workspace_options
def status(request: Request, file: str | None) -> None:
    """List the recordings found, how much of each was placed, and why not all.

    With FILE, also say why that source file has or lacks numbers.
    """
    snapshot = request.workspace.snapshot(request.selection)
    explanation = explain(snapshot, request.path(file)) if file else None
    messages = [str(problem) for problem in explanation.problems] if explanation else []
    if request.as_json:
        why = {"file": {"reason": explanation.reason, "messages": messages}} if explanation else {}
        print_json(status_document(snapshot) | why)
    else:
        print_lines(status_text(snapshot))
        print_lines(line for message in messages for line in paragraph(message, "bold"))
    if request.selection.only and request.errors(snapshot):
        click.get_current_context().exit(1)
