"""``hotlens kernels``."""

from typing import Literal

from hotlens.commands.request import DEFAULT_TOP, Count, Output, Request
from hotlens.model.questions import RankKernels
from hotlens.render.jit.kernels import kernels_document, kernels_text


def kernels(
    request: Request, sort: Literal["samples", "time"] = "samples", top: Count | None = None
) -> Output:
    """Rank JIT and GPU kernels, with their opcodes, primitives and layers."""
    root, found = request.snapshot().root, request.workspace.answer(RankKernels(request.selection))
    for note in found.notes:
        request.warn(note)
    if sort == "time":
        found.sort_by_time()
    if request.as_json:
        return kernels_document(root, found, top)
    return kernels_text(root, found, top or DEFAULT_TOP)
