"""``hotlens status``."""

from hotlens.commands.request import Output, Request
from hotlens.model.questions import Overview
from hotlens.render.common.terminal import paragraph
from hotlens.render.lines.status import status_document, status_text
from hotlens.workspace.explain import explain


def status(request: Request, file: str | None = None) -> Output:
    """List the recordings found, how much of each was placed, and why not all.

    With FILE, also say why that source file has or lacks numbers.
    """
    snapshot = request.workspace.answer(Overview(request.selection))
    explanation = explain(snapshot, request.path(file)) if file else None
    messages = [str(problem) for problem in explanation.problems] if explanation else []
    request.has_failed = bool(request.selection.only and request.errors(snapshot))
    if request.as_json:
        why = {"file": {"reason": explanation.reason, "messages": messages}} if explanation else {}
        return status_document(snapshot) | why
    return [*status_text(snapshot), *(line for m in messages for line in paragraph(m, "bold"))]
