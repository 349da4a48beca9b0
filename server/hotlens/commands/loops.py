"""``hotlens loops``."""

from hotlens.commands.request import Count, Output, Request
from hotlens.model.questions import FindLoops, WhyNoCode
from hotlens.render.code.loops import loops_document, loops_text

_DEFAULT_TOP = 10


def loops(request: Request, file: str | None = None, top: Count | None = None) -> Output:
    """Say what holds each hot loop back.

    With no recording, it reads the loops of the workspace's binaries and objects.
    """
    workspace, source = request.workspace, file and request.source(file)
    recordings = request.recordings_with_code()
    found = workspace.answer(FindLoops(recordings, request.selection.filter, source or None))
    for problem in dict.fromkeys(problem for each in found for problem in each.problems):
        request.warn(str(problem))
    if not any(each.loops for each in found):
        causes = workspace.answer(WhyNoCode(source)) if source else []
        if not source:
            causes = ["it takes a program built with -g, or a profile of one by `hotlens record`"]
        request.warn(": ".join(["no loop of x86-64 or AArch64 code was found", *causes]))
    if request.as_json:
        return loops_document(str(workspace.root), found, top)
    return loops_text(str(workspace.root), found, top or _DEFAULT_TOP)
