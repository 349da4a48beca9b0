"""Lines that run inside their own calls, as in ``sort(a, b, [](x, y) { return f(x, y); })``.

The closure is another function on the same line, and the line's call already includes its cost.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hotlens.formats.callgrind.parser import Function

#: Templates repeat these files' lines in many functions, and none of them is the user's.
_SYSTEM = ("/usr/include/", "/usr/lib/", "/rustc/")


class Piece(NamedTuple):
    """The part of a line that lies in one function."""

    function: Function
    file: str
    line: int


def nested_pieces(
    pieces: Iterable[Piece], calls: Iterable[tuple[Piece, Function]]
) -> dict[Piece, bool]:
    """Return the pieces that run inside a call on their own line, and whether they always do."""
    sites: dict[Function, set[Piece]] = defaultdict(set)
    callers: dict[tuple[str, int], set[Function]] = defaultdict(set)
    for site, callee in calls:
        sites[callee].add(site)
        if site.line and not site.file.startswith(_SYSTEM):
            callers[site.file, site.line].add(site.function)
    nested = {}
    for piece in pieces:
        if any(caller != piece.function for caller in callers.get(piece[1:], ())):
            is_inside, is_outside = _ways_in(piece, sites)
            if is_inside:
                nested[piece] = not is_outside
    return nested


def _ways_in(piece: Piece, sites: dict[Function, set[Piece]]) -> tuple[bool, bool]:
    """Say whether some chain of callers passes the piece's line, and whether some does not."""
    is_inside = is_outside = False
    pending, seen = [piece.function], {piece.function}
    for function in pending:
        is_outside |= function not in sites
        for site in sites.get(function, ()):
            if site[1:] == piece[1:]:
                is_inside = True
            elif site.function not in seen:
                seen.add(site.function)
                pending.append(site.function)
    return is_inside, is_outside
