"""``hotlens annotate``."""

from hotlens.commands.request import Output, Request, Size
from hotlens.render.lines.documents import lines_document
from hotlens.render.lines.tables import annotated_text


def annotate(
    request: Request, file: str, metric: str | None = None, context: Size | None = None
) -> Output:
    """Show a source file with its numbers."""
    source = request.source(file)
    snapshot = request.snapshot(source=source, metric=metric)
    if request.as_json:
        return lines_document(snapshot, source, metric)
    return annotated_text(snapshot, source, metric, context)
