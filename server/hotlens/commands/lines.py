"""``hotlens lines``."""

from hotlens.commands.request import DEFAULT_TOP, Count, Output, Request
from hotlens.render.lines.documents import lines_document
from hotlens.render.lines.tables import lines_text


def lines(
    request: Request, file: str | None = None, metric: str | None = None, top: Count | None = None
) -> Output:
    """List the hottest lines, of the workspace or of FILE."""
    source = request.source(file) if file else None
    snapshot = request.snapshot(source=source, metric=metric)
    if request.as_json:
        return lines_document(snapshot, source, metric, top)
    return lines_text(snapshot, source, metric, top or DEFAULT_TOP)
