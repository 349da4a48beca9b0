"""The commands' answers, without starting a process for each."""

from hotlens.model.answers import Selection
from hotlens.render.jit.kernels import kernels_document
from hotlens.render.lines.documents import lines_document, status_document
from hotlens.workspace.core import Workspace
from hotlens.workspace.kernels import ranking


def opened(root, *recordings):
    selection = Selection(only=tuple(str(root / path) for path in recordings))
    workspace = Workspace(root, others=selection.only)
    return workspace, workspace.snapshot(selection)


def lines(root, *recordings):
    return lines_document(opened(root, *recordings)[1])


def status(root, recording):
    statuses = status_document(opened(root, recording)[1])["recordings"]
    (entry,) = [entry for entry in statuses if entry["state"] != "unread"]
    return entry


def kernels(root, *recordings):
    workspace, snapshot = opened(root, *recordings)
    return kernels_document(snapshot.root, ranking(workspace, snapshot), None)


def costs(root, recording, metric="executed"):
    """Return {(file, line): self}."""
    rows = lines(root, recording)["lines"]
    return {(r["file"], r["line"]): r["self"] for r in rows if r["metric"] == metric and r["self"]}


def said(root, recording, line, severity=None):
    """Return the findings on a line of the kernels' file, as one text."""
    return " ".join(
        finding["message"]
        for finding in lines(root, recording)["findings"]
        if finding["line"] == line and severity in (None, finding["severity"])
        if finding["file"] == "src/kernels.cu"
    )
