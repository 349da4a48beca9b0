"""``hotlens status``."""

import click

from hotlens.cli._shared import Request, print_json, print_lines, workspace_options
from hotlens.render.documents import status_document
from hotlens.render.terminal import styled
from hotlens.render.views import status_text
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
        print_lines([*status_text(snapshot), *(styled(message, "bold") for message in messages)])
    if request.selection.only and request.errors(snapshot):
        click.get_current_context().exit(1)
