"""Building blocks of terminal text. Off a terminal nothing is cut, wrapped or coloured."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from hotlens.model.metrics import counted
from hotlens.render.common.heat import level
from hotlens.render.common.plain import printable, shortened

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}
#: By level of heat.
_HEAT = ("", "yellow", "yellow", "yellow bold", "red bold", "red bold")
_GAP = "  "
_FAIR_WIDTH = 20
_LEAST_WIDTH = 10


class Cell(NamedTuple):
    text: str
    #: Names from ``_CODES``, separated by spaces.
    style: str = ""
    #: What becomes of text that is too wide. Only the last column can wrap.
    overflow: Literal["cut end", "cut middle", "wrap"] = "cut end"


def styled(text: str, style: str = "") -> str:
    """Colour text, which may come from a recording."""
    codes = ";".join(str(_CODES[name]) for name in style.split())
    return f"\x1b[{codes}m{printable(text)}\x1b[0m" if codes and text else printable(text)


def heat(value: float, whole: float) -> str:
    """Return the style for a share."""
    return _HEAT[level(value / whole)] if whole else ""


def place(text: str) -> Cell:
    """Return the cell for a ``file:line``."""
    return Cell(text, "cyan", "cut middle")


def paragraph(text: str, style: str = "", indent: int = 0) -> list[str]:
    return [" " * indent + styled(line, style) for line in _wrapped(text, _columns() - indent)]


def title(name: str, note: str) -> list[str]:
    """Put a note beside a name, or under it if there is no room."""
    if len(name + _GAP + note) <= _columns():
        return [styled(name, "bold") + styled(note and _GAP + note, "dim")]
    return [styled(name, "bold"), *paragraph(note, "dim", len(_GAP))]


def more(count: int, noun: str, where: str = "see --top") -> list[str]:
    """Say how many rows a table leaves out, if any."""
    return [styled(f"{_GAP}{counted(count, f'more {noun}')}; {where}", "dim")] if count > 0 else []


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str | Cell]],
    numbers: int,
    spare: Sequence[str] = (),
    room: int = _FAIR_WIDTH,
) -> Iterator[str]:
    """Lay out rows whose first ``numbers`` columns are right-aligned; empty columns are left out.

    To fit a terminal, the columns with ``spare`` headings go, in that order, until each column of
    text has ``room``. Then text is cut.
    """
    cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = {
        column: max(len(heading), widest)
        for column, heading in enumerate(headings)
        if (widest := max((len(row[column].text) for row in cells), default=0))
    }
    used = list(widths)
    for heading in spare:
        fair = [w if column < numbers else min(w, room) for column, w in widths.items()]
        if _excess(fair) > 0:
            widths = {column: w for column, w in widths.items() if headings[column] != heading}
    _narrow(widths, [column for column in widths if column >= numbers])
    for row in ([Cell(heading, "dim") for heading in headings], *cells) if widths else ():
        yield from _laid_out(row, widths, numbers)
    if hidden := dict.fromkeys(headings[column] for column in used if column not in widths):
        yield from paragraph(f"no room for {', '.join(hidden)}; a pipe gets all", "dim", len(_GAP))


def _columns() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def _excess(widths: Iterable[int]) -> int:
    return sum(width + len(_GAP) for width in widths) - len(_GAP) - _columns()


def _narrow(widths: dict[int, int], texts: list[int]) -> None:
    """Take from the last column while it has fair room, and then from the widest."""
    for column in texts[-1:]:
        surplus = min(_excess(widths.values()), widths[column] - _FAIR_WIDTH)
        widths[column] -= max(surplus, 0)
    while texts and _excess(widths.values()) > 0:
        widest = max(reversed(texts), key=widths.__getitem__)
        if widths[widest] <= _LEAST_WIDTH:
            return
        widths[widest] -= 1


def _laid_out(row: Sequence[Cell], widths: dict[int, int], numbers: int) -> Iterator[str]:
    parts, rest = [], list[str]()
    for column, width in widths.items():
        text, style, overflow = row[column]
        if overflow == "wrap":
            text, *rest = _wrapped(text, width)
        elif overflow == "cut middle":
            text = _without_middle(text, width)
        else:
            text = shortened(text, width)
        padding = " " * (width - len(text))
        text = styled(text, style)
        parts.append(padding + text if column < numbers else text + padding)
    yield _GAP.join(parts).rstrip()
    indent = sum(each + len(_GAP) for each in widths.values()) - len(_GAP) - width
    yield from (" " * indent + styled(line, style) for line in rest)


def _without_middle(text: str, width: int) -> str:
    """The end of a name or a path is what tells it from its neighbours."""
    start = width // 3
    return text if len(text) <= width else f"{text[:start]}…{text[start + 1 - width :]}"


def _wrapped(text: str, width: int) -> list[str]:
    """Paths stay whole, so that they can be clicked and copied."""
    if len(text) <= width:
        return [text]
    room = max(width, _FAIR_WIDTH)
    return textwrap.wrap(
        printable(text),
        room,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    ) or [""]
