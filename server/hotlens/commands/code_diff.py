"""``hotlens code --diff``."""

import os
from typing import NamedTuple

from msgspec.structs import replace

from hotlens.analysis.jit.differences import compare_code
from hotlens.commands.request import Output, Request
from hotlens.model.answers import Selection
from hotlens.model.listings import Listing, Syntax
from hotlens.model.problems import HotlensError
from hotlens.model.questions import CodeInFile, CodeNamed, Overview, RankKernels
from hotlens.render.jit.differences import comparison_document, comparison_text


class _Side(NamedTuple):
    spelt: str
    selection: Selection
    #: Empty if only a path was given.
    name: str


def code_diff(request: Request, before: str, after: str, syntax: Syntax) -> Output:
    """Each is ``NAME``, ``PATH`` or ``PATH:NAME``. A path alone takes the other side's name."""
    first, second = (_side(request, spelt) for spelt in (before, after))
    old = _listing(request, first, second.name, syntax)
    comparison = compare_code(old, _listing(request, second, old.name, syntax))
    if comparison.before.architecture != comparison.after.architecture:
        raise HotlensError(f"{before} and {after} are code for different architectures")
    render = comparison_document if request.as_json else comparison_text
    return render(str(request.workspace.root), comparison)


def _side(request: Request, spelt: str) -> _Side:
    # Both a path and a name may hold colons.
    for end in reversed([at for at, letter in enumerate(f"{spelt}:") if letter == ":" and at]):
        if os.path.exists(request.path(spelt[:end])):
            try:
                selection = replace(request.selection, only=request.name(spelt[:end]))
            except HotlensError:
                if end == len(spelt) and spelt.isidentifier():  # A function, named as a file is.
                    break
                raise
            return _Side(spelt, selection, spelt[end + 1 :])
    return _Side(spelt, request.selection, spelt)


def _listing(request: Request, side: _Side, other_name: str, syntax: Syntax) -> Listing:
    workspace, selection = request.workspace, side.selection
    snapshot = workspace.answer(Overview(selection))
    if not snapshot.shown and (errors := request.errors(snapshot)):
        raise HotlensError("\n".join(errors))
    recordings, found = snapshot.recordings, []
    if not side.name and len(recordings) == 1 and selection.only[0] != recordings[0].path:
        # One dump of a folder's.
        question = CodeInFile(
            recordings, selection.filter, syntax, recordings[0], selection.only[0]
        )
        found = workspace.answer(question)
    if len(found) != 1:
        name = side.name or _chosen(request, side, other_name)
        found = workspace.answer(CodeNamed(recordings, selection.filter, syntax, name))
        found = [each for each in found if each.instructions]
        if selection.only:
            found = [each for each in found if each.recording] or found
    if not found:
        raise HotlensError(f"{side.spelt}: no such file, and no such code; see `hotlens kernels`")
    if len(names := sorted({each.name for each in found})) > 1:
        raise HotlensError(f"{side.spelt} could be {', '.join(names[:5])}; name one")
    if len(found) > 1:
        request.warn(f"{side.spelt} has {len(found)} versions; the hottest is compared")
    return found[0]


def _chosen(request: Request, side: _Side, other_name: str) -> str:
    """Pick the other side's namesake, else one with another number, else the hottest kernel."""
    ranking = request.workspace.answer(RankKernels(side.selection))
    names = [kernel.name for kernel in ranking.kernels if kernel.instructions]
    if not names:
        raise HotlensError(
            f"{side.spelt}: it holds no generated code; name a function as PATH:NAME"
        )
    stem = other_name.rstrip("0123456789")
    return min(names, key=lambda name: (name != other_name, name.rstrip("0123456789") != stem))
