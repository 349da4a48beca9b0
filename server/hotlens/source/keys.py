"""What is compared of a text's lines. After a keystroke, only one piece of it is lexed again."""

from functools import lru_cache
from typing import NamedTuple

from hotlens.source.comments import code_of
from hotlens.source.text import split_lines

_PIECE_LINES = 256
#: After a piece that leaves no comment or string open, every language keeps the @ and drops the x.
_PROBE = "\n@ // # ! ;x\n`"


class Keyed(NamedTuple):
    #: The lines less their comments, and those less their white space too.
    code: list[str]
    bare: list[str]
    #: A line's bare code or, if it has none, its comment.
    keys: list[str]


@lru_cache(maxsize=16)
def keyed(text: str, file: str) -> Keyed:
    lines = split_lines(text) if "\r" in text else text.split("\n")
    whole, start, size = Keyed([], [], []), 0, _PIECE_LINES
    while start < len(lines):
        piece = _piece("\n".join(lines[start : start + size]), file, start + size >= len(lines))
        for column, part in zip(whole, piece or (), strict=False):
            column += part
        start, size = (start + size, _PIECE_LINES) if piece else (start, 2 * size)
    return whole


@lru_cache(maxsize=512)
def _piece(text: str, file: str, is_last: bool) -> Keyed | None:
    """Return None if it cannot be lexed apart from what follows."""
    code = code_of(text if is_last else text + _PROBE, file)
    if not is_last:
        code, probe, _ = code.rsplit("\n", 2)
        if not probe.startswith("@") or "x" in probe or text.endswith("\\"):
            return None
    bare, whole = (each.replace(" ", "").replace("\t", "").split("\n") for each in (code, text))
    # The space keeps a line in a block comment apart from the same line as code.
    keys = [a or (b and f" {b}") for a, b in zip(bare, whole, strict=True)]
    return Keyed(code.split("\n"), bare, keys)
