"""The commands' answers, without starting a process for each."""

from hotlens.model.answers import Filter
from hotlens.model.questions import RankKernels
from hotlens.render.jit.kernels import kernels_document
from hotlens.render.lines.documents import lines_document
from hotlens.render.lines.status import status_document
from tests.support import overview


def lines(root, *recordings):
    return lines_document(overview(root, *recordings)[1])


def status(root, recording):
    statuses = status_document(overview(root, recording)[1])["recordings"]
    (entry,) = [entry for entry in statuses if entry["state"] != "unread"]
    return entry


def kernels(root, *recordings):
    workspace, snapshot = overview(root, *recordings)
    return kernels_document(snapshot.root, workspace.answer(RankKernels(snapshot.selection)), None)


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


def listings(root, recording, question, *arguments):
    workspace, snapshot = overview(root, recording)
    return workspace.answer(question(snapshot.recordings, Filter(), "intel", *arguments))
