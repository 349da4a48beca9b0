"""Building blocks of terminal text. The CLI drops their colours off a terminal."""

import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hotlens.render.plain import printable, shortened

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}
_HEAT = ((0.10, "red bold"), (0.03, "yellow bold"), (0.005, "yellow"))


class Cell(NamedTuple):
    text: str
    #: Names from ``_CODES``, separated by spaces.
    style: str = ""


def styled(text: str, style: str = "") -> str:
    """Colour text, which may come from a recording."""
    codes = ";".join(str(_CODES[name]) for name in style.split())
    return f"\x1b[{codes}m{printable(text)}\x1b[0m" if codes and text else printable(text)


def heat(value: float, whole: float) -> str:
    """Return the style for a share."""
    return next((style for least, style in _HEAT if whole and value / whole >= least), "")


def table(headings: Sequence[str], rows: Iterable[Sequence[str | Cell]], numbers: int) -> list[str]:
    """Lay out rows whose first ``numbers`` columns are right-aligned.

    On a terminal the last column is cut at its edge.
    """
    cells = [[Cell(heading, "dim") for heading in headings]]
    cells += [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [max(len(row[column].text) for row in cells) for column in range(len(headings))]
    used = [column for column in range(len(headings)) if any(row[column].text for row in cells[1:])]
    if not used:
        return []
    before_last = sum(widths[column] + 2 for column in used[:-1])
    room = shutil.get_terminal_size().columns - before_last if sys.stdout.isatty() else sys.maxsize

    def laid_out(column: int, cell: Cell) -> str:
        if column < numbers:
            return styled(cell.text.rjust(widths[column]), cell.style)
        if column == used[-1]:
            return styled(shortened(cell.text, max(room, 20)), cell.style)
        return styled(cell.text.ljust(widths[column]), cell.style)

    return ["  ".join(laid_out(column, row[column]) for column in used).rstrip() for row in cells]
